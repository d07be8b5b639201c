"""Tests and intervals for counts of events. They are here, and in plain Python, for the daemon's sake."""

import math
from collections.abc import Sequence

_BETS = (0.3, 0.6, 0.95)  # each is on a rate this far from the stated one toward certainty


def is_more_common(events: int, trials: int, rate: float, alpha: float) -> bool:
    """Stays valid however often it is looked at.

    A gambler bets that events are more common than `rate`. If they are not, the bets are at best fair,
    and by Ville's inequality the chance that the stake ever grows to 1/alpha times its size is at most alpha.
    """
    if rate >= 1:
        return False
    stakes = ((1 + bet * (1 - rate) / rate) ** events * (1 - bet) ** (trials - events) for bet in _BETS)
    return sum(stakes) / len(_BETS) >= 1 / alpha


def median_bounds(values: Sequence[float], alpha: float) -> tuple[float, float] | None:
    """A confidence sequence: each end is ever wrong with a chance of alpha at most. None while too few."""
    ranked, count = sorted(values), len(values)
    ruled_out = 0
    while ruled_out < count / 2 and is_more_common(count - ruled_out, count, 0.5, alpha):
        ruled_out += 1
    return (ranked[ruled_out - 1], ranked[-ruled_out]) if ruled_out else None


def wilson(rate: float, trials: float, errors: float) -> tuple[float, float]:
    """The interval at so many standard errors, for a sample whose size was fixed beforehand."""
    centre, scale = rate + errors**2 / (2 * trials), 1 + errors**2 / trials
    margin = errors * math.sqrt(rate * (1 - rate) / trials + errors**2 / (4 * trials**2))
    return 0.0 if rate == 0 else (centre - margin) / scale, 1.0 if rate == 1 else (centre + margin) / scale


def chance_of_at_least(events: int, trials: int, rate: float) -> float:
    return sum(math.comb(trials, k) * rate**k * (1 - rate) ** (trials - k) for k in range(events, trials + 1))
