"""Words for outages, and for a model that answers everything wrongly."""

from soakd.analysis.observations import streaks as observed
from soakd.common.formatting import (
    count,
    format_duration,
    moment,
)
from soakd.exporters.wording.registry import word

_OUTAGES = {"unreachable": "unreachable", "timeout": "reachable but not generating"}


@word.register
def _outage(seen: observed.Outage) -> str:
    state = _OUTAGES.get(seen.reason, "answering only with errors")
    return f"an outage, {state} {_when(seen.start, seen.end)}"


@word.register
def _degenerate_replies(seen: observed.DegenerateReplies) -> str:
    return f"all {seen.count:,} replies {_when(seen.start, seen.end)} were degenerate"


@word.register
def _wrong_answers(seen: observed.WrongAnswers) -> str:
    return f"every answer {_when(seen.start, seen.end)} was wrong, even on tasks that it had passed"


@word.register
def _failed_in_a_row(seen: observed.FailedInARow) -> str:
    tasks = count(sum(number for _, number in seen.reasons), "task")
    return f"{tasks} in a row failed: {_counts(seen.reasons) if seen.reasons[1:] else seen.reasons[0][0]}"


@word.register
def _ended_by_reload(seen: observed.EndedByReload) -> str:
    return "It ended when the model was loaded again"


@word.register
def _repeated_streaks(seen: observed.RepeatedStreaks) -> str:
    return f"There have been {seen.count} such streaks"


@word.register
def _errors_since_onset(seen: observed.ErrorsSinceOnset) -> str:
    return f"Errors since then: {_counts(seen.reasons)}"


@word.register
def _outages_excluded(seen: observed.OutagesExcluded) -> str:
    others = f", the longest of {seen.count}" if seen.count > 1 else ""
    return f"This does not count {word(seen.longest)}{others}"


@word.register
def _none_answered(seen: observed.NoneAnswered) -> str:
    return f"every task of {seen.series} {_when(seen.start, seen.end)} ended in an error"


@word.register
def _only_commands(seen: observed.OnlyCommands) -> str:
    return (
        "Only a command runs on this tier, and its calls are out of sight: add a canary to measure the server"
    )


def _when(start: float, end: float | None) -> str:
    if end is None:
        return f"since {moment(start)}"
    return f"for {format_duration(end - start)} from {moment(start)}"


def _counts(reasons: observed.ReasonCounts) -> str:
    return ", ".join(f"{number:,} {reason}" for reason, number in reasons)
