"""Groups samples into slots: hours in a long run, or a few samples each in a short run."""

import math
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.drift.robust import means, median
from soakd.analysis.stats.drift.samples import PROVISIONAL_S, Floats, Indices, Samples
from soakd.common.units import DAY, HOUR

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
