"""A straight line that neither outliers nor a single step can tilt."""

import math

import numpy as np

from soakd.analysis.stats.shares import Z_95
from soakd.storage.columns import Floats


def median_slope(x: Floats, y: Floats) -> tuple[float, float, float] | None:
    """Theil and Sen's, with its 95% interval. It takes every pair, so it is for a few dozen points."""
    first, second = np.triu_indices(len(x), 1)
    apart = x[first] != x[second]
    slopes = np.sort((y[second] - y[first])[apart] / (x[second] - x[first])[apart])
    if not len(slopes):
        return None
    reach = Z_95 * math.sqrt(len(x) * (len(x) - 1) * (2 * len(x) + 5) / 18)
    low = max(0, round((len(slopes) - reach) / 2) - 1)
    return float(np.median(slopes)), float(slopes[low]), float(slopes[-1 - low])
