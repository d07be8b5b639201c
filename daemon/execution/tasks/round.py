"""One round of a workload: its items become tasks, on one tier or up a ladder."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from soakd.daemon.execution.admission import Admission
from soakd.daemon.execution.machine.leases import Shift
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tasks.embedding import as_tier, embedding
from soakd.daemon.execution.tasks.session import Session
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.providers.embedder import Embedder
from soakd.daemon.providers.endpoint import Endpoint
from soakd.daemon.workloads.base import Item, Result, Ungraded
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Json, Passage, Record, State, Task

KEPT_PREFIX = "kept/"
_NO_TIER_COULD_HELP = ("no_sandbox", "internal_error", "plugin_failed", "suspended", "disk_full")


@dataclass(frozen=True)
class Labels:
    """What all of a round's tasks have in common."""

    schedule: str
    workload: str
    version: int
    route: str = "each"
    study: str | None = None
    arm: str | None = None  # in place of the item's own
    investigation: int | None = None


@dataclass
class LadderRound:
    number: int
    ladder: Sequence[Tier]
    labels: Labels
    shift: Shift
    admission: Admission
    recorder: Recorder
    interval_s: float = 1  # the unit of a failing tier's back-off
    tasks: list[Task] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.tier_name = self.ladder[0].name
        self._embedder: Tier | None = None

    async def attempt(self, item: Item) -> Result:
        previous: Task | None = None
        for tier in self.ladder:
            task = self._new_task(tier)
            task.arm, task.item, task.level = task.arm or item.arm, item.name, item.level
            task.escalated_from = previous.id if previous else None
            session = Session(
                task,
                tier,
                self.shift,
                self.admission,
                self.recorder,
                interval_s=self.interval_s,
                waits=len(self.ladder) == 1,
            )
            await session.run(item)
            self.tasks.append(previous := task)
            if task.outcome == "pass" or task.reason in _NO_TIER_COULD_HELP:
                break
        return Result(task.outcome, cold=any(call.cold for call in session.calls))

    def overlap(self, missed: int) -> list[Record]:
        """One skipped task, for all the rounds that came due during this one."""
        why = f"The round before was still waiting or running when {missed} more came due."
        return self.skip("overlap", why, {"rounds": missed})

    def skip(self, reason: str, why: str, detail: Json | None = None) -> list[Record]:
        task = self._new_task(self.ladder[0])
        task.reason, task.detail = reason, detail
        return [task, Passage(task_id=task.id, call=None, role="grade", text=why)]

    def _new_task(self, tier: Tier) -> Task:
        labels = self.labels
        return Task(
            id=self.recorder.next_task_id(),
            ts=time.time(),
            schedule=labels.schedule,
            workload=labels.workload,
            workload_version=labels.version,
            arm=labels.arm,
            tier=tier.name,
            outcome="skipped",
            route=labels.route,
            study=labels.study,
            investigation=labels.investigation,
        )

    def back_to_back(self) -> AbstractAsyncContextManager[None]:
        return self.admission.tier_lease(self.ladder[0], self.shift)

    def turn(self, limit_s: float) -> AbstractAsyncContextManager[None]:
        return self.admission.local_lease(self.ladder[0], self.shift, limit_s)

    def searching(self, limit_s: float, *, may_call_a_model: bool) -> AbstractAsyncContextManager[None]:
        return self.admission.search_lease(
            self.ladder[0], self.shift, limit_s, may_call_a_model=may_call_a_model
        )

    @asynccontextmanager
    async def embedding(self, endpoint: Endpoint) -> AsyncIterator[Embedder]:
        self._embedder = self._embedder or as_tier(endpoint, self.labels.schedule, self.recorder)
        async with AsyncExitStack() as stack:
            try:
                embedder = await stack.enter_async_context(embedding(self._embedder, self.admission))
            except Ungraded as refusal:
                await self.record(*self.skip(refusal.grade.reason or "", refusal.grade.explanation))
                raise
            yield embedder

    async def record(self, *records: Record) -> None:
        await self.recorder.commit(*records)

    def expected_count(self, name: str) -> int:
        return 0 if self.labels.study else int(self._counts.get(name, 0))

    async def note_count(self, name: str, count: int, loss: str | None = None) -> None:
        if self.labels.study:  # it starts from an empty folder
            return
        if loss:
            note_loss(self.recorder, self.labels.schedule, loss)
        if self._counts.get(name) != count:
            await self.record(
                State(
                    key=f"{KEPT_PREFIX}{self.labels.schedule}", value={"counts": self._counts | {name: count}}
                )
            )

    @property
    def _counts(self) -> Json:
        counts: Json = self.recorder.state(f"{KEPT_PREFIX}{self.labels.schedule}").get("counts", {})
        return counts


def note_loss(recorder: Recorder, schedule: str, loss: str) -> None:
    message = f"{loss} A new series starts here. To go back to a backup instead, use `soakd restore`."
    recorder.event(EventKind.STATE_LOST, schedule, message)
