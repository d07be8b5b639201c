"""Second opinions on a change, each blind to a way in which healthy data can mislead a fit."""

import math

import numpy as np

from soakd.analysis.drift.course import Course
from soakd.analysis.drift.robust import midmeans, quantile, running_mean
from soakd.analysis.drift.samples import Floats
from soakd.analysis.drift.slots import Slots

RARE_VISITS = 0.06
RANK_SIGMAS = 4.0
PLAIN_DOMINANCE = 0.7  # enough where there are too few slots to reach RANK_SIGMAS
QUARTILE_SHARE = 0.4  # of the change
QUIET_HOURS_SHARE = 0.45
FEWEST_SHARED_HOURS = 12


def is_borne_out(course: Course, slots: Slots, measured: Floats, shaved: Floats, worse: int) -> bool:
    """`shaved` are the `measured` levels without their spells."""
    return _has_left_the_better_level(course, measured, worse) or (
        _shows_in_ranks(course, measured)
        and _moves_both_quartiles(course, shaved)
        and (slots.trial or _moves_quiet_hours(course, shaved, slots))
    )


def _has_left_the_better_level(course: Course, measured: Floats, worse: int) -> bool:
    """A healthy machine keeps coming back to it, however busy it is."""
    bad_stretch = course.after if course.change * worse > 0 else course.before
    better_level = min(worse * course.baseline, worse * (course.baseline + course.change))
    visits = worse * measured[bad_stretch] < better_level + abs(course.change) / 4
    return float(visits.mean()) < RARE_VISITS


def _shows_in_ranks(course: Course, measured: Floats) -> bool:
    """The Mann-Whitney test. A median can flip between the two speeds of a healthy server; ranks cannot."""
    before, after = np.sort(measured[course.before] * course.change), measured[course.after] * course.change
    beaten = np.searchsorted(before, after, "left") + np.searchsorted(before, after, "right")
    dominance = float(beaten.mean()) / len(before) - 1
    error = math.sqrt((len(before) + len(after) + 1) / (3 * len(before) * len(after)))
    return dominance > min(PLAIN_DOMINANCE, RANK_SIGMAS * error)


def _moves_both_quartiles(course: Course, levels: Floats) -> bool:
    """More noise, or more spells, move only one of them."""
    before, after = levels[course.before], levels[course.after]
    moves = [quantile(after, share) - quantile(before, share) for share in (0.25, 0.75)]
    return all(move / course.change > QUARTILE_SHARE for move in moves)


def _moves_quiet_hours(course: Course, levels: Floats, slots: Slots) -> bool:
    """Compares each hour of the day with itself. Growing use changes only the hours that it takes up."""
    before, after = slots.hours_of_day[course.before], slots.hours_of_day[course.after]
    shared = np.intersect1d(before, after)
    if len(shared) < FEWEST_SHARED_HOURS:
        return True
    moves = midmeans(after, levels[course.after])[shared] - midmeans(before, levels[course.before])[shared]
    steadier = running_mean(np.pad(moves, 1, mode="wrap"), 3)
    return quantile(steadier / course.change, 1 / 3) > QUIET_HOURS_SHARE
