"""Second opinions on a change, each blind to a way in which healthy data can mislead a fit."""

import math

import numpy as np

from soakd.analysis.stats.drift.robust import midmeans, quantile, running_mean
from soakd.analysis.stats.drift.samples import Floats
from soakd.analysis.stats.drift.slots import Slots
from soakd.analysis.stats.drift.trend import Trend

RARE_VISITS = 0.06
RANK_SIGMAS = 4.0
PLAIN_DOMINANCE = 0.7  # enough where there are too few slots to reach RANK_SIGMAS
QUIET_HOURS_SHARE = 0.45  # of the change
FEWEST_SHARED_HOURS = 12


def is_borne_out(trend: Trend, slots: Slots, measured: Floats, shaved: Floats, worse: int) -> bool:
    """`shaved` are the `measured` levels without their spells."""
    return _has_left_the_better_level(trend, measured, worse) or (
        _shows_in_ranks(trend, measured) and (slots.is_short_run or _moves_quiet_hours(trend, shaved, slots))
    )


def _has_left_the_better_level(trend: Trend, measured: Floats, worse: int) -> bool:
    """A healthy machine keeps coming back to it, however busy it is."""
    bad_stretch = trend.after if trend.change * worse > 0 else trend.before
    better_level = min(worse * trend.baseline, worse * (trend.baseline + trend.change))
    visits = worse * measured[bad_stretch] < better_level + abs(trend.change) / 4
    return float(visits.mean()) < RARE_VISITS


def _shows_in_ranks(trend: Trend, measured: Floats) -> bool:
    """The Mann-Whitney test. A median can flip between the two speeds of a healthy server; ranks cannot."""
    before, after = np.sort(measured[trend.before] * trend.change), measured[trend.after] * trend.change
    beaten = np.searchsorted(before, after, "left") + np.searchsorted(before, after, "right")
    dominance = float(beaten.mean()) / len(before) - 1
    error = math.sqrt((len(before) + len(after) + 1) / (3 * len(before) * len(after)))
    return dominance > min(PLAIN_DOMINANCE, RANK_SIGMAS * error)


def _moves_quiet_hours(trend: Trend, levels: Floats, slots: Slots) -> bool:
    """Compares each hour of the day with itself. Growing use changes only the hours that it takes up."""
    before, after = slots.hours_of_day[trend.before], slots.hours_of_day[trend.after]
    shared = np.intersect1d(before, after)
    if len(shared) < FEWEST_SHARED_HOURS:
        return True
    moves = midmeans(after, levels[trend.after])[shared] - midmeans(before, levels[trend.before])[shared]
    steadier = running_mean(np.pad(moves, 1, mode="wrap"), 3)
    return quantile(steadier / trend.change, 1 / 3) > QUIET_HOURS_SHARE
