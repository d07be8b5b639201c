"""The mean of a series with its 95% interval, for noise that is independent and for noise that lingers."""

import math
from typing import NamedTuple

import numpy as np

from soakd.analysis.stats.distributions import distance_at, t_beyond, t_margin
from soakd.storage.columns import Floats

RISK = 0.05
_NO_ERROR = 1e-12
_CORRELATIONS = np.array([0, 0.3, 0.5, 0.65, 0.8, 0.9, 0.95])  # between neighbours, equally likely beforehand
_MOST_BATCHES = 48


class Mean(NamedTuple):
    value: float
    low: float
    high: float
    p: float  # that it is zero


def _exact(value: float) -> Mean:
    return Mean(value, value, value, float(abs(value) <= _NO_ERROR))


def independent_mean(values: Floats, wander: float = 0) -> Mean:
    mean, count = float(values.mean()), len(values)
    if count < 2 or (error := math.hypot(values.std(ddof=1) / math.sqrt(count), wander)) < _NO_ERROR:
        return _exact(mean)
    margin = error * t_margin(RISK, count - 1)
    return Mean(mean, mean - margin, mean + margin, t_beyond(mean / error, count - 1))


def lingering_mean(values: Floats, wander: float = 0) -> Mean:
    """Of a series in the order of time. `wander` is a standard error that the series itself cannot show.

    A short series cannot tell how long its noise lingers. So each correlation gives its own t distribution,
    and those are mixed by their restricted likelihoods. Batches let slow noise show through fast noise.
    """
    mean = float(values.mean())
    batches = np.array([batch.mean() for batch in np.array_split(values, min(len(values), _MOST_BATCHES))])
    if batches.std() < _NO_ERROR:
        return Mean(mean, mean - 2 * wander, mean + 2 * wander, _exact(mean).p)
    kept, freedom = _CORRELATIONS[:, None], len(batches) - 1
    first = np.sqrt(1 - kept**2)
    shocks = np.hstack([first * batches[0], batches[1:] - kept * batches[:-1]])
    loads = np.hstack([first, np.repeat(1 - kept, freedom, axis=1)])  # of the mean, on each shock
    information = (loads**2).sum(axis=1)
    levels = (shocks * loads).sum(axis=1) / information
    squares = ((shocks - levels[:, None] * loads) ** 2).sum(axis=1)
    log_odds = np.log(first[:, 0]) - np.log(information) / 2 - freedom / 2 * np.log(squares)
    weights = np.exp(log_odds - log_odds.max())
    errors = np.hypot(np.sqrt(squares / freedom / information), wander)

    def chance_beyond(distance: float) -> float:
        return float(weights @ [t_beyond(t, freedom) for t in (distance / errors).tolist()] / weights.sum())

    margin = distance_at(RISK, chance_beyond, scale=float(errors.min()))
    return Mean(mean, mean - margin, mean + margin, chance_beyond(abs(mean)))
