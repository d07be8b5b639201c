"""Turns whatever the caller has into checked, sorted arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soakd.analysis.stats.drift.verdict import Direction
from soakd.common.units import DAY

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Numbers = Sequence[float | None] | NDArray[Any]
Labels = Sequence[Hashable] | NDArray[Any]

PROVISIONAL_S = 3 * DAY
LATEST_TIME = 1e100  # beyond any clock, and small enough to square
MIN_CHANGE = 0.10  # a smaller one does not matter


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
    usable = np.flatnonzero((np.abs(at) < LATEST_TIME) & (cut_short | ~np.isnan(measured)))
    return Samples(at, measured, cut_short, codes)[usable[np.argsort(at[usable], kind="stable")]]


def read_finite(times: Numbers, values: Numbers, *, items: Labels | None = None) -> Samples:
    samples = read_samples(times, values, items=items)
    return samples[~samples.censored]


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
