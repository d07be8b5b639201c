"""The two distributions that studies need. SciPy has them, and would add 143 MB to the install."""

import math
from collections.abc import Callable

_PRECISION = 1e-13
_MOST_TERMS = 10_000


def t_beyond(t: float, freedom: int) -> float:
    """The chance that Student's t is further from zero than this, on either side."""
    total = freedom + t * t
    return _incomplete_beta(freedom / 2, 0.5, freedom / total, t * t / total)


def t_margin(risk: float, freedom: int) -> float:
    """The inverse of `t_beyond`."""
    return distance_at(risk, lambda t: t_beyond(t, freedom), scale=1)


def distance_at(risk: float, chance_beyond: Callable[[float], float], scale: float) -> float:
    """For a mix of t distributions whose least error is `scale`, and a risk below a half.

    Such a tail is convex, so secants that start short of the answer approach it and never pass it.
    """
    before, chance_before, distance = 0.0, 1.0, scale / 2
    while (chance := chance_beyond(distance)) > risk * (1 + 1e-9) and chance < chance_before:
        step = (chance - risk) * (distance - before) / (chance_before - chance)
        before, chance_before, distance = distance, chance, distance + step
    return distance


def chance_of_so_few_heads(heads: int, tosses: int) -> float:
    return 1.0 if heads >= tosses else _incomplete_beta(tosses - heads, heads + 1, 0.5, 0.5)


def _incomplete_beta(a: float, b: float, x: float, rest: float) -> float:
    """Regularized, by its continued fraction. `rest` is 1 - x, which a subtraction would round."""
    if x == 0:
        return 0.0
    if x * (b + 1) > rest * (a + 1):  # where the fraction converges slowly
        return 1 - _incomplete_beta(b, a, rest, x)
    fraction, above, below = 1.0, 1.0, 0.0
    for term in range(1, _MOST_TERMS):
        m = term // 2
        numerator = (-(a + m) * (a + b + m) if term % 2 else m * (b - m)) * x / ((a + term - 1) * (a + term))
        above, below = 1 + numerator / above, 1 / (1 + numerator * below)
        fraction *= above * below
        if abs(above * below - 1) < _PRECISION:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log(rest) - log_beta) / (a * fraction)
