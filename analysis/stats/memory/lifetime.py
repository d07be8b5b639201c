"""Memory growth within one lifetime of one process."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from soakd.analysis.stats.drift.ramps import RampFitter
from soakd.analysis.stats.drift.robust import median
from soakd.analysis.stats.drift.samples import Numbers, Samples, floats, read_finite
from soakd.analysis.stats.drift.verdict import State
from soakd.analysis.stats.memory.growth import (
    BEYOND_FALLS,
    FEWEST_IN_PART,
    OVER_DAYS,
    OVER_HOURS,
    floors,
    growing_stretch,
    is_rising,
    smallest_growth,
    usual_fall,
)
from soakd.common.units import DAY, HOUR
from soakd.storage.columns import Floats

FEWEST_SAMPLES = 30
SHORTEST_S = 2 * HOUR
PLENTY_OF_SAMPLES = 100  # enough, however short the lifetime
WARM_UP_SHARE = 0.1
LONGEST_WARM_UP_S = HOUR
EDGE_SAMPLES = 5  # the first or last few, whose median stands for that end
CURVE_PARTS = 120
RATE_PARTS = 7
RATE_SIGMAS = 2.57  # Student's t for 95%, from the six rates between seven parts
NARROWEST_RATE_MARGIN = 0.03
RECENT_S = 7 * DAY

Growth = Literal["too_short", "flat", "growing_slowly", "growing", "levelled_off"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Lifetime:
    """Intervals are 95%, and None is unknown."""

    growth: Growth
    state: State  # too_early, stable (flat, growing slowly or levelled off) or degrading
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
    """Judge anonymous plus swapped bytes. A `cache_limit_bytes` of -1 is unlimited.

    Growth is shared out over `request_times`, so requests that soakd never saw make that figure too high.
    """
    samples = read_finite(times, memory_bytes)
    samples = samples[samples.values > 0]  # a process that is exiting reads zero
    lifetime = _outline(samples)
    if lifetime.expected_by is not None or lifetime.baseline_bytes is None or not samples.span_s:
        return lifetime
    warm_up_s = min(LONGEST_WARM_UP_S, WARM_UP_SHARE * samples.span_s)
    warm = samples[int(np.searchsorted(samples.times, samples.times[0] + warm_up_s)) :]
    if len(warm) < FEWEST_SAMPLES / 2 or not warm.span_s:
        return lifetime
    stretch = growing_stretch(warm)
    judged = _growing(lifetime, samples, warm, stretch) if stretch else _not_growing(lifetime, samples, warm)
    if judged.baseline_bytes is None or judged.current_bytes is None:
        return judged
    grown = judged.current_bytes - judged.baseline_bytes
    return replace(
        judged,
        change=grown / judged.baseline_bytes,
        bytes_per_request=_per_request(judged, request_times),
        cache_room_bytes=None if judged.since is None else _cache_room(grown, cache_limit_bytes),
    )


def _outline(samples: Samples) -> Lifetime:
    """What can be said of any lifetime, however short."""
    lifetime = Lifetime(
        growth="too_short", state="too_early", samples=len(samples), provisional=samples.provisional
    )
    if not len(samples):
        return lifetime
    gap_s, ended = samples.span_s / len(samples), float(samples.times[-1])
    wait_s = max(
        (FEWEST_SAMPLES - len(samples)) * gap_s,
        min(SHORTEST_S - samples.span_s, (PLENTY_OF_SAMPLES - len(samples)) * gap_s),
    )
    return replace(
        lifetime,
        expected_by=ended + wait_s if wait_s > 0 else None,
        started=float(samples.times[0]),
        ended=ended,
        baseline_bytes=median(samples.values[:EDGE_SAMPLES]),
        current_bytes=median(samples.values[-EDGE_SAMPLES:]),
    )


def _growing(lifetime: Lifetime, samples: Samples, warm: Samples, stretch: Samples) -> Lifetime:
    # The onset is sought well before the stretch, but not so far back that an old step could claim it.
    around = warm[max(0, len(warm) - 4 * len(stretch)) :]
    times, levels = floors(around, CURVE_PARTS)
    creeps = RampFitter(times, levels).creeps(1)
    start = int(creeps.starts[creeps.best])
    since, baseline = float(times[start]), float(levels[start])
    growth = warm[warm.times >= min(max(since, warm.times[-1] - RECENT_S), warm.times[-2 * RATE_PARTS])]
    if start <= 1 and len(around) == len(warm):  # it was growing all along
        since = float(samples.times[0])
        rate = pace(growth)[0] / HOUR
        baseline = max(float(samples.values.min()), baseline - rate * (float(times[start]) - since))
    if pace(growth)[1] <= 0:  # too lumpy for a week to show its pace
        growth = stretch
    grown = replace(lifetime, growth="growing", state="degrading", since=since, baseline_bytes=baseline)
    return _with_rate(grown, growth)


def _not_growing(lifetime: Lifetime, samples: Samples, warm: Samples) -> Lifetime:
    _, levels = floors(warm, OVER_DAYS.parts)
    first, last = median(samples.values[:EDGE_SAMPLES]), float(levels[-1])
    noise = BEYOND_FALLS * usual_fall(floors(warm, CURVE_PARTS)[1])
    unsettled = replace(lifetime, expected_by=float(samples.times[-1]) + min(samples.span_s / 2, DAY))
    if lifetime.provisional and is_rising(warm):
        return _with_rate(unsettled, warm)
    # Warm-up, or a cache that has filled, can hide a slow rise that the later half shows.
    late = warm[warm.times >= (warm.times[0] + warm.times[-1]) / 2]
    slow = replace(lifetime, growth="growing_slowly", state="stable", baseline_bytes=float(levels[0]))
    if last - first < max(noise, smallest_growth(first, OVER_DAYS.growth)):
        criteria = OVER_DAYS if warm.span_s >= OVER_DAYS.shortest_s else OVER_HOURS
        smallest = max(noise, smallest_growth(last, criteria.growth)) * criteria.parts / (criteria.parts - 1)
        flat = replace(
            lifetime,
            growth="flat",
            state="stable",
            baseline_bytes=float(levels[0]),
            detectable_bytes_per_hour=smallest / warm.span_s * HOUR,
        )
        rising = next((stretch for stretch in (warm, late) if _still_rises(stretch)), None)
        if rising is None and pace(warm)[1] <= 0:
            return _with_rate(flat, warm)
        return _with_rate(slow, rising or warm)
    if lifetime.provisional and last - levels[-2] > 0.05 * (last - first):  # neither steady nor settled
        return unsettled
    if _still_rises(late):
        return _with_rate(slow, late)
    kept = np.minimum.accumulate(np.minimum(samples.values, last)[::-1])[::-1]
    start = max(0, int(np.argmax(kept > first + 0.02 * (last - first))) - 1)
    end = max(start + 1, int(np.argmax(np.maximum(kept, samples.values) >= last - 0.02 * (last - first))))
    since, levelled_at = float(samples.times[start]), float(samples.times[end])
    rate = float(samples.values[end] - samples.values[start]) / max(levelled_at - since, 1e-9) * HOUR
    return replace(
        lifetime,
        growth="levelled_off",
        state="stable",
        since=since,
        levelled_at=levelled_at,
        bytes_per_hour=rate,
    )


def _still_rises(samples: Samples) -> bool:
    if len(samples) < FEWEST_IN_PART * RATE_PARTS or pace(samples)[1] <= 0:
        return False
    levels = floors(samples, RATE_PARTS)[1]
    return bool(levels[-1] > levels[-2])


def _with_rate(lifetime: Lifetime, samples: Samples) -> Lifetime:
    rate, low, high = pace(samples)
    return replace(lifetime, bytes_per_hour=rate, bytes_per_hour_low=low, bytes_per_hour_high=high)


def pace(samples: Samples) -> tuple[float, float, float]:
    """Growth an hour, with an interval from how much the pace differs between parts."""
    times, levels = floors(samples, RATE_PARTS)
    hours: Floats = np.maximum(np.diff(times), 1e-9) / HOUR
    rate = float(levels[-1] - levels[0]) / float(hours.sum())
    strays = (np.diff(levels) - rate * hours) / hours.mean()
    margin = max(
        RATE_SIGMAS * float(strays.std(ddof=1)) / math.sqrt(len(hours)), NARROWEST_RATE_MARGIN * abs(rate)
    )
    return rate, rate - margin, rate + margin


def requests_counted_from(lifetime: Lifetime) -> float:
    since = lifetime.since or 0
    return since if lifetime.growth == "levelled_off" else max(since, (lifetime.ended or 0) - RECENT_S)


def _per_request(lifetime: Lifetime, request_times: Numbers | None) -> float | None:
    end = lifetime.ended if lifetime.levelled_at is None else lifetime.levelled_at
    if request_times is None or lifetime.since is None or lifetime.bytes_per_hour is None or end is None:
        return None
    start = requests_counted_from(lifetime)
    requests = floats("request_times", request_times)
    count = int(np.count_nonzero((requests > start) & (requests <= end)))
    return lifetime.bytes_per_hour * (end - start) / HOUR / count if count else None


def _cache_room(grown_bytes: float, limit_bytes: float | None) -> float | None:
    if not limit_bytes:
        return None
    if limit_bytes < 0:
        return math.inf
    # A full cache takes a little more than its limit.
    return max(0.0, limit_bytes - grown_bytes) if grown_bytes <= 1.1 * limit_bytes else None
