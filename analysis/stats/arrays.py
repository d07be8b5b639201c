"""Small questions about columns that hold NaN for unknown."""

import numpy as np

from soakd.analysis.stats.drift import robust
from soakd.storage.columns import Flags, Floats, Indices


def known(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def quantile(values: Floats, share: float) -> float | None:
    values = known(values)
    return float(np.quantile(values, share)) if len(values) else None


def median(values: Floats) -> float | None:
    values = known(values)
    return robust.median(values) if len(values) else None


def latest(values: Floats) -> float | None:
    values = known(values)
    return float(values[-1]) if len(values) else None


def runs(flags: Flags) -> list[tuple[int, int]]:
    """The start and end of each unbroken run of true."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def trailing(flags: Flags) -> int:
    """How many in a row are true at the end."""
    return len(flags) if flags.all() else int(np.argmin(flags[::-1]))


def strata(*columns: Floats | Indices) -> Indices:
    """One number for each combination of values."""
    combined = np.zeros(len(columns[0]), dtype=np.intp)
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        combined = combined * len(values) + codes
    return np.unique(combined, return_inverse=True)[1]
