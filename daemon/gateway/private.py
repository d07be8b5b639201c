"""A gateway for one task of a user's agent. It runs inside the daemon, which must approve each call."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import h11

from soakd.daemon.execution.agent_calls import AgentCalls, Allowance
from soakd.daemon.gateway.exchange import Refusal, Watch
from soakd.daemon.gateway.listener import Listener
from soakd.daemon.gateway.metering import unmetered_part, unmetered_route, worst_case
from soakd.daemon.gateway.model_call import CallsInFlight, ModelCall
from soakd.daemon.gateway.relay import MAX_HELD_BYTES
from soakd.daemon.gateway.request_reader import parsed
from soakd.daemon.gateway.routes import Route, route_of
from soakd.daemon.gateway.settings import listen_on
from soakd.daemon.gateway.upstream import Upstream
from soakd.daemon.workloads.base import Ungraded

_PAYMENT_REQUIRED = 402  # which no SDK retries
_BYTES_A_TOKEN = 4
_CONTROL_PIECES = 8


class _ApprovedCall:
    def __init__(self, route: Route, flight: CallsInFlight, calls: AgentCalls) -> None:
        self.call = ModelCall(
            route, flight, on_began=lambda _: None, on_read=self._read, on_ended=self._ended
        )
        self._calls = calls
        self._body: bytes | bytearray = b""
        self._allowance: Allowance | None = None

    def _read(self, call: ModelCall, body: bytes | bytearray | None) -> None:
        self._body = body or b""

    async def approve(self) -> Refusal | bytes | None:
        call, calls, route = self.call, self._calls, self.call.route
        call.read_request()
        body, self._body = self._body, b""
        try:
            if not calls.has_budget:
                self._allowance = await calls.admit(None)
                return None
            if part := unmetered_part(request := parsed(body), body, call.asked):
                raise calls.refuse_unmetered(part)
            self._allowance = await calls.admit(worst_case(route, request, body, call.asked))
        except Ungraded as refusal:
            return Refusal(_PAYMENT_REQUIRED, str(refusal))
        if not (cap := self._allowance.imposed_cap):
            return None
        route.cap(request, cap, calls.cap_key if calls.cap_key in route.cap_keys else None)
        return json.dumps(request).encode()

    def is_past_its_cap(self) -> bool:
        """Not every server keeps to it."""
        most = self._allowance.output_tokens if self._allowance else None
        return most is not None and self.call.pieces > most + _CONTROL_PIECES

    def _ended(self, call: ModelCall) -> None:
        if self._allowance:
            likely = call.asked.most_tokens // _BYTES_A_TOKEN, call.reply.characters // _BYTES_A_TOKEN
            self._calls.keep(
                call.row,
                self._allowance,
                likely_tokens=likely,
                written_1h=call.reply.cache_written_1h_tokens,
                generates=bool(call.route.read),
                was_cut=self.is_past_its_cap(),
            )


@asynccontextmanager
async def private_gateway(url: str, calls: AgentCalls) -> AsyncIterator[str]:
    flight = CallsInFlight("", MAX_HELD_BYTES)

    def watch(request: h11.Request) -> Watch | Refusal | None:
        if route := route_of(request.method, request.target):
            approved = _ApprovedCall(route, flight, calls)
            return Watch(approved.call, approved.approve, approved.is_past_its_cap)
        if calls.has_budget and (what := unmetered_route(request)):
            return Refusal(_PAYMENT_REQUIRED, str(calls.refuse_unmetered(what)))
        return None

    listener = Listener(Upstream(url), watch)
    await listener.start(listening := listen_on("127.0.0.1", 0))
    try:
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
    finally:
        listener.close()
