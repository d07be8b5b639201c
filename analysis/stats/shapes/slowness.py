"""What the judges of shapes share: one scale for latencies and speeds, and a sum of evidence along it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.drift.robust import median, medians
from soakd.analysis.stats.drift.verdict import Direction
from soakd.storage.columns import Floats, Indices


@dataclass(frozen=True, slots=True)
class Slowness:
    """On a logarithm that rises as things get worse."""

    times: Floats
    levels: Floats
    sign: int

    @classmethod
    def of(cls, times: Floats, values: Floats, worse: Direction, items: Indices | None) -> "Slowness":
        """`times` are in order. With `items`, each sample is scaled to a typical item."""
        times, values = np.asarray(times, dtype=np.float64), np.asarray(values, dtype=np.float64)
        kept = np.isfinite(values) & (values > 0)
        sign = 1 if worse == "up" else -1
        times, levels = times[kept], sign * np.log(values[kept])
        if items is not None and len(levels):
            _, groups, counts = np.unique(items[kept], return_inverse=True, return_counts=True)
            levels = levels - medians(groups, levels)[groups] + median(levels)
            times, levels = times[counts[groups] > 2], levels[counts[groups] > 2]
        return cls(times, levels, sign)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def span_s(self) -> float:
        return float(self.times[-1] - self.times[0]) if len(self) else 0.0

    def value(self, level: float) -> float:
        return math.exp(self.sign * level)

    def blocks(self, length_s: float, fewest: int) -> Indices:
        """Numbers the samples by block. Counted from the start, so that a later look cuts alike."""
        size = max(fewest, round(length_s / max(median(np.diff(self.times)), 1e-6)))
        return np.minimum(np.arange(len(self)) // size, max(len(self) // size - 1, 0))


@dataclass(frozen=True, slots=True)
class Held:
    first: int
    last: int  # inclusive
    is_over: bool


def held(scores: Iterable[float], *, enough: float, give_up: float) -> list[Held]:
    """A CUSUM: where the sum reached `enough`. Each lasts until the sum falls `give_up` below its peak."""
    found = []
    total = peak = 0.0
    first = last = 0
    for index, score in enumerate(scores):
        if total <= 0:
            first = index
        total += score
        if total > peak:
            peak, last = total, index
        if total <= max(0, peak - give_up):
            if peak >= enough:
                found.append(Held(first, last, is_over=True))
            total = peak = 0.0
    return [*found, Held(first, last, is_over=False)] if peak >= enough else found
