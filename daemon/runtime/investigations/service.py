"""Gives each tier that has a control an investigator, and tells it what is written to the database."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import anyio

from soakd.common.units import MINUTE
from soakd.daemon.config import Config
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.runtime.investigations import answers
from soakd.daemon.runtime.investigations.bursts import Burst, has_bursts
from soakd.daemon.runtime.investigations.investigator import Control, Investigator, concluded
from soakd.daemon.runtime.investigations.readings import reading_of
from soakd.daemon.runtime.investigations.recalling import restored, starts_baseline
from soakd.daemon.runtime.periodic import ErrorGuard
from soakd.daemon.runtime.schedules.lane import Lane
from soakd.daemon.support.concurrency import task_group
from soakd.storage import queries
from soakd.storage.connection import reading
from soakd.storage.investigations import CHANGES
from soakd.storage.records import Call, Decision, Event, Investigation, Record, Task

_MOST_UNREAD = 1000
_GATHER_S = 1  # so that a round is looked at once, whole, and a fast schedule costs little
_LOOK_ANYWAY_S = 10 * MINUTE  # one that gets no readings must end too


class Inbox:
    """What was written. It outlasts a plan, so that a change seen during a reload is not lost."""

    def __init__(self) -> None:
        self._unread = deque[tuple[Task | Event | Decision, Call | None]](maxlen=_MOST_UNREAD)
        self._filled = anyio.Event()

    def hear(self, records: Sequence[Record]) -> None:
        first_calls = {call.task_id: call for call in reversed(records) if isinstance(call, Call)}
        for record in records:
            if isinstance(record, Task | Event | Decision):
                self._unread.append(
                    (record, first_calls.get(record.id) if isinstance(record, Task) else None)
                )
                self._filled.set()

    async def wait(self) -> None:
        await self._filled.wait()
        self._filled = anyio.Event()

    def take(self) -> Iterator[tuple[Task | Event | Decision, Call | None]]:
        while self._unread:
            yield self._unread.popleft()


class Investigations:
    def __init__(
        self,
        config: Config,
        lanes: Sequence[Lane],
        inbox: Inbox,
        recorder: Recorder,
        on_answer: Callable[[], None],
    ) -> None:
        self._config, self._inbox, self._recorder, self._on_answer = config, inbox, recorder, on_answer
        slowest_first = sorted(lanes, key=lambda lane: -lane.interval_s)
        controls = {lane.tier.name: lane for lane in slowest_first if lane.is_control}
        self._lanes = list(controls.values()) if config.investigate else []
        self._guard = ErrorGuard(recorder)
        self._has_answer = False

    async def run(self) -> None:
        bursts: list[Burst] = []
        with self._guard:
            investigators, orphans = await anyio.to_thread.run_sync(self._restore)
            for orphan in orphans:
                self._recorder.add(*concluded(orphan, time.time(), "cannot_tell", answers.UNSCHEDULED))
            bursts = list(map(Burst, self._lanes, investigators))
        async with task_group() as group:
            for burst in bursts:
                group.start_soon(burst.run)
            while bursts:
                with self._guard:
                    await self._review(bursts)
                with anyio.move_on_after(_LOOK_ANYWAY_S):
                    await self._inbox.wait()
                await anyio.sleep(_GATHER_S)

    def _restore(self) -> tuple[list[Investigator], list[Investigation]]:
        """Also the investigations that were running on a control which this plan lacks."""
        with reading(self._config.database) as connection:
            ids = queries.ids_after(connection, Investigation)
            investigators = [
                restored(connection, _control_of(lane), lane.traits, partial(next, ids), self._store)
                for lane in self._lanes
            ]
            resumed = {each.running.id for each in investigators if each.running}
            unanswered = queries.read(connection, Investigation, answer=None)
            return investigators, [each for each in unanswered if each.id not in resumed]

    def _store(self, record: Record) -> None:
        self._recorder.add(record)
        self._has_answer = self._has_answer or isinstance(record, Event)

    async def _review(self, bursts: list[Burst]) -> None:
        unread = list(self._inbox.take())
        for burst in bursts:
            has_played = [self._tell(burst, record, call) for record, call in unread]
            if (
                any(has_played)
                or burst.investigator.running
                or any(isinstance(r, Decision) for r, _ in unread)
            ):
                burst.investigator.review(time.time())
            burst.stir()
        if self._has_answer:
            self._has_answer = False
            await self._recorder.commit()
            self._on_answer()

    def _tell(self, burst: Burst, record: Task | Event | Decision, call: Call | None) -> bool:
        """Whether it was a task of this control."""
        lane, investigator, tier = burst.lane, burst.investigator, burst.lane.tier
        subjects = (tier.name, self._config.tree_of(tier.name), "host" if tier.local else None)
        if isinstance(record, Task):
            if (record.schedule, record.tier, record.study) == (lane.name, tier.name, None):
                investigator.read(reading_of(record, call, lane.traits))
                return True
        elif starts_baseline(record, investigator.control):
            investigator.rebaseline(record.ts)
        elif isinstance(record, Event) and record.kind in CHANGES and record.subject in subjects:
            investigator.changed(record)
        return False


def _control_of(lane: Lane) -> Control:
    return Control(lane.tier.name, lane.name, lane.interval_s, has_bursts(lane.tier.config, lane.interval_s))
