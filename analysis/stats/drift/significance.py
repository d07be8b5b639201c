"""Decides whether a trend is more than chance, and puts it in the caller's units."""

import math
from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis.stats.drift.daily_use import cycle_allowance
from soakd.analysis.stats.drift.jumps import SMALLEST_JUMP
from soakd.analysis.stats.drift.robust import midmeans, prefix_sums, quantile, running_mean
from soakd.analysis.stats.drift.samples import Samples, Scale
from soakd.analysis.stats.drift.slots import Noise, Slots
from soakd.analysis.stats.drift.trend import Trend
from soakd.analysis.stats.drift.verdict import Drift
from soakd.common.units import DAY
from soakd.storage.columns import Floats

# Far beyond a single test's, since every onset and shape is tried at every look, for a month.
ALARM_SIGMAS = 4.0
# A change must also clear the smallest that matters by this much, or half of a 9% change would alarm.
MARGIN_SIGMAS = 1.6
IMPROVEMENT_SIGMAS = 1.0  # more for a change for the better, which a few busy days at the start can mimic
INTERVAL_SIGMAS = 2.1  # for 95%, with a little for the onset having been chosen from the same data
POWER_SIGMAS = 1.645
PRESENT_DAYS = 3
RARE_VISITS = 0.06
RANK_SIGMAS = 4.0
PLAIN_DOMINANCE = 0.7  # enough where there are too few slots to reach RANK_SIGMAS
QUIET_HOURS_SHARE = 0.45  # of the change
FEWEST_SHARED_HOURS = 12


