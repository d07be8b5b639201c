"""The simplest history that explains a series: a step, a creep, a plateau or a flight of stairs."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis.stats.drift.ramps import RampFitter, Ramps
from soakd.analysis.stats.drift.robust import prefix_sums
from soakd.analysis.stats.drift.slots import Noise, Slots, measure_noise
from soakd.analysis.stats.drift.verdict import Shape
from soakd.storage.columns import Floats

# What a richer history must save in squared misfit, in units of the long-run variance.
CUT_PENALTY = 20.0
SHAPE_PENALTY: dict[Shape, float] = {"step": 0.0, "creep": 0.0, "plateau": 8.0}
# Candidates within this of the best are in the 95% interval. A step's is the change-point law's.
INTERVAL_MISFIT: dict[Shape, float] = {"step": 7.35, "creep": 5.0, "plateau": 6.0}

PLAIN_CHANGE = 0.3
SHORTEST_CREEP_DAYS = 3
SHORTEST_TOP_DAYS = 2
PLATEAU_GRID = 70
CURVED_FROM = 0.15  # a smaller rise is as straight in values as in their logarithms
STAIRS_THAT_MAKE_A_RAMP = 3
EVEN_CUTS = 80


@dataclass(frozen=True, slots=True, kw_only=True)
class Trend:
    """Levels are on the series' scale, and positions are slots."""

    shape: Shape
    baseline: float
    change: float  # from the baseline to now
    error: float  # the standard error of the change
    before: slice  # the slots that show the baseline
    after: slice  # and those that show the present
    onset: int  # the last slot at the baseline
    earliest_onset: int
    latest_onset: int
    top: int  # the first slot at the new level
    cost: float  # its squared misfit, and the penalty for its shape
    slope_factors: tuple[float, float]  # the slope's interval, as multiples of the slope


