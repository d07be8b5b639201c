"""Did past restarts give back the memory and speed that a lifetime had lost?"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.drift.daily_use import LARGEST_SWING
from soakd.analysis.stats.drift.robust import median, midmeans, quantile, sigma
from soakd.analysis.stats.drift.samples import (
    Labels,
    Numbers,
    Samples,
    floats,
    read_finite,
    without_item_effects,
    worse_sign,
)
from soakd.analysis.stats.drift.verdict import Direction
from soakd.analysis.stats.memory.lifetime import Lifetime
from soakd.common.units import DAY

GIVEN_BACK = 2 / 3  # of the loss, for a restart to have restored it
SMALLEST_SLOWDOWN = math.log(1.2)  # a day against a day is too noisy for less
FEWEST_AT_EDGE = 6
WORN_SIGMAS = 3.0


@dataclass(frozen=True, slots=True, kw_only=True)
class RestartEffect:
    restarts: int  # those with enough data on both sides
    worn: int  # of these, how many ended a lifetime that had got worse
    restored: int  # of the worn, how many brought back the level of a fresh process
    before: float | None = None  # the typical level just before a worn lifetime ended
    after: float | None = None  # and just after its restart


def memory_after_restarts(lifetimes: Sequence[Lifetime]) -> RestartEffect:
    """`lifetimes` are those of one model on one server."""
    ordered = sorted(
        (each for each in lifetimes if each.started is not None), key=lambda each: each.started or 0
    )
    restarts, worn = 0, []
    for old, new in itertools.pairwise(ordered):
        fresh, before, after = old.baseline_bytes, old.current_bytes, new.baseline_bytes
        if old.growth == "too_short" or fresh is None or before is None or after is None:
            continue
        restarts += 1
        if old.growth in ("growing", "levelled_off"):
            worn.append((fresh, before, after))
    return _effect(restarts, worn)


def speed_after_restarts(
    times: Numbers,
    values: Numbers,
    restart_times: Numbers,
    *,
    worse: Direction = "up",
    items: Labels | None = None,
) -> RestartEffect:
    """Compares the start of each lifetime with its end, and with the start of the next."""
    sign = worse_sign(worse)
    samples = read_finite(times, values, items=items)
    samples = samples[samples.values > 0]
    if not len(samples):
        return _effect(0, [])
    levels = np.log(samples.values)
    if samples.items is not None:
        levels = without_item_effects(levels, samples.items, midmeans)
    badness = Samples(samples.times, sign * levels, samples.censored)
    cuts = np.unique(np.searchsorted(samples.times, floats("restart_times", restart_times)))
    lives = [badness[start:end] for start, end in itertools.pairwise([0, *cuts, len(samples)]) if end > start]
    restarts, worn = 0, []
    for old, new in itertools.pairwise(lives):
        edge_s = min(DAY, old.span_s / 3)
        fresh, after = (life[life.times < life.times[0] + edge_s] for life in (old, new))
        before = old[old.times > old.times[-1] - edge_s]
        if min(len(fresh), len(before), len(after)) < FEWEST_AT_EDGE:
            continue
        restarts += 1
        if _slowed(fresh, before):
            start, end, restarted = (math.exp(sign * median(edge.values)) for edge in (fresh, before, after))
            worn.append((start, end, restarted))
    return _effect(restarts, worn)


def _slowed(fresh: Samples, late: Samples) -> bool:
    phases = [np.exp(2j * np.pi * edge.times / DAY).mean() for edge in (fresh, late)]
    smallest = SMALLEST_SLOWDOWN + LARGEST_SWING * float(abs(phases[0] - phases[1]))
    error = math.hypot(
        *(sigma(edge.values - median(edge.values)) / math.sqrt(len(edge)) for edge in (fresh, late))
    )
    # A busy spell moves the median of a day, but not its quiet quarter.
    loss = min(quantile(late.values, share) - quantile(fresh.values, share) for share in (0.25, 0.5))
    return loss > max(smallest, WORN_SIGMAS * error)


def _effect(restarts: int, worn: list[tuple[float, float, float]]) -> RestartEffect:
    """Each of `worn` is a lifetime's first level, its last, and the first of the next."""
    if not worn:
        return RestartEffect(restarts=restarts, worn=0, restored=0)
    fresh, before, after = np.array(worn).T
    restored = int(
        np.count_nonzero((before - after) * (before - fresh) >= GIVEN_BACK * (before - fresh) ** 2)
    )
    return RestartEffect(
        restarts=restarts, worn=len(worn), restored=restored, before=median(before), after=median(after)
    )
