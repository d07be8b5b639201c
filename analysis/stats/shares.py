"""A share of successes, with its uncertainty."""

import math
from dataclasses import dataclass

import numpy as np

from soakd.common.proportions import wilson
from soakd.storage.columns import Flags, Floats, Indices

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
    return Share(rate, *wilson(rate, n, Z_95), len(successes))


def share_of(successes: int, n: int) -> Share | None:
    return Share(successes / n, *wilson(successes / n, n, Z_95), n) if n else None


def _effective_count(successes: Flags, items: Indices, rate: float) -> float:
    """The number of independent samples that would leave as much doubt, from the variance between items."""
    codes = np.unique(items, return_inverse=True)[1]
    distinct = int(codes.max()) + 1
    if distinct == 1 or rate in (0, 1):
        return distinct
    variance = float(np.square(np.bincount(codes, successes - rate)).sum()) / len(successes) ** 2
    return min(max(rate * (1 - rate) / max(variance, 1e-18), distinct), len(successes))


def loss_interval(losses: Floats) -> tuple[float, float]:
    """Of the mean of each item's loss in a share. Where none differs, up to 3 in n might have."""
    n, mean = len(losses), float(losses.mean())
    # Student's t to within 0.1% for ten items or more.
    t = Z_95 + 2.3723 / (n - 1) + 2.8225 / (n - 1) ** 2 + 2.5559 / (n - 1) ** 3
    margin = t * float(losses.std(ddof=1)) / math.sqrt(n)
    return mean - margin, min(1.0, max(mean + margin, 3 / n))
