"""Takes out busy spells: stretches of up to eight hours that are worse than the hours around them."""

import numpy as np

from soakd.analysis.stats.drift.robust import median, running_median, sigma
from soakd.analysis.stats.drift.samples import Flags, Floats
from soakd.analysis.stats.drift.slots import Slots

SPELL_SIGMAS = 2.5
FLANK_SIGMAS = 1.25
SMALLEST_SPELL = 0.05
ROUNDS = 2  # what is left of the spells pulls each round's level toward itself
DEEPEST_DIP = 0.3


def shave_spells(slots: Slots, levels: Floats, worse: int, height: float) -> Floats:
    """Cuts off every bump that is taller than `height` and no longer than a spell. Steps stay as they are."""
    width = slots.spell + 2  # a spell can touch one slot more than it fills
    if len(levels) < width:
        return levels
    badness = worse * levels
    windows = np.lib.stride_tricks.sliding_window_view
    floors = windows(_without_dips(badness), width).min(axis=1)
    edge = np.full(width - 1, -np.inf)
    ground = windows(np.concatenate([edge, floors, edge]), width).max(axis=1)
    bumps = badness - ground
    usual = median(bumps)
    return np.where(bumps > max(height, 5 * usual), worse * (ground + usual), levels)


def _without_dips(badness: Floats) -> Floats:
    """One freak good slot would make a bump of all the ordinary ones next to it."""
    padded = np.pad(badness, 1, mode="reflect")
    neighbours = np.minimum(padded[:-2], padded[2:])
    return np.where(neighbours - badness > DEEPEST_DIP, neighbours, badness)


def without_spells(slots: Slots, levels: Floats, shaved: Floats, worse: int, jumps: list[int]) -> Floats:
    """Slots far from the level of the two days around them are replaced by that level."""
    calm = shaved
    for _ in range(ROUNDS):
        usual = np.concatenate([running_median(piece, slots.day) for piece in np.split(calm, jumps)])
        excess = worse * (levels - usual)
        noise = max(SMALLEST_SPELL / SPELL_SIGMAS, sigma(excess))
        busy = _with_flanks(excess > SPELL_SIGMAS * noise, excess > FLANK_SIGMAS * noise)
        calm = np.where(busy | (excess < -SPELL_SIGMAS * noise), usual, levels)
    return calm


def _with_flanks(peaks: Flags, raised: Flags) -> Flags:
    """Each unbroken run of raised slots that has a peak in it."""
    run = np.cumsum(~raised)
    return raised & (np.bincount(run, peaks)[run] > 0)
