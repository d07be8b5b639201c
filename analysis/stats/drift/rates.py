"""Drift in a share of successes, such as pass rate or recall."""

import math
from dataclasses import replace

import numpy as np

from soakd.analysis.stats.drift.robust import means, prefix_sums, running_mean
from soakd.analysis.stats.drift.samples import (
    MIN_CHANGE,
    Labels,
    Numbers,
    Samples,
    Scale,
    check_min_change,
    read_finite,
    repeated,
    without_item_effects,
    worse_sign,
)
from soakd.analysis.stats.drift.significance import ALARM_SIGMAS, SignificanceTest, too_early
from soakd.analysis.stats.drift.slots import (
    FEWEST_SLOTS,
    Slots,
    cut_into_slots,
    wait_for_slots,
    wait_for_verdict,
)
from soakd.analysis.stats.drift.trend import Trend, TrendFitter, without_episodes
from soakd.analysis.stats.drift.verdict import Direction, Drift
from soakd.storage.columns import Flags, Floats, Indices

POINTS = Scale(1.0, logarithmic=False)
LOWEST_BASE = 0.5  # `min_change` is a share of at least this rate, or 2% going to 3% would matter
FEWEST_OUTCOMES = 48
ITEM_SIGMAS = 2.0
KEPT_WITHOUT_SPELL = 0.6
MOST_FROM_MIX = 0.05  # by which the counted change may always differ from the judged one


def judge_rate(
    times: Numbers,
    outcomes: Numbers,
    *,
    worse: Direction = "down",
    items: Labels | None = None,
    strata: Labels | None = None,
    min_change: float = MIN_CHANGE,
) -> Drift:
    """Has the share of true outcomes moved for good? `baseline` and `current` are rates from 0 to 1.

    Repeats of one of the `items` are one witness, so a change must show across items. `strata` are
    kinds of question, each of them new every time: they only keep a shift in their mix from counting.
    """
    sign = worse_sign(worse)
    check_min_change(min_change)
    if items is not None and strata is not None:
        raise ValueError("give items or strata, not both")
    samples = read_finite(times, outcomes, items=strata if items is None else items)
    if not np.isin(samples.values, (0, 1)).all():
        raise ValueError("outcomes must be true or false (1 or 0), or None where unknown")
    return judge_outcomes(samples, sign, min_change, clustered=items is not None)


def judge_outcomes(samples: Samples, worse: int, min_change: float, *, clustered: bool = False) -> Drift:
    every, samples = samples, _pairable(samples)
    wait_s = wait_for_verdict(samples)
    if wait_s is not None:
        wait_s = max(wait_s, (FEWEST_OUTCOMES - len(samples)) * samples.span_s / len(samples))
    if wait_s != 0:
        return too_early(samples, wait_s)
    slots = cut_into_slots(samples, equal_counts=True)
    if len(slots) < FEWEST_SLOTS:
        return too_early(samples, wait_for_slots(samples, slots))
    adjusted = samples.values
    if samples.items is not None:
        adjusted = without_item_effects(adjusted, samples.items, means)
    levels = means(slots.of_sample, adjusted)
    fitter = TrendFitter(slots, _collapse(slots, levels))
    noise = fitter.measure_noise(levels).at_least(_chance_variance(samples) * len(slots) / len(samples))
    stretches = fitter.stretches(levels, noise)
    points = min_change * max(LOWEST_BASE, float(levels[: slots.day * 3].mean()))
    mended = without_episodes(levels, stretches, points)
    counts = _Outcomes(
        every, samples, slots, np.full(len(slots), True) if mended is None else mended == levels
    )
    if mended is not None:
        levels, stretches = mended, fitter.stretches(mended, noise)
    significance = SignificanceTest(
        samples=replace(samples, values=adjusted),
        slots=slots,
        scale=POINTS,
        noise=noise,
        worse=worse,
        min_change=points,
        cyclic=False,
    )
    trend = fitter.fit(levels, noise, stretches)
    least_error = 0.0
    if (
        trend
        and significance.is_clear(trend)
        and _outlasts_a_spell(trend, slots, levels)
        and _is_beyond_luck(trend, slots, samples)
    ):
        change, error = _across_items(trend, slots, samples) if clustered else (trend.change, 0.0)
        if math.copysign(1, trend.change) * change > ITEM_SIGMAS * error:
            trend = fitter.dated(trend, levels, noise)
            trend = replace(trend, error=max(trend.error, error))
            return _within_bounds(counts.of_trend(significance.drifting(trend, levels), trend))
        least_error = abs(trend.change) / ITEM_SIGMAS  # so few items moved that it may be chance
    drift = significance.undecided(levels, stretches, least_error)
    drift = counts.counted(drift, *map(counts.within, significance.ends(stretches)))
    return _within_bounds(_with_item_limit(drift, samples) if clustered else drift)


