"""Swap pressure, judged by headroom, traffic and stalls. Swap in use is no sign of it."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from soakd.analysis.stats.drift.levels import judge_levels
from soakd.analysis.stats.drift.robust import median
from soakd.analysis.stats.drift.samples import Numbers, Samples, read_finite
from soakd.analysis.stats.drift.verdict import Drift, State
from soakd.common.units import DAY, MIB

Sign = Literal["headroom", "traffic", "stalls"]

# On the good side of these nothing matters, so that a host may get busier without getting worse.
AMPLE_HEADROOM = 0.15  # of RAM
QUIET_TRAFFIC_BYTES_PER_S = MIB / 4
QUIET_STALL_RATIO = 0.01
MIN_CHANGE = 0.25  # beyond the quiet level

# Scarce headroom with either other sign is acute, and so is next to none by itself.
SCARCE_HEADROOM = 0.07
NO_HEADROOM = 0.02
LAST_BYTES, LAST_SHARE = 512 * MIB, 0.05  # under both, the daemon itself stops working
HEAVY_TRAFFIC_BYTES_PER_S = MIB
HEAVY_STALL_RATIO = 0.05
LATEST_SAMPLES = 3
ASSUMED_RAM_BYTES = 8192 * MIB
SHORT_RUN_GAP_S = (
    5.0  # the host is sampled twice a minute in every run, so that pace is no sign of a short run
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Pressure:
    state: State
    samples: int
    provisional: bool = True
    expected_by: float | None = None
    since: float | None = None
    signs: tuple[Sign, ...] = ()  # those behind a `degrading` or `improving`, the most telling first
    acute: bool = False  # the host is running out of memory right now
    # Each sign that could be read, in its own unit: bytes available, bytes a second, share of time.
    drifts: dict[Sign, Drift] = field(default_factory=dict)


def judge_pressure(
    times: Numbers,
    *,
    available_bytes: Numbers,
    total_bytes: float | None,
    swap_bytes_per_s: Numbers | None = None,
    stall_ratio: Numbers | None = None,
) -> Pressure:
    """`swap_bytes_per_s` is traffic in plus out, and `stall_ratio` is host_samples.memory_stall_ratio."""
    ram = total_bytes or ASSUMED_RAM_BYTES
    unread = [None] * len(times)
    headroom = read_finite(times, available_bytes)
    traffic = read_finite(times, unread if swap_bytes_per_s is None else swap_bytes_per_s)
    stalls = read_finite(times, unread if stall_ratio is None else stall_ratio)
    readings: dict[Sign, tuple[Samples, int, float]] = {
        "headroom": (headroom, -1, AMPLE_HEADROOM * ram),
        "traffic": (traffic, 1, QUIET_TRAFFIC_BYTES_PER_S),
        "stalls": (stalls, 1, QUIET_STALL_RATIO),
    }
    drifts = {sign: _judge_sign(*reading) for sign, reading in readings.items() if len(reading[0])}
    pressure = _combined(drifts)
    acute = _acute_signs(headroom, traffic, stalls, ram)
    if not acute:
        return pressure
    ample = np.flatnonzero(headroom.values[:-LATEST_SAMPLES] >= AMPLE_HEADROOM * ram)
    since = float(headroom.times[ample[-1] + 1 if len(ample) else 0])
    if pressure.state == "degrading" and pressure.since is not None:
        since, acute = min(since, pressure.since), tuple(dict.fromkeys(acute + pressure.signs))
    return replace(pressure, state="degrading", acute=True, signs=acute, since=since, expected_by=None)


def _judge_sign(samples: Samples, worse: int, quiet: float) -> Drift:
    """The verdict is on how far past its quiet level the sign is. The levels given are as measured."""
    past_quiet = np.maximum(worse * np.maximum(samples.values, quiet / 100), worse * quiet) * worse
    dense = samples.span_s < SHORT_RUN_GAP_S * len(samples)
    drift = judge_levels(replace(samples, values=past_quiet), worse, MIN_CHANGE, allow_short_run=dense)
    if drift.state == "too_early":
        return drift
    edge_s = min(DAY, samples.span_s / 3)
    baseline = median(samples.values[samples.times <= min(samples.times[0] + edge_s, drift.since or np.inf)])
    current = median(samples.values[samples.times >= max(samples.times[-1] - edge_s, drift.since or -np.inf)])
    return Drift(
        state=drift.state,
        samples=drift.samples,
        provisional=drift.provisional,
        baseline=baseline,
        current=current,
        change=current / baseline - 1 if baseline > 0 else None,
        shape=drift.shape,
        since=drift.since,
        since_earliest=drift.since_earliest,
        since_latest=drift.since_latest,
        levelled_at=drift.levelled_at,
    )


def _combined(drifts: dict[Sign, Drift]) -> Pressure:
    """Any sign that worsens decides. A sign that is still unsure holds back a clean verdict."""
    found = {drift.state for drift in drifts.values()}
    precedence: tuple[State, ...] = ("degrading", "too_early", "improving", "stable")
    state = next((state for state in precedence if state in found), precedence[1])
    deciding = {sign: drift for sign, drift in drifts.items() if drift.state == state}
    return Pressure(
        state=state,
        samples=max((drift.samples for drift in drifts.values()), default=0),
        provisional=all(drift.provisional for drift in drifts.values()),
        expected_by=max(
            (d.expected_by for d in deciding.values() if d.expected_by is not None), default=None
        ),
        since=min((d.since for d in deciding.values() if d.since is not None), default=None),
        signs=tuple(deciding) if state in ("degrading", "improving") else (),
        drifts=drifts,
    )


def _acute_signs(headroom: Samples, traffic: Samples, stalls: Samples, ram_bytes: float) -> tuple[Sign, ...]:
    if not len(headroom):
        return ()
    start = headroom.times[-LATEST_SAMPLES:][0]

    def latest(samples: Samples) -> float:
        recent = samples.values[samples.times >= start]
        return median(recent) if len(recent) else 0.0

    signs: list[Sign] = ["headroom"]
    if latest(traffic) >= HEAVY_TRAFFIC_BYTES_PER_S:
        signs.append("traffic")
    if latest(stalls) >= HEAVY_STALL_RATIO:
        signs.append("stalls")
    share = SCARCE_HEADROOM if len(signs) > 1 else NO_HEADROOM
    limit = max(share * ram_bytes, min(LAST_BYTES, LAST_SHARE * ram_bytes))
    return tuple(signs) if latest(headroom) < limit else ()
