"""The machine is someone's working server: when work may start, when it waits, and when it is skipped."""

import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from datetime import datetime

import anyio

from soakd.common.units import MINUTE
from soakd.daemon.execution.agent_calls import OpenGateway
from soakd.daemon.execution.machine import waiting
from soakd.daemon.execution.machine.host_state import HostState
from soakd.daemon.execution.machine.leases import Machine, Progress, Shift
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.sharing import wording
from soakd.daemon.execution.sharing.owner import Owner, Owners, server_key
from soakd.daemon.execution.sharing.shared_server import SharedServer
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.workloads.base import Ungraded
from soakd.storage.event_kinds import EventKind
from soakd.storage.gaps import PAUSE_KEY, paused_for_s
from soakd.storage.records import Event, Record, State

_LINGER_S = 1  # for other work that is due, before a visit is wound up
_AFTER_VISIT_LIMIT_S = 30 * MINUTE
_PAUSE_RECHECK_S = MINUTE  # its end is a time of day, and the clock may be set
_LONGEST_ASKED_BACKOFF_S = 16  # whoever asks may just have mended the server


def gave_way() -> Ungraded:
    return Ungraded("skipped", "gave_way", wording.GAVE_WAY)


class Admission:
    def __init__(
        self,
        recorder: Recorder,
        host: HostState,
        local: Machine,
        progress: Progress,
        open_gateway: OpenGateway,
    ) -> None:
        self._recorder, self._host, self._local, self._progress = recorder, host, local, progress
        self.owners, self.open_gateway = Owners(), open_gateway
        self._servers: dict[str, SharedServer] = {}
        self._admitted_at: dict[Shift, float] = {}
        self._pause_changed = anyio.Event()
        recorder.listen(self._notice)

    def server(self, tier: Tier) -> SharedServer:
        key = server_key(tier.config.base_url) if tier.config.is_shared else None
        if (name := key or f"of {tier.name}") not in self._servers:
            owner = self.owners.of(tier.config.base_url) if key else Owner()
            self._servers[name] = SharedServer(key, owner, self._recorder)
        tier.server.spinning = self._servers[name].spinning  # what one tier learns holds for all
        return self._servers[name]

    def within(self, limit_s: float) -> AbstractContextManager[None]:
        """Admitted work that outlasts its limit stops the watchdog's signal."""
        return self._progress.within(limit_s)

    def refuse_if_harmful(self, tier: Tier) -> None:
        free_ram = free_vram = None
        if tier.local:
            self._require_memory()
            free_ram, free_vram = self._host.free_ram(), self._host.free_vram()
        model, models, facts = tier.config.model, self.server(tier).models, tier.server.facts
        if victim := models.at_risk(facts, free_ram, free_vram):
            raise Ungraded(
                "skipped", "would_evict", f"Loading {model} could evict {victim}, which is in use."
            )
        if models.would_reload(tier.config.target(), facts):
            raise Ungraded("skipped", "would_reload", wording.would_reload(model))

    async def wait_out_pause(self) -> None:
        while wait_s := paused_for_s(self._recorder.state(PAUSE_KEY)):
            with anyio.move_on_after(min(wait_s, _PAUSE_RECHECK_S)):
                await self._pause_changed.wait()

    def _notice(self, records: Sequence[Record]) -> None:
        if any(isinstance(record, State) and record.key == PAUSE_KEY for record in records):
            self._pause_changed.set()
            self._pause_changed = anyio.Event()

    @asynccontextmanager
    async def tier_lease(self, tier: Tier, shift: Shift) -> AsyncIterator[None]:
        """A lease that starts once the tier is neither paused, nor backing off, nor serving its owner."""
        server = self.server(tier)
        if shift.holds(tier.machine):
            if self._is_owner_back(tier, shift):
                raise gave_way()
            yield
            return
        began = time.monotonic()
        while True:
            async with shift.lease(machine := tier.machine, tier.name):
                wait_s, waits_for = self._hold(tier, shift, began)
                if (
                    machine is tier.machine
                    and not wait_s
                    and not (wait_s := await server.wait_s(tier, shift))
                ):
                    shift.go_on()
                    self._admitted_at[shift] = time.monotonic()
                    try:
                        yield
                    finally:
                        self._admitted_at.pop(shift, None)
                    return
            await shift.step_aside(wait_s, waits_for or waiting.owner(tier.name))

    def _hold(self, tier: Tier, shift: Shift, began: float) -> tuple[float, str | None]:
        if pause_s := self._pause_s():
            return pause_s, waiting.PAUSE
        hold_s = tier.health.hold_s
        if shift.is_asked_for and tier.health.out_of_service:
            hold_s = min(hold_s, max(0, began + _LONGEST_ASKED_BACKOFF_S - time.monotonic()))
        return hold_s, waiting.backing_off(tier.name) if hold_s else None

    def _is_owner_back(self, tier: Tier, shift: Shift) -> bool:
        """During a lease of several calls."""
        if shift.is_asked_for or not tier.config.wait_for_idle or shift not in self._admitted_at:
            return False
        server = self.server(tier)
        has_called = server.use.last_at > self._admitted_at[shift] or bool(tier.server.facts.busy)
        return has_called and tier.config.is_shared and server.last_shift is shift

    @asynccontextmanager
    async def local_lease(self, tier: Tier, shift: Shift, limit_s: float) -> AsyncIterator[None]:
        """A lease on this machine, for work other than a call. It is part of a visit to the tier's server."""
        server = self.server(tier)
        while True:
            is_held = shift.holds(self._local) or shift.holds(tier.machine)
            async with shift.lease(self._local):
                if is_held or not (wait_s := await server.wait_s(tier, shift, to_call=False)):
                    async with self._visiting(tier, shift, limit_s):
                        yield
                    return
            await shift.step_aside(wait_s, waiting.owner(tier.name))

    @asynccontextmanager
    async def search_lease(
        self, tier: Tier, shift: Shift, limit_s: float, *, may_call_a_model: bool
    ) -> AsyncIterator[None]:
        """As `local_lease`, but it waits for an idle server only once a search has been seen to call it."""
        server = self.server(tier)
        while True:
            async with shift.lease(self._local):
                if not (may_call_a_model and await server.takes_search_as_a_visit(tier, shift)):
                    async with server.beside_its_owner(tier, shift) if may_call_a_model else nullcontext():
                        with self._working(shift, limit_s):
                            yield
                    return
                if not (wait_s := await server.wait_s(tier, shift, to_call=False)):
                    async with self._visiting(tier, shift, limit_s):
                        yield
                    return
            await shift.step_aside(wait_s, waiting.owner(tier.name))

    @contextmanager
    def _working(self, shift: Shift, limit_s: float) -> Iterator[None]:
        self._require_memory()
        started = time.monotonic()
        try:
            with self.within(limit_s):
                yield
        finally:
            shift.spend(self._local, time.monotonic() - started)

    @asynccontextmanager
    async def _visiting(self, tier: Tier, shift: Shift, limit_s: float) -> AsyncIterator[None]:
        server, started = self.server(tier), time.monotonic()
        try:
            with self._working(shift, limit_s), server.at_work():
                yield
        finally:
            await server.look_after_other_work(tier, shift, started)

    @asynccontextmanager
    async def lent_lease(self, tier: Tier | None, shift: Shift) -> AsyncIterator[None]:
        """For another process of soakd's, whose call to that tier's server is then not the owner's."""
        async with self.lease_for(tier, shift), self.unseen_work(tier, shift):
            yield

    def lease_for(self, tier: Tier | None, shift: Shift) -> AbstractAsyncContextManager[None]:
        return shift.lease(tier.machine if tier else self._local)

    @asynccontextmanager
    async def unseen_work(self, tier: Tier | None, shift: Shift) -> AsyncIterator[None]:
        """In a lease. What the tier's server does meanwhile is put down to soakd."""
        if not tier:
            yield
            return
        started = time.monotonic()
        await (server := self.server(tier)).wait_s(tier, shift)
        try:
            with server.at_work():
                yield
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(_LINGER_S / 4)
                await server.look_after_other_work(tier, shift, started)

    async def wind_up(self, tiers: Iterable[Tier], shift: Shift) -> None:
        """After a round. If no other work follows it on a server, the server is made ready for its owner."""
        shift.leave()
        shift.urgent = True
        for tier in (tier for tier in tiers if tier.name in shift.visited):
            server = self.server(tier)
            if server.left_prompt and server.last_shift is shift:
                async with shift.lease(tier.machine):
                    await server.clear_prompt(shift)
            if server.owner.after_visit and server.last_shift is shift:
                await anyio.sleep(_LINGER_S)
                async with shift.lease(tier.machine):
                    if server.last_shift is shift and not self._pause_s():
                        with self.within(_AFTER_VISIT_LIMIT_S), anyio.move_on_after(_AFTER_VISIT_LIMIT_S):
                            await server.serve_owner(tier, shift)

    def _require_memory(self) -> None:
        if shortage := self._host.memory_shortage():
            raise Ungraded("skipped", "low_memory", shortage)

    def _pause_s(self) -> float:
        """Short, since the pause may be lifted."""
        return min(paused_for_s(self._recorder.state(PAUSE_KEY)), 1)


def pause_records(seconds: float) -> tuple[Event, State]:
    now = time.time()
    until = datetime.fromtimestamp(now + seconds).astimezone()
    kind, message = (
        (EventKind.PAUSED, f"No tasks until {until:%Y-%m-%d %H:%M:%S}.")
        if seconds
        else (EventKind.RESUMED, "Tasks resume.")
    )
    event = Event(ts=now, kind=kind, subject="soakd", message=message)
    return event, State(key=PAUSE_KEY, value={"until": now + seconds} if seconds else {})
