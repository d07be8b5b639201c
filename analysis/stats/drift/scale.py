"""The scale on which a series is judged. On each, a difference of 0.1 is a change of about 10%."""

import math
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.drift.robust import median
from soakd.analysis.stats.drift.samples import Floats

MOST_ZEROS_FOR_LOGS = 0.02
SMALLEST_BASELINE = 0.02  # of the typical value; a share of less says nothing
WIDEST_RATIO = 1e9  # to the typical value; anything further out is as good as infinite


@dataclass(frozen=True, slots=True)
class Scale:
    """Logarithmic where the values keep to one side of zero, and otherwise linear."""

    unit: float  # the typical value; negative for a logarithmic scale of negative values
    logarithmic: bool

    @classmethod
    def of(cls, values: Floats) -> "Scale":
        sizes = np.abs(values[values != 0])
        typical = median(sizes) if len(sizes) else 1.0
        for side in (1, -1):
            if np.mean(side * values <= 0) <= MOST_ZEROS_FOR_LOGS:
                return cls(side * typical, logarithmic=True)
        return cls(typical, logarithmic=False)

    def levels(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            ratios = np.clip(values / self.unit, -WIDEST_RATIO, WIDEST_RATIO)
        if not self.logarithmic:
            return ratios
        # A stray zero stands level with the lowest real value.
        lowest = max(float(ratios[ratios > 0].min()), 1 / WIDEST_RATIO)
        return self._side * np.log(np.maximum(ratios, lowest))

    def value(self, level: float) -> float:
        return self.unit * (math.exp(self._side * level) if self.logarithmic else round(level, 12) + 0.0)

    def share(self, baseline: float, difference: float) -> float | None:
        """A difference in level as a share of the baseline's value."""
        if self.logarithmic:
            return self._side * math.expm1(min(self._side * difference, 2 * math.log(WIDEST_RATIO)))
        return difference / abs(baseline) if abs(baseline) > SMALLEST_BASELINE else None

    def difference(self, share: float) -> float:
        """How far apart two levels are when the second is `share` above the first (below, if negative)."""
        return abs(math.log1p(self._side * share) if self.logarithmic else share)

    @property
    def _side(self) -> float:
        return math.copysign(1, self.unit)
