"""The host: its fixed probe, and pressure on its memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from soakd.analysis import Drift, Headroom, judge, judge_pressure
from soakd.analysis.curves import curve
from soakd.analysis.observations import Observed
from soakd.analysis.observations.accumulation import LimitAhead
from soakd.analysis.observations.host import (
    DaemonStalls,
    FreeMemory,
    HostMemoryNow,
    HostSlowed,
    KilledForMemory,
    MemoryPressure,
    OomKills,
    PressureSigns,
    SkippedForMemory,
)
from soakd.analysis.signals import cause
from soakd.analysis.signals.finding import Finding, PastEpisode
from soakd.analysis.signals.like_for_like import baseline_start
from soakd.analysis.signals.measures import CPU_PROBE, MEMORY_PROBE
from soakd.analysis.stats.arrays import latest, median
from soakd.analysis.stats.drift.samples import read_finite
from soakd.analysis.stats.memory.climb import climbs
from soakd.analysis.stats.memory.wall import room_left
from soakd.common.units import DAY, MIB, MINUTE
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import History, HostSamples

SUBJECT = "host"
_RECENT_SAMPLES = 20
_LEAST_STALL_RATIO = 0.001
_KILL_COUNTS_FOR_S = DAY
_SMALLEST_FALL_BYTES = 128 * MIB
_SANDBOX_KILL = "memory_limit"


def probes(history: History) -> list[Finding]:
    if not len(history.probes):
        return []
    rows = history.probes.between(baseline_start(history, SUBJECT))
    found = []
    for series, measure, values in (("cpu", CPU_PROBE, rows.cpu_s), ("memory", MEMORY_PROBE, rows.memory_s)):
        finding = measure.finding(SUBJECT, None, judge(rows.ts, values), rows.ts, values)
        finding.series = series
        if finding.state == "degrading":
            finding.cause = "host"
            finding.note(HostSlowed(), cause.swapping(history, finding.drift.since or 0))
        if finding.moved:
            finding.note(cause.coincidences(history, {SUBJECT}, finding.drift, rows.ts))
        found.append(finding)
    return found


def headroom(host: HostSamples) -> Headroom | None:
    recent = host[-_RECENT_SAMPLES:]
    available = median(recent[-5:].available_bytes)
    if available is None:
        return None
    return Headroom(
        mem_available_bytes=available,
        swap_total_bytes=latest(recent.swap_total_bytes),
        swap_used_bytes=latest(recent.swap_used_bytes),
        zram_size_bytes=latest(recent.zram_size_bytes),
        zram_stored_bytes=latest(recent.zram_stored_bytes),
        zram_ram_bytes=latest(recent.zram_ram_bytes),
    )


def pressure(history: History) -> list[Finding]:
    room = headroom(history.host)
    if room is None:
        return []
    rows = history.host.between(baseline_start(history, SUBJECT))
    judged = judge_pressure(
        rows.ts,
        available_bytes=rows.available_bytes,
        total_bytes=latest(rows.total_bytes),
        swap_bytes_per_s=rows.swap_bytes_per_s,
        stall_ratio=rows.stall_ratio,
    )
    drift = Drift(
        state=judged.state,
        samples=judged.samples,
        provisional=judged.provisional,
        expected_by=judged.expected_by,
        since=judged.since,
    )
    if (available := judged.drifts.get("headroom")) is not None:
        drift = replace(
            drift, baseline=available.baseline, current=available.current, change=available.change
        )
    finding = Finding(
        subject=SUBJECT,
        signal="pressure",
        drift=drift,
        summary=MemoryPressure(judged),
        curve=curve("available_memory", None, rows.ts, rows.available_bytes),
    )
    if judged.state == "degrading" and judged.signs:
        finding.note(PressureSigns(judged.signs))
    if judged.state == "degrading":
        finding.advice, finding.is_confirmed = FreeMemory(judged.acute), judged.acute
        _forecast(finding, rows, room)
    _judge_kills(finding, history, rows)
    finding.note(_now(room, history.host[-_RECENT_SAMPLES:]), *_consequences(history, rows))
    return [finding]


def _forecast(finding: Finding, rows: HostSamples, room: Headroom) -> None:
    if fall := next(climbs(read_finite(rows.ts, -rows.available_bytes), _SMALLEST_FALL_BYTES), None):
        finding.wall = fall.wall(room_left(room), "host")
        finding.note(LimitAhead(finding.wall, fall.until))


def _judge_kills(finding: Finding, history: History, rows: HostSamples) -> None:
    """A kill frees memory at once, so that no sample need show the shortage."""
    if not len(rows):
        return
    kills = [e.ts for e in history.events if e.kind == EventKind.OOM_KILL and e.ts >= rows.ts[0]]
    # The kernel also counts a program that soakd's sandbox stopped at its limit.
    stopped = history.attempts[history.attempts.has("reason", _SANDBOX_KILL)]
    starts, ends = stopped.ts, stopped.ts + np.nan_to_num(stopped.duration_s) + 2 * MINUTE
    times = np.array([ts for ts in kills if not ((starts <= ts) & (ts <= ends)).any()])
    spells = np.split(times, np.flatnonzero(np.diff(times) > _KILL_COUNTS_FOR_S) + 1) if len(times) else []
    for spell in spells:
        first, last = float(spell[0]), float(spell[-1])
        summary = KilledForMemory(len(spell), first)
        if rows.ts[-1] - last > _KILL_COUNTS_FOR_S:
            finding.episodes.append(PastEpisode(first, last, summary))
            continue
        if finding.state != "degrading":
            finding.drift = replace(finding.drift, state="degrading", since=first, expected_by=None)
            finding.summary, finding.advice = summary, FreeMemory(is_urgent=True, after_kill=True)
        finding.drift, finding.is_confirmed = replace(finding.drift, provisional=False), True


def _now(room: Headroom, recent: HostSamples) -> HostMemoryNow:
    # The wall is reckoned from a median, which would still show the shortage that a kill has just ended.
    available = latest(recent.available_bytes)
    assert available is not None  # `room` was read from these samples
    stored, ram = room.zram_stored_bytes or 0, room.zram_ram_bytes or 0
    stalls = median(recent.stall_ratio) or 0
    return HostMemoryNow(
        available_bytes=available,
        zram_bytes=(stored, ram) if stored > ram > MIB else None,
        swap_used_bytes=room.swap_used_bytes or None,
        swap_bytes_per_s=median(recent.swap_bytes_per_s) or None,
        stall_ratio=stalls if stalls >= _LEAST_STALL_RATIO else None,
    )


def _consequences(history: History, rows: HostSamples) -> Iterator[Observed]:
    start = float(rows.ts[0]) if len(rows) else history.end
    for kind, observation in ((EventKind.OOM_KILL, OomKills), (EventKind.STALLED, DaemonStalls)):
        if times := [event.ts for event in history.events if event.kind == kind and event.ts >= start]:
            yield observation(len(times), times[-1])
    if skipped := int(history.attempts.between(start).has("reason", "low_memory").sum()):
        yield SkippedForMemory(skipped)