@dataclass(frozen=True, slots=True)
class TrendFitter:
    slots: Slots
    jumps: list[int]  # changes already proven, which need not last as long as others
    logarithmic: bool = False

    def measure_noise(self, levels: Floats, assumed_wander: float = 0.0) -> Noise:
        """About the best single change, or several plain ones, which would else pass for noise."""
        fitter = RampFitter(self.slots.times, levels)
        margin = min(self.slots.hold, len(levels) // 2)
        ends = np.union1d(np.arange(margin, len(levels) - margin + 1), self.jumps).astype(np.intp)
        best = min(fitter.steps(ends), fitter.creeps(margin), key=lambda ramps: ramps.misfit)
        shortest = self.slots.shortest_level
        plain = find_stretches(levels, self.jumps, shortest, PLAIN_CHANGE**2 * shortest / 2)
        residuals, of_stairs = levels - best.fitted(self.slots.times), levels - stair_levels(levels, plain)
        if len(plain) > 2 and of_stairs @ of_stairs < best.misfit / 2:
            residuals = of_stairs
        return measure_noise(residuals, self.slots.day, assumed_wander)

    def stretches(self, levels: Floats, noise: Noise) -> list[slice]:
        penalty = CUT_PENALTY * noise.long_run_variance
        return find_stretches(levels, self.jumps, self.slots.shortest_level, penalty)

    def fit(self, levels: Floats, noise: Noise, stretches: list[slice]) -> Trend | None:
        """None if the run is too short to hold any change. The caller judges whether it is chance."""
        ramps = self._best_ramps(RampFitter(self.slots.times, levels), noise)
        if not len(ramps.misfits):
            return None
        trend = _trend_of(ramps, self.slots, noise)
        if self.logarithmic and ramps.shape != "step" and abs(trend.change) > CURVED_FROM:
            ramps, trend = self._straight_in_values(levels, noise, ramps, trend)
        misfit = float(((levels - stair_levels(levels, stretches)) ** 2).sum())
        penalty = CUT_PENALTY * noise.long_run_variance * (len(stretches) - 2)
        if len(stretches) > 2 and misfit + penalty < _cost(ramps, noise):
            return replace(self._stairs(levels, noise, stretches, trend), cost=misfit + penalty)
        return trend

    def dated(self, trend: Trend, levels: Floats, noise: Noise) -> Trend:
        """Only shapes that have lasted can prove a change, so a younger step passes for one of them."""
        steps = RampFitter(self.slots.times, levels).steps(np.arange(self.slots.day, len(levels) - 1))
        seen_s = (trend.top - trend.onset) * self.slots.spacing_s
        # A ramp that rose mostly while nothing was measured has as much to prove as a second step.
        is_unseen = trend.shape != "step" and 2 * seen_s < np.ptp(self.slots.times[[trend.onset, trend.top]])
        if steps.misfit > trend.cost + is_unseen * CUT_PENALTY * noise.long_run_variance:
            return trend
        step = _trend_of(steps, self.slots, noise)
        return step if step.change * trend.change > 0 else trend

    def _best_ramps(self, fitter: RampFitter, noise: Noise) -> Ramps:
        count, day, shortest = len(self.slots), self.slots.day, self.slots.shortest_level
        ends = np.union1d(np.arange(day, count - shortest + 1), self.jumps).astype(np.intp)
        candidates = [fitter.steps(ends)]
        if count >= shortest or self.jumps:
            candidates.append(fitter.creeps(min(SHORTEST_CREEP_DAYS * day, count - 1)))
            candidates.append(fitter.plateaus(day, SHORTEST_TOP_DAYS * day, PLATEAU_GRID))
        return min(candidates, key=lambda ramps: _cost(ramps, noise))

    def _straight_in_values(
        self, levels: Floats, noise: Noise, ramps: Ramps, trend: Trend
    ) -> tuple[Ramps, Trend]:
        """A steady rise bends over in logarithms, and would pass for a plateau that began early."""
        weights = np.exp(-2 * ramps.fitted(self.slots.times))
        straight = self._best_ramps(RampFitter(self.slots.times, np.exp(levels), weights), noise)
        fitted = straight.fitted(self.slots.times)
        if straight.shape == "step" or fitted.min() <= 0:
            return ramps, trend
        misfit = float(((levels - np.log(fitted)) ** 2).sum())
        straight = replace(straight, misfits=straight.misfits + misfit - straight.misfit)
        if _cost(straight, noise) > _cost(ramps, noise):
            return ramps, trend
        baseline, change = math.log(fitted[0]), math.log(fitted[-1] / fitted[0])
        found = _trend_of(straight, self.slots, noise)
        return straight, replace(found, baseline=baseline, change=change, error=trend.error)

    def _stairs(self, levels: Floats, noise: Noise, stretches: list[slice], ramp: Trend) -> Trend:
        """The change runs from the first stretch to the last, and dates from the first rise in it."""
        heights = np.array([levels[part].mean() for part in stretches])
        change = float(heights[-1] - heights[0])
        rises = np.diff(heights) * change > 0
        first, last = stretches[0], stretches[-1]
        dated = ramp
        if ramp.shape == "step" or not rises.all() or len(rises) < STAIRS_THAT_MAKE_A_RAMP:
            near_baseline = np.flatnonzero((heights[:-1] - heights[0]) * change <= change**2 / 3)
            start, end = stretches[near_baseline[-1]].start, stretches[near_baseline[-1] + 1].stop
            steps = RampFitter(self.slots.times[start:end], levels[start:end]).steps(
                np.arange(1, end - start)
            )
            steps = replace(steps, starts=steps.starts + start, ends=steps.ends + start)
            dated = _trend_of(steps, self.slots, noise)
        error = noise.error_between(first.stop, last.stop - last.start)
        return replace(
            dated, baseline=float(heights[0]), change=change, error=error, before=first, after=last
        )


def without_episodes(levels: Floats, stretches: list[slice], tolerance: float) -> Floats | None:
    """Levels as if excursions that came back to the baseline had never happened. None if there were none."""
    offsets = [float(levels[part].mean() - levels[stretches[0]].mean()) for part in stretches]
    last_at_baseline = max(index for index, offset in enumerate(offsets) if abs(offset) <= tolerance)
    episodes = [index for index in range(last_at_baseline) if abs(offsets[index]) > tolerance]
    if not episodes:
        return None
    mended = levels.copy()
    for index in episodes:
        mended[stretches[index]] -= offsets[index]
    return mended


def _cost(ramps: Ramps, noise: Noise) -> float:
    return ramps.misfit + SHAPE_PENALTY[ramps.shape] * noise.long_run_variance


def _trend_of(ramps: Ramps, slots: Slots, noise: Noise) -> Trend:
    best, count = ramps.best, len(slots)
    onset, top = int(ramps.starts[best]), int(ramps.ends[best])
    allowed = noise.widen(math.sqrt(INTERVAL_MISFIT[ramps.shape])) ** 2 * noise.long_run_variance
    slack = allowed - (ramps.misfits - ramps.misfit)
    near = slack >= 0
    durations = np.maximum(slots.times[ramps.ends] - slots.times[ramps.starts], 1e-9)
    slopes = ramps.rises / durations
    unit = float(slopes[best]) or 1.0
    margins = np.sqrt(slack[near] / ramps.information[near]) / durations[near] / abs(unit)
    if ramps.shape == "step":
        error = noise.error_between(top, count - top)
    else:
        error = math.sqrt(noise.long_run_variance / ramps.information[best])
    third = (top - onset) // 3
    between_candidates = count // PLATEAU_GRID if ramps.shape == "plateau" else 0
    return Trend(
        shape=ramps.shape,
        baseline=float(ramps.baselines[best]),
        change=float(ramps.rises[best]),
        error=error,
        before=slice(0, onset + 1 + third),
        after=slice(top - third, count),
        onset=onset,
        earliest_onset=max(0, int(ramps.starts[near].min()) - between_candidates),
        latest_onset=int(ramps.starts[near].max()) + between_candidates,
        top=top,
        cost=_cost(ramps, noise),
        slope_factors=(
            float((slopes[near] / unit - margins).min()),
            float((slopes[near] / unit + margins).max()),
        ),
    )


def find_stretches(levels: Floats, jumps: list[int], shortest: int, penalty: float) -> list[slice]:
    """Cuts at the known jumps, and wherever else a cut lowers the squared misfit by more than `penalty`."""
    cuts = [0]
    for start, end in itertools.pairwise([0, *jumps, len(levels)]):
        cuts += [start + cut for cut in _best_cuts(levels[start:end], shortest, penalty)]
    return [slice(start, end) for start, end in itertools.pairwise(cuts)]


def stair_levels(levels: Floats, stretches: list[slice]) -> Floats:
    return np.concatenate([np.full(len(levels[part]), levels[part].mean()) for part in stretches])


def _best_cuts(levels: Floats, shortest: int, penalty: float) -> list[int]:
    """Optimal partitioning over a grid that is finer near the ends. The last cut is the end itself."""
    count = len(levels)
    if count < 2 * shortest:
        return [count]
    near = (shortest * np.array([1, 1.25, 1.5, 2, 3])).astype(np.intp)
    grid = np.concatenate([np.linspace(0, count, EVEN_CUTS).astype(np.intp), near, count - near])
    grid = np.unique(np.clip(grid, 0, count))
    sums = prefix_sums(levels - levels.mean())
    lengths = grid[:, None] - grid[None, :]
    gains = (sums[grid][:, None] - sums[grid][None, :]) ** 2 / np.maximum(lengths, 1) - penalty
    gains[lengths < shortest] = -np.inf
    gains[0, 0] = 0
    # Each round allows one more stretch, for all ends at once.
    best = gains[:, 0]
    while ((better := (gains + best).max(axis=1)) > best).any():
        best = better
    previous = (gains + best).argmax(axis=1)
    cuts, at = [], len(grid) - 1
    while at:
        cuts.append(int(grid[at]))
        at = int(previous[at])
    return _sharpen(sums, [0, *reversed(cuts)], shortest)[1:]


def _sharpen(sums: Floats, cuts: list[int], shortest: int) -> list[int]:
    """Moves each cut off the grid, to the best slot between its neighbours."""
    for index in range(1, len(cuts) - 1):
        start, end = cuts[index - 1], cuts[index + 1]
        at = np.arange(start + shortest, end - shortest + 1)
        gains = (sums[at] - sums[start]) ** 2 / (at - start) + (sums[end] - sums[at]) ** 2 / (end - at)
        cuts[index] = int(at[gains.argmax()])
    return cuts
