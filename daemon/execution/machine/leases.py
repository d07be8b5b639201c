"""A computer that work leases, one holder at a time, and the leases of one round."""

import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskStatus

from soakd.daemon.execution.machine import waiting as wording
from soakd.daemon.execution.machine.pace import Pace, Rank
from soakd.daemon.support.concurrency import task_group

_RECHECK_S = 30  # room that is kept for a burst is freed when the burst ends
_BETWEEN_TRIALS_S = 2
_LONGEST_DEFERRAL_S = 60  # of a round's next call, so that a study of hours leaves no gap in the record


@dataclass(eq=False)
class _Waiter:
    owner: str
    model: str | None
    urgent: bool
    admitted: anyio.Event = field(default_factory=anyio.Event)
    overtaken_by: set[str] = field(default_factory=set)


class LeaseQueue:
    """Urgent work goes first, then work for the model already loaded, then the longest waiting.

    Nobody starves: an owner may overtake any one waiter only once.
    """

    def __init__(self) -> None:
        self._waiting: list[_Waiter] = []
        self.holder: str | None = None
        self._last_model: str | None = None

    async def acquire(self, owner: str, model: str | None = None, *, urgent: bool = False) -> None:
        waiter = _Waiter(owner, model, urgent)
        self._waiting.append(waiter)
        if self.holder is None:
            self.release()
        try:
            await waiter.admitted.wait()
        except BaseException:
            if waiter.admitted.is_set():
                self.release()
            else:
                self._waiting.remove(waiter)
            raise

    def release(self) -> None:
        if not self._waiting:
            self.holder = None
            return
        allowed = [
            waiter
            for place, waiter in enumerate(self._waiting)
            if not any(waiter.owner in earlier.overtaken_by for earlier in self._waiting[:place])
        ]
        chosen = min(
            allowed, key=lambda waiter: (not waiter.urgent, waiter.model not in (None, self._last_model))
        )
        for earlier in self._waiting[: self._waiting.index(chosen)]:
            earlier.overtaken_by.add(chosen.owner)
        self._waiting.remove(chosen)
        self.holder, self._last_model = chosen.owner, chosen.model or self._last_model
        chosen.admitted.set()


@dataclass(eq=False)
class Machine:
    leases: LeaseQueue = field(default_factory=LeaseQueue)
    # Rounds do not interleave, or they would swap models and caches at each call. Urgent ones skip this.
    rounds: LeaseQueue = field(default_factory=LeaseQueue)
    pace: Pace = field(default_factory=Pace)
    last_call_ended: float | None = None
    asked_for: set["Shift"] = field(default_factory=set)  # those that have the place for rounds, or want it
    asked_for_ended: float = -math.inf
    _next_asking: anyio.Event = field(default_factory=anyio.Event)

    @property
    def is_asked_for(self) -> bool:
        return bool(self.asked_for) or time.monotonic() - self.asked_for_ended < _BETWEEN_TRIALS_S

    def ask(self, shift: "Shift") -> None:
        self.asked_for.add(shift)
        self._next_asking.set()
        self._next_asking = anyio.Event()

    async def until_asked_for(self) -> None:
        if not self.is_asked_for:
            await self._next_asking.wait()


Machines = defaultdict[str, Machine]  # by `TierConfig.machine_name`


class Progress:
    """Work in hand, each piece with the time by which it must be over."""

    GRACE_S = 60

    def __init__(self) -> None:
        self._deadlines: dict[object, float] = {}

    @contextmanager
    def within(self, limit_s: float) -> Iterator[None]:
        token = object()
        self._deadlines[token] = time.monotonic() + limit_s + self.GRACE_S
        try:
            yield
        finally:
            del self._deadlines[token]

    @property
    def stuck(self) -> bool:
        return any(deadline < time.monotonic() for deadline in self._deadlines.values())


