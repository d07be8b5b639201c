"""Failures that come in a row: outages, and a model that answers everything wrongly."""

import math
from collections import Counter

import numpy as np

from soakd.analysis import judge_rate
from soakd.analysis.judging import cause, drifting, remedies
from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import FailureStreak, Finding, without_baseline
from soakd.analysis.judging.like_for_like import Series, TierHistory
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.arrays import runs
from soakd.common import formatting as say
from soakd.storage import series as sources
from soakd.storage.columns import Flags
from soakd.storage.history import Attempts, History
from soakd.storage.records import Event

OUTCOMES_CHART = Chart(
    title="outcomes of all tasks",
    unit="ratio",
    source=sources.TASKS,
    lines={"passed": "passed", "errors": "errors"},
    is_routine=True,
)
AVAILABILITY = Signal(
    name="availability",
    subject="tier",
    degrading_when="it is in an outage, or errors between outages have become more common",
    noun="the share of tasks answered",
    unit=say.percent,
    worse="down",
    advice="Read the log of {server} for the cause of these errors",
    shares=("server_exit",),
    rank=140,
    charts=(OUTCOMES_CHART,),
)

STREAK = Signal(
    name="streak",
    subject="tier",
    degrading_when="the latest replies are all degenerate (5 or more) or all wrong (10 or more), "
    "beyond chance",
    noun="failures in a row",
    advice="Restart {server} now",
    group="answers",
    rank=230,
    is_seen_directly=True,
    charts=(OUTCOMES_CHART,),
)

SIGNALS: tuple[Signal, ...] = (AVAILABILITY, STREAK)

_OUTAGES = {"unreachable": "unreachable", "timeout": "reachable but not generating"}
# The server answered. It is the request, or the model's reply to it, that was at fault.
_UNUSABLE = ("reasoning_only", "runaway", "bad_request")
_NOT_OUTAGES = ("truncated", "context_overflow", *_UNUSABLE)
_CHANCE = 0.001  # that scattered failures make a streak anywhere in the run
_SHORTEST_OUTAGE, _SHORTEST_GARBAGE, _SHORTEST_STREAK = 3, 5, 10


def findings(look: Look, tier: TierHistory) -> list[Finding]:
    history = look.history
    every = _failure_streaks(history, tier)
    look.streaks += every
    outages = [streak for streak in every if streak.kind == "outage"]
    found = [_availability(history, tier, outages)] if len(tier.attempts) else []
    found += filter(None, (_unanswered(history, tier, own) for own in look.series[tier.name]))
    if streaks := [streak for streak in seen_whole(history, every) if streak.kind == "streak"]:
        last = streaks[-1]
        drift = without_baseline(last.end is None, len(tier.attempts), last.start)
        finding = Finding(kind=STREAK, subject=tier.name, drift=drift, summary=last.summary)
        finding.is_confirmed, finding.coincided = last.end is None, last.coincided
        finding.note(*last.notes, f"There have been {len(streaks)} such streaks" if streaks[1:] else None)
        found.append(finding)
    return found


def seen_whole(history: History, streaks: list[FailureStreak]) -> list[FailureStreak]:
    """Less those that began or ended in days that were not read."""
    return [each for each in streaks if each.end is None or history.days.has_all_of(each.start, each.end)]


def long_runs(failed: Flags, shortest: int) -> list[tuple[int, int]]:
    """Runs too long for chance, going by how often one begins, which a long run cannot inflate."""
    found = runs(failed)
    successes = int((~failed).sum())
    if not successes:
        return found if len(failed) >= shortest else []
    rate = min(0.95, (len(found) + 1) / (successes + 2))
    shortest = max(shortest, math.ceil(math.log(_CHANCE / max(len(found), 1)) / math.log(rate)))
    return [(start, end) for start, end in found if end - start >= shortest]


def _around(
    history: History, tier: TierHistory, rows: Attempts, start: int, end: int
) -> tuple[list[Event], list[str]]:
    """The events at the start of a run of failures, and the notes on its start and its end."""
    subjects, times = cause.subjects_of(history, tier), rows.ts
    began = cause.events_between(history, subjects, times[max(start - 1, 0)], times[min(start + 1, end - 1)])
    ending = None
    if end < len(rows):
        ended = cause.events_between(history, subjects, times[end - 1], times[min(end + 1, len(rows) - 1)])
        reloaded = "It ended when the model was loaded again" if rows.cold[end] else None
        ending = cause.coincides(ended, "Its end coincides") or reloaded
    return began, [note for note in (cause.coincides(began), ending) if note]


def _when(start: float, end: float | None) -> str:
    if end is None:
        return f"since {say.moment(start)}"
    return f"for {say.format_duration(end - start)} from {say.moment(start)}"


def _counts(reasons: list[tuple[str, int]]) -> str:
    return ", ".join(f"{number:,} {reason}" for reason, number in reasons)


def _in_a_row(reasons: list[tuple[str, int]]) -> str:
    tasks = say.count(sum(number for _, number in reasons), "task")
    return f"{tasks} in a row failed: {_counts(reasons) if reasons[1:] else reasons[0][0]}"


