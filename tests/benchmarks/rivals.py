"""The usual ways of finding drift. Each gives 1 if a series has risen, -1 if it has fallen, and else 0."""

from functools import partial

import numpy as np
from otava.analysis import compute_change_points
from scipy.stats import kendalltau

from tests.support.series import DAY

THRESHOLD = 0.15  # at 25% it would find only half of the 25% steps
MANN_KENDALL_P = 0.05
FEWEST_DAYS = 4


def daily(elapsed, values, average):
    return [float(average(day)) for day in np.split(values, np.flatnonzero(np.diff(elapsed // DAY)) + 1)]


def fixed_threshold(elapsed, values, average):
    """The last day against the first two."""
    first, last = (
        average(values[elapsed < elapsed[0] + 2 * DAY]),
        average(values[elapsed > elapsed[-1] - DAY]),
    )
    return np.sign(last - first) * (abs(last - first) > THRESHOLD * first)


def mann_kendall(elapsed, values, average):
    days = daily(elapsed, values, average)
    if len(days) < FEWEST_DAYS:
        return 0
    tau, p_value = kendalltau(range(len(days)), days)
    return np.sign(tau) if p_value < MANN_KENDALL_P else 0


def otava(elapsed, values, average, **settings):
    """The latest change point speaks."""
    days = daily(elapsed, values, average)
    points = compute_change_points(days, **settings)[0] if len(days) >= FEWEST_DAYS else []
    return np.sign(points[-1].stats.mean_2 - points[-1].stats.mean_1) if points else 0


RIVALS = {
    "Threshold": fixed_threshold,
    "Mann-Kendall": mann_kendall,
    "Otava": otava,
    "Otava, 10%": partial(otava, min_magnitude=0.1),
}
