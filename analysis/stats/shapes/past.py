"""Slowdowns that lasted, and are over."""

import math
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.drift.robust import median, medians
from soakd.analysis.stats.drift.verdict import Direction
from soakd.analysis.stats.shapes.slowness import Slowness, held
from soakd.common.units import HOUR
from soakd.storage.columns import Floats, Indices

_SLOWER = math.log(1.5)
_SHORTEST_S = 36 * HOUR  # a few busy spells in a row are shorter
_SHORT_RUN_S = HOUR
_FEWEST_BLOCKS = 4  # before, during and after
_FEWEST_IN_A_BLOCK = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class PastSlowdown:
    start: float
    end: float
    usual: float
    during: float


def past_slowdowns(
    times: Floats, values: Floats, *, worse: Direction = "up", items: Indices | None = None
) -> list[PastSlowdown]:
    series = Slowness.of(times, values, worse, items)
    if len(series) < 3 * _FEWEST_BLOCKS * _FEWEST_IN_A_BLOCK:
        return []
    is_short = series.span_s < _SHORT_RUN_S
    blocks = series.blocks(series.span_s / 30 if is_short else 3 * HOUR, _FEWEST_IN_A_BLOCK)
    levels = medians(blocks, series.levels)
    usual = median(levels[: 2 * _FEWEST_BLOCKS])
    found = []
    scores = np.where(levels - usual >= _SLOWER, 1.0, -2.0)
    for span in held(scores.tolist(), enough=_FEWEST_BLOCKS, give_up=2 * _FEWEST_BLOCKS):
        after = levels[span.last + 1 :][: 2 * _FEWEST_BLOCKS]
        if min(span.first, len(after)) < _FEWEST_BLOCKS:
            continue
        before, during = median(levels[: span.first]), levels[span.first : span.last + 1]
        height = median(during) - before
        # Its quiet quarter must be slow too, which that of a few days with busy hours is not.
        is_slow = np.quantile(during, 0.25) - before >= _SLOWER
        if not is_slow or median(after) - before > min(height / 3, _SLOWER / 2):
            continue
        nearby = np.flatnonzero((blocks >= span.first - 1) & (blocks <= span.last + 1))
        sums = np.concatenate([[0], np.cumsum(np.sign(series.levels[nearby] - before - height / 2))])
        last = int(sums.argmax())
        start, end = series.times[nearby[0] + np.array([sums[: last + 1].argmin(), last])].tolist()
        observed_s = median(np.diff(series.times)) * int(
            ((series.times >= start) & (series.times < end)).sum()
        )
        if observed_s >= (series.span_s / 6 if is_short else _SHORTEST_S):
            worst = series.value(before + height)
            found.append(PastSlowdown(start=start, end=end, usual=series.value(before), during=worst))
    return found
