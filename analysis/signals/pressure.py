"""Pressure on the host's memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from soakd.analysis import Drift, Headroom, judge_pressure
from soakd.analysis.judging.accumulation import runs_out
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, PastEpisode
from soakd.analysis.judging.like_for_like import HOST, baseline_start
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.arrays import latest, median
from soakd.analysis.stats.drift.samples import read_finite
from soakd.analysis.stats.memory.climb import climbs
from soakd.analysis.stats.memory.wall import room_left
from soakd.common import formatting as say
from soakd.common.units import DAY, MIB, MINUTE
from soakd.storage import series as sources
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import History, HostSamples

HOST_MEMORY_CHART = Chart(
    title="memory and swap",
    unit="bytes",
    source=sources.HOST,
    lines={"available": "available_bytes", "swap used": "swap_used_bytes", "in zram": "zram_ram_bytes"},
    is_routine=True,
)
PRESSURE = Signal(
    name="pressure",
    subject="host",
    degrading_when="headroom, swap traffic or stalls have worsened, or the kernel killed a process",
    columns="host_samples.mem_total_bytes host_samples.mem_available_bytes host_samples.swap_in_bytes_per_s "
    "host_samples.swap_out_bytes_per_s host_samples.memory_stall_ratio host_samples.oom_kills",
    noun="available memory",
    unit=say.format_size,
    worse="down",
    label="memory pressure",
    advice="Free memory: restart the largest process, or unload a model",
    explains=lambda _, other: other.cause == "swap" or "swapping" in other.signs,
    rank=120,
    is_telling=True,
    all_clear="otherwise",
    charts=(HOST_MEMORY_CHART,),
    place_in_report=1,
)

SIGNALS: tuple[Signal, ...] = (PRESSURE,)

_SIGNS = {"headroom": "shrinking headroom", "traffic": "swap traffic", "stalls": "memory stalls"}
_RECENT_SAMPLES = 20
_LEAST_STALL_RATIO = 0.001
_KILL_COUNTS_FOR_S = DAY
_SMALLEST_FALL_BYTES = 128 * MIB
_SANDBOX_KILL = "memory_limit"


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


def findings(look: Look) -> list[Finding]:
    history = look.history
    room = headroom(history.host)
    if room is None:
        return []
    rows = history.host.between(baseline_start(history, HOST))
    sampled = rows[history.days.has(rows.ts)]
    judged = judge_pressure(
        sampled.ts,
        available_bytes=sampled.available_bytes,
        total_bytes=latest(sampled.total_bytes),
        swap_bytes_per_s=sampled.swap_bytes_per_s,
        stall_ratio=sampled.stall_ratio,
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
    worse = "running out of memory" if judged.acute else "memory pressure has risen"
    summary = {
        "too_early": f"too early to judge memory pressure ({say.count(judged.samples, 'sample')})",
        "stable": "memory pressure has not risen",
        "improving": f"memory pressure has eased{say.since(judged.since)}",
        "degrading": f"{worse}{say.since(judged.since)}",
    }[judged.state]
    finding = Finding(kind=PRESSURE, subject=HOST, drift=drift, summary=summary)
    if judged.state == "degrading":
        if judged.signs:
            finding.note(f"It shows as {say.listing([_SIGNS[sign] for sign in judged.signs])}")
        if judged.acute:
            finding.advice = "Free memory now: restart the largest process, or unload a model"
            finding.is_confirmed = True
        _forecast(finding, rows, room)
    _judge_kills(finding, history, rows)
    finding.note(_now(room, history.host[-_RECENT_SAMPLES:]), *_consequences(history, rows))
    return [finding]


def _forecast(finding: Finding, rows: HostSamples, room: Headroom) -> None:
    if fall := next(climbs(read_finite(rows.ts, -rows.available_bytes), _SMALLEST_FALL_BYTES), None):
        finding.wall = fall.wall(room_left(room), "host")
        finding.note(f"At this rate {runs_out(finding.wall, fall.until)}")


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
        summary = f"out of memory: the kernel has made {say.count(len(spell), 'OOM kill')}{say.since(first)}"
        if rows.ts[-1] - last > _KILL_COUNTS_FOR_S:
            finding.episodes.append(PastEpisode(first, last, summary))
            continue
        if finding.state != "degrading":
            finding.drift = replace(finding.drift, state="degrading", since=first, expected_by=None)
            finding.summary = summary
            finding.advice = (
                "Find what was killed with `journalctl -k`, and give it more memory or a smaller model"
            )
        finding.drift, finding.is_confirmed = replace(finding.drift, provisional=False), True


def _now(room: Headroom, recent: HostSamples) -> str:
    # The wall is reckoned from a median, which would still show the shortage that a kill has just ended.
    available = latest(recent.available_bytes)
    assert available is not None  # `room` was read from these samples
    stored, ram = room.zram_stored_bytes or 0, room.zram_ram_bytes or 0
    parts = [f"{say.format_size(available)} is available"]
    if stored > ram > MIB:
        parts.append(f"zram holds {say.format_size(stored)} in {say.format_size(ram)} of RAM")
    elif room.swap_used_bytes:
        parts.append(f"{say.format_size(room.swap_used_bytes)} is in swap")
    if swapped := median(recent.swap_bytes_per_s):
        parts.append(f"swap moves {say.format_size(swapped)}/s")
    if (stalls := median(recent.stall_ratio) or 0) >= _LEAST_STALL_RATIO:
        parts.append(f"programs wait for memory {say.percent(stalls)} of the time")
    return f"Now {say.listing(parts)}"


def _consequences(history: History, rows: HostSamples) -> Iterator[str]:
    start = float(rows.ts[0]) if len(rows) else history.end
    for kind, noun in ((EventKind.OOM_KILL, "OOM kill"), (EventKind.STALLED, "soakd stall")):
        if times := [event.ts for event in history.events if event.kind == kind and event.ts >= start]:
            yield f"The run has seen {say.count(len(times), noun)}, the last on {say.moment(times[-1])}"
    if skipped := int(history.attempts.between(start).has("reason", "low_memory").sum()):
        at_least = "at least " * (start < history.days.whole_from)
        yield f"soakd skipped {at_least}{say.count(skipped, 'task')} for lack of memory"
