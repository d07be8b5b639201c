"""What the readings since a change say against those before it, one signal at a time."""

import math
import statistics
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal

from soakd.common.proportions import chance_of_at_least, is_more_common, median_bounds, wilson
from soakd.daemon.runtime.investigations.readings import ControlSeries, CostAt
from soakd.storage.investigations import SHARES, BeforeAfter

FEWEST_BEFORE = 8
_ALARM_ALPHA = 0.001
_BOUND_ALPHA = 0.025  # for each end
_STILL = 3  # the latest readings, which must all be slow for a slowdown to count as present
# A change that nothing recorded explains has more to prove: a margin on speeds, standard errors on shares.
_MARGIN, _MARGIN_EXPLAINED = 0.20, 0.10
_ERRORS, _ERRORS_EXPLAINED = 1.5, 0.75
_JITTER_S = 0.01  # a first token moves this much for no reason, however fast it is
_CACHE_MARGIN = 1.0  # a hit is short and so is noisy, and a lost cache costs it far more than this
_SHARE_MARGIN = 0.03
_LARGE_DROP = 0.35  # in a share: "no change" waits until this much is ruled out
_FAR = 0.25
_FAR_SPREADS = 2.5  # distances between the quartiles
_FAR_FAILURES_AMONG, _FAR_FAILURES_CHANCE = (6, 10), 0.008


@dataclass(frozen=True, slots=True)
class Weighed:
    contrast: BeforeAfter
    is_cleared: bool  # it is not on its way to "worse"
    bound: float | None = None  # of a speed's change, either way
    confirm_at: float | None = None  # it is slower, but has not yet been so for long enough

    @property
    def has_shifted(self) -> bool:
        """Whether a speed's interval leaves out no change, be it by less than the margin."""
        return (self.contrast.change_low or 0) > 0 or (self.contrast.change_high or 0) < 0


def weigh(
    track: ControlSeries,
    before: list[CostAt],
    after: list[CostAt],
    *,
    is_explained: bool,
    since: float,
    lasting_s: float,
) -> Weighed:
    """`since` is when outliers began, if any did. They were picked for being far, so are not in `after`."""
    old, new = [point.cost for point in before], [point.cost for point in after]
    if track.signal in SHARES:
        return _weigh_share(track, old, new, _ERRORS_EXPLAINED if is_explained else _ERRORS)
    fast, slow = _bars(track, old, _MARGIN_EXPLAINED if is_explained else _MARGIN)
    is_slow = [cost > slow for cost in new]
    if is_more_common(sum(is_slow), len(new), 0.5, _ALARM_ALPHA) and all(is_slow[-_STILL:]):
        onset = _onset(is_slow)
        confirm_at = (after[onset].ts if onset else min(since, after[0].ts)) + lasting_s
        if after[-_STILL].ts >= confirm_at:
            return replace(_weigh_speed(track, old, new, "worse"), is_cleared=False)
        return replace(_weigh_speed(track, old, new, None), is_cleared=False, confirm_at=confirm_at)
    new = new[_end_of_spell(is_slow) :]
    is_faster = is_more_common(sum(cost < fast for cost in new), len(new), 0.5, _ALARM_ALPHA)
    weighed = _weigh_speed(track, old, new, "better" if is_faster else None)
    return replace(weighed, is_cleared=statistics.median(new) <= slow and not all(is_slow[-_STILL:]))


def first_outlier(track: ControlSeries, before: list[CostAt], latest: list[CostAt]) -> float | None:
    """When the readings that end `latest` began to be far from those before, if they are."""
    old = [point.cost for point in before]
    if track.signal in SHARES:
        return _first_failure(latest, _usual_rate(old, errors=0.5))
    low, middle, high = statistics.quantiles(old, n=4, method="inclusive")
    far = max(1 + (_CACHE_MARGIN if track.is_cache_hit else _FAR), min(high / low, 1.2) ** _FAR_SPREADS)
    jitter, recent = _jitter(track), latest[-_STILL:]
    is_slow = all(point.cost > max(middle * far, high) + jitter for point in recent)
    is_fast = all(point.cost < min(middle / far, low) - jitter for point in recent)
    return recent[0].ts if len(recent) == _STILL and (is_slow or is_fast) else None


