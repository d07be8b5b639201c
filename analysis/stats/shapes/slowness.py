"""One scale for latencies and speeds: a logarithm that rises as things get worse."""

import math
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.drift.verdict import Direction
from soakd.storage.columns import Floats, Indices


@dataclass(frozen=True, slots=True)
class Slowness:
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
            levels = levels - medians(groups, levels)[groups] + middle(levels)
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
        size = max(fewest, round(length_s / max(middle(np.diff(self.times)), 1e-6)))
        return np.minimum(np.arange(len(self)) // size, max(len(self) // size - 1, 0))


def middle(values: Floats) -> float:
    """The median, without NumPy's overhead, which is most of the cost at these sizes."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def medians(groups: Indices, values: Floats) -> Floats:
    """Of each group, numbered from 0. An empty one gives NaN."""
    counts = np.bincount(groups)
    ordered = values[np.lexsort((values, groups))]
    first = np.cumsum(counts) - counts
    return np.where(
        counts > 0, (ordered[first + (counts - 1) // 2] + ordered[first + counts // 2]) / 2, np.nan
    )
