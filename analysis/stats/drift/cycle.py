"""The daily cycle: taken out where it can be learnt, and allowed for where it cannot."""

import numpy as np

from soakd.analysis.stats.drift.robust import midmeans, running_median, sigma
from soakd.analysis.stats.drift.samples import Floats
from soakd.analysis.stats.drift.slots import Slots
from soakd.common.units import DAY

LARGEST_SWING = 0.2
DAYS_FOR_RISE = 1.5  # before this a steady rise and the cycle look alike
DAYS_FOR_PROFILE = 3  # before this there is only enough for a sine wave
DAYS_FOR_SINGLE_HOURS = 6  # before this each hour borrows from its neighbours
FEWEST_SLOTS_A_DAY = 4
QUIETER_DAYS = (0.15, 0.5)  # the shares of an hour's best and worst days that are left out
MIDDLE_DAY = (0.34, 0.34)  # of three days, the best may be the hours before an early change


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
