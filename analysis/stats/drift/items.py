"""Compares each item with itself, so that a shift in the mix of items is no change."""

from collections.abc import Callable

import numpy as np

from soakd.analysis.stats.drift.samples import Flags, Floats, Indices

PERIODS = 40
FEWEST_IN_PERIOD = 12
MOST_ROUNDS = 12
SETTLED = 1e-3


def repeated(items: Indices) -> Flags:
    """Which samples have another of the same item to be compared with."""
    return np.bincount(items)[items] > 1


def without_item_effects(
    levels: Floats, items: Indices, average: Callable[[Indices, Floats], Floats]
) -> Floats:
    """Each level as it would be for the average item.

    Fits level = item + period by turns. Items go first, so whatever the data cannot tell apart
    (a pool replaced outright) is put down to the items, and not to time.
    """
    periods = np.arange(len(levels)) // max(FEWEST_IN_PERIOD, len(levels) // PERIODS)
    effects = average(items, levels)[items]
    for _ in range(MOST_ROUNDS):
        by_period = average(periods, levels - effects)[periods]
        previous, effects = effects, average(items, levels - by_period)[items]
        if np.abs(effects - previous).max() < SETTLED:
            break
    return levels - effects + float(effects.mean())
