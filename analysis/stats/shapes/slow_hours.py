"""Hours of the day that are slow day after day."""

import math
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.arrays import known, runs
from soakd.analysis.stats.drift.robust import median, medians
from soakd.analysis.stats.drift.verdict import Direction
from soakd.analysis.stats.shapes.slowness import Held, Slowness, held
from soakd.common.units import DAY, HOUR
from soakd.storage.columns import Flags, Floats, Indices

_SLOW = math.log(1.8)
_WORTH_DESCRIBING = math.log(1.5)
# A machine's use grows by and by. Short of this, slow hours count only if they came at once.
_SLOWER_THAN_USE = math.log(4)
_BASELINE_DAYS = 3
_RECURS = 0.85  # the share of days on which a slow hour is slow
_EVIDENCE = 13.0  # in log-likelihood, against the machine's own busy spells
_CLEAN_DAYS = 3  # to be over: more than a weekend


@dataclass(frozen=True, slots=True, kw_only=True)
class DailyWindow:
    start: float  # on one of its days
    hours: int
    times_slower: float  # than the quiet hours of the same day


@dataclass(frozen=True, slots=True, kw_only=True)
class SlowHours:
    samples: int
    usual: DailyWindow | None  # there from the start
    new: DailyWindow | None = None  # on its first day
    ended: float | None = None  # when `new` was last seen, if it is over


def judge_slow_hours(
    times: Floats, values: Floats, *, worse: Direction = "up", items: Indices | None = None
) -> SlowHours | None:
    """None until there is a baseline of three days."""
    series = Slowness.of(times, values, worse, items)
    if series.span_s < _BASELINE_DAYS * DAY or len(series) < 24:
        return None
    origin = series.times[0] // HOUR * HOUR
    days = _by_day_and_hour(series, origin)
    profile = np.array([_first_level(hour) for hour in days.T])
    usual = None
    if hours := _widest(profile >= _WORTH_DESCRIBING, profile):
        factor = math.exp(median(known(profile[hours])))
        usual = DailyWindow(start=origin + hours[0] * HOUR, hours=len(hours), times_slower=factor)
    excess = days - np.maximum(profile, 0)
    found = [_recurrence(excess, hour) for hour in range(24)]
    for is_over in (False, True):
        own = {hour: each for hour, each in enumerate(found) if each and each.is_over == is_over}
        if not (hours := _widest(np.isin(np.arange(24), list(own)), profile)):
            continue
        spans = {hour: own[hour] for hour in hours if hour in own}
        level = median(known(np.concatenate([excess[s.first : s.last + 1, h] for h, s in spans.items()])))
        # Counted at the window's first hour, so that one that runs past the end of a row is not split.
        day = round(median(np.array([s.first - (h < hours[0]) for h, s in spans.items()], dtype=float)))
        onset = 24 * day + hours[0]
        if len(hours) > 1 and (level >= _SLOWER_THAN_USE or _came_at_once(excess.ravel(), onset, level)):
            new = DailyWindow(start=origin + onset * HOUR, hours=len(hours), times_slower=math.exp(level))
            last = max(24 * span.last + hour + 1 for hour, span in spans.items())
            ended = origin + last * HOUR if is_over else None
            return SlowHours(samples=len(series), usual=usual, new=new, ended=ended)
    return SlowHours(samples=len(series), usual=usual)


def _by_day_and_hour(series: Slowness, origin: float) -> Floats:
    """Each hour's median above the quiet quarter of the day around it, which takes out any lasting change."""
    hourly = medians(((series.times - origin) // HOUR).astype(np.intp), series.levels)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(hourly, 12, constant_values=np.nan), 24)[:-1]
    quiet = np.sort(around, axis=1)[np.arange(len(hourly)), np.isfinite(around).sum(axis=1) // 4]
    return np.pad(hourly - quiet, (0, -len(hourly) % 24), constant_values=np.nan).reshape(-1, 24)


def _first_level(hour: Floats) -> float:
    first = known(hour)[:_BASELINE_DAYS]
    return median(first) if len(first) == _BASELINE_DAYS else math.nan


def _recurrence(excess: Floats, hour: int) -> Held | None:
    """The latest run of days on which this hour was slow, if it had not been before."""
    days = np.flatnonzero(np.isfinite(excess[:, hour]))
    levels = excess[days, hour]
    slow = levels >= _SLOW
    if slow.sum() < _BASELINE_DAYS:
        return None
    # Chance is taken from the hours that are seldom slow, with one long spell thrown in for caution.
    counts, seen = (excess >= _SLOW).sum(axis=0), np.isfinite(excess).sum(axis=0)
    others = counts <= np.sort(counts)[11] + 1
    chance = min(0.3, max(0.02, (counts[others].sum() + 4) / (seen[others].sum() + 12)))
    miss = math.log((1 - _RECURS) / (1 - chance))
    scores = np.where(slow, math.log(_RECURS / chance), miss)
    spans = held(scores.tolist(), enough=_EVIDENCE, give_up=-miss * (_CLEAN_DAYS - 0.5))
    if not spans or spans[0].first < _BASELINE_DAYS:
        return None
    last = spans[-1]
    before = float(np.quantile(levels[: spans[0].first], 0.8))
    if median(levels[last.first : last.last + 1]) - max(before, 0) < _SLOW:
        return None
    return Held(int(days[last.first]), int(days[last.last]), last.is_over)


def _widest(slow: Flags, profile: Floats) -> list[int]:
    """The longest run of slow hours around the clock. Hours that are never measured do not break one."""
    measured = np.flatnonzero(np.isfinite(profile))
    if not slow[measured].any():
        return []
    measured = np.roll(measured, -int(np.argmin(slow[measured])))
    start, end = max(runs(slow[measured]), key=lambda run: run[1] - run[0])
    first = int(measured[start])
    return [(first + n) % 24 for n in range((int(measured[end - 1]) - first) % 24 + 1)]


def _came_at_once(hourly: Floats, onset: int, level: float) -> bool:
    def slow_hours_a_day(start: int) -> float:
        days = [known(hourly[max(0, start + 24 * n) : max(0, start + 24 * (n + 1))]) for n in range(3)]
        counts = [24 * np.mean(day >= level / 2) for day in days if len(day)]
        return median(np.array(counts)) if counts else 0.0

    # The days are cut a little before the window, so that its edge falls inside one.
    return slow_hours_a_day(onset - 3) >= 3 + 4 * slow_hours_a_day(onset - 3 - 72)
