"""All of the config's gateways, for the length of a run: their rows, and what is wrong with them."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import aclosing, suppress

import anyio
from anyio.abc import SocketListener, SocketStream, UNIXSocketStream

from soakd.common.errors import SoakdError
from soakd.daemon.config import Config
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.sharing.owner import Owners
from soakd.daemon.gateway.settings import LINK_SUFFIX, GatewaySettings, address_text, unstored_folder
from soakd.daemon.runtime.current_plan import CurrentPlan
from soakd.daemon.runtime.gateways.bypassing import calls_around
from soakd.daemon.runtime.gateways.captures import Captures, Send
from soakd.daemon.runtime.gateways.children import GatewayChildren
from soakd.daemon.runtime.gateways.line import HUNG_UP, GatewayLine, messages
from soakd.daemon.runtime.gateways.ports import WANTS_PORT, waiting_connections
from soakd.daemon.runtime.gateways.rows import GatewayMemory, RowStore, tier_speeds
from soakd.daemon.runtime.gateways.settings import gateway_settings, unit_name
from soakd.daemon.runtime.output.display import Display
from soakd.daemon.runtime.periodic import ErrorGuard
from soakd.daemon.support.unix_sockets import short_address
from soakd.health import facts as wording
from soakd.health.tracker import Problem
from soakd.storage.arrivals import USE_PREFIX
from soakd.storage.files import beside
from soakd.storage.records import Call, Decision, Json, Record, State

DEAD_AFTER_S = 20  # of silence; a gateway speaks every five
_CHECK_S = 15
_MOST_AROUND = 200


class Gateways:
    def __init__(
        self,
        current: CurrentPlan,
        children: GatewayChildren,
        owners: Owners,
        recorder: Recorder,
        display: Display,
    ) -> None:
        self._current, self._children, self._owners = current, children, owners
        self._recorder, self._display = recorder, display
        self._link = beside(current.plan.config.database, LINK_SUFFIX)
        self.captures = Captures()
        self._settings_of: Config | None = None
        self._settings: list[GatewaySettings] = []
        self._lines: set[GatewayLine] = set()
        self._newest: dict[str, GatewayLine] = {}  # an older process only finishes its calls
        self._gone: dict[str, tuple[RowStore, float]] = {}  # by process, with when its line ended
        self._memories: dict[str, GatewayMemory] = {}
        self._heard_at: dict[tuple[str, str, int], float] = {}
        self._warned: set[str] = set()
        self._guard = ErrorGuard(recorder)
        recorder.listen(self._notice)

    def _wanted(self) -> list[GatewaySettings]:
        if (config := self._current.plan.config) is not self._settings_of:
            self._settings_of = config
            self._settings = [gateway_settings(config, name) for name in config.gateways]
        return self._settings

    def _memory(self, name: str) -> GatewayMemory:
        if name not in self._memories:
            self._memories[name] = GatewayMemory(name, self._recorder)
        return self._memories[name]

    def _row_store(self, hello: Json) -> RowStore:
        memory, owner = self._memory(hello["hello"]), self._owners.of(hello["url"])
        return RowStore(hello, self._current, self._recorder, memory, owner)

    async def run(self) -> None:
        while not self._wanted():
            with self._current.until_replaced():
                await self._take_saved_rows()
                await anyio.sleep_forever()
        self._link.unlink(missing_ok=True)
        with short_address(self._link) as address:
            listener = await anyio.create_unix_listener(address, mode=0o600)
        # The lines outlast the children, whose last rows they carry.
        listening = anyio.CancelScope(shield=True)
        async with listener, anyio.create_task_group() as group:
            group.start_soon(self._listen, listener, listening)
            try:
                while True:
                    await self._take_saved_rows()
                    await self._count_lost_rows()
                    self._note_use()
                    self._warn_of_stop(wording.WILL_END_WITH_THE_RUN, spared=self._warned)
                    await anyio.sleep(_CHECK_S)
            finally:
                self._warn_of_stop(wording.ENDS_WITH_THE_RUN, spared=set())
                await self._children.hand_over()
                listening.cancel()
                self._link.unlink(missing_ok=True)

    def _note_use(self) -> None:
        """What `soakd.health.arrivals` cannot read from the calls themselves."""
        owners = {each: self._owners.of(each.url) for each in self._wanted()}
        around = calls_around(set(owners.values()))
        for each, owner in owners.items():
            saved = self._recorder.state(key := f"{USE_PREFIX}{each.name}")
            seen = saved.get("around", []) if saved.get("url") == each.url else []
            use = {
                "url": each.url,
                "address": f"http://{address_text(each.host, each.port)}",
                "lasts": self._lasts(each),
                "shows_use": owner.shows_use,
                "around": [*seen, *[round(time.time())] * around[owner]][-_MOST_AROUND:],
            }
            if use != saved:
                self._recorder.add(State(key=key, value=use))

    def _lasts(self, settings: GatewaySettings) -> bool | None:
        """Whether it goes on without the daemon. None while nothing is known to answer."""
        if self._children.runs(settings.name):
            return False
        return self._is_heard(settings.name) or self._awaits_a_call(settings) or None

    def _is_heard(self, name: str) -> bool:
        return any(line.rows.name == name for line in self._lines)

    def _awaits_a_call(self, settings: GatewaySettings) -> bool:
        """Its port is held, and its process is not needed yet."""
        if settings.name not in self._children.units:
            return self._children.awaits_a_call(settings.name)
        return not self._is_heard(settings.name) and waiting_connections(settings) == 0

    def _warn_of_stop(self, warning: str, spared: set[str]) -> None:
        used = {line.rows.name for line in self._lines if line.was_used} | self._warned
        for each in self._wanted():
            if each.name in used - spared and self._children.runs(each.name):
                self._warned.add(each.name)
                address = f"http://{address_text(each.host, each.port)}"
                self._display.say("warning", warning.format(name=each.name, address=address, url=each.url))

    async def _take_saved_rows(self) -> None:
        for path in sorted(unstored_folder(str(self._link)).glob("*.jsonl")):
            with self._guard:
                hello, batch = map(json.loads, path.read_bytes().splitlines())
                await self._row_store(hello).store(batch["first"], batch["rows"])
                path.unlink()

    async def _count_lost_rows(self) -> None:
        """Of a process that was killed, or could not save them."""
        for run, (rows, ended_at) in list(self._gone.items()):
            if time.perf_counter() - ended_at > DEAD_AFTER_S:
                del self._gone[run]
                await rows.count_unsent()

    async def _listen(self, listener: SocketListener, scope: anyio.CancelScope) -> None:
        with scope:
            await listener.serve(self._follow)

    async def _follow(self, stream: SocketStream) -> None:
        with self._guard, suppress(*HUNG_UP):
            async with stream, aclosing(messages(stream)) as incoming:
                if WANTS_PORT in (hello := await anext(incoming)):
                    await self._hand_over_port(stream, *hello[WANTS_PORT])
                    return
                if "capturing" in hello:
                    await self.captures.take(hello["capturing"], stream)
                    return
                rows = self._row_store(hello)
                line = GatewayLine(stream, hello, self._current, self._owners.of(hello["url"]), rows)
                self._lines.add(line)
                self._newest[rows.name] = line
                self._gone.pop(rows.run, None)
                try:
                    await line.follow(incoming)
                finally:
                    self._lines.remove(line)
                    if all(other.rows.run != rows.run for other in self._lines):
                        self._gone[rows.run] = rows, time.perf_counter()

    async def capture(self, name: str, for_s: float, tell: Send) -> None:
        if not (settings := next((each for each in self._wanted() if each.name == name), None)):
            raise SoakdError(f"The running daemon has no gateway {name!r}. Reload it, with SIGHUP.")
        began = time.perf_counter()
        if self._newest.get(name) not in self._lines:  # a gateway starts at its first connection
            with suppress(OSError):
                await (await anyio.connect_tcp(settings.host, settings.port)).aclose()
        while self._newest.get(name) not in self._lines:
            if time.perf_counter() - began > DEAD_AFTER_S / 2:
                raise SoakdError(f"The gateway {name} is not running. `soakd status` says why.")
            await anyio.sleep(0.05)
        await self.captures.relay(name, for_s, self._newest[name].say, tell)

    async def _hand_over_port(self, stream: SocketStream, host: str, port: int) -> None:
        if isinstance(stream, UNIXSocketStream) and (listening := self._children.give_up((host, port))):
            with listening:
                await stream.send_fds(b"port", [listening.fileno()])

    def _notice(self, records: Sequence[Record]) -> None:
        for record in records:
            if isinstance(record, Call) and record.error is None and record.tier:
                for memory in self._memories.values():
                    if memory.stalls.tier_answered(record.tier, time.time()):
                        self._recorder.add(*memory.states())
            elif isinstance(record, Decision) and record.rebaseline and record.subject in self._memories:
                self._memories[record.subject].stalls.forget()
                self._recorder.add(*self._memories[record.subject].states())

    def problems(self) -> list[Problem]:
        return [*self._dead(), *self._hung()]

    def _hung(self) -> Iterator[Problem]:
        """It also lets the canary in, until that has found the server at work."""
        untried: dict[str, str] = {}
        for each in self._wanted():
            for model, stall in self._memory(each.name).stalls.hung(tier_speeds(self._current)):
                untried |= {} if stall.tier_answered_ts else {each.name: each.url}
                yield wording.hung_calls(
                    stall.since, each.name, each.url, model, tier=stall.tier, given_up=stall.given_up
                )
        self._owners.note_stalls(untried)

    def _dead(self) -> Iterator[Problem]:
        now, heard_before, self._heard_at = time.perf_counter(), self._heard_at, {}
        for settings in self._wanted():
            name, own = settings.name, (settings.name, settings.url, settings.port)
            heard = [line.heard_at for line in self._lines if line.identity == own]
            heard += [now] * self._awaits_a_call(settings)
            self._heard_at[own] = last = max([heard_before.get(own, now), *heard])
            if now - last > DEAD_AFTER_S:
                yield wording.dead_gateway(
                    time.time() - (now - last),
                    name,
                    f"http://{address_text(settings.host, settings.port)}",
                    settings.url,
                    problem=self._children.problems.get(name),
                    is_outdated=not heard and self._is_heard(name),
                    unit=unit_name(name) if name in self._children.units else None,
                )