class _Outcomes:
    """Puts counted rates in place of fitted ones. Episodes that are over are left out."""

    def __init__(self, every: Samples, judged: Samples, slots: Slots, is_usual: Flags) -> None:
        self._every, self._slots = every, slots
        nearest = np.minimum(np.searchsorted(judged.times, every.times), len(judged) - 1)
        self._slot = slots.of_sample[nearest]
        self._is_usual = is_usual[self._slot]

    def within(self, part: slice) -> Flags:
        return np.isin(self._slot, range(part.start, part.stop))

    def of_trend(self, drift: Drift, trend: Trend) -> Drift:
        if trend.shape != "step":  # only its level ends can be counted
            ends = slice(0, trend.onset + 1), slice(trend.top, len(self._slots))
            return self.counted(
                drift, *(self.within(end) & (end.stop - end.start >= self._slots.day) for end in ends)
            )
        if trend.before.stop < trend.after.start:  # a flight of stairs
            return self.counted(drift, self.within(trend.before), self.within(trend.after))
        assert drift.since is not None
        return self.counted(drift, self._every.times < drift.since, self._every.times >= drift.since)

    def counted(self, drift: Drift, before: Flags, after: Flags) -> Drift:
        assert drift.baseline is not None and drift.current is not None
        baseline, current = (
            float(self._every.values[part].mean()) if part.any() else fitted
            for part, fitted in (
                (before & self._is_usual, drift.baseline),
                (after & self._is_usual, drift.current),
            )
        )
        judged, counted = drift.current - drift.baseline, current - baseline
        if self._every.items is not None and abs(counted - judged) > max(MOST_FROM_MIX, abs(judged) / 4):
            return replace(drift, is_adjusted=True)
        return replace(drift, baseline=baseline, current=current)


def _pairable(samples: Samples) -> Samples:
    """Items seen once cannot be paired. If most are such, every outcome is a witness of its own."""
    if samples.items is None or len(samples) < FEWEST_OUTCOMES:
        return samples
    again = repeated(samples.items)
    return samples[again] if again.mean() >= 0.5 else replace(samples, items=None)


def _chance_variance(samples: Samples) -> float:
    """Of one outcome, from how often it differs from the one before it on the same item."""
    items = np.zeros(len(samples), np.intp) if samples.items is None else samples.items
    order = np.argsort(items, kind="stable")
    flips = np.diff(samples.values[order])[np.diff(items[order]) == 0] != 0
    return float(flips.sum() + 2) / (len(flips) + 4) / 2


def _collapse(slots: Slots, levels: Floats) -> list[int]:
    """The onset of a change by half or more at the very end, which need not last as long as others."""
    count = len(levels)
    onsets = np.arange(max(slots.hold, count - slots.shortest_level), count - slots.hold + 1)
    if not len(onsets):
        return []
    sums = prefix_sums(levels)
    changes = np.abs((sums[-1] - sums[onsets]) / (count - onsets) - sums[onsets] / onsets)
    best = int(np.argmax(changes * np.sqrt(count - onsets)))
    return [int(onsets[best])] if changes[best] > 0.4 else []


