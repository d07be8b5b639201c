"""Finds an even climb in anything that is counted, and when it would reach a limit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.drift.robust import median
from soakd.analysis.stats.drift.samples import Samples
from soakd.analysis.stats.memory.growth import FEWEST_IN_PART, OVER_DAYS, OVER_HOURS, floors, is_even
from soakd.analysis.stats.memory.lifetime import EDGE_SAMPLES, pace
from soakd.analysis.stats.memory.wall import Limit, Wall, wall_at
from soakd.common.units import HOUR

FEWEST_SAMPLES = FEWEST_IN_PART * OVER_HOURS.parts
_SHORTER_BY = 1.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Climb:
    since: float
    until: float
    baseline: float
    current: float
    per_hour: float
    per_hour_low: float
    per_hour_high: float
    is_record: bool  # clearly above anything before it, as no tooth of a saw is

    @property
    def span_s(self) -> float:
        return self.until - self.since

    @property
    def growth(self) -> float:
        return self.current - self.baseline

    def wall(self, room: float, limit: Limit, size: float | None = None) -> Wall:
        rates = (self.per_hour, self.per_hour_low, self.per_hour_high)
        return wall_at(self.until, rates, room=room, grown=self.growth, limit=limit, size=size)


def level(samples: Samples) -> float:
    return median(samples.values[-EDGE_SAMPLES:])


def climbs(samples: Samples, smallest: float) -> Iterator[Climb]:
    """Each stretch that ends now and whose floor rose evenly by at least so much, the longest first."""
    length_s = samples.span_s
    while length_s > 0:
        first = int(np.searchsorted(samples.times, samples.times[-1] - length_s))
        stretch, length_s = samples[first:], length_s / _SHORTER_BY
        current = level(stretch)
        if len(stretch) < FEWEST_SAMPLES or not stretch.span_s or current - stretch.values.min() < smallest:
            return
        criteria = OVER_DAYS if stretch.span_s >= OVER_DAYS.shortest_s else OVER_HOURS
        times, levels = floors(stretch, criteria.parts)
        if current - levels[0] < smallest or not is_even(levels, criteria):
            continue
        rate, low, high = pace(stretch)
        # One big step among small rises is no pace to go by.
        if low <= 0:
            continue
        baseline = max(
            float(stretch.values.min()), float(levels[0] - rate * (times[0] - stretch.times[0]) / HOUR)
        )
        peak = float(floors(samples[:first], 200)[1].max()) if first else baseline
        yield Climb(
            since=float(stretch.times[0]),
            until=float(stretch.times[-1]),
            baseline=baseline,
            current=current,
            per_hour=rate,
            per_hour_low=low,
            per_hour_high=high,
            is_record=current - peak > (current - baseline) / 2,
        )
