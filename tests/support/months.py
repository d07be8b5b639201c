"""Simulated months of each judged measure, with or without a fault, as the calibrations look at them."""

from dataclasses import dataclass, field

import numpy as np

from soakd.analysis import judge, judge_rate
from tests.support import series
from tests.support.series import DAY, HOUR

ALARMS = ("degrading", "improving")
DAILY_LOOKS = np.arange(3, 31) * DAY


@dataclass(frozen=True)
class Month:
    elapsed: np.ndarray
    values: np.ndarray
    is_rate: bool = False
    labels: dict = field(default_factory=dict)  # the judge's `items` or `strata`

    def until(self, look_s):
        count = np.searchsorted(self.elapsed, look_s)
        labels = {name: column[:count] for name, column in self.labels.items()}
        return Month(self.elapsed[:count], self.values[:count], self.is_rate, labels)

    def judged(self, **options):
        return (judge_rate if self.is_rate else judge)(self.elapsed, self.values, **self.labels, **options)

    def after(self, onset_s, wait_s):
        """When so much time has been observed since the onset: an outage stops the clock."""
        later = self.elapsed[self.elapsed >= onset_s]
        gap_s = np.median(np.diff(self.elapsed))
        silences = np.diff(later, prepend=onset_s)
        observed = np.cumsum(np.where(silences > 2 * gap_s, gap_s, silences))
        return later[min(np.searchsorted(observed, wait_s), len(later) - 1)]


def latency(generate, gap_s):
    """Each of these makes a month from a random generator, and from the onset and size of a fault."""

    def month(rng, onset_s=np.inf, factor=1.0, per_day=0.0):
        elapsed, values = generate(rng, gap_s=gap_s)
        fault = series.step(elapsed, onset_s, factor) * series.creep(elapsed, onset_s, per_day)
        return Month(elapsed, values * fault)

    return month


def pass_rate(gap_s, pool=None):
    def month(rng, onset_s=np.inf, factor=1.0):
        elapsed, passed, items = series.pass_rate(
            rng, gap_s=gap_s, pool=pool, falls_at_s=onset_s, kept=factor
        )
        return Month(elapsed, passed.astype(float), True, {} if items is None else {"items": items})

    return month


def recall(gap_s):
    """Old facts are found less often, and there are more of them as the run goes on. That is no drift."""

    def month(rng, onset_s=np.inf, factor=1.0):
        elapsed = np.arange(0, 30 * DAY, gap_s)
        ages = np.exp(rng.uniform(np.log(60), np.log(elapsed + 120)))
        chance = rng.uniform(0.75, 0.99) * 0.5 ** (ages / (rng.uniform(3, 60) * DAY))
        found = rng.random(len(elapsed)) < chance * series.step(elapsed, onset_s, factor)
        bands = np.searchsorted([600, HOUR, 6 * HOUR, DAY, 3 * DAY, 7 * DAY, 14 * DAY], ages)
        return Month(elapsed, found.astype(float), True, {"strata": bands})

    return month
