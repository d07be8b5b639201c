"""Memory growth within one lifetime of one process."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from soakd.analysis.drift.samples import Numbers, read_finite
from soakd.analysis.drift.verdict import State

Growth = Literal["too_short", "flat", "growing", "levelled_off"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Lifetime:
    """Intervals are 95%, and None is unknown."""

    growth: Growth
    state: State  # too_early, stable (flat or levelled off) or degrading
    samples: int
    provisional: bool = True
    expected_by: float | None = None  # when `too_short` expects to know
    started: float | None = None  # the first sample
    ended: float | None = None  # the latest
    baseline_bytes: float | None = None  # after warm-up, before any growth
    current_bytes: float | None = None
    change: float | None = None  # as a share of the baseline
    since: float | None = None
    levelled_at: float | None = None
    bytes_per_hour: float | None = None  # now; if it levelled off, while it grew
    bytes_per_hour_low: float | None = None
    bytes_per_hour_high: float | None = None
    bytes_per_request: float | None = None
    detectable_bytes_per_hour: float | None = None  # `flat`: the growth that would have been seen
    cache_room_bytes: float | None = None  # set if the growth so far fits in the prompt cache: the room left


def judge_lifetime(
    times: Numbers,
    memory_bytes: Numbers,
    *,
    request_times: Numbers | None = None,
    cache_limit_bytes: float | None = None,
) -> Lifetime:
    """Judge anonymous plus swapped bytes. A `cache_limit_bytes` of -1 is unlimited."""
    samples = read_finite(times, memory_bytes)
    t, v = samples.times, samples.values
    if len(t) < 20 or t[-1] - t[0] < 3600:
        return Lifetime(growth="too_short", state="too_early", samples=len(t))
    half = len(t) // 2
    rate = float(np.polyfit(t[half:] - t[half], v[half:], 1)[0]) * 3600
    growing = v[-1] > 1.1 * v[half]
    return Lifetime(
        growth="growing" if growing else "flat",
        state="degrading" if growing else "stable",
        samples=len(t),
        started=float(t[0]),
        ended=float(t[-1]),
        baseline_bytes=float(v[0]),
        current_bytes=float(v[-1]),
        since=float(t[0]) if growing else None,
        bytes_per_hour=rate,
    )
