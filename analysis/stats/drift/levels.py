"""Drift in a measured level, such as latency or decode speed. See docs/method.md."""

from dataclasses import replace

import numpy as np

from soakd.analysis.stats.drift.daily_use import daily_cycle, shave_spells, without_spells
from soakd.analysis.stats.drift.jumps import SMALLEST_JUMP, jumps_near_ends, unproven_jump
from soakd.analysis.stats.drift.rates import judge_outcomes, judge_rate
from soakd.analysis.stats.drift.robust import median, midmeans, running_mean
from soakd.analysis.stats.drift.samples import (
    MIN_CHANGE,
    Labels,
    Numbers,
    Samples,
    Scale,
    check_min_change,
    read_samples,
    repeated,
    without_item_effects,
    worse_sign,
)
from soakd.analysis.stats.drift.significance import SignificanceTest, is_borne_out, too_early
from soakd.analysis.stats.drift.slots import (
    FEWEST_SLOTS,
    SHORT_RUN_SPAN_S,
    Slots,
    cut_into_slots,
    wait_for_slots,
    wait_for_verdict,
)
from soakd.analysis.stats.drift.trend import Trend, TrendFitter, without_episodes
from soakd.analysis.stats.drift.verdict import Direction, Drift
from soakd.common.units import DAY

ASSUMED_WANDER = 0.04  # between whole days, until the run shows that it is steadier
TALLER_THAN_CYCLE = 0.45
TALLER_THAN_NOISE = 0.15
SHORT_RUN_CAUTION = 1.5  # a short run has seen too little of the machine to vouch for the smallest changes
HIDDEN_BY_TIMEOUTS = 0.25  # with more timeouts than this, they reach the middle half of a slot
FEWEST_TIMEOUTS = 5


def judge(
    times: Numbers,
    values: Numbers,
    *,
    worse: Direction = "up",
    items: Labels | None = None,
    censored: Numbers | None = None,
    min_change: float = MIN_CHANGE,
) -> Drift:
    """Has the series moved for good from where it began?

    `times` are seconds, in any order. None and NaN are missing values. With `items`, each sample
    is compared with others of the same item. `censored` marks timeouts: the value is the wait, and
    the truth is worse. A series of only zeros and ones is judged as a rate.
    """
    sign = worse_sign(worse)
    check_min_change(min_change)
    samples = read_samples(times, values, items=items, censored=censored)
    if _is_binary(samples):
        return judge_rate(times, values, worse=worse, items=items, min_change=min_change)
    if not np.isfinite(samples.values).any():
        return too_early(samples, None)
    samples = _with_timeouts_valued(_without_stray_zeros(samples, sign), sign)
    drift = judge_levels(samples, sign, min_change)
    return _with_timeouts_counted(drift, samples, sign, min_change) if samples.censored.any() else drift


def judge_levels(samples: Samples, worse: int, min_change: float, *, allow_short_run: bool = True) -> Drift:
    comparable = samples if samples.items is None else samples[repeated(samples.items)]
    if not len(comparable):
        return too_early(samples, None)
    wait_s = wait_for_verdict(comparable, allow_short_run=allow_short_run)
    if wait_s != 0:
        return too_early(samples, wait_s)
    slots = cut_into_slots(comparable, allow_short_run=allow_short_run)
    if len(slots) < FEWEST_SLOTS:
        return too_early(samples, wait_for_slots(comparable, slots))
    scale = Scale.of(comparable.values)
    levels = scale.levels(comparable.values)
    if comparable.items is not None:
        levels = without_item_effects(levels, comparable.items, midmeans)
    min_change = min(0.99, min_change * SHORT_RUN_CAUTION) if slots.is_short_run else min_change
    return _judge_slots(replace(comparable, values=levels), slots, scale, worse, min_change)


