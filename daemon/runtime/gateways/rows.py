"""Stores a gateway's rows once each, with what only the daemon knows: their tier, cost and causes."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import anyio
from pydantic import TypeAdapter, ValidationError

from soakd.common.formatting import count
from soakd.common.wait_causes import HOSTED, LLAMA_SERVER, OLLAMA
from soakd.daemon.config.tier import Price
from soakd.daemon.execution.cost import counted_usd, energy_cost, tokens_usd
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.sharing.owner import Owner, server_key
from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.providers.addresses import is_private
from soakd.daemon.providers.servers.ollama import ollama_name
from soakd.daemon.runtime.current_plan import CurrentPlan
from soakd.daemon.runtime.gateways.clients import ClientNames
from soakd.daemon.runtime.gateways.splitting import Surroundings, WaitSplitter
from soakd.daemon.runtime.gateways.stalls import StallWatch
from soakd.storage import waits
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Json, State, Traffic, plain_model

_STALLS_PREFIX, _CLIENTS_PREFIX, _LAST_ID_KEY = "gateway_stalls/", "gateway_clients/", "traffic_id"
_STORED_PREFIX = "gateway_rows/"
_RETRY_S = 3
_MOST_PROCESSES = 16
_COLUMNS = [field.name for field in dataclasses.fields(Traffic)]


def tier_speeds(current: CurrentPlan) -> dict[str, Speed]:
    return {name: tier.speed for name, tier in current.tiers.in_use.items()} if current.tiers else {}


class GatewayMemory:
    """What the daemon has learnt from one gateway's calls, whichever of its processes they passed."""

    def __init__(self, name: str, recorder: Recorder) -> None:
        self._name = name
        self.stalls = StallWatch(recorder.state(f"{_STALLS_PREFIX}{name}"))
        self.clients = ClientNames(recorder.state(f"{_CLIENTS_PREFIX}{name}"))
        self.splitter = WaitSplitter()
        self.product: str | None = recorder.state(f"{waits.SERVER_PREFIX}{name}").get("product")

    def states(self) -> list[State]:
        return [
            State(key=f"{_STALLS_PREFIX}{self._name}", value=self.stalls.as_saved()),
            State(key=f"{_CLIENTS_PREFIX}{self._name}", value=dict(self.clients.known)),
            State(
                key=f"{waits.SERVER_PREFIX}{self._name}",
                value={"product": self.product} if self.product else {},
            ),
        ]


