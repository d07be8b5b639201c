"""A slow tail: a share of the calls takes many times as long as those around them, and did not before."""

import math
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.drift.robust import median, medians
from soakd.analysis.stats.drift.verdict import Direction
from soakd.analysis.stats.shapes.slowness import Slowness
from soakd.common.units import DAY, HOUR
from soakd.storage.columns import Flags, Floats, Indices

# How many times slower a call must be, and by how much the share of such calls must rise.
_RUNGS = ((2.5, 0.12), (8.0, 0.04))
_LEAST_RATIO = 3.0  # of the share after to the share before
_EVIDENCE = 11.0  # in log-likelihood
_FEWEST_ON_A_SIDE = 30
_SHORT_RUN_S = 2 * HOUR
_PARTS = 6  # a tail shows in all but one of them, and a busy spell does not
_MOST_CLUMPING = 6.0  # or one past tail would hide every later one


@dataclass(frozen=True, slots=True, kw_only=True)
class Tail:
    samples: int
    factor: float  # a call is slow from this many times the median around it
    share: float  # of slow calls: since the onset, or else lately
    since: float | None = None  # None unless the tail is new and still there
    share_before: float | None = None
    times_slower: float | None = None  # a typical slow call


def judge_tail(
    times: Floats,
    values: Floats,
    *,
    worse: Direction = "up",
    items: Indices | None = None,
    unnoticed: float = 0.0,
) -> Tail | None:
    """None while there are too few samples. A value under `unnoticed` is never slow."""
    series = Slowness.of(times, values, worse, items)
    if len(series) < 2 * _FEWEST_ON_A_SIDE:
        return None
    blocks = series.blocks(min(6 * HOUR, series.span_s / 6), _FEWEST_ON_A_SIDE)
    excess = series.levels - medians(blocks, series.levels)[blocks]
    excess[np.exp(series.sign * series.levels) < unnoticed] = 0
    for factor, least_rise in _RUNGS:
        slow = excess >= math.log(factor)
        if onset := _onset(series, slow, blocks, least_rise):
            return Tail(
                samples=len(series),
                factor=factor,
                share=float(slow[onset:].mean()),
                since=float(series.times[onset]),
                share_before=float(slow[:onset].mean()),
                times_slower=math.exp(median(excess[onset:][slow[onset:]])),
            )
    factor = _RUNGS[0][0]
    lately = excess[_lately(series) :] >= math.log(factor)
    return Tail(samples=len(series), factor=factor, share=float(lately.mean()))


def _lately(series: Slowness) -> int:
    start = series.times[-1] - min(DAY, series.span_s / 4)
    return min(int(np.searchsorted(series.times, start)), len(series) - 2 * _FEWEST_ON_A_SIDE)


def _likelihood(slow: Floats, calls: Floats) -> Floats:
    share = np.clip(slow / calls, 1e-12, 1 - 1e-12)
    return slow * np.log(share) + (calls - slow) * np.log1p(-share)


def _onset(series: Slowness, slow: Flags, blocks: Indices, least_rise: float) -> int | None:
    count, at = len(slow), np.flatnonzero(slow)
    earlier = np.flatnonzero(at >= _FEWEST_ON_A_SIDE)  # how many slow calls precede each possible onset
    if not len(earlier):
        return None
    onsets, before = at[earlier].astype(float), earlier.astype(float)
    gains = _likelihood(before, onsets) + _likelihood(len(at) - before, count - onsets)
    gains -= _likelihood(np.array([float(len(at))]), np.array([float(count)]))
    gains[before / onsets > len(at) / count] = 0
    onset = int(onsets[gains.argmax()])
    old, new = float(slow[:onset].mean()), float(slow[onset:].mean())
    if count - onset < _FEWEST_ON_A_SIDE or new < max(old + least_rise, _LEAST_RATIO * old):
        return None
    shortest_s = series.span_s / 5 if series.span_s < _SHORT_RUN_S else DAY
    if min(series.times[onset] - series.times[0], series.times[-1] - series.times[onset]) < shortest_s:
        return None
    raised = old + (new - old) / 3
    quiet_parts = sum(part.mean() <= raised for part in np.array_split(slow[onset:], _PARTS))
    # Enough calls to expect a dozen slow ones, so that a lull is not taken for the end.
    lately = slow[max(onset, min(_lately(series), count - round(12 / new))) :]
    is_clear = gains.max() >= _EVIDENCE * _clumping(slow[:onset], blocks[:onset])
    return onset if is_clear and quiet_parts <= 1 and lately.mean() > raised else None


def _clumping(slow: Flags, blocks: Indices) -> float:
    """How much more the number of slow calls varies between blocks than chance would have it."""
    if not slow.any():
        return 1.0
    expected = np.bincount(blocks) * slow.mean()
    spread = float(((np.bincount(blocks, slow) - expected) ** 2).sum() / expected.sum())
    return min(max(spread, 1.0), _MOST_CLUMPING)
