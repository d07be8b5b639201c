"""The daemon's end of the line to one gateway. `soakd.daemon.gateway.link` describes what is said on it."""

import json
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from urllib.parse import urlsplit

import anyio
from anyio.abc import SocketStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from soakd.common.units import MIB
from soakd.daemon.execution.sharing.owner import Owner
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.providers.addresses import is_private
from soakd.daemon.providers.inspection import Facts
from soakd.daemon.providers.servers.ollama import ollama_name
from soakd.daemon.runtime.current_plan import CurrentPlan
from soakd.daemon.runtime.gateways.residents import Listing, Residents
from soakd.daemon.runtime.gateways.rows import RowStore
from soakd.storage.records import Json

_LONGEST_LINE_BYTES = 2 * MIB
_ABOUT_TO_EXPIRE_S = 5
_MOST_LISTINGS = 2000  # of rows that wait to be stored
HUNG_UP = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead)


async def messages(stream: SocketStream) -> AsyncGenerator[Json, None]:
    lines = BufferedByteReceiveStream(stream)
    while True:
        yield json.loads(await lines.receive_until(b"\n", _LONGEST_LINE_BYTES))


class GatewayLine:
    def __init__(
        self, stream: SocketStream, hello: Json, current: CurrentPlan, owner: Owner, rows: RowStore
    ) -> None:
        self.heard_at, self.rows = time.perf_counter(), rows
        self.identity: tuple[str, str, int] = hello["hello"], hello["url"], hello["port"]
        self.was_used = False
        self._stream, self._current, self._owner = stream, current, owner
        self._residents = Residents(hello["url"])
        self._calls: dict[
            int, list[Listing]
        ] = {}  # each with what was loaded as it began, once that is known
        self._loaded_before: dict[int, list[Listing]] = {}  # by the number of the row
        self._prompt: Json | None = None
        self._sending = anyio.Lock()
        self._orders = 0
        self._warmed = anyio.Event()

    async def follow(self, incoming: AsyncIterator[Json]) -> None:
        with self._owner.after_each_visit(self._rewarm):
            async with anyio.create_task_group() as group:
                group.start_soon(self._tell_settings)
                try:
                    with suppress(*HUNG_UP):
                        async for message in incoming:
                            self.heard_at = time.perf_counter()
                            self._hear(message, group)
                finally:
                    group.cancel_scope.cancel()
                    self._warmed.set()  # nothing more will be heard of it
                    self.rows.memory.stalls.waiting.pop(self, None)
                    for call in self._calls:  # their ends will never be told
                        self._owner.call_ended((self, call))

    def _hear(self, message: Json, group: TaskGroup) -> None:
        if "rows" in message:
            group.start_soon(self._store, message)
        elif "began" in message:
            self._calls[message["began"]], self.was_used = [], True
            self._owner.call_began((self, message["began"]))
            if not message.get("earlier"):
                group.start_soon(self._look_before, self._calls[message["began"]])
        elif "ended" in message:
            self._owner.call_ended((self, message["ended"]))
            before, self.rows.announced = self._calls.pop(message["ended"], []), message.get("row", 0)
            if len(self._loaded_before) < _MOST_LISTINGS:
                self._loaded_before[self.rows.announced] = before
        elif "prompt" in message:
            self._prompt = prompt = message["prompt"]
            if prompt and prompt["window"] is None and not message.get("earlier"):
                group.start_soon(self._note_window, prompt)
        elif "alive" in message:
            calls = filter(None, map(self.rows.read, message.get("waiting", ())))
            self.rows.memory.stalls.waiting[self] = [(call, time.time()) for call in calls]
        elif message.get("warmed") == self._orders:
            self._warmed.set()

    async def _look_before(self, found: list[Listing]) -> None:
        if (listing := await self._residents.lately()) is not None:
            found.append(listing)

    async def _note_window(self, prompt: Json) -> None:
        """A request that names no window gets the one that its model had just after it."""
        if resident := (await self._residents.next() or {}).get(ollama_name(prompt["model"] or "")):
            prompt["window"] = resident.context_length

    async def _store(self, batch: Json) -> None:
        numbers = range(batch["first"], batch["first"] + len(batch["rows"]))
        known = {
            number: self._loaded_before.pop(number) for number in numbers if number in self._loaded_before
        }
        after = (await self._residents.next() if known else None) or {}

        def with_loads(number: int, row: SeenCall) -> None:
            if number in known:
                self._residents.fill_in(row, next(iter(known[number]), None), after)

        await self.say({"stored": await self.rows.store(batch["first"], batch["rows"], with_loads)})

    async def say(self, message: Json) -> None:
        with suppress(*HUNG_UP), anyio.move_on_after(1, shield=True):
            async with self._sending:
                await self._stream.send(json.dumps(message).encode() + b"\n")

    def _may_rewarm(self) -> bool:
        name, url, _ = self.identity
        table = self._current.plan.config.gateways.get(name)
        return bool(table and table.rewarm) and is_private(urlsplit(url).hostname or "")

    async def _tell_settings(self) -> None:
        """Those that can change without a new process, and so without closing a connection."""
        while True:
            with self._current.until_replaced():
                page_url = self._current.plan.config.notify.page_url
                await self.say({"settings": {"rewarm": self._may_rewarm(), "page_url": page_url}})
                await anyio.sleep_forever()

    async def _rewarm(self, facts: Facts) -> None:
        prompt = self._prompt if self._may_rewarm() else None
        if not prompt or not is_ready_for(prompt, facts, self._owner.visited_models):
            return
        self._orders += 1
        self._warmed = anyio.Event()
        try:
            await self.say({"warm": self._orders, "model": prompt["model"]})
            if self._rewarm in self._owner.after_visit:
                await self._warmed.wait()
        finally:
            if not self._warmed.is_set():
                await self.say({"cancel": True})


def is_ready_for(prompt: Json, facts: Facts, visited: dict[str, str]) -> bool:
    """Whether the visit pushed it out, and sending it again would neither load a model nor keep one."""
    if facts.residents is None:
        return facts.last_slot is not None and facts.loaded is not False
    model = prompt["model"] or ""
    if not (resident := facts.residents.get(visited.get(model) or visited.get(ollama_name(model), ""))):
        return False
    return prompt["window"] == resident.window and not 0 < resident.expires < time.time() + _ABOUT_TO_EXPIRE_S