class RowStore:
    """For one process of a gateway. Two overlap while one replaces the other, and each numbers its rows."""

    def __init__(
        self, hello: Json, current: CurrentPlan, recorder: Recorder, memory: GatewayMemory, owner: Owner
    ) -> None:
        self.name, self.run, self.memory, self._owner = hello["hello"], hello["run"], memory, owner
        self._is_hosted = not is_private(urlsplit(hello["url"]).hostname or "")
        self.announced: int = hello.get("row", 0)  # the number of the last row that it has made
        self._columns, self._server = hello["columns"], server_key(hello["url"])
        self._current, self._recorder = current, recorder
        self._adapter = TypeAdapter(SeenCall)

    async def store(
        self, first: int, batch: list[list[object]], fill_in: Callable[[int, SeenCall], None] | None = None
    ) -> int:
        """Returns the number of the last, once all are on disk. Until then they wait in the gateway."""
        recorder, key, last = self._recorder, f"{_STORED_PREFIX}{self.name}", first + len(batch) - 1
        await self._until_writable()
        saved = recorder.state(key)
        numbers = dict(saved.get("runs") or ({saved["run"]: saved["number"]} if saved else {}))
        stored, rows = numbers.pop(self.run, 0), []
        for number, values in enumerate(batch, first):
            if number > stored and (call := self.read(dict(zip(self._columns, values, strict=False)))):
                if fill_in:
                    fill_in(number, call)
                rows.append(self._row(call))
        if (lost := last - stored - len(rows)) > 0:
            message = f"The figures of {count(lost, 'call')} were lost before they could be stored."
            recorder.event(EventKind.TRAFFIC_LOST, self.name, message, calls=lost)
        numbers = dict([*numbers.items(), (self.run, max(stored, last))][-_MOST_PROCESSES:])
        last_id = recorder.state(_LAST_ID_KEY).get("id", 0)
        for row in rows:
            row.id = last_id = last_id + 1
        saved_id = State(key=_LAST_ID_KEY, value={"id": last_id})
        recorder.add(*rows, State(key=key, value={"runs": numbers}), saved_id, *self.memory.states())
        await self._until_writable()
        return last

    async def count_unsent(self) -> None:
        """For a process that has ended."""
        await self.store(self.announced + 1, [])

    async def _until_writable(self) -> None:
        while not await self._recorder.commit():
            await anyio.sleep(_RETRY_S)

    def read(self, named: Json) -> SeenCall | None:
        with suppress(ValidationError):
            call = self._adapter.validate_python(named)
            call.model, call.tier = call.model and plain_model(call.model), self._tier_of(call)
            return call
        return None

    def _row(self, call: SeenCall) -> Traffic:
        call.model = call.model and plain_model(call.model)
        price = self._current.plan.config.tiers[call.tier].price if call.tier else None
        call.cost_usd = cost_usd(price, call)
        if call.tier:
            tier = self._current.tiers and self._current.tiers.in_use.get(call.tier)
            call.context_tokens = call.context_tokens or (tier.server.facts.context_tokens if tier else None)
        memory, speeds = self.memory, tier_speeds(self._current)
        memory.product = self._product(call) or memory.product
        memory.clients.name(call)
        memory.stalls.hear(call, speeds)
        memory.splitter.hear(
            call,
            Surroundings(
                is_hosted=self._is_hosted,
                tiers_speed=speeds.get(call.tier or "", Speed()),
                visits=self._owner.visits,
                waste_usd=partial(_waste_usd, price),
            ),
        )
        return Traffic(**{name: getattr(call, name) for name in _COLUMNS})

    def _product(self, call: SeenCall) -> str | None:
        if self._is_hosted:
            return HOSTED
        if call.loaded_until or call.server_wait_s is not None:
            return OLLAMA
        return LLAMA_SERVER if call.server_prefill_s is not None else None

    def _tier_of(self, row: Traffic) -> str | None:
        """A server may answer to any name, so the model that it served counts too."""
        names = {ollama_name(name) for name in (row.model, row.served_model) if name}
        in_use = self._current.tiers.in_use if self._current.tiers else {}
        tiers = self._current.plan.config.tiers
        for name in sorted(tiers, key=lambda name: name not in in_use):
            if not tiers[name].embedded and server_key(tiers[name].base_url) == self._server:
                served = in_use[name].served_model if name in in_use else None
                if ollama_name(tiers[name].model) in names or (served and served == row.served_model):
                    return name
        return None


def cost_usd(price: Price | None, row: SeenCall) -> float | None:
    if not price:
        return None
    if price.per_kwh is not None:
        # The time behind another call is in that one's cost.
        cost = None if row.total_s is None else energy_cost(price, max(0, row.total_s - row.ahead_s), None)
        return cost.usd if cost else None
    if row.prompt_tokens is None or row.output_tokens is None:
        return None
    in_cache = row.cached_tokens, row.cache_written_tokens, row.cache_written_1h_tokens
    return counted_usd(price, row.prompt_tokens, row.output_tokens, *in_cache)


def _waste_usd(price: Price | None, seconds: float, tokens: float) -> float | None:
    """Of reading tokens again, and not from a cache."""
    if not price:
        return None
    energy = energy_cost(price, seconds, None)
    return (
        energy.usd
        if energy
        else tokens_usd(price, tokens, 0) - tokens_usd(price, 0, 0, cached=tokens) or None
    )
