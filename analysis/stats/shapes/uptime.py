"""Speed that decays while a server runs, and is back when it has been restarted."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.drift.robust import median
from soakd.analysis.stats.drift.verdict import Direction
from soakd.analysis.stats.shapes.slowness import Slowness, held
from soakd.storage.columns import Floats, Indices

_WORN = math.log(1.2)  # from a lifetime's first quarter to its last
_PLAINLY_WORN = math.log(1.4)
_FEWEST_SAMPLES = 6
_MOST_LIFETIMES = 400
_EVIDENCE = 8.0  # in log-likelihood, and more with each restart that could have been lucky
_MOST_FROM_A_RESTART = 5.5
_FROM_WEARING_AGAIN = 4.0
_AGAINST = 3.0  # from a long lifetime that kept its speed


@dataclass(frozen=True, slots=True, kw_only=True)
class Wear:
    since: float  # the start of the first lifetime that slowed
    ended: float | None
    fresh: float  # the typical value after a restart
    worn: float  # and before one
    lifetime_s: float
    restored: int  # restarts that brought the speed back
    is_worn_now: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Uptime:
    samples: int
    restarts: int
    wear: Wear | None


@dataclass(frozen=True, slots=True)
class _Life:
    times: Floats
    levels: Floats

    @property
    def span_s(self) -> float:
        return float(self.times[-1] - self.times[0])

    @property
    def loss(self) -> float:
        quarter = max(3, len(self.levels) // 4)
        return median(self.levels[-quarter:]) - median(self.levels[:quarter])

    @property
    def slows_throughout(self) -> bool:
        quarters = np.diff([median(part) for part in np.array_split(self.levels, 4)])
        return self.loss >= _PLAINLY_WORN and bool((quarters > self.loss / 8).all())


def judge_uptime(
    times: Floats,
    values: Floats,
    restarts: Floats,
    *,
    worse: Direction = "up",
    items: Indices | None = None,
) -> Uptime | None:
    """None until a restart has samples on both sides.

    The evidence is the recovery at the very moment of each restart, set against the same contrast at
    all other moments. A daily cycle beside a daily restart has no such edge.
    """
    series = Slowness.of(times, values, worse, items)
    cuts = np.unique([0, *np.searchsorted(series.times, restarts), len(series)])
    spans = [slice(a, b) for a, b in itertools.pairwise(cuts.tolist()) if b - a >= _FEWEST_SAMPLES]
    lives = [_Life(series.times[span], series.levels[span]) for span in spans[-_MOST_LIFETIMES:]]
    if len(lives) < 2:
        return None
    edge = int(np.clip(median(np.array([len(life.times) for life in lives[:-1]])) // 8, 3, 15))
    scores = _scores(lives, edge)
    found = held(scores, enough=_EVIDENCE + math.log(len(lives) - 1), give_up=2.5 * _AGAINST)
    if not found:
        return Uptime(samples=len(series), restarts=len(lives) - 1, wear=None)
    last, now = found[-1], lives[-1]
    worn = [lives[n] for n in range(last.first, min(last.last + 1, len(lives) - 1)) if scores[n] > 0]
    fresh = median(np.array([median(life.levels[:edge]) for life in worn]))
    late = median(np.array([median(life.levels[-edge:]) for life in worn]))
    lifetime_s = median(np.array([life.span_s for life in worn]))
    # Against the fresh level: a long life that slowed early ends no worse than its first quarter.
    lasting_loss = median(now.levels[-max(edge, len(now.levels) // 4) :]) - fresh
    is_cured = now.span_s > 1.5 * lifetime_s and lasting_loss < (late - fresh) / 4
    wear = Wear(
        since=float(worn[0].times[0]),
        ended=float(worn[-1].times[-1]) if last.is_over or is_cured else None,
        fresh=series.value(fresh),
        worn=series.value(late),
        lifetime_s=lifetime_s,
        restored=len(worn),
        is_worn_now=median(now.levels[-edge:]) - fresh >= _WORN,
    )
    return Uptime(samples=len(series), restarts=len(lives) - 1, wear=wear)


def _scores(lives: list[_Life], edge: int) -> list[float]:
    """For each lifetime, how much it speaks for decay with uptime, or against."""
    by_chance = _recoveries_without_a_restart(lives, edge)
    scores: list[float] = []
    worn_s: list[float] = []
    for life, following in itertools.pairwise(lives):
        loss, recovery = life.loss, median(life.levels[-edge:]) - median(following.levels[:edge])
        if loss >= _WORN and recovery >= max(_WORN, loss / 2):
            as_large = len(by_chance) - np.searchsorted(by_chance, recovery)
            surprise = math.log((len(by_chance) + 1) / (as_large + 1))
            scores.append(min(surprise - 1, _MOST_FROM_A_RESTART))
            worn_s.append(life.span_s)
        else:  # one that was cut short had no time to slow
            is_short = bool(worn_s) and life.span_s < 0.6 * median(np.array(worn_s[-9:]))
            scores.append(-_AGAINST / 10 if is_short else -_AGAINST)
    previous, now = lives[-2:]
    wears_again = scores[-1] > 0 and previous.slows_throughout and now.slows_throughout
    return [*scores, _FROM_WEARING_AGAIN if wears_again and now.span_s > previous.span_s / 4 else 0.0]


def _recoveries_without_a_restart(lives: list[_Life], edge: int) -> Floats:
    contrasts = [np.empty(0)]
    for life in lives:
        if len(life.levels) >= 2 * edge:
            windows = np.sort(np.lib.stride_tricks.sliding_window_view(life.levels, edge), axis=1)
            contrasts.append(windows[:-edge, edge // 2] - windows[edge:, edge // 2])
    return np.sort(np.concatenate(contrasts))
