"""Finds steady growth in the memory that a process does not give back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis.stats.drift.robust import median, quantile
from soakd.analysis.stats.drift.samples import Samples
from soakd.common.units import DAY, HOUR, MIB
from soakd.storage.columns import Floats

FLOOR_QUANTILE = 0.1  # busy hours raise the peaks; only what is kept raises the floor
SMALLEST_GROWTH_BYTES = 32 * MIB
BEYOND_FALLS = 3.0  # growth must be this many times the floor's usual fall
FEWEST_IN_PART = 2
_SPACING_SAMPLES = 32
_THINNED_BY = 4


@dataclass(frozen=True, slots=True)
class GrowthCriteria:
    """What a stretch that ends now must show to count as growth. One part may stall, but not the last."""

    parts: int
    growth: float  # as a share of where it began
    pace: float  # what a part must add, as a share of the average
    last_pace: float
    shortest_s: float
    longest_s: float


# Warm-up comes in a few steps that thin out, so over hours only large and very even growth counts.
OVER_HOURS = GrowthCriteria(
    parts=12, growth=0.25, pace=0.3, last_pace=0.5, shortest_s=2 * HOUR, longest_s=2 * DAY
)
OVER_DAYS = GrowthCriteria(
    parts=7, growth=0.10, pace=0.3, last_pace=0.35, shortest_s=2 * DAY, longest_s=np.inf
)


def floors(samples: Samples, parts: int) -> tuple[Floats, Floats]:
    """The time and the floor of each of so many parts with equal numbers of samples."""
    samples = _evenly_spaced(samples, parts)
    edges = np.linspace(0, len(samples), min(parts, len(samples)) + 1).astype(np.intp)
    starts, ends = edges[:-1], edges[1:]
    # Where memory rises, a part's floor is the value this far into it.
    ranks = np.round(FLOOR_QUANTILE * (ends - starts - 1)).astype(np.intp)
    places = starts[:, None] + np.arange((ends - starts).max(initial=0))
    rows = np.where(places < ends[:, None], samples.values.take(places, mode="clip"), np.inf)
    return samples.times[starts + ranks], np.sort(rows, axis=1)[np.arange(len(ranks)), ranks]


def _evenly_spaced(samples: Samples, parts: int) -> Samples:
    """A long run is read with its older samples thinned, which would make even growth seem to slow."""
    if len(samples) < 2 * _SPACING_SAMPLES:
        return samples
    old_s, new_s = (
        median(np.diff(times))
        for times in (samples.times[:_SPACING_SAMPLES], samples.times[-_SPACING_SAMPLES:])
    )
    if old_s <= _THINNED_BY * new_s:
        return samples
    thinned = samples[np.diff((samples.times - samples.times[0]) // old_s, append=np.inf) > 0]
    return thinned if len(thinned) >= max(_SPACING_SAMPLES, min(parts, len(samples) // 100)) else samples


def is_even(levels: Floats, criteria: GrowthCriteria) -> bool:
    rises = np.diff(levels)
    average = float(rises.mean())
    stalls = int(np.count_nonzero(rises < criteria.pace * average))
    return average > 0 and stalls <= 1 and bool(rises[-1] >= criteria.last_pace * average)


def usual_fall(levels: Floats) -> float:
    """How far the floor tends to drop below its record. A leak never gives anything back."""
    return quantile(np.maximum.accumulate(levels) - levels, 0.9)


def smallest_growth(level: float, share: float) -> float:
    return max(SMALLEST_GROWTH_BYTES, share * level)


def growing_stretch(samples: Samples) -> Samples | None:
    """The longest stretch that ends now and grew steadily."""
    for criteria in (OVER_DAYS, OVER_HOURS):
        for stretch in _stretches(samples, criteria):
            if _grew_steadily(stretch, samples, criteria):
                return stretch
    return None


def is_rising(samples: Samples) -> bool:
    """Steadily, though perhaps by too small a share to count as growth yet."""
    return _grew_steadily(samples, samples, replace(OVER_DAYS, growth=0))


def _stretches(samples: Samples, criteria: GrowthCriteria) -> Iterator[Samples]:
    length_s = min(samples.span_s, criteria.longest_s)
    # A short run may be judged on as little as its second half, however short.
    shortest_s = min(criteria.shortest_s, length_s / 2.5) if criteria is OVER_HOURS else criteria.shortest_s
    while length_s >= shortest_s:
        stretch = samples[int(np.searchsorted(samples.times, samples.times[-1] - length_s)) :]
        if len(stretch) < FEWEST_IN_PART * criteria.parts:
            return
        yield stretch
        length_s /= 1.5


def _grew_steadily(stretch: Samples, lifetime: Samples, criteria: GrowthCriteria) -> bool:
    _, levels = floors(stretch, criteria.parts)
    growth = float(levels[-1] - levels[0])
    if growth < smallest_growth(float(levels[0]), criteria.growth) or not is_even(levels, criteria):
        return False
    _, history = floors(lifetime, criteria.parts * len(lifetime) // len(stretch))
    return growth > BEYOND_FALLS * usual_fall(history)
