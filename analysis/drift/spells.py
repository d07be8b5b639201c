"""Takes out busy spells: stretches of up to eight hours that are worse than the hours around them."""

import numpy as np

from soakd.analysis.drift.robust import median, running_median, sigma
from soakd.analysis.drift.samples import Floats
from soakd.analysis.drift.slots import Slots

SPELL_SIGMAS = 2.5
SMALLEST_SPELL = 0.05


def shave_spells(slots: Slots, levels: Floats, worse: int, height: float) -> Floats:
    """Cuts off every bump that is taller than `height` and no longer than a spell. Steps stay as they are."""
    width = slots.spell + 2  # a spell can touch one slot more than it fills
    if len(levels) < width:
        return levels
    badness = worse * levels
    windows = np.lib.stride_tricks.sliding_window_view
    floors = windows(badness, width).min(axis=1)
    edge = np.full(width - 1, -np.inf)
    ground = windows(np.concatenate([edge, floors, edge]), width).max(axis=1)
    bumps = badness - ground
    usual = median(bumps)
    return np.where(bumps > max(height, 5 * usual), worse * (ground + usual), levels)


def without_spells(slots: Slots, levels: Floats, shaved: Floats, jumps: list[int]) -> Floats:
    """Slots far from the level of the two days around them are replaced by that level."""
    calm = shaved
    for _ in range(2):  # what is left of the spells pulls the first round's level toward itself
        usual = np.concatenate([running_median(piece, slots.day) for piece in np.split(calm, jumps)])
        limit = max(SMALLEST_SPELL, SPELL_SIGMAS * sigma(levels - usual))
        calm = np.where(np.abs(levels - usual) > limit, usual, levels)
    return calm
