"""Averages and spreads that outliers cannot drag."""

import numpy as np

from soakd.storage.columns import Floats, Indices

MEDIAN_TO_SIGMA = 1.4826
CLIP_SIGMAS = 2.5
VARIANCE_KEPT_BY_CLIP = 0.9776  # of a normal variable


def median(values: Floats) -> float:
    """As `np.median`, which spends most of its time on overhead at these sizes."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2)


def quantile(values: Floats, share: float) -> float:
    return float(np.sort(values)[round(share * (len(values) - 1))])


def medians(groups: Indices, values: Floats) -> Floats:
    """Of each group, numbered from 0. An empty one gives NaN."""
    counts = np.bincount(groups)
    ordered = values[_by_group_and_value(groups, values, len(counts))]
    first = np.cumsum(counts) - counts
    return np.where(
        counts > 0, (ordered[first + (counts - 1) // 2] + ordered[first + counts // 2]) / 2, np.nan
    )


def midmeans(groups: Indices, values: Floats, below: float = 0.25, above: float = 0.25) -> Floats:
    """The mean of each group, numbered from 0, less a share at each end. An empty group gives 0."""
    counts = np.bincount(groups)
    order = _by_group_and_value(groups, values, len(counts))
    group = groups[order]
    rank = np.arange(len(values)) - (np.cumsum(counts) - counts)[group]
    first = ((counts + 1) * below).astype(np.intp)
    end = np.maximum(counts - ((counts + 1) * above).astype(np.intp), first + 1)
    middle = (rank >= first[group]) & (rank < end[group])
    return np.bincount(group, values[order] * middle) / (end - first)


def _by_group_and_value(groups: Indices, values: Floats, group_count: int) -> Indices:
    by_value = np.argsort(values)
    # NumPy has a linear-time stable sort for 16-bit integers.
    keys = groups[by_value].astype(np.uint16 if group_count <= 2**16 else np.intp)
    return by_value[np.argsort(keys, kind="stable")]


def means(groups: Indices, values: Floats) -> Floats:
    return np.bincount(groups, values) / np.maximum(np.bincount(groups), 1)


def sigma(deviations: Floats) -> float:
    """The standard deviation about zero, from the median size."""
    return MEDIAN_TO_SIGMA * median(np.abs(deviations))


def clipped_variance(deviations: Floats) -> float:
    """Huber's variance about zero: nearly as precise as the plain one, and a few jumps barely move it."""
    squares = deviations**2
    variance = float(squares.sum()) / len(squares)
    for _ in range(5):
        clipped = np.minimum(squares, CLIP_SIGMAS**2 * variance)
        variance = float(clipped.sum()) / len(squares) / VARIANCE_KEPT_BY_CLIP
    return variance


def running_median(values: Floats, reach: int) -> Floats:
    """Over `reach` neighbours on each side. At the ends it carries on a trend, but not a step."""
    if len(values) <= 2 * reach + 1:
        return np.full(len(values), median(values))
    windows = np.lib.stride_tricks.sliding_window_view(values, 2 * reach + 1)
    inner = np.sort(windows, axis=1)[:, reach]
    return np.concatenate([_carry_on(inner[::-1], reach)[::-1], inner, _carry_on(inner, reach)])


def running_mean(values: Floats, length: int) -> Floats:
    """Of every full window."""
    sums = prefix_sums(values)
    return (sums[length:] - sums[:-length]) / length


def prefix_sums(values: Floats) -> Floats:
    return np.concatenate([[0.0], np.cumsum(values)])


def _carry_on(levels: Floats, count: int) -> Floats:
    rise = 0.0
    if len(levels) > 2 * count:
        last, previous = levels[-1] - levels[-1 - count], levels[-1 - count] - levels[-1 - 2 * count]
        rise = sorted([0.0, last, previous])[1]
    return float(levels[-1]) + rise * np.arange(1, count + 1, dtype=np.float64) / count