@dataclass(frozen=True, slots=True, kw_only=True)
class SignificanceTest:
    samples: Samples  # with values on the scale, less item effects
    slots: Slots
    scale: Scale
    noise: Noise
    worse: int  # 1 or -1
    min_change: float
    cyclic: bool = True

    def matters(self, direction: float, error: float = 0.0) -> float:
        """The smallest difference that matters, with a margin for its error."""
        return self.scale.difference(math.copysign(self.min_change, direction)) + MARGIN_SIGMAS * error

    def threshold(self, error: float, before: slice, after: slice, direction: float) -> float:
        """The smallest difference between two stretches that counts."""
        beyond_chance = max(self.noise.widen(ALARM_SIGMAS) * error, self.matters(direction, error))
        if direction * self.worse < 0:
            beyond_chance += IMPROVEMENT_SIGMAS * error
        return beyond_chance + self._allowance(before, after)

    def is_clear(self, trend: Trend) -> bool:
        return abs(trend.change) > self.threshold(trend.error, trend.before, trend.after, trend.change)

    def ends(self, stretches: list[slice]) -> tuple[slice, slice]:
        """The slots that show the start of the run, and those that show its present."""
        count = len(self.slots)
        before = slice(0, min(stretches[0].stop, max(1, count // 3)))
        after = slice(max(stretches[-1].start, count - min(count // 2, PRESENT_DAYS * self.slots.day)), count)
        return before, after

    def undecided(self, levels: Floats, stretches: list[slice], least_error: float = 0.0) -> Drift:
        """Where no change is proved: `stable`, unless the start of the run and its end plainly differ."""
        count, (before, after) = len(levels), self.ends(stretches)
        baseline = float(levels[before].mean())
        change = float(levels[after].mean()) - baseline
        margin = self._margin(max(least_error, self.noise.error_between(before.stop, count - after.start)))
        allowance = self._allowance(before, after)
        drift = self._with_overall_slope(self._sized(baseline, change, margin + allowance), levels, baseline)
        size, twice_what_matters = abs(change) - allowance, 2 * self.matters(change)
        is_apart = size > margin and size + (size - margin) > twice_what_matters
        if is_apart or (self.samples.provisional and size > twice_what_matters and change * self.worse > 0):
            wait_s = self.slots.shortest_level * self.slots.spacing_s
            return replace(drift, state="too_early", expected_by=float(self.samples.times[-1]) + wait_s)
        seen = self.scale.share(baseline, self.worse * self._detectable(after))
        return replace(drift, detectable_change=None if seen is None else abs(seen))

    def drifting(self, trend: Trend, levels: Floats) -> Drift:
        since = self._time(trend.onset) if trend.shape != "step" else self._step_time(trend)
        first, end = np.searchsorted(self.slots.of_sample, [trend.earliest_onset, trend.latest_onset + 2])
        drift = replace(
            self._sized(trend.baseline, self._reached(trend, levels), self._margin(trend.error)),
            state="degrading" if trend.change * self.worse > 0 else "improving",
            shape=trend.shape,
            since=since,
            since_earliest=min(since, float(self.samples.times[first])),
            since_latest=max(since, float(self.samples.times[end - 1])),
            levelled_at=self._time(trend.top) if trend.shape == "plateau" else None,
        )
        if trend.shape == "step" or drift.change is None:
            return self._with_overall_slope(drift, levels, trend.baseline)
        slope = drift.change * DAY / max(self._time(trend.top) - since, 1e-9)
        low, high = sorted(slope * factor for factor in trend.slope_factors)
        return replace(drift, slope_per_day=slope, slope_low=low, slope_high=high)

    def _reached(self, trend: Trend, levels: Floats) -> float:
        """A straight line overshoots a rise that is slowing, so the last day may overrule its end."""
        day = self.slots.day
        if trend.shape != "creep" or trend.top - trend.onset <= day:
            return trend.change
        last, previous = float(levels[-day:].mean()), float(levels[-2 * day : -day].mean())
        seen = last + (last - previous) / 2 - trend.baseline
        overshoot = math.copysign(1, trend.change) * (trend.change - seen)
        is_plain = math.sqrt(self.noise.variance_of_mean(day)) < overshoot < abs(trend.change) / 2
        return seen if is_plain else trend.change

    def _detectable(self, after: slice) -> float:
        """The step at the start of `after` that would have been found 19 times in 20."""
        error = self.noise.error_between(after.start, after.stop - after.start)
        before = slice(0, after.start)
        smallest = self.threshold(error, before, after, self.worse)
        if self.cyclic and after.stop - after.start < self.slots.shortest_level:  # only a jump could show
            smallest = max(smallest, SMALLEST_JUMP + cycle_allowance(self.slots, before, after))
        return smallest + POWER_SIGMAS * error

    def _allowance(self, before: slice, after: slice) -> float:
        return cycle_allowance(self.slots, before, after) if self.cyclic else 0.0

    def _margin(self, error: float) -> float:
        return self.noise.widen(INTERVAL_SIGMAS) * error

    def _sized(self, baseline: float, change: float, margin: float) -> Drift:
        return Drift(
            state="stable",
            samples=len(self.samples),
            provisional=self.samples.provisional,
            baseline=self.scale.value(baseline),
            current=self.scale.value(baseline + change),
            change=self.scale.share(baseline, change),
            change_low=self.scale.share(baseline, change - margin),
            change_high=self.scale.share(baseline, change + margin),
        )

    def _with_overall_slope(self, drift: Drift, levels: Floats, baseline: float) -> Drift:
        days = (self.slots.times - self.slots.times.mean()) / DAY
        spread, run = float(days @ days), float(days[-1] - days[0])
        slope = float(days @ levels) / spread
        margin = self._margin(math.sqrt(self.noise.long_run_variance / spread))
        rises = [self.scale.share(baseline, run * each) for each in (slope, slope - margin, slope + margin)]
        best, low, high = (None if rise is None else rise / run for rise in rises)
        return replace(drift, slope_per_day=best, slope_low=low, slope_high=high)

    def _time(self, slot: int) -> float:
        return float(self.samples.times[0] + self.slots.times[min(slot, len(self.slots) - 1)])

    def _step_time(self, trend: Trend) -> float:
        """The first sample at the new level, among those of the slots on either side of the step."""
        start, end = np.searchsorted(self.slots.of_sample, [trend.onset, trend.top + 1])
        nearby = self.samples.values[start:end]
        reach = abs(trend.change) / 2
        past_halfway = np.clip(nearby - trend.baseline - trend.change / 2, -reach, reach)
        first = int(np.argmin(prefix_sums(past_halfway * trend.change)[:-1]))
        return float(self.samples.times[start + first])


def too_early(samples: Samples, wait_s: float | None) -> Drift:
    expected_by = None if wait_s is None else float(samples.times[-1]) + wait_s
    return Drift(
        state="too_early", samples=len(samples), provisional=samples.provisional, expected_by=expected_by
    )


def is_borne_out(trend: Trend, slots: Slots, measured: Floats, shaved: Floats, worse: int) -> bool:
    """Second opinions, each blind to a way in which healthy data can mislead a fit.

    `shaved` are the `measured` levels without their spells.
    """
    return _has_left_the_better_level(trend, measured, worse) or (
        _shows_in_ranks(trend, measured) and (slots.is_short_run or _moves_quiet_hours(trend, shaved, slots))
    )


def _has_left_the_better_level(trend: Trend, measured: Floats, worse: int) -> bool:
    """A healthy machine keeps coming back to it, however busy it is."""
    bad_stretch = trend.after if trend.change * worse > 0 else trend.before
    better_level = min(worse * trend.baseline, worse * (trend.baseline + trend.change))
    visits = worse * measured[bad_stretch] < better_level + abs(trend.change) / 4
    return float(visits.mean()) < RARE_VISITS


def _shows_in_ranks(trend: Trend, measured: Floats) -> bool:
    """The Mann-Whitney test. A median can flip between the two speeds of a healthy server; ranks cannot."""
    before, after = np.sort(measured[trend.before] * trend.change), measured[trend.after] * trend.change
    beaten = np.searchsorted(before, after, "left") + np.searchsorted(before, after, "right")
    dominance = float(beaten.mean()) / len(before) - 1
    error = math.sqrt((len(before) + len(after) + 1) / (3 * len(before) * len(after)))
    return dominance > min(PLAIN_DOMINANCE, RANK_SIGMAS * error)


def _moves_quiet_hours(trend: Trend, levels: Floats, slots: Slots) -> bool:
    """Compares each hour of the day with itself. Growing use changes only the hours that it takes up."""
    before, after = slots.hours_of_day[trend.before], slots.hours_of_day[trend.after]
    shared = np.intersect1d(before, after)
    if len(shared) < FEWEST_SHARED_HOURS:
        return True
    moves = midmeans(after, levels[trend.after])[shared] - midmeans(before, levels[trend.before])[shared]
    steadier = running_mean(np.pad(moves, 1, mode="wrap"), 3)
    return quantile(steadier / trend.change, 1 / 3) > QUIET_HOURS_SHARE