def _first_failure(latest: list[CostAt], rate: float) -> float | None:
    for recent in (latest[-among:] for among in _FAR_FAILURES_AMONG):
        failed = [point.ts for point in recent if point.cost]
        if failed and chance_of_at_least(len(failed), len(recent), rate) < _FAR_FAILURES_CHANCE:
            return failed[0]
    return None


def _jitter(track: ControlSeries) -> float:
    return _JITTER_S if track.signal == "ttft" else 0


def _bars(track: ControlSeries, old: list[float], margin: float) -> tuple[float, float]:
    """From the quartiles, and not from the median's error: timings linger, so that error is understated."""
    low, _, high = statistics.quantiles(old, n=4, method="inclusive")
    factor = 1 + (_CACHE_MARGIN if track.is_cache_hit else margin)
    return min(low / factor, low - _jitter(track)), max(high * factor, high + _jitter(track))


def _lead(is_slow: list[bool]) -> list[int]:
    return list(accumulate((1 if slow else -1 for slow in is_slow), initial=0))


def _onset(is_slow: list[bool]) -> int:
    lead = _lead(is_slow)
    return max(place for place, value in enumerate(lead) if value == min(lead))


def _end_of_spell(is_slow: list[bool]) -> int:
    """How many readings to leave out as a slow spell that is over."""
    lead = _lead(is_slow)
    end = lead.index(max(lead))
    return end if lead[end] >= _STILL and lead[end] - lead[-1] >= _STILL else 0


def _weigh_speed(
    track: ControlSeries, old: list[float], new: list[float], moved: Literal["worse", "better"] | None
) -> Weighed:
    power = -1 if track.signal == "decode" else 1
    before, after = statistics.median(old), statistics.median(new)
    contrast = _contrast(track, before**power, after**power, (len(old), len(new)), moved)
    if not (ends := median_bounds(new, _BOUND_ALPHA)):
        return Weighed(contrast, is_cleared=False)
    ranked, reach = sorted(old), math.sqrt(len(old))  # two standard errors of the median's rank
    place = max(0, math.floor(len(old) / 2 - reach))
    low, high = sorted([(ends[0] / ranked[-1 - place]) ** power - 1, (ends[1] / ranked[place]) ** power - 1])
    contrast = replace(contrast, change_low=low, change_high=high)
    return Weighed(contrast, is_cleared=False, bound=max(-low, high))


def _usual_rate(old: list[float], errors: float) -> float:
    return min(1, wilson(round(sum(old)) / len(old), len(old), errors)[1] + _SHARE_MARGIN)


def _weigh_share(track: ControlSeries, old: list[float], new: list[float], errors: float) -> Weighed:
    failures, trials = round(sum(new)), len(new)
    moved: Literal["worse", "better"] | None = None
    if is_more_common(failures, trials, _usual_rate(old, errors), _ALARM_ALPHA):
        moved = "worse"
    elif is_more_common(
        trials - failures, trials, _usual_rate([1 - cost for cost in old], errors), _ALARM_ALPHA
    ):
        moved = "better"
    before, after = statistics.fmean(old), statistics.fmean(new)
    after_a_drop = 1 - before - _LARGE_DROP
    is_cleared = after_a_drop < _SHARE_MARGIN or is_more_common(
        trials - failures, trials, after_a_drop, _BOUND_ALPHA
    )
    if track.signal == "pass_rate":
        before, after = 1 - before, 1 - after
    return Weighed(_contrast(track, before, after, (len(old), trials), moved), is_cleared)


def _contrast(
    track: ControlSeries,
    before: float,
    after: float,
    samples: tuple[int, int],
    moved: Literal["worse", "better"] | None,
) -> BeforeAfter:
    return BeforeAfter(
        **track._asdict(),
        moved=moved,
        before=before,
        after=after,
        samples_before=samples[0],
        samples_after=samples[1],
    )