def _failure_streak(
    history: History, tier: TierHistory, rows: Attempts, run: tuple[int, int], kind: str
) -> FailureStreak:
    start = float(rows.ts[run[0]])
    end = float(rows.ts[run[1]]) if run[1] < len(rows) else None
    failed = rows[run[0] : run[1]]
    if kind == "streak":
        failed = tier.attempts.between(start, math.nextafter(failed.ts[-1], math.inf))
        failed = failed[failed.graded & ~failed.passed]
        end = end or _passed_in_a_burst(history, tier, float(rows.ts[-1]))
    reasons = Counter(reason or "unknown" for reason in failed.reason).most_common()
    notes, when = [_in_a_row(reasons)], _when(start, end)
    if kind == "outage":
        summary = f"an outage, {_OUTAGES.get(reasons[0][0], 'answering only with errors')} {when}"
    elif reasons[0] == ("degenerate", len(failed)):
        summary, notes = f"all {len(failed):,} replies {when} were degenerate", []
    else:
        summary = f"every answer {when} was wrong, even on tasks that it had passed"
    coincided, around = _around(history, tier, rows, *run)
    return FailureStreak(
        subject=tier.name,
        kind=kind,
        start=start,
        end=end,
        task_id=int(failed.id[0]),
        summary=summary,
        notes=notes + around,
        coincided=coincided,
    )


def _passed_in_a_burst(history: History, tier: TierHistory, after: float) -> float | None:
    """An investigation sees that a restart has helped before the next scheduled task does."""
    later = history.bursts.between(after)
    later = later[later.has("tier", tier.name) & later.graded]
    return float(later[later.passed].ts[0]) if len(later) and later.passed.mean() > 0.5 else None


def _reachable(history: History, tier: TierHistory) -> tuple[Attempts, Flags]:
    rows = tier.attempts.between(like.baseline_start(history, tier.name))
    rows = rows[~rows.external]  # the user's own program, whose errors are not the tier's
    rows = rows[history.days.has(rows.ts)]  # other days have only the rare schedules, which is another mix
    return rows, rows.has("outcome", "error") & ~rows.has("reason", *_NOT_OUTAGES)


def _passable(history: History, tier: TierHistory) -> Attempts:
    """Graded tasks, less the failures that were to be expected: of hard items, and of lost facts."""
    rows = tier.attempts.between(like.baseline_start(history, tier.name))
    rows = like.graded_alike(history, rows[rows.graded])
    items = rows.packed("item")
    expected = ~np.isin(items, items[rows.passed]) & (np.bincount(items)[items] > 1)
    expected |= rows.growing_prompts & ~rows.passed
    return rows[~expected | rows.has("reason", "degenerate")]


def _failure_streaks(history: History, tier: TierHistory) -> list[FailureStreak]:
    rows, errors = _reachable(history, tier)
    found = [
        _failure_streak(history, tier, rows, run, "outage") for run in long_runs(errors, _SHORTEST_OUTAGE)
    ]
    rows = _passable(history, tier)
    streaks = long_runs(~rows.passed, _SHORTEST_STREAK) if rows.passed.any() else []
    garbage = long_runs(rows.has("reason", "degenerate") & ~rows.passed, _SHORTEST_GARBAGE)
    streaks = [run for run in streaks if not any(run[1] == end for _, end in garbage)]
    return found + [_failure_streak(history, tier, rows, run, "streak") for run in sorted(streaks + garbage)]


def _unanswered(history: History, tier: TierHistory, series: Series) -> Finding | None:
    """The server is up, and yet every task of one series ends in an error."""
    rows = series.rows
    refused = rows.has("outcome", "error") & rows.has("reason", *_UNUSABLE)
    found = long_runs(refused, _SHORTEST_GARBAGE if refused.all() else _SHORTEST_STREAK)
    if not found:
        return None
    start, end = found[-1]
    since, until = float(rows.ts[start]), float(rows.ts[end]) if end < len(rows) else None
    if until is not None and not history.days.has_all_of(since, until):
        return None
    finding = Finding(
        subject=tier.name,
        kind=AVAILABILITY,
        series=series.name,
        drift=without_baseline(until is None, len(rows), since),
        summary=f"every task of {series.name} {_when(since, until)} ended in an error",
        is_confirmed=until is None,
    )
    if until is None and not start:
        finding.advice = (
            f"Read the error of {series.schedule} in `soakd trace`, "
            "and change the option or model that it names"
        )
    finding.coincided, around = _around(history, tier, rows, start, end)
    finding.note(_in_a_row(Counter(rows[start:end].reason).most_common()), *around)
    return finding


def _availability(history: History, tier: TierHistory, outages: list[FailureStreak]) -> Finding:
    rows, errors = _reachable(history, tier)
    times, answered = rows.ts, (~errors).astype(float)
    between_outages = np.ones(len(rows), dtype=np.bool_)
    for outage in outages:
        between_outages &= (times < outage.start) | (times >= (outage.end or math.inf))
    drift = judge_rate(times[between_outages], answered[between_outages])
    finding = drifting.finding(AVAILABILITY, tier.name, None, drift, times)
    if tier.attempts.external.all():
        finding.note(
            "Only a command runs on this tier, and its calls are out of sight: "
            "add a canary to measure the server"
        )
    if outages and outages[-1].end is None:
        finding.drift = without_baseline(True, len(rows), outages[-1].start)
        finding.retell(outages[-1].summary, *outages[-1].notes)
        finding.advice = remedies.on_the_server(finding, tier, "Restart {server} now")
        finding.is_confirmed = True
        return finding
    if finding.state == "degrading":
        reasons = Counter(rows[errors].between(drift.since or 0).reason).most_common(3)
        finding.note(f"Errors since then: {_counts(reasons)}")
    if finding.moved:
        cause.note_coincidences(finding, history, cause.subjects_of(history, tier), times)
    if outages := seen_whole(history, outages):
        longest = max(outages, key=lambda outage: (outage.end or 0) - outage.start)
        others = f", the longest of {len(outages)}" if outages[1:] else ""
        finding.note(f"This does not count {longest.summary}{others}")
    return finding
