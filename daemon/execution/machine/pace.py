"""Keeps a machine's tasks within `max_busy`, and a share of that for the controls."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from soakd.common.units import HOUR

WINDOW_S = HOUR
_MERGE_S = 5  # leases that end this close together share an entry, so that the history stays small
_AIM = 0.9  # of the limit, so that tasks come evenly and seldom run into it
_CONTROL_SHARE = 1 / 3  # of the limit: no other schedule can push the controls below it
_MOST_KEPT_FREE = 2 / 3  # of the allowance, or work might wait for an hour emptier than any will be

Rank = Literal["control", "burst", "ordinary"]  # each leaves room for those before it


@dataclass(frozen=True)
class Demand:
    busy_s: float  # for a round
    interval_s: float
    elastic: bool = True  # a cron line keeps its times
    control: bool = False

    @property
    def share(self) -> float:
        return min(1, self.busy_s / self.interval_s)


def stretch(demands: Iterable[Demand], max_busy: float | None, *, control: bool = False) -> float:
    """The factor by which intervals must grow. All keep their proportions, down to the controls' share."""
    if max_busy is None:
        return 1
    demands = list(demands)
    fixed = sum(demand.share for demand in demands if not demand.elastic)
    controls = sum(demand.share for demand in demands if demand.elastic and demand.control)
    others = sum(demand.share for demand in demands if demand.elastic and not demand.control)
    room = max(_AIM * max_busy - fixed, 0.1 * max_busy)
    even = max(1, (controls + others) / room)
    of_controls = min(even, max(1, controls / (_CONTROL_SHARE * max_busy)))
    if control or of_controls == even:
        return of_controls
    return max(1, others / max(room - controls / of_controls, 0.1 * max_busy))


class _LastHour:
    def __init__(self) -> None:
        self._spells: deque[list[float]] = deque()  # each a monotonic end, and the busy seconds up to it

    def add(self, busy_s: float, end: float) -> None:
        if self._spells and end // _MERGE_S == self._spells[-1][0] // _MERGE_S:
            self._spells[-1][:] = end, self._spells[-1][1] + busy_s
        else:
            self._spells.append([end, busy_s])
        while self._spells and self._spells[0][0] < time.monotonic() - WINDOW_S:
            self._spells.popleft()

    def busy_s(self) -> float:
        start = time.monotonic() - WINDOW_S
        return sum(min(busy, end - start) for end, busy in self._spells if end > start)

    def wait_s(self, most_busy_s: float) -> float:
        """How long until it holds no more than that."""
        excess = self.busy_s() - most_busy_s
        start, wait = time.monotonic() - WINDOW_S, 0.0
        for end, busy in self._spells:
            if excess > 0 and end > start:
                excess, wait = excess - busy, end - start
        return wait


class Pace:
    """Stretching aims below the limit; `wait_s` enforces it, to within one lease."""

    def __init__(self) -> None:
        self.max_busy: float | None = None
        self.demands: dict[str, Demand] = {}
        self.reserved_s: dict[str, float] = {}  # what each burst still expects to need
        self._all, self._controls = _LastHour(), _LastHour()
        self._control_due = 0.0  # from when a control's round fits in the controls' own share
        self._waiters = 0

    @property
    def stretch(self) -> float:
        return stretch(self.demands.values(), self.max_busy)

    @property
    def control_stretch(self) -> float:
        return stretch(self.demands.values(), self.max_busy, control=True)

    @property
    def waiting(self) -> bool:
        """Whether some work waits for `max_busy` now."""
        return self._waiters > 0

    @contextmanager
    def holding_back(self) -> Iterator[None]:
        self._waiters += 1
        try:
            yield
        finally:
            self._waiters -= 1

    def spend(self, busy_s: float, ago_s: float = 0, rank: Rank = "ordinary") -> None:
        end = time.monotonic() - ago_s
        self._all.add(busy_s, end)
        if rank == "control" and self.max_busy:
            self._controls.add(busy_s, end)
            if self._all.busy_s() + busy_s > self.max_busy * WINDOW_S:
                earned_s = busy_s / (_CONTROL_SHARE * self.max_busy)
                self._control_due = max(self._control_due, end - busy_s) + earned_s

    def busy_s(self) -> float:
        return self._all.busy_s()

    def wait_s(self, expected_s: float, rank: Rank = "ordinary") -> float:
        """How long until work of that length fits in the hour."""
        if self.max_busy is None:
            return 0
        allowance = self.max_busy * WINDOW_S
        # Work that could never fit still gets its chance, when half of the allowance is free.
        needed_s = min(expected_s, allowance / 2)
        if rank == "control":
            # A lease cannot be cut short, so another's may have overrun the hour. The controls go on, slowly.
            in_own_share_s = max(
                self._control_due - time.monotonic(), self._controls.wait_s(allowance - needed_s)
            )
            return min(self._all.wait_s(allowance - needed_s), in_own_share_s)
        needed_s += self._owed_to_controls_s(allowance)
        if rank == "ordinary":
            needed_s += sum(self.reserved_s.values())
        return self._all.wait_s(allowance - min(needed_s, _MOST_KEPT_FREE * allowance))

    def _owed_to_controls_s(self, allowance: float) -> float:
        share = sum(demand.share for demand in self.demands.values() if demand.control)
        return max(0, min(share * WINDOW_S, _CONTROL_SHARE * allowance) - self._controls.busy_s())
