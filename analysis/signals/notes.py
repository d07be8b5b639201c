"""The agent's own notes: what its index has dropped, whether it takes in new ones, and when it will stall.

`stores.py` judges how many of the questions are found, and how long a search takes.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.accumulation import runs_out
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals import stores
from soakd.analysis.stats.arrays import known, latest, trailing
from soakd.analysis.stats.drift.robust import median, medians
from soakd.analysis.stats.drift.verdict import Drift
from soakd.analysis.stats.memory.wall import wall_at
from soakd.analysis.stats.slopes import median_slope
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.storage import series as sources
from soakd.storage.history import NoteSamples

BY_AGE_CHART = Chart(
    title="questions found, by the note's age",
    unit="ratio",
    source=sources.RECALLS_BY_NOTE_AGE,
    lines={"found": "retrieved"},
    is_routine=True,
)
LOST_CHART = Chart(
    title="questions once found and now lost",
    unit="count",
    source=sources.NOTES,
    lines={"crowded out": "crowded_out", "dropped from the index": "dropped"},
    is_routine=True,
)
NOTES_LOST = Signal(
    name="notes_lost",
    subject="schedule",
    degrading_when="a tenth of the passages that were found in your notes, and at least 5, "
    "are no longer found even by their own words",
    columns="note_samples.dropped note_samples.found_once",
    noun="notes in the index",
    label="notes dropped from the index",
    advice="Rebuild the index of {subject}. `soakd check` lists the passages that it has lost",
    group="store",
    rank=180,
    is_seen_directly=True,
    charts=(LOST_CHART, BY_AGE_CHART),
)

FRESH_CHART = Chart(
    title="time until a new note is found",
    unit="s",
    source=sources.NOTES,
    lines={"still waiting": "waiting_s", "found within": "fresh_s"},
)
NOTES_FRESH = Signal(
    name="notes_fresh",
    subject="schedule",
    degrading_when="new notes have not become searchable in three times the usual wait, or in 26 hours",
    columns="note_samples.fresh_s note_samples.waiting_s",
    noun="the wait for a new note",
    unit=say.format_duration,
    label="new notes",
    advice="Restart the indexer behind {subject}, or rebuild its index",
    rank=170,  # in no group, or a store that has long been slowing would hide it
    is_seen_directly=True,
    may_end_first=True,
    charts=(FRESH_CHART,),
)

STALL_CHART = Chart(
    title="search time against its limit",
    unit="s",
    source=sources.NOTES,
    lines={"median": "search_s"},
    limit="limit_s",
    baseline="notes_stall",
)
FILES_CHART = Chart(title="notes in the folder", unit="count", source=sources.NOTES, lines={"notes": "notes"})
NOTES_STALL = Signal(
    name="notes_stall",
    subject="schedule",
    degrading_when="searches slow as notes are added, and would pass `timeout` within 30 days",
    columns="note_samples.search_s note_samples.notes note_samples.limit_s",
    noun="search time against the number of notes",
    unit=say.seconds,
    label="the time left until searches time out",
    advice="Archive the oldest notes of {subject}",
    group="store",
    rank=190,
    charts=(STALL_CHART, FILES_CHART),
)

SIGNALS: tuple[Signal, ...] = (NOTES_LOST, NOTES_FRESH, NOTES_STALL)

_FEWEST_DROPPED, _DROPPED_SHARE = 5, 0.1
_FEWEST_FOUND = 10
_IN_A_ROW = 3
_LEAST_WAIT_S, _LONGEST_WAIT_S = 10 * MINUTE, 26 * HOUR  # an index may be built once a night
_SLOTS, _FEWEST_ROUNDS = 24, 24
_FITTED_S, _HORIZON_S = 30 * DAY, 30 * DAY
_FARTHEST_SPANS = 10  # a forecast that reaches further past what was seen opens no incident
_LEAST_GROWTH, _LEAST_SLOWING = 1.05, 1.1
_ARCHIVED = 0.9  # of the notes are left after a fall that is no part of their growth
_MOST_ARCHIVED = 0.8


def findings(look: Look) -> Iterator[Finding]:
    history = look.history
    for schedule, every in history.notes.by("schedule"):
        start = max(like.baseline_start(history, schedule), like.workload_start(history, schedule))
        if not len(rows := every.between(start)):
            continue
        own = [finding for finding in look.of(stores.findings) if finding.subject == schedule]
        is_stand_in = any(finding.is_stand_in for finding in own)
        for finding in own:
            if finding.signal == stores.RECALL.name and finding.state == "degrading":
                finding.note(_losses(rows))
        for finding in filter(None, (_lost(rows), _freshness(rows), _stall(rows))):
            finding.is_stand_in = is_stand_in
            finding.cause = "store" if finding.state == "degrading" else None
            yield finding


def _finding(kind: Signal, rows: NoteSamples, drift: Drift, summary: str) -> Finding:
    last = rows[-1:]
    return Finding(kind=kind, subject=last.schedule[0], series=last.store[0], drift=drift, summary=summary)


def _losses(rows: NoteSamples) -> str | None:
    found, crowded, dropped = (latest(rows.column(c)) or 0 for c in ("found_once", "crowded_out", "dropped"))
    counts = {"crowded out by other notes": crowded, "dropped from the index": dropped}
    reasons = [f"{n:,.0f} {'is' if n == 1 else 'are'} {why}" for why, n in counts.items() if n]
    return f"Of {found:,.0f} questions once found, {say.listing(reasons)}" if reasons else None


def _lost(rows: NoteSamples) -> Finding:
    found, dropped = latest(rows.found_once) or 0, latest(rows.dropped) or 0
    is_bad = rows.dropped >= np.maximum(_FEWEST_DROPPED, _DROPPED_SHARE * rows.found_once)
    if rounds := trailing(is_bad):
        drift = without_baseline(True, len(rows), float(rows.ts[-max(rounds, trailing(rows.dropped > 0))]))
        summary = f"the index has dropped {dropped:,.0f} of {found:,.0f} passages that it used to find"
    elif found < _FEWEST_FOUND:
        drift = Drift(state="too_early", samples=len(rows))
        summary = f"too early to tell whether the index drops notes ({found:,.0f} questions found so far)"
    else:
        drift = without_baseline(False, len(rows))
        summary = f"the index still holds {found - dropped:,.0f} of {found:,.0f} passages that it has found"
    finding = _finding(NOTES_LOST, rows, replace(drift, current=dropped), summary)
    finding.note("They are still in the notes, and a search for their own words misses them" * bool(rounds))
    finding.note(_losses(rows))
    deleted, rewritten = (np.nansum(counts) for counts in (rows.deleted, rows.rewritten))
    if deleted or rewritten:
        finding.note(
            f"Your own edits ended {say.count(deleted + rewritten, 'question')} "
            f"({deleted:,.0f} deleted, {rewritten:,.0f} rewritten), which is no decay"
        )
    return finding


def _freshness(rows: NoteSamples) -> Finding | None:
    """None for an index that soakd builds itself."""
    if not len(rows := rows[np.isfinite(rows.waiting_s)]):
        return None
    waits, waiting_s = known(rows.fresh_s), float(rows.waiting_s[-1])
    usual_s = median(waits[-50:]) if len(waits) else None
    patience_s: float = _LONGEST_WAIT_S
    if usual_s is not None and len(waits) >= _IN_A_ROW:
        patience_s = min(patience_s, max(_LEAST_WAIT_S, 3 * usual_s, 1.5 * float(waits.max())))
    usually = None if usual_s is None else f"searchable within {say.format_duration(usual_s)}"
    since = float(rows.ts[-1]) - waiting_s
    finds_anything = len(waits) > 0 or bool(latest(rows.found_once))
    if waiting_s > patience_s and trailing(rows.waiting_s > 0) >= _IN_A_ROW and finds_anything:
        summary = f"the index has stopped: notes written{say.since(since)} are not found"
        finding = _finding(NOTES_FRESH, rows, without_baseline(True, len(rows), since), summary)
        finding.note(
            f"A search for their own words has missed them for {say.format_duration(waiting_s)}",
            usually and f"New notes used to be {usually}",
        )
        return finding
    if usually:
        drift = replace(without_baseline(False, len(waits)), current=usual_s)
        finding = _finding(NOTES_FRESH, rows, drift, f"a new note is usually {usually}")
        finding.note("That is an upper bound, since soakd looks once in each round")
    else:
        summary = "no new note has been found yet, so the time that it takes is not known"
        finding = _finding(NOTES_FRESH, rows, Drift(state="too_early", samples=0), summary)
    finding.note(f"One has been waiting for {say.format_duration(waiting_s)}" if waiting_s else None)
    return finding


def _stall(every: NoteSamples) -> Finding:
    rows = every[np.isfinite(every.search_s) & np.isfinite(every.notes) & np.isfinite(every.limit_s)]
    rows = rows.between(float(every.ts[-1]) - _FITTED_S)
    if len(rows) < _FEWEST_ROUNDS:
        summary = (
            f"too early to set search time against the number of notes ({say.count(len(rows), 'round')})"
        )
        return _finding(NOTES_STALL, every, Drift(state="too_early", samples=len(rows)), summary)
    slots = np.arange(len(rows)) * _SLOTS // len(rows)
    times, notes, took_s = (medians(slots, column) for column in (rows.ts, rows.notes, rows.search_s))
    now, limit_s, current_s = float(rows.ts[-1]), float(rows.limit_s[-1]), median(took_s[-3:])
    drift = replace(without_baseline(False, len(rows)), current=current_s)
    finding = _finding(
        NOTES_STALL, rows, drift, f"a search of {rows.notes[-1]:,.0f} notes takes {say.seconds(current_s)}"
    )
    if notes.max() < _LEAST_GROWTH * notes.min():
        finding.note("The folder has hardly grown, so there is no forecast")
        return finding
    per_note = median_slope(notes, took_s)
    if not per_note or per_note[1] <= 0 or took_s[notes.argmax()] < _LEAST_SLOWING * took_s[notes.argmin()]:
        finding.note(f"It has not slowed from {notes.min():,.0f} notes to {notes.max():,.0f}")
        return finding
    larger = np.argsort(notes, kind="stable")[_SLOTS // 2 :]
    if (lately := median_slope(notes[larger], took_s[larger])) and lately[0] < per_note[0] / 4:
        finding.note("It slowed at one time, and does not go on slowing as notes are added")
        return finding
    finding.note(f"Each 1,000 notes add {say.seconds(1000 * per_note[0])}")
    grown_since = max(np.flatnonzero(notes[1:] < _ARCHIVED * notes[:-1]) + 1, default=0)
    per_hour = median_slope(times[grown_since:] / HOUR, notes[grown_since:])
    if not per_hour or per_hour[0] <= 0:
        finding.note("The folder is not growing now")
        return finding
    rate, low, high = (a * b for a, b in zip(per_note, per_hour, strict=True))
    room_s = limit_s - current_s - rate * (now - float(times[-2])) / HOUR
    wall = wall_at(now, (rate, low, high), room=room_s, grown=0, limit="timeout", size=limit_s)
    if room_s <= 0:
        finding.note(f"That is at its `timeout` of {say.format_duration(limit_s)}")
    else:
        finding.note(f"At {say.figure(24 * per_hour[0])} new notes a day, {runs_out(wall, now)}")
    finding.wall = wall
    if wall.expected - now <= min(_HORIZON_S, _FARTHEST_SPANS * (now - float(rows.ts[0]))):
        finding.drift = replace(drift, state="degrading")
        how = "have reached" if room_s <= 0 else "are slowing toward"
        finding.summary = f"searches {how} their limit of {say.format_duration(limit_s)} as notes are added"
        finding.notes.insert(0, f"A search of {rows.notes[-1]:,.0f} notes takes {say.seconds(current_s)}")
        finding.advice = _archive(rows, (current_s - min(current_s, limit_s) / 2) / per_note[0])
    return finding


def _archive(rows: NoteSamples, to_halve_the_time: float) -> str:
    notes, old = float(rows.notes[-1]), latest(rows.old_notes)
    count = math.ceil(min(to_halve_the_time, _MOST_ARCHIVED * notes))
    ages = f" ({old:,.0f} are over 90 days old)" if old else ""
    return f"Archive the oldest {count:,} of the {notes:,.0f} notes{ages}: move them out of the folder"
