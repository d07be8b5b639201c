"""Takes out what daily use adds: the cycle of the day, and busy spells of up to eight hours."""

import numpy as np

from soakd.analysis.stats.drift.robust import median, midmeans, running_median, sigma
from soakd.analysis.stats.drift.slots import Slots
from soakd.common.units import DAY
from soakd.storage.columns import Flags, Floats

LARGEST_SWING = 0.2
DAYS_FOR_RISE = 1.5  # before this a steady rise and the cycle look alike
DAYS_FOR_PROFILE = 3  # before this there is only enough for a sine wave
DAYS_FOR_SINGLE_HOURS = 6  # before this each hour borrows from its neighbours
FEWEST_SLOTS_A_DAY = 4
QUIETER_DAYS = (0.15, 0.5)  # the shares of an hour's best and worst days that are left out
MIDDLE_DAY = (0.34, 0.34)  # of three days, the best may be the hours before an early change
SPELL_SIGMAS = 2.5
FLANK_SIGMAS = 1.25
SMALLEST_SPELL = 0.05
ROUNDS = 2  # what is left of the spells pulls each round's level toward itself
DEEPEST_DIP = 0.3


def daily_cycle(slots: Slots, levels: Floats, worse: int) -> Floats:
    """What the time of day adds to each slot, on the quieter days: a habit of the owner's is no cycle."""
    days = _days_observed(slots)
    if days < 1 or slots.spacing_s > DAY / FEWEST_SLOTS_A_DAY:
        return np.zeros(len(levels))
    if days < DAYS_FOR_PROFILE:
        return _sine_wave(slots, levels)
    hours = slots.hours_of_day
    is_long = len(slots) >= 24 * DAYS_FOR_SINGLE_HOURS
    shifts, left_out = ((0,), QUIETER_DAYS) if is_long else ((-1, 0, 1), MIDDLE_DAY)
    groups = np.concatenate([(hours + shift) % 24 for shift in shifts])
    cycle = np.zeros(len(levels))
    for _ in range(2):  # the second round sees a step without the cycle blurring it
        swings = levels - running_median(levels - cycle, slots.day // 2)
        cycle = worse * midmeans(groups, np.tile(worse * swings, len(shifts)), *left_out)[hours]
        cycle -= cycle.mean()
    return cycle


def cycle_allowance(slots: Slots, before: slice, after: slice) -> float:
    """The most that a cycle not yet learnt could put between two stretches."""
    unlearnt = min(1.0, 2 * (DAYS_FOR_RISE - _days_observed(slots)))
    if unlearnt <= 0:
        return 0.0
    phases = np.exp(2j * np.pi * slots.times / DAY)
    return unlearnt * LARGEST_SWING * float(abs(phases[before].mean() - phases[after].mean()))


def _days_observed(slots: Slots) -> float:
    return 0.0 if slots.is_short_run else len(slots) * slots.spacing_s / DAY


def _sine_wave(slots: Slots, levels: Floats) -> Floats:
    """Fitted together with the best step or a steady rise, so that neither passes for the other."""
    angles = 2 * np.pi * slots.times / DAY
    waves = np.column_stack([np.cos(angles), np.sin(angles)])
    smooth = np.column_stack([waves, np.ones(len(levels))])
    steps = np.tri(len(levels))[:, 1:]
    if _days_observed(slots) >= DAYS_FOR_RISE:
        steps = np.column_stack([steps, slots.times / slots.times[-1]])
    weights = np.ones(len(levels))
    for _ in range(4):
        basis = np.linalg.qr(smooth * weights[:, None])[0]
        unexplained = steps * weights[:, None] - basis @ (basis.T @ (steps * weights[:, None]))
        gains = ((levels * weights) @ unexplained) ** 2 / ((unexplained**2).sum(axis=0) + 1e-9)
        design = np.column_stack([smooth, steps[:, np.argmax(gains)]])
        fitted = np.linalg.lstsq(design * weights[:, None], levels * weights)[0]
        residuals = levels - design @ fitted
        weights = 1 / np.hypot(1, residuals / (1.5 * sigma(residuals) + 1e-3))
    swing = max(float(np.hypot(*fitted[:2])), LARGEST_SWING)
    return np.asarray(waves @ fitted[:2] * LARGEST_SWING / swing)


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
