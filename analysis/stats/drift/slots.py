"""Slots, which are hours in a long run or a few samples in a short one, and how far they stray by chance."""

import math
from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis.stats.drift.robust import clipped_variance, means, median, running_mean
from soakd.analysis.stats.drift.samples import PROVISIONAL_S, Samples
from soakd.common.units import DAY, HOUR
from soakd.storage.columns import Floats, Indices

LONGEST_SPELL_S = 8 * HOUR
# A change must outlast two busy spells in a row, or one where the run is too young to have had two.
HOLD_S = 20 * HOUR
YOUNG_HOLD_S = 12 * HOUR
FEWEST_HELD_SLOTS = 6

# A short run is sampled faster than the daemon's default pace: someone is waiting for its answer.
SHORT_RUN_SPAN_S = 6 * HOUR
SHORT_RUN_GAP_S = 90.0
SHORT_RUN_SLOTS = 150
SHORT_RUN_HOLD_SHARE = 0.1

FEWEST_SAMPLES = 24
FEWEST_SHORT_RUN_SAMPLES = 40
PLENTY_OF_SAMPLES = 200  # enough for a first verdict before YOUNG_HOLD_S has passed
FEWEST_SLOTS = 5
# Until the run shows otherwise, whatever part of the noise lingers is taken to linger for four slots.
CARRY_OVER = math.exp(-1 / 4)
LONGEST_LINGERING = 8.0
ASSUMPTION_WORTH_DAYS = 6.0
SMALLEST_VARIANCE = 0.005**2


@dataclass(frozen=True, slots=True)
class Slots:
    """Lengths are counted in slots, so that an outage is evidence of nothing."""

    of_sample: Indices
    times: Floats  # seconds since the first sample
    spacing_s: float
    is_short_run: bool
    began_short: bool
    day: int  # in a short run, the stretch that stands in for a day
    hold: int  # how long a large, sharp change must last

    def __len__(self) -> int:
        return len(self.times)

    @property
    def hours_of_day(self) -> Indices:
        """Counted from the hour at which the run began."""
        return (np.floor(self.times / HOUR + 0.25) % 24).astype(np.intp)

    @property
    def shortest_level(self) -> int:
        """How long any other change must last."""
        return round(1.5 * self.day)

    @property
    def spell(self) -> int:
        return max(1, self.hold // 2) if self.is_short_run else math.ceil(LONGEST_SPELL_S / self.spacing_s)

    def knows_the_machine_by(self, slot: int) -> bool:
        """Whether whole days came before it, to show how steady the machine is."""
        return not self.is_short_run and slot * self.spacing_s >= PROVISIONAL_S

    def hold_after(self, onset: int) -> int:
        """How long a large, sharp change must last if it began at this slot."""
        if self.is_short_run:
            return self.hold
        if self.began_short and onset * self.spacing_s < SHORT_RUN_SPAN_S:
            return 2  # the short run reported it, and it stays reported
        return min(self.hold, max(self._young_hold, onset))

    def has_held(self, onset: int) -> bool:
        """An outage may take up some of the wait, so long as more than one spell's worth was seen."""
        seen, needed = len(self) - onset, self.hold_after(onset)
        elapsed_s = float(self.times[-1] - self.times[onset - 1])
        return seen >= needed or (not self.is_short_run and seen >= self._young_hold and elapsed_s >= HOLD_S)

    @property
    def _young_hold(self) -> int:
        return max(FEWEST_HELD_SLOTS, round(YOUNG_HOLD_S / self.spacing_s))


def cut_into_slots(samples: Samples, *, equal_counts: bool = False, allow_short_run: bool = True) -> Slots:
    elapsed = samples.times - samples.times[0]
    order = np.arange(len(samples))
    fast = allow_short_run and _is_fast(samples)
    is_short_run = fast and samples.span_s <= SHORT_RUN_SPAN_S
    if is_short_run:
        of_sample = order // max(3 if len(samples) >= 90 else 1, len(samples) // SHORT_RUN_SLOTS)
    else:
        # Half a gap of slack keeps samples that are due on the hour from straddling it.
        hours = np.floor((elapsed + min(median(np.diff(elapsed)), HOUR) / 2) / HOUR)
        of_sample = np.concatenate([[0], np.cumsum(np.diff(hours) > 0)])
        if equal_counts:
            of_sample = order * (of_sample[-1] + 1) // len(samples)
    times = means(of_sample, elapsed)
    spacing_s = median(np.diff(times)) if len(times) > 1 else HOUR
    if is_short_run:
        hold = max(FEWEST_HELD_SLOTS, round(SHORT_RUN_HOLD_SHARE * len(times)))
        return Slots(of_sample, times, spacing_s, is_short_run, fast, day=hold, hold=hold)
    spacing_s = max(spacing_s, HOUR)
    hold = max(FEWEST_HELD_SLOTS, round(HOLD_S / spacing_s))
    return Slots(
        of_sample, times, spacing_s, is_short_run, fast, day=max(hold, round(DAY / spacing_s)), hold=hold
    )


def wait_for_verdict(samples: Samples, *, allow_short_run: bool = True) -> float | None:
    """Seconds until there is enough to judge, at the pace so far: 0 if there is, None if it has no pace."""
    if samples.span_s == 0:
        return None
    gap_s = samples.span_s / len(samples)
    if allow_short_run and _is_fast(samples):
        return max(0, FEWEST_SHORT_RUN_SAMPLES - len(samples)) * gap_s
    for_span = YOUNG_HOLD_S - samples.span_s
    if allow_short_run:
        for_span = min(for_span, (PLENTY_OF_SAMPLES - len(samples)) * gap_s)
    return max(0.0, for_span, (FEWEST_SAMPLES - len(samples)) * gap_s)


def wait_for_slots(samples: Samples, slots: Slots) -> float:
    """Seconds until a few bursts of samples have grown to enough slots, if the run now goes on."""
    return (FEWEST_SLOTS - len(slots)) * max(HOUR, median(np.diff(samples.times)))


def _is_fast(samples: Samples) -> bool:
    return samples.span_s <= SHORT_RUN_GAP_S * len(samples)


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