class Shift:
    """The leases of one round. It holds one machine's place for rounds at a time, until it leaves.

    Between its leases, and while `max_busy` holds it back, it gives the place up to work that is asked for.
    """

    def __init__(
        self,
        owner: str,
        *,
        urgent: bool = False,
        paced: bool = True,
        rank: Rank = "ordinary",
        expected_s: float = 0,
    ) -> None:
        self.busy_s = defaultdict[Machine, float](float)
        self.visited: set[str] = set()  # the tiers whose servers it has called
        self.owner, self.urgent, self._paced = owner, urgent, paced
        self.rank, self.expected_s = rank, expected_s
        self._waited_s = 0.0
        self._place: Machine | None = None
        self._turns: set[Machine] = set()
        self._queued_at: LeaseQueue | None = None
        self._aside_for: str | None = None

    @property
    def waits_for(self) -> str | None:
        """In words."""
        holder = self._queued_at and self._queued_at.holder
        return wording.other_work(holder) if holder else self._aside_for

    @property
    def is_asked_for(self) -> bool:
        """Someone waits for its result, so it does not wait for an idle server."""
        return not self._paced

    def holds(self, machine: Machine) -> bool:
        return machine in self._turns

    def take_waited_s(self) -> float:
        waited, self._waited_s = self._waited_s, 0
        return waited

    def spend(self, machine: Machine, busy_s: float) -> None:
        self.busy_s[machine] += busy_s
        if self._paced:
            machine.pace.spend(busy_s, rank=self.rank)

    def leave(self) -> None:
        if self._place:
            self._place.rounds.release()
            self._stop_asking(self._place)
            self._place = None

    def _stop_asking(self, machine: Machine) -> None:
        if self in machine.asked_for:
            machine.asked_for.remove(self)
            machine.asked_for_ended = time.monotonic()

    async def step_aside(self, seconds: float, waits_for: str) -> None:
        self.leave()
        self._aside_for = waits_for
        await anyio.sleep(seconds)
        self._waited_s += seconds

    def go_on(self) -> None:
        """What it stepped aside for is over."""
        self._aside_for = None

    @asynccontextmanager
    async def lease(self, machine: Machine, model: str | None = None) -> AsyncIterator[None]:
        if self.holds(machine):
            yield
            return
        started = time.monotonic()
        try:
            await self._queue(machine, model)
        finally:
            self._waited_s += time.monotonic() - started
        self._turns.add(machine)
        try:
            yield
        finally:
            self._turns.remove(machine)
            machine.leases.release()

    async def _queue(self, machine: Machine, model: str | None) -> None:
        while True:
            if not self.urgent:
                await self._take_place(machine, model)
            await self._acquire(machine.leases, model, urgent=self.urgent)
            demand = machine.pace.demands.get(self.owner)
            expected_s = max(0, demand.busy_s - self.busy_s[machine]) if demand else 0
            if not (wait_s := machine.pace.wait_s(expected_s, self.rank) if self._paced else 0):
                return
            machine.leases.release()
            self._aside_for = wording.PACE
            with machine.pace.holding_back():
                await self._wait_in_place(machine, min(wait_s, _RECHECK_S))
            self.go_on()

    async def _wait_in_place(self, machine: Machine, seconds: float) -> None:
        """Other rounds wait behind it, or small ones would use up the room that it waits for."""
        with anyio.move_on_after(seconds):
            await machine.until_asked_for()
            self.leave()
            await anyio.sleep_forever()

    async def _take_place(self, machine: Machine, model: str | None) -> None:
        deferred_until = time.monotonic() + _LONGEST_DEFERRAL_S

        def must_defer() -> bool:
            return not self.is_asked_for and machine.is_asked_for and time.monotonic() < deferred_until

        while self._place is not machine or must_defer():
            self.leave()
            while must_defer():
                await anyio.sleep(_BETWEEN_TRIALS_S / 4)
            if self.is_asked_for:
                machine.ask(self)
            try:
                await self._acquire(machine.rounds, model, urgent=self.is_asked_for)
            except BaseException:
                self._stop_asking(machine)
                raise
            self._place = machine

    async def _acquire(self, turnstile: LeaseQueue, model: str | None, *, urgent: bool) -> None:
        self._queued_at = turnstile
        try:
            await turnstile.acquire(self.owner, model, urgent=urgent)
        finally:
            self._queued_at = None


@asynccontextmanager
async def lease_for_a_child(owner: str, machine: Machine, longest_s: float) -> AsyncIterator[None]:
    """So that no call is timed beside it. One that hangs loses the lease, and keeps no task waiting."""

    async def hold(task_status: TaskStatus[None]) -> None:
        async with Shift(owner, paced=False, urgent=True).lease(machine):
            task_status.started()
            await anyio.sleep(longest_s)

    async with task_group() as group:
        await group.start(hold)
        yield
        group.cancel_scope.cancel()
