"""A share of successes, with its uncertainty."""

import math
from dataclasses import dataclass

import numpy as np

from soakd.storage.columns import Flags, Indices

Z_95 = 1.959964


@dataclass(frozen=True, slots=True)
class Share:
    """`low` and `high` are a 95% Wilson interval."""

    rate: float
    low: float
    high: float
    n: int


def share(successes: Flags, items: Indices | None = None) -> Share | None:
    """Repeats of an item mostly agree, so they narrow the interval only as far as they differ."""
    if not len(successes):
        return None
    rate = float(successes.mean())
    n = len(successes) if items is None else _effective_count(successes, items, rate)
    centre = rate + Z_95**2 / (2 * n)
    margin = Z_95 * math.sqrt(rate * (1 - rate) / n + Z_95**2 / (4 * n**2))
    scale = 1 + Z_95**2 / n
    low = 0.0 if rate == 0 else (centre - margin) / scale
    return Share(rate, low, 1.0 if rate == 1 else (centre + margin) / scale, len(successes))


def _effective_count(successes: Flags, items: Indices, rate: float) -> float:
    """The number of independent samples that would leave as much doubt, from the variance between items."""
    codes = np.unique(items, return_inverse=True)[1]
    distinct = int(codes.max()) + 1
    if distinct == 1 or rate in (0, 1):
        return distinct
    variance = float(np.square(np.bincount(codes, successes - rate)).sum()) / len(successes) ** 2
    return min(max(rate * (1 - rate) / max(variance, 1e-18), distinct), len(successes))
