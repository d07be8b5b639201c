"""Stores a gateway's rows once each, with what only the daemon knows: their tier, window and cost."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress

import anyio
from pydantic import TypeAdapter, ValidationError

from soakd.common.formatting import count
from soakd.daemon.execution.cost import counted_usd, energy_cost
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.sharing.owner import server_key
from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.providers.servers.ollama import ollama_name
from soakd.daemon.runtime.current_plan import CurrentPlan
from soakd.daemon.runtime.gateways.stalls import StallWatch
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Json, State, Traffic
from soakd.storage.traffic import plain_model

STALLS_PREFIX = "gateway_stalls/"
_STORED_PREFIX = "gateway_rows/"
_RETRY_S = 3
_MOST_PROCESSES = 16
_COLUMNS = [field.name for field in dataclasses.fields(Traffic)]


def tier_speeds(current: CurrentPlan) -> dict[str, Speed]:
    return {name: tier.speed for name, tier in current.tiers.in_use.items()} if current.tiers else {}


class RowStore:
    """For one process of a gateway. Two overlap while one replaces the other, and each numbers its rows."""

    def __init__(self, hello: Json, current: CurrentPlan, recorder: Recorder, stalls: StallWatch) -> None:
        self.name, self.run, self.stalls = hello["hello"], hello["run"], stalls
        self.announced: int = hello.get("row", 0)  # the number of the last row that it has made
        self._columns, self._server = hello["columns"], server_key(hello["url"])
        self._current, self._recorder = current, recorder
        self._adapter = TypeAdapter(SeenCall)

    async def store(
        self, first: int, batch: list[list[object]], fill_in: Callable[[int, Traffic], None] | None = None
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
        recorder.add(
            *rows,
            State(key=key, value={"runs": numbers}),
            State(key=f"{STALLS_PREFIX}{self.name}", value=self.stalls.as_saved()),
        )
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
        if call.tier:
            call.cost_usd = self._cost_usd(call.tier, call)
            tier = self._current.tiers and self._current.tiers.in_use.get(call.tier)
            call.context_tokens = call.context_tokens or (tier.server.facts.context_tokens if tier else None)
        self.stalls.hear(call, tier_speeds(self._current))
        return Traffic(**{name: getattr(call, name) for name in _COLUMNS})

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

    def _cost_usd(self, tier: str, row: SeenCall) -> float | None:
        if not (price := self._current.plan.config.tiers[tier].price):
            return None
        if price.per_kwh is not None:
            cost = None if row.total_s is None else energy_cost(price, row.total_s, None)
            return cost.usd if cost else None
        if row.prompt_tokens is None or row.output_tokens is None:
            return None
        in_cache = row.cached_tokens, row.cache_written_tokens, row.cache_written_1h_tokens
        return counted_usd(price, row.prompt_tokens, row.output_tokens, *in_cache)
