"""Whether a share has lastingly risen, counted in turns and not in hours.

The series is cut wherever its mean changes beyond chance. The test is the likelihood ratio for a coin,
which is on the safe side for any values from 0 to 1.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from soakd.storage.columns import Floats

FEWEST = 6  # values on each side of a change
_EVIDENCE = 7  # in nats, beside the logarithm of the number of places that were tried
_LEAST_SURPRISING = 0.02  # what has never happened is not taken to be impossible
_BLOCK = 8


@dataclass(frozen=True, slots=True)
class Rise:
    usual: slice
    onset: int
    present: slice  # the last stretch, which is all from the onset unless it rose in stages
    before: float
    now: float


def lasting_rise(values: Floats, least: float, weights: Floats | None = None) -> Rise | None:
    """By `least` or more, and to double. A value counts for as many samples as its weight."""
    weights = np.ones(len(values)) if weights is None else weights
    if len(values) < 2 * FEWEST or values[-4 * FEWEST :].max() < least:
        return None
    cuts = [0, *_cuts(values, weights, 0), len(values)]
    *earlier, present = stretches = [slice(*ends) for ends in itertools.pairwise(cuts)]
    if not earlier:
        return None

    def level(stretch: slice) -> float:
        return float(np.average(values[stretch], weights=weights[stretch]))

    # The longest stretch, for a fault that returns after it was mended.
    usual = min(earlier[0], max(earlier, key=lambda each: each.stop - each.start), key=level)
    before, now = level(usual), level(present)
    if now < max(before + least, min(2 * before, (1 + before) / 2)):
        return None
    *_, first = itertools.takewhile(lambda each: level(each) > before + (now - before) / 3, stretches[::-1])
    both = np.r_[usual, first.start : len(values)]
    evidence = _evidence(values[both], weights[both])[usual.stop - usual.start - 1]
    if evidence < _needed(len(both)) * _clustering(values[usual], weights[usual]):
        return None
    return Rise(usual, first.start, present, before, now)


def _cuts(values: Floats, weights: Floats, offset: int) -> list[int]:
    if len(values) < 2 * FEWEST:
        return []
    evidence = _evidence(values, weights)[FEWEST - 1 : len(values) - FEWEST]
    if evidence.max() < _needed(len(values)):
        return []
    at = FEWEST + int(evidence.argmax())
    return [
        *_cuts(values[:at], weights[:at], offset),
        offset + at,
        *_cuts(values[at:], weights[at:], offset + at),
    ]


def _needed(count: int) -> float:
    return _EVIDENCE + math.log(count) / 2 * (count > 4 * FEWEST)


def _evidence(values: Floats, weights: Floats) -> Floats:
    """Of a change after each value but the last."""
    counts, hits = np.cumsum(weights), np.cumsum(values * weights)
    apart = _fit(hits[:-1], counts[:-1]) + _fit(hits[-1] - hits[:-1], counts[-1] - counts[:-1])
    return apart - _fit(hits[-1:], counts[-1:])


def _fit(hits: Floats, counts: Floats) -> Floats:
    share = np.clip(hits / counts, _LEAST_SURPRISING, 1 - _LEAST_SURPRISING)
    return hits * np.log(share) + (counts - hits) * np.log1p(-share)


def _clustering(values: Floats, weights: Floats) -> float:
    """How many samples tell as much as one that is independent. Turns of one task are much alike."""
    blocks = len(values) // _BLOCK
    if blocks < 3:
        return 1
    mean = float(np.average(values, weights=weights))
    sums, sizes = (
        each[: blocks * _BLOCK].reshape(blocks, _BLOCK).sum(axis=1)
        for each in ((values - mean) * weights, weights)
    )
    share = min(max(mean, _LEAST_SURPRISING), 1 - _LEAST_SURPRISING)
    # A few heavy blocks would decide it by their luck, so they count for less.
    evenness = np.square(sizes.mean()) / np.square(sizes).mean()
    return max(1, float(evenness * np.square(sums).sum() / (sizes.sum() * share * (1 - share))))
