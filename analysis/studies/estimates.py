"""Estimates, and paired differences, with 95% intervals."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from soakd.analysis.stats.distributions import chance_of_so_few_heads
from soakd.analysis.stats.means import RISK, independent_mean, lingering_mean
from soakd.analysis.stats.shares import share
from soakd.analysis.studies.figures import Figure
from soakd.storage.columns import Floats

FEWEST_UNITS = 3
LEAST_CHANGE = 0.10  # of a figure, to matter
LEAST_POINTS = 0.05  # of a share of tasks
TIE_POINTS = 0.10  # a tie rules out this much of a share
_TIE_REACH = 1.5  # and of any other figure, so many times the least that matters
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Estimate:
    figure: Figure
    value: float
    low: float | None
    high: float | None
    n: int


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """A ratio; but a difference for a share, and where the baseline is not positive."""

    figure: Figure
    is_ratio: bool
    value: float
    low: float
    high: float
    before: float  # the baseline's figure, over the pairs
    p: float
    pairs: int
    flips: int | None = None  # of outcomes: the pairs that disagree

    @property
    def after(self) -> float:
        return self.before * self.value if self.is_ratio else self.before + self.value

    @property
    def changes(self) -> tuple[float, float, float]:
        """The value and its interval, with 0 for no change."""
        unchanged = 1 if self.is_ratio else 0
        return self.value - unchanged, self.low - unchanged, self.high - unchanged

    @property
    def gain(self) -> float:
        """The change, positive where it is for the better."""
        return self.figure.direction * self.changes[0]

    @property
    def worst_loss(self) -> float:
        """The most that the interval allows."""
        return max(-self.figure.direction * end for end in self.changes[1:])

    @property
    def _least(self) -> float:
        if self.figure.is_outcome:
            return LEAST_POINTS
        least = max(LEAST_CHANGE * abs(self.before), self.figure.resolution)
        return least / self.before if self.is_ratio else least

    @property
    def _reach(self) -> float:
        return max(_TIE_REACH * self._least, TIE_POINTS if self.figure.scale == "share" else 0) + _ROUNDING

    @property
    def matters(self) -> bool:
        return abs(self.changes[0]) > self._least + _ROUNDING

    @property
    def looks_worse(self) -> bool:
        return self.matters and self.gain < 0

    @property
    def is_tie(self) -> bool:
        return not self.matters and max(map(abs, self.changes)) <= self._reach

    @property
    def is_no_worse(self) -> bool:
        return not self.looks_worse and self.worst_loss <= self._reach

    def found(self, among: float = 1) -> bool:
        """Large enough to matter, and beyond the noise of that many comparisons."""
        _, low, high = self.changes
        return self.matters and not low <= 0 <= high and self.p < RISK / max(1, among)


class Sample:
    """One figure of one arm, in the order of time. Values that share a unit count as one."""

    def __init__(self, figure: Figure, values: Iterable[tuple[Hashable, float]]) -> None:
        self.figure = figure
        self.units = defaultdict[Hashable, list[float]](list)
        for unit, value in values:
            self.units[unit].append(value)
        self.values = np.array([value for each in self.units.values() for value in each])
        self.is_log = figure.scale == "log" and bool((self.values > 0).all())
        self.is_binary = figure.scale == "share" and bool(np.isin(self.values, (0, 1)).all())

    def _means(self, units: Iterable[Hashable], *, log: bool) -> Floats:
        return np.array([fmean(list(map(math.log, self.units[u])) if log else self.units[u]) for u in units])

    def estimate(self) -> Estimate | None:
        """Times and speeds are geometric means, which one slow call does not swamp."""
        if not (n := len(self.values)):
            return None
        if self.is_binary:
            codes = np.repeat(np.arange(len(self.units)), [len(each) for each in self.units.values()])
            wilson = share(self.values > 0, codes)
            assert wilson
            return Estimate(self.figure, wilson.rate, wilson.low, wilson.high, n)
        means = self._means(self.units, log=self.is_log)
        value, low, high = (_exp(x) if self.is_log else x for x in independent_mean(means)[:3])
        if len(means) < FEWEST_UNITS:
            return Estimate(self.figure, value, None, None, n)
        low = max(low, 0) if self.values.min() >= 0 else low
        return Estimate(self.figure, value, low, min(high, 1) if self.figure.scale == "share" else high, n)

    def against(self, baseline: "Sample", *, lingers: bool = False, wander: float = 0) -> Contrast | None:
        """On the units that both have.

        Noise `lingers` in the differences between two servers or two runs. Between the arms of one run
        it cancels, since their order is shuffled.
        """
        if len(shared := [unit for unit in self.units if unit in baseline.units]) < FEWEST_UNITS:
            return None
        log, figure = self.is_log and baseline.is_log, self.figure
        before = baseline._means(shared, log=log)
        changes, base = self._means(shared, log=log) - before, float(before.mean())
        if figure.scale == "share":
            return self._of_shares(shared, changes, base, is_binary=self.is_binary and baseline.is_binary)
        *ends, p = (lingering_mean if lingers else independent_mean)(changes, wander)
        is_ratio = log or (base > 0 and base + ends[0] >= 0)
        if log:
            ends, base = [*map(_exp, ends)], _exp(base)
        elif is_ratio:
            ends = [1 + x / base for x in ends]
        value, low, high = ends
        return Contrast(
            figure=figure,
            is_ratio=is_ratio,
            value=value,
            low=low,
            high=high,
            before=base,
            p=p,
            pairs=len(shared),
        )

    def _of_shares(
        self, shared: list[Hashable], changes: Floats, base: float, *, is_binary: bool
    ) -> Contrast:
        mean, low, high, p = independent_mean(changes)
        flips = None
        if is_binary or math.isclose(low, high):
            # A made-up loss and a made-up win keep a few agreeing items from looking certain.
            _, low, high, _ = independent_mean(np.append(changes, [-1, 1]))
        if is_binary:
            # Three items that all flip have no variance, yet prove little: so the exact sign test must agree.
            moves = np.array([len(self.units[unit]) for unit in shared]) * changes
            wins, losses = round(moves[moves > 0].sum()), round(-moves[moves < 0].sum())
            flips = wins + losses
            p = min(1, max(p, 2 * chance_of_so_few_heads(min(wins, losses), flips)))
        return Contrast(
            figure=self.figure,
            is_ratio=False,
            value=mean,
            low=max(-1, min(low, mean)),
            high=min(1, max(high, mean)),
            before=base,
            p=p,
            pairs=len(shared),
            flips=flips,
        )


def _exp(power: float) -> float:
    return math.exp(min(power, 700))
