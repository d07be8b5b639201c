"""Makes a caller's values comparable: checked, in order, on one scale, and each item beside itself."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soakd.analysis.stats.drift.robust import median
from soakd.analysis.stats.drift.verdict import Direction
from soakd.common.units import DAY
from soakd.storage.columns import Flags, Floats, Indices

Numbers = Sequence[float | None] | NDArray[Any]
Labels = Sequence[Hashable] | NDArray[Any]

PROVISIONAL_S = 3 * DAY
LATEST_TIME = 1e100  # beyond any clock, and small enough to square
MIN_CHANGE = 0.10  # a smaller one does not matter
MOST_ZEROS_FOR_LOGS = 0.02
SMALLEST_BASELINE = 0.02  # of the typical value; a share of less says nothing
WIDEST_RATIO = 1e9  # to the typical value; anything further out is as good as infinite
PERIODS = 40
FEWEST_IN_PERIOD = 12
MOST_ROUNDS = 12
SETTLED = 1e-3


@dataclass(frozen=True, slots=True)
class Samples:
    """In order of time."""

    times: Floats
    values: Floats
    censored: Flags
    items: Indices | None = None

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, chosen: Flags | Indices | slice) -> "Samples":
        items = None if self.items is None else self.items[chosen]
        return Samples(self.times[chosen], self.values[chosen], self.censored[chosen], items)

    @property
    def span_s(self) -> float:
        """Includes the interval that the last sample stands for."""
        if len(self) < 2:
            return 0.0
        return float(self.times[-1] - self.times[0]) * len(self) / (len(self) - 1)

    @property
    def provisional(self) -> bool:
        return round(self.span_s) < PROVISIONAL_S


def read_samples(
    times: Numbers, values: Numbers, *, items: Labels | None = None, censored: Numbers | None = None
) -> Samples:
    """Drops what has no time or no value. An infinite value is kept, as censored."""
    at = floats("times", times)
    measured = floats("values", values, len(at))
    cut_short = np.isinf(measured)
    if censored is not None:
        cut_short |= floats("censored", censored, len(at)) > 0
    codes = None if items is None else label_codes("items", items, len(at))
    samples = Samples(at, measured, cut_short, codes)
    samples = samples[(np.abs(at) < LATEST_TIME) & (cut_short | ~np.isnan(measured))]
    is_in_order = (samples.times[:-1] <= samples.times[1:]).all()
    return samples if is_in_order else samples[np.argsort(samples.times, kind="stable")]


def read_finite(times: Numbers, values: Numbers, *, items: Labels | None = None) -> Samples:
    samples = read_samples(times, values, items=items)
    return samples[~samples.censored] if samples.censored.any() else samples


def floats(name: str, numbers: Numbers, length: int | None = None) -> Floats:
    try:
        array = _as_floats(numbers)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a sequence of numbers: {error}") from None
    if array.ndim != 1:
        raise ValueError(f"{name} must be a flat sequence of numbers")
    _check_length(name, len(array), length)
    return array


def _as_floats(numbers: Numbers) -> Floats:
    """Dates and durations become seconds, whatever their unit. What is masked, or NaT, is missing."""
    array = np.asarray(numbers)
    if array.dtype.kind == "M":
        array = array - np.datetime64(0, "s")
    if array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    array = array.astype(np.float64, copy=False)
    return np.where(np.ma.getmask(numbers), np.nan, array) if np.ma.isMaskedArray(numbers) else array


def label_codes(name: str, labels: Labels, length: int) -> Indices:
    _check_length(name, len(labels), length)
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "iu" and labels.ndim == 1:
        _, firsts, by_value = np.unique(labels, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(firsts))[by_value]
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(label, len(codes)) for label in labels], dtype=np.intp)


def worse_sign(worse: Direction) -> int:
    if worse not in ("up", "down"):
        raise ValueError(f'worse must be "up" or "down", not {worse!r}')
    return 1 if worse == "up" else -1


def check_min_change(min_change: float) -> None:
    if not 0 < min_change < 1:
        raise ValueError(f"min_change must be a share between 0 and 1, such as 0.1, not {min_change!r}")


def _check_length(name: str, found: int, wanted: int | None) -> None:
    if wanted is not None and found != wanted:
        raise ValueError(f"times and {name} must have the same length, not {wanted} and {found}")


@dataclass(frozen=True, slots=True)
class Scale:
    """Logarithmic where the values keep to one side of zero, and otherwise linear.

    On each, a difference of 0.1 is a change of about 10%.
    """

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


def repeated(items: Indices) -> Flags:
    """Which samples have another of the same item to be compared with."""
    return np.bincount(items)[items] > 1


def without_item_effects(
    levels: Floats, items: Indices, average: Callable[[Indices, Floats], Floats]
) -> Floats:
    """Each level as it would be for the average item.

    Fits level = item + period by turns. Items go first, so whatever the data cannot tell apart
    (a pool replaced outright) is put down to the items, and not to time.
    """
    periods = np.arange(len(levels)) // max(FEWEST_IN_PERIOD, len(levels) // PERIODS)
    effects = average(items, levels)[items]
    for _ in range(MOST_ROUNDS):
        by_period = average(periods, levels - effects)[periods]
        previous, effects = effects, average(items, levels - by_period)[items]
        if np.abs(effects - previous).max() < SETTLED:
            break
    return levels - effects + float(effects.mean())