def _judge_slots(samples: Samples, slots: Slots, scale: Scale, worse: int, min_change: float) -> Drift:
    measured = midmeans(slots.of_sample, samples.values)
    cycle = daily_cycle(slots, shave_spells(slots, measured, worse, TALLER_THAN_CYCLE), worse)
    measured -= cycle
    shaved = shave_spells(slots, measured, worse, TALLER_THAN_NOISE)
    at_worst = np.where(worse * cycle > 0, measured + cycle, measured)
    jumps = jumps_near_ends(slots, shaved, at_worst, worse)
    fitter = TrendFitter(slots, jumps, scale.logarithmic and scale.unit > 0)
    levels = without_spells(slots, measured, shaved, worse, jumps)
    noise = fitter.measure_noise(levels, ASSUMED_WANDER)
    stretches = fitter.stretches(levels, noise)
    mended = without_episodes(levels, stretches, min_change)
    if mended is not None:
        shaved, measured, levels = shaved + mended - levels, measured + mended - levels, mended
        stretches = fitter.stretches(levels, noise)
    significance = SignificanceTest(
        samples=replace(samples, values=samples.values - cycle[slots.of_sample]),
        slots=slots,
        scale=scale,
        noise=noise,
        worse=worse,
        min_change=min_change,
    )
    trend = fitter.fit(levels, noise, stretches)
    is_change = trend and (_is_jump(trend, fitter, significance) or _is_shift(trend, significance))
    if trend and is_change and is_borne_out(trend, slots, measured, shaved, worse):
        trend = fitter.dated(trend, levels, noise)
        if trend.shape != "step" or trend.top in jumps or slots.has_held(trend.top):
            return significance.drifting(trend, levels)
    onset = unproven_jump(slots, measured, worse) if samples.provisional and not slots.is_short_run else None
    if onset is not None:
        return too_early(samples, (onset + slots.hold_after(onset) - len(slots)) * slots.spacing_s)
    return significance.undecided(levels, stretches)


def _is_jump(trend: Trend, fitter: TrendFitter, significance: SignificanceTest) -> bool:
    """A jump has passed its own test, so it need only end far enough from the baseline."""
    smallest = max(SMALLEST_JUMP, significance.matters(trend.change))
    if trend.top in fitter.jumps and fitter.slots.knows_the_machine_by(trend.top):
        smallest = min(smallest, significance.matters(trend.change, trend.error))
    return bool(fitter.jumps) and abs(trend.change) > smallest


def _is_shift(trend: Trend, significance: SignificanceTest) -> bool:
    """Any other change must last, and be beyond chance."""
    slots = significance.slots
    return len(slots) - trend.onset >= slots.shortest_level and significance.is_clear(trend)


def _is_binary(samples: Samples) -> bool:
    ones, zeros = samples.values == 1, samples.values == 0
    return bool(ones.any() and zeros.any() and (ones | zeros).all() and not samples.censored.any())


def _without_stray_zeros(samples: Samples, worse: int) -> Samples:
    """A latency of zero is a failed reading, unless zero is a level that the series keeps for long."""
    zeros = (samples.values == 0) & ~samples.censored
    if worse < 0 or not zeros.any() or (samples.values < 0).any():
        return samples
    a_day = round(len(samples) * min(1, DAY / max(samples.span_s, 1e-9)))
    window = a_day if samples.span_s > SHORT_RUN_SPAN_S else len(samples) // 4
    is_level = running_mean(zeros.astype(float), max(1, window)).max() >= 0.5
    return samples if is_level else samples[~zeros]


def _with_timeouts_valued(samples: Samples, worse: int) -> Samples:
    """A timeout is no better than a usual call. With no wait on record, it equals the worst value seen."""
    known = np.isfinite(samples.values)
    badness = worse * samples.values
    finite = badness[known]
    badness = np.nan_to_num(badness, nan=finite.max(), posinf=finite.max(), neginf=finite.min())
    timeouts = samples.censored & (worse * samples.values != -np.inf)
    badness[timeouts] = np.maximum(badness[timeouts], median(finite))
    return replace(samples, values=worse * badness, censored=timeouts)


def _with_timeouts_counted(drift: Drift, samples: Samples, worse: int, min_change: float) -> Drift:
    """Timeouts too few to move the middle of a slot are still drift, if their share has risen for good."""
    if drift.state != "degrading" and samples.censored.sum() >= FEWEST_TIMEOUTS:
        finished = Samples(
            samples.times, (~samples.censored).astype(np.float64), np.zeros_like(samples.censored)
        )
        rate = judge_outcomes(finished, -1, min_change)
        if rate.state == "degrading" and rate.since is not None and rate.current is not None:
            return _by_mean_wait(rate, samples, rate.since, 1 - rate.current)
    if drift.state != "degrading" or drift.since is None:
        return drift
    share = float(samples.censored[samples.times >= drift.since].mean())
    return replace(drift, timeout_share=share, lower_bound=share > HIDDEN_BY_TIMEOUTS)


def _by_mean_wait(rate: Drift, samples: Samples, since: float, share: float) -> Drift:
    """The onset is the timeout rate's. The size is that of the mean, with timeouts counted at their wait."""
    baseline = float(samples.values[samples.times <= since].mean())
    current = float(samples.values[samples.times >= since].mean())
    return Drift(
        state="degrading",
        samples=rate.samples,
        provisional=rate.provisional,
        baseline=baseline,
        current=current,
        change=(current - baseline) / abs(baseline) if baseline else None,
        shape=rate.shape,
        since=since,
        since_earliest=rate.since_earliest,
        since_latest=rate.since_latest,
        levelled_at=rate.levelled_at,
        lower_bound=True,
        timeout_share=share,
    )
