"""Failures that come in a row: outages, and a model that answers everything wrongly."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from soakd.analysis import judge_rate
from soakd.analysis.observations import Observed
from soakd.analysis.observations.cause import Coincidence
from soakd.analysis.observations.remedies import TierRemedy
from soakd.analysis.observations.streaks import (
    DegenerateReplies,
    EndedByReload,
    ErrorsSinceOnset,
    FailedInARow,
    NoneAnswered,
    OnlyCommands,
    Outage,
    OutagesExcluded,
    RepeatedStreaks,
    WrongAnswers,
)
from soakd.analysis.signals import cause
from soakd.analysis.signals import like_for_like as like
from soakd.analysis.signals.finding import Finding, without_baseline
from soakd.analysis.signals.like_for_like import Series, TierHistory
from soakd.analysis.signals.measures import AVAILABILITY
from soakd.analysis.stats.arrays import runs
from soakd.storage.columns import Flags
from soakd.storage.history import Attempts, History

# The server answered. It is the request, or the model's reply to it, that was at fault.
_UNUSABLE = ("reasoning_only", "runaway", "bad_request")
_NOT_OUTAGES = ("truncated", "context_overflow", *_UNUSABLE)
_CHANCE = 0.001  # that scattered failures make a streak anywhere in the run
_SHORTEST_OUTAGE, _SHORTEST_GARBAGE, _SHORTEST_STREAK = 3, 5, 10


@dataclass(frozen=True, slots=True, kw_only=True)
class FailureStreak:
    subject: str
    kind: str  # outage or streak
    start: float
    end: float | None  # None while it lasts
    task_id: int  # the first that failed
    summary: Observed
    notes: list[Observed]


def long_runs(failed: Flags, shortest: int) -> list[tuple[int, int]]:
    """Runs too long for chance, going by how often one begins, which a long run cannot inflate."""
    found = runs(failed)
    successes = int((~failed).sum())
    if not successes:
        return found if len(failed) >= shortest else []
    rate = min(0.95, (len(found) + 1) / (successes + 2))
    shortest = max(shortest, math.ceil(math.log(_CHANCE / max(len(found), 1)) / math.log(rate)))
    return [(start, end) for start, end in found if end - start >= shortest]


def _context(history: History, tier: TierHistory, rows: Attempts, start: int, end: int) -> list[Observed]:
    subjects, times = cause.subjects_of(history, tier), rows.ts
    began = cause.events_between(history, subjects, times[max(start - 1, 0)], times[min(start + 1, end - 1)])
    notes: list[Observed] = [Coincidence(tuple(began))] if began else []
    if end < len(rows):
        if ended := cause.events_between(
            history, subjects, times[end - 1], times[min(end + 1, len(rows) - 1)]
        ):
            notes.append(Coincidence(tuple(ended), at_end=True))
        elif rows.cold[end]:
            notes.append(EndedByReload())
    return notes


def _failure_streak(
    history: History, tier: TierHistory, rows: Attempts, run: tuple[int, int], kind: str
) -> FailureStreak:
    start = float(rows.ts[run[0]])
    end = float(rows.ts[run[1]]) if run[1] < len(rows) else None
    failed = rows[run[0] : run[1]]
    if kind == "streak":
        failed = tier.attempts.between(start, math.nextafter(failed.ts[-1], math.inf))
        failed = failed[failed.graded & ~failed.passed]
    reasons = tuple(Counter(reason or "unknown" for reason in failed.reason).most_common())
    notes: list[Observed] = [FailedInARow(reasons)]
    summary: Observed
    if kind == "outage":
        summary = Outage(start, end, reasons[0][0])
    elif reasons[0] == ("degenerate", len(failed)):
        summary, notes = DegenerateReplies(start, end, len(failed)), []
    else:
        summary = WrongAnswers(start, end)
    return FailureStreak(
        subject=tier.name,
        kind=kind,
        start=start,
        end=end,
        task_id=int(failed.id[0]),
        summary=summary,
        notes=notes + _context(history, tier, rows, *run),
    )


def _reachable(history: History, tier: TierHistory) -> tuple[Attempts, Flags]:
    rows = tier.attempts.between(like.baseline_start(history, tier.name))
    rows = rows[~rows.external]  # the user's own program, whose errors are not the tier's
    return rows, rows.has("outcome", "error") & ~rows.has("reason", *_NOT_OUTAGES)


def _passable(history: History, tier: TierHistory) -> Attempts:
    """Graded tasks, less the failures that were to be expected: of hard items, and of lost facts."""
    rows = tier.attempts.between(like.baseline_start(history, tier.name))
    rows = like.graded_alike(history, rows[rows.graded])
    items = rows.packed("item")
    expected = ~np.isin(items, items[rows.passed]) & (np.bincount(items)[items] > 1)
    expected |= rows.growing_prompts & ~rows.passed
    return rows[~expected | rows.has("reason", "degenerate")]


def failure_streaks(history: History, tier: TierHistory) -> list[FailureStreak]:
    rows, errors = _reachable(history, tier)
    found = [
        _failure_streak(history, tier, rows, run, "outage") for run in long_runs(errors, _SHORTEST_OUTAGE)
    ]
    rows = _passable(history, tier)
    streaks = long_runs(~rows.passed, _SHORTEST_STREAK) if rows.passed.any() else []
    garbage = long_runs(rows.has("reason", "degenerate") & ~rows.passed, _SHORTEST_GARBAGE)
    streaks = [run for run in streaks if not any(run[1] == end for _, end in garbage)]
    return found + [_failure_streak(history, tier, rows, run, "streak") for run in sorted(streaks + garbage)]


def findings(
    history: History, tier: TierHistory, series: list[Series], every: list[FailureStreak]
) -> list[Finding]:
    outages = [streak for streak in every if streak.kind == "outage"]
    found = [_availability(history, tier, outages)] if len(tier.attempts) else []
    found += filter(None, (_unanswered(history, tier, own) for own in series))
    if streaks := [streak for streak in every if streak.kind == "streak"]:
        last = streaks[-1]
        drift = without_baseline(last.end is None, len(tier.attempts), last.start)
        finding = Finding(subject=tier.name, signal="streak", drift=drift, summary=last.summary)
        finding.is_confirmed = last.end is None
        finding.note(*last.notes, RepeatedStreaks(len(streaks)) if len(streaks) > 1 else None)
        found.append(finding)
    return found


def _unanswered(history: History, tier: TierHistory, series: Series) -> Finding | None:
    """The server is up, and yet every task of one series ends in an error."""
    rows = series.rows
    refused = rows.has("outcome", "error") & rows.has("reason", *_UNUSABLE)
    found = long_runs(refused, _SHORTEST_GARBAGE if refused.all() else _SHORTEST_STREAK)
    if not found:
        return None
    start, end = found[-1]
    since, until = float(rows.ts[start]), float(rows.ts[end]) if end < len(rows) else None
    finding = Finding(
        subject=tier.name,
        signal="availability",
        series=series.name,
        drift=without_baseline(until is None, len(rows), since),
        summary=NoneAnswered(series.name, since, until),
        advice=TierRemedy("fix_requests", series.schedule) if until is None and not start else None,
        is_confirmed=until is None,
    )
    reasons = tuple(Counter(rows[start:end].reason).most_common())
    finding.note(FailedInARow(reasons), *_context(history, tier, rows, start, end))
    return finding


def _availability(history: History, tier: TierHistory, outages: list[FailureStreak]) -> Finding:
    rows, errors = _reachable(history, tier)
    times, answered = rows.ts, (~errors).astype(float)
    between_outages = np.ones(len(rows), dtype=np.bool_)
    for outage in outages:
        between_outages &= (times < outage.start) | (times >= (outage.end or math.inf))
    drift = judge_rate(times[between_outages], answered[between_outages])
    finding = AVAILABILITY.finding(tier.name, None, drift, times, answered)
    if tier.attempts.external.all():
        finding.note(OnlyCommands())
    if outages and outages[-1].end is None:
        finding.drift = without_baseline(True, len(rows), outages[-1].start)
        finding.summary, finding.notes = outages[-1].summary, list(outages[-1].notes)
        finding.is_confirmed = True
        return finding
    if finding.state == "degrading":
        reasons = Counter(rows[errors].between(drift.since or 0).reason).most_common(3)
        finding.note(ErrorsSinceOnset(tuple(reasons)))
    if finding.moved:
        finding.note(cause.coincidences(history, cause.subjects_of(history, tier), drift, times))
    if outages:
        longest = max(outages, key=lambda outage: (outage.end or 0) - outage.start)
        finding.note(OutagesExcluded(longest.summary, len(outages)))
    return finding
