"""How far the average of some slots strays by chance, when neighbouring slots are not independent."""

import math
from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis.stats.drift.robust import clipped_variance, running_mean
from soakd.analysis.stats.drift.samples import Floats

# Until the run shows otherwise, whatever part of the noise lingers is taken to linger for four slots.
CARRY_OVER = math.exp(-1 / 4)
LONGEST_LINGERING = 8.0
ASSUMPTION_WORTH_DAYS = 6.0
SMALLEST_VARIANCE = 0.005**2


@dataclass(frozen=True, slots=True)
class Noise:
    slot_variance: float
    long_run_variance: float  # n times the variance of the mean of n slots, for large n
    freedom: float  # degrees of freedom behind the estimate

    @property
    def lingers_for(self) -> float:
        """In slots. A stretch this short is not much better than a single slot."""
        return min(LONGEST_LINGERING, self.long_run_variance / self.slot_variance - 1)

    def variance_of_mean(self, slots: float) -> float:
        return self.long_run_variance / (slots + self.lingers_for)

    def error_between(self, before: float, after: float) -> float:
        """The standard error of the difference between the means of two stretches."""
        return math.sqrt(self.variance_of_mean(before) + self.variance_of_mean(after))

    def widen(self, sigmas: float) -> float:
        """Student's t for a normal quantile, to first order."""
        return sigmas * (1 + (sigmas**2 + 1) / (4 * self.freedom))

    def at_least(self, variance: float) -> "Noise":
        return Noise(max(self.slot_variance, variance), max(self.long_run_variance, variance), self.freedom)


def short_range_noise(residuals: Floats) -> Noise:
    """From differences between nearby slots: usable within a day, but blind to slow wander."""
    far = max(2, min(8, len(residuals) // 6))
    near_variance, far_variance = _half_variance(residuals, 1), _half_variance(residuals, far)
    lingering = max(0.0, (far_variance - near_variance) / (CARRY_OVER - CARRY_OVER**far))
    fleeting = max(SMALLEST_VARIANCE, near_variance - lingering * (1 - CARRY_OVER))
    long_run = fleeting + lingering * (1 + CARRY_OVER) / (1 - CARRY_OVER)
    return Noise(fleeting + lingering, long_run, ASSUMPTION_WORTH_DAYS)


def measure_noise(residuals: Floats, day: int, assumed_wander: float) -> Noise:
    """The short-range estimate, giving way to the differences between whole days as those come in."""
    assumed = short_range_noise(residuals)
    assumed = replace(assumed, long_run_variance=max(assumed.long_run_variance, assumed_wander**2 * day))
    days = len(residuals) / day - 2
    if days < 1:
        return assumed
    day_variance = _half_variance(running_mean(residuals, day), day if days < 4 else 2 * day)
    seen = day_variance * (day + assumed.lingers_for)
    freedom = assumed.freedom + days
    long_run = (assumed.freedom * assumed.long_run_variance + days * seen) / freedom
    return Noise(assumed.slot_variance, max(long_run, assumed.slot_variance), freedom)


def _half_variance(values: Floats, lag: int) -> float:
    return clipped_variance(np.subtract(values[lag:], values[:-lag])) / 2
