"""A second generator of healthy latency, which shares no mechanism with the one in series.py.

A machine is a plain base with some of the habits below. A habit changes `Machine` in place.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from tests.support.series import DAY, HOUR


@dataclass
class Machine:
    rng: np.random.Generator
    elapsed: np.ndarray
    values: np.ndarray
    gap_s: float

    @property
    def days(self):
        return self.elapsed / DAY

    def wander(self, hours):
        """Smooth noise of unit variance."""
        width = hours * HOUR / self.gap_s / 2
        margin = int(4 * width) + 1
        smooth = gaussian_filter1d(self.rng.normal(size=len(self.elapsed) + 2 * margin), width)
        return smooth[margin:-margin] * np.sqrt(max(1, 2 * np.sqrt(np.pi) * width))

    def keep(self, kept):
        self.elapsed, self.values = self.elapsed[kept], self.values[kept]


def shifting_cycle(machine):
    """Up to ±20%, with a height and a peak hour that differ from day to day."""
    rng, knots = machine.rng, np.arange(machine.days[-1] + 2)
    height = np.interp(machine.days, knots, rng.uniform(0.08, 0.2, len(knots)))
    peak = rng.random() + np.interp(machine.days, knots, rng.normal(0, 1.5 / 24, len(knots)))
    machine.values *= 1 + height * np.tanh(2 * np.sin(2 * np.pi * (machine.days - peak))) / np.tanh(2)


def wandering(machine):
    for hours in (1, 4, 10):
        machine.values *= np.exp(machine.rng.uniform(0.01, 0.05) * machine.wander(hours))


def heavy_outliers(machine):
    """They come in bursts, and a few are far too fast."""
    rng, count = machine.rng, len(machine.values)
    chance = rng.uniform(0.02, 0.08) * np.exp(machine.wander(1) - 0.5)
    machine.values *= np.where(rng.random(count) < chance, np.exp(rng.uniform(0.7, 4.5, count)), 1)
    machine.values *= np.where(rng.random(count) < 0.005, 0.05, 1)


def long_spells(machine):
    """Mostly near the full eight hours, with soft edges and a load that varies."""
    rng, start = machine.rng, machine.rng.uniform(-8, 48) * HOUR
    while start < machine.elapsed[-1]:
        length = rng.triangular(2, 8, 8) * HOUR
        inside = np.clip(np.minimum(machine.elapsed - start, start + length - machine.elapsed) / 1800, 0, 1)
        machine.values *= 1 + inside * rng.uniform(0.3, 4) * rng.uniform(0.6, 1.4, len(inside))
        start += length + (4 + rng.exponential(44)) * HOUR


def working_days(machine):
    """Busy for eight hours on five days in seven."""
    days = machine.days + machine.rng.uniform(0, 7)
    machine.values *= np.where((days % 1 < 1 / 3) & (days % 7 < 5), machine.rng.uniform(1.2, 2.5), 1)


def growing_use(machine):
    """The owner's daily session lengthens from nothing to eight hours."""
    rng = machine.rng
    day, hour = np.divmod(machine.days + rng.random(), 1)
    start = rng.uniform(0.2, 0.4, int(day[-1]) + 1)[day.astype(int)]
    busy = (hour > start) & (hour < start + np.minimum(day / rng.uniform(10, 30), 1) / 3)
    machine.values *= np.where(busy, rng.uniform(1.2, 3), 1)


def growing_queue(machine):
    """More and more calls, up to one in four, wait behind someone else's."""
    rng, count = machine.rng, len(machine.values)
    waits = rng.random(count) < machine.days / 30 * rng.uniform(0.1, 0.25)
    machine.values *= 1 + waits * rng.exponential(2, count)


def two_speeds(machine):
    """A steady share of the calls hits a cache."""
    hits = machine.rng.random(len(machine.values)) < machine.rng.uniform(0.05, 0.4)
    machine.values *= np.where(hits, 0.2, 1)


def small_change(machine):
    """A step or a creep of up to 7%, too small to matter."""
    rng = machine.rng
    progress = np.clip((machine.days - rng.uniform(2, 20)) / rng.choice([1e-6, 10]), 0, 1)
    machine.values *= 1 + progress * rng.uniform(0.03, 0.07)


def zeros(machine):
    """A failed measurement reads zero, singly or for hours."""
    rng = machine.rng
    machine.values[rng.random(len(machine.values)) < rng.uniform(0, 0.06)] = 0
    start = rng.uniform(0, 30 * DAY)
    machine.values[(machine.elapsed > start) & (machine.elapsed < start + rng.uniform(1, 8) * HOUR)] = 0


def long_outages(machine):
    """Of up to three days, and slow for the hour after."""
    for start in machine.rng.uniform(DAY, 30 * DAY, 2):
        end = start + machine.rng.uniform(0.25, 3) * DAY
        machine.values[(machine.elapsed >= end) & (machine.elapsed < end + HOUR)] *= 3
        machine.keep((machine.elapsed < start) | (machine.elapsed >= end))


def off_at_night(machine):
    machine.keep((machine.days + machine.rng.random()) % 1 < 0.65)


# Each with the chance that a machine has it. Those that remove samples come last.
HABITS = {
    shifting_cycle: 0.8,
    wandering: 0.9,
    heavy_outliers: 0.7,
    long_spells: 0.6,
    working_days: 0.15,
    growing_use: 0.2,
    growing_queue: 0.2,
    two_speeds: 0.1,
    small_change: 0.2,
    zeros: 0.15,
    long_outages: 0.3,
    off_at_night: 0.1,
}


def rough(rng, *, days=30.0, gap_s=300.0, habits=None):
    """Seconds since the start, and a healthy latency near 1."""
    due = np.arange(0, days * DAY, gap_s)
    shape = rng.uniform(0.05, 0.25) ** -2
    machine = Machine(
        rng, due + rng.uniform(0, gap_s / 3, len(due)), rng.gamma(shape, 1 / shape, len(due)), gap_s
    )
    for habit in (
        [each for each, chance in HABITS.items() if rng.random() < chance] if habits is None else habits
    ):
        habit(machine)
    return machine.elapsed, machine.values
