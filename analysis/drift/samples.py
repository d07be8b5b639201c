"""Turns whatever the caller has into clean, sorted arrays."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Numbers = Sequence[float | None] | NDArray[Any]
Labels = Sequence[Hashable] | NDArray[Any]


def clean(times: Numbers, values: Numbers) -> tuple[Floats, Floats]:
    t, v = np.asarray(times, dtype=float), np.asarray(values, dtype=float)
    if len(t) != len(v):
        raise ValueError(f"times has {len(t)} entries but values has {len(v)}")
    known = np.isfinite(t) & np.isfinite(v)
    order = np.argsort(t[known], kind="stable")
    return t[known][order], v[known][order]
