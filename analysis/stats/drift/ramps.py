"""Least-squares fits of one change: flat, then a straight rise or fall, then flat again.

A step takes no time to rise, a creep is still rising at the end, and a plateau lies between.
"""

from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.drift.verdict import Shape
from soakd.storage.columns import Floats, Indices


@dataclass(frozen=True, slots=True)
class Ramps:
    """Candidates of one shape, side by side."""

    shape: Shape
    starts: Indices  # the last slot at the old level
    ends: Indices  # the first slot at the new one
    misfits: Floats  # sums of squared residuals
    baselines: Floats
    rises: Floats
    information: Floats  # the variance of a rise is the noise's long-run variance over this

    @property
    def best(self) -> int:
        return int(np.argmin(self.misfits))

    @property
    def misfit(self) -> float:
        return float(self.misfits.min(initial=np.inf))

    def fitted(self, times: Floats) -> Floats:
        best = self.best
        progress = np.interp(times, times[[self.starts[best], self.ends[best]]], [0.0, 1.0])
        return float(self.baselines[best]) + float(self.rises[best]) * progress


class RampFitter:
    """Prefix sums make each candidate cost the same, however long the series."""

    def __init__(self, times: Floats, levels: Floats, weights: Floats | None = None) -> None:
        weights = np.ones(len(levels)) if weights is None else weights
        self._mean = float(weights @ levels / weights.sum())
        centred = levels - self._mean
        self._flat_misfit = float(weights @ centred**2)
        self._times = t = (times - times[-1]) / (times[-1] - times[0])
        self._sums = np.zeros((5, len(t) + 1))
        np.cumsum(weights * np.array([t**0, t, t**2, centred, t * centred]), axis=1, out=self._sums[:, 1:])

    def steps(self, ends: Indices) -> Ramps:
        return self._fit("step", ends - 1, ends)

    def creeps(self, shortest: int) -> Ramps:
        starts = np.arange(len(self._times) - shortest)
        return self._fit("creep", starts, np.full(len(starts), len(self._times) - 1))

    def plateaus(self, shortest_rise: int, shortest_top: int, points: int) -> Ramps:
        last = max(0, len(self._times) - 1 - shortest_top)
        grid = np.unique(np.linspace(0, last, points).astype(np.intp))
        starts, ends = np.nonzero(grid[None, :] - grid[:, None] >= shortest_rise)
        return self._fit("plateau", grid[starts], grid[ends])

    def _fit(self, shape: Shape, starts: Indices, ends: Indices) -> Ramps:
        # Progress runs from 0 at the start to 1 at the end; these are its weighted sums.
        origin = self._times[starts]
        length = np.maximum(self._times[ends] - origin, 1e-12)
        at_ends = self._sums.take(ends, axis=1)
        w, wt, wtt, wy, wty = at_ends - self._sums.take(starts + 1, axis=1)
        top_w, top_wy = self._sums[::3, -1:] - at_ends[::3]
        progress = (wt - origin * w) / length + top_w
        squares = (wtt - 2 * origin * wt + origin**2 * w) / length**2 + top_w
        products = (wty - origin * wy) / length + top_wy
        total = self._sums[0, -1]
        information = np.maximum(squares - progress**2 / total, 1e-12)
        rises = products / information
        misfits = np.maximum(self._flat_misfit - rises * products, 0.0)
        return Ramps(shape, starts, ends, misfits, self._mean - rises * progress / total, rises, information)
