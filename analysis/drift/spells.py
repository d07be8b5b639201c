"""Tells busy spells, which pass, from jumps, which last."""

import itertools
import math

import numpy as np

from soakd.analysis.drift.cycle import cycle_allowance
from soakd.analysis.drift.noise import short_range_noise
from soakd.analysis.drift.robust import median, prefix_sums, quantile, running_median, sigma
from soakd.analysis.drift.samples import Floats
from soakd.analysis.drift.slots import Slots

SPELL_SIGMAS = 2.5
SMALLEST_SPELL = 0.05
SMALLEST_JUMP = math.log(1.4)
SMALLEST_OPENING = math.log(1.2)
JUMP_SIGMAS = 3.5
STRAGGLERS = 0.08  # the share of a jump's slots that may lie nearer the old level


def without_spells(slots: Slots, levels: Floats, jumps: list[int]) -> Floats:
    """Slots far from the level of the two days around them are replaced by that level."""
    pieces = [levels[start:end] for start, end in itertools.pairwise([0, *jumps, len(levels)])]
    calm = pieces
    for _ in range(2):  # spells pull the first round's level and spread toward themselves
        usual = np.concatenate([running_median(piece, slots.day) for piece in calm])
        limit = max(SMALLEST_SPELL, SPELL_SIGMAS * sigma(levels - usual))
        cleaned = np.where(np.abs(levels - usual) > limit, usual, levels)
        calm = np.split(cleaned, jumps)
    return cleaned


def jumps_near_ends(slots: Slots, levels: Floats, worse: int) -> list[int]:
    """Large, sharp changes so near the start or the end that `without_spells` would erase them."""
    zone, count = 2 * slots.day, len(levels)
    jumps: list[int] = []
    for start, end in ((0, min(count, 2 * zone)), (max(0, count - 2 * zone), count)):
        for onset in _likely_onsets(levels, start, end):
            near_end = onset < zone or count - onset < zone
            apart = all(abs(onset - other) >= slots.hold for other in jumps)
            if near_end and apart and _lasts(slots, levels, slice(start, onset), slice(onset, end), worse):
                jumps.append(onset)
    return sorted(jumps)


def unproven_jump(slots: Slots, levels: Floats, worse: int) -> int | None:
    """Where a young run jumped for the worse, if that could still prove to be a busy spell."""
    for onset in _likely_onsets(levels, 0, len(levels)):
        if worse * (median(levels[onset:][-3:]) - median(levels[:onset])) > SMALLEST_JUMP:
            return onset if len(levels) - onset < slots.hold_after(onset) else None
    return None


def _likely_onsets(levels: Floats, start: int, end: int) -> list[int]:
    """The split that separates the levels best, and the best one after the worst spells are capped."""
    window = levels[start:end]
    capped = np.clip(window, median(window) - 2 * SMALLEST_JUMP, median(window) + 2 * SMALLEST_JUMP)
    before = np.arange(1, len(window))
    after = len(window) - before
    rises = -prefix_sums(capped - capped.mean())[1:-1] / np.sqrt(before * after)
    best = [int(np.argmax(rises)), int(np.argmin(rises))]
    return [start + 1 + split for split in sorted(best, key=lambda split: -abs(rises[split]))]


def _lasts(slots: Slots, levels: Floats, before: slice, after: slice, worse: int) -> bool:
    old, new = levels[before], levels[after]
    jump = median(new) - median(old)
    size = abs(jump) - cycle_allowance(slots, before, after)
    # Spells only make things worse, so a good opening with days to compare it with can be less marked.
    good_opening = (
        before.start == 0 and jump * worse > 0 and slots.spell <= len(old) <= slots.day < len(new) / 2
    )
    smallest = SMALLEST_OPENING if good_opening else SMALLEST_JUMP
    if size < smallest or len(new) < slots.hold_after(after.start):
        return False
    # A run can start in a busy spell, so a short bad opening is no baseline. A short good one is.
    bad, shortest_old = (new, 3 if slots.trial else 2) if jump * worse > 0 else (old, slots.hold)
    if len(old) < shortest_old:
        return False
    halfway = (median(new) + median(old)) / 2
    for side in (new, bad):
        outward = math.copysign(1, median(side) - halfway)
        if quantile(outward * (side - halfway), STRAGGLERS) <= 0:
            return False
    noise = short_range_noise(_tamed(np.concatenate([old - median(old), new - median(new)])))
    return size > JUMP_SIGMAS * noise.error_between(len(old), len(new))


def _tamed(residuals: Floats) -> Floats:
    return np.where(np.abs(residuals) > SPELL_SIGMAS * sigma(residuals), 0.0, residuals)
