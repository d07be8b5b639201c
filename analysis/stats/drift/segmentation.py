"""Splits a series into flat stretches, for histories with more than one change."""

import itertools

import numpy as np

from soakd.analysis.stats.drift.robust import prefix_sums
from soakd.analysis.stats.drift.samples import Floats

EVEN_CUTS = 80


def find_stretches(levels: Floats, jumps: list[int], shortest: int, penalty: float) -> list[slice]:
    """Cuts at the known jumps, and wherever else a cut lowers the squared misfit by more than `penalty`."""
    cuts = [0]
    for start, end in itertools.pairwise([0, *jumps, len(levels)]):
        cuts += [start + cut for cut in _best_cuts(levels[start:end], shortest, penalty)]
    return [slice(start, end) for start, end in itertools.pairwise(cuts)]


def stair_levels(levels: Floats, stretches: list[slice]) -> Floats:
    return np.concatenate([np.full(len(levels[part]), levels[part].mean()) for part in stretches])


def _best_cuts(levels: Floats, shortest: int, penalty: float) -> list[int]:
    """Optimal partitioning over a grid that is finer near the ends. The last cut is the end itself."""
    count = len(levels)
    if count < 2 * shortest:
        return [count]
    near = (shortest * np.array([1, 1.25, 1.5, 2, 3])).astype(np.intp)
    grid = np.concatenate([np.linspace(0, count, EVEN_CUTS).astype(np.intp), near, count - near])
    grid = np.unique(np.clip(grid, 0, count))
    sums = prefix_sums(levels - levels.mean())
    lengths = grid[:, None] - grid[None, :]
    gains = (sums[grid][:, None] - sums[grid][None, :]) ** 2 / np.maximum(lengths, 1) - penalty
    gains[lengths < shortest] = -np.inf
    best, previous = np.zeros(len(grid)), np.zeros(len(grid), dtype=np.intp)
    for end in range(1, len(grid)):
        totals = best[:end] + gains[end, :end]
        previous[end] = totals.argmax()
        best[end] = totals[previous[end]]
    cuts, at = [], len(grid) - 1
    while at:
        cuts.append(int(grid[at]))
        at = int(previous[at])
    return _sharpen(sums, [0, *reversed(cuts)], shortest)[1:]


def _sharpen(sums: Floats, cuts: list[int], shortest: int) -> list[int]:
    """Moves each cut off the grid, to the best slot between its neighbours."""
    for index in range(1, len(cuts) - 1):
        start, end = cuts[index - 1], cuts[index + 1]
        at = np.arange(start + shortest, end - shortest + 1)
        gains = (sums[at] - sums[start]) ** 2 / (at - start) + (sums[end] - sums[at]) ** 2 / (end - at)
        cuts[index] = int(at[gains.argmax()])
    return cuts