def _outlasts_a_spell(trend: Trend, slots: Slots, levels: Floats) -> bool:
    """Most of the change must remain when the most telling eight hours on either side are left out."""
    direction = math.copysign(1, trend.change)
    before, after = -direction * levels[trend.before], direction * levels[trend.after]
    for one, other in ((before, after), (after, before)):
        spell = min(slots.spell + 1, len(one) // 2)
        if not spell:
            return False
        rest = (one.sum() - spell * running_mean(one, spell).max()) / (len(one) - spell)
        if rest + other.mean() < KEPT_WITHOUT_SPELL * (before.mean() + after.mean()):
            return False
    return True


def _is_beyond_luck(trend: Trend, slots: Slots, samples: Samples) -> bool:
    """A likelihood-ratio test within items: the normal curve is too kind to a few rare failures."""
    onset = (trend.onset + trend.top) // 2
    if trend.shape == "step":
        before, after = _within(slots, trend.before), _within(slots, trend.after)
    else:
        before, after = _within(slots, slice(0, onset)), _within(slots, slice(onset, len(slots)))
    items = np.zeros(len(samples), np.intp) if samples.items is None else samples.items
    size = int(items.max()) + 1
    n1, n2 = (np.bincount(items[part], minlength=size) for part in (before, after))
    k1, k2 = (np.bincount(items[part], samples.values[part], size) for part in (before, after))
    n, k = np.maximum(n1 + n2, 1), k1 + k2
    excess = abs(float((k2 - n2 * k / n).sum()))
    variance = float((n1 * n2 * k * (n - k) / (n**2 * np.maximum(n - 1, 1))).sum())
    if variance == 0:
        return False
    # The Poisson tail with this variance, as a number of sigmas.
    deviance = 2 * ((variance + excess) * math.log1p(excess / variance) - excess)
    return math.sqrt(max(deviance, 0.0)) > ALARM_SIGMAS - 0.5


def _across_items(trend: Trend, slots: Slots, samples: Samples) -> tuple[float, float]:
    """The change and its standard error with each item counted once, however often it was asked."""
    if samples.items is None or len(np.unique(samples.items)) == 1:
        return trend.change, 0.0
    items, size = samples.items, int(samples.items.max()) + 1
    parts = [_within(slots, trend.before), _within(slots, trend.after)]
    n1, n2 = (np.bincount(items[part], minlength=size) for part in parts)
    k1, k2 = (np.bincount(items[part], samples.values[part], size) for part in parts)
    both = (n1 > 0) & (n2 > 0)
    if both.sum() < 2:
        return 0.0, math.inf
    changes = k2[both] / n2[both] - k1[both] / n1[both]
    return float(changes.mean()), float(changes.std(ddof=1)) / math.sqrt(len(changes))


def _with_item_limit(drift: Drift, samples: Samples) -> Drift:
    """However often they repeat, a few items cannot show a change that only some of them share."""
    if samples.items is None or drift.detectable_change is None or not drift.baseline:
        return drift
    count = len(np.unique(samples.items))
    fewest_flips = math.floor(ITEM_SIGMAS**2 * count / (count - 1 + ITEM_SIGMAS**2)) + 1
    return replace(
        drift, detectable_change=max(drift.detectable_change, fewest_flips / count / drift.baseline)
    )


def _within(slots: Slots, part: slice) -> Indices:
    return np.arange(*np.searchsorted(slots.of_sample, [part.start, part.stop]))


def _within_bounds(drift: Drift) -> Drift:
    """A straight line, or an interval, can run past 0 or 1. A rate cannot."""
    if drift.baseline is None or drift.current is None:
        return drift
    baseline, current = (min(1.0, max(0.0, rate)) for rate in (drift.baseline, drift.current))
    drift = replace(drift, baseline=baseline, current=current)
    if drift.change_low is None or drift.change_high is None or baseline == 0:
        return replace(drift, change=None, change_low=None, change_high=None, detectable_change=None)
    change = current / baseline - 1
    low, high = max(-1.0, min(change, drift.change_low)), max(change, drift.change_high)
    return replace(drift, change=change, change_low=low, change_high=high)
