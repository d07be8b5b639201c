"""The owner's last prompt, held in memory only, and sent again for one token to put it back in the cache."""

import asyncio
import json
import time
from dataclasses import dataclass
from typing import cast

import h11

from soakd.daemon.gateway.exchange import Exchange, Watch
from soakd.daemon.gateway.model_call import CallsInFlight, ModelCall
from soakd.daemon.gateway.routes import Route
from soakd.daemon.gateway.upstream import Upstream
from soakd.storage.records import CANCELLED, Json


@dataclass(frozen=True)
class KeptRequest:
    route: Route
    head: h11.Request
    body: bytes | bytearray
    model: str | None
    window: int | None

    def for_one_token(self, upstream: Upstream) -> bytes:
        request: Json = json.loads(self.body)
        self.route.cap(request, 1)
        request["stream"] = True  # so that it can be ended, should the server not keep to the cap
        request.pop("keep_alive", None)  # the loaded model keeps the one that it has
        body = json.dumps(request).encode()
        return upstream.head(self.head, last=True, new_length=len(body)) + body


class LastPrompt:
    def __init__(self) -> None:
        self.kept: KeptRequest | None = None
        self._latest: tuple[ModelCall, KeptRequest | None] | None = None

    def offer(self, call: ModelCall, body: bytes | bytearray | None) -> None:
        """It is kept only if the server turns out to have read it."""
        if not call.route.is_chat:
            return
        if body is None:
            self._latest = call, None
        elif call.asked.words:  # else it only loads or unloads a model
            self._latest = (
                call,
                KeptRequest(call.route, call.request, body, call.asked.model, call.asked.window),
            )

    def settle(self, call: ModelCall) -> bool:
        """Whether `kept` was replaced."""
        if not self._latest or self._latest[0] is not call:
            return False
        (_, offered), self._latest = self._latest, None
        if was_read := call.row.status == 200 and call.row.error in (None, CANCELLED):
            self.kept = offered
        return was_read


class _Rewarming(asyncio.Protocol):
    def __init__(self, kept: KeptRequest, sending: bytes) -> None:
        self.transport: asyncio.Transport | None = None
        self.over = asyncio.Event()
        self.call = ModelCall(
            kept.route,
            CallsInFlight(""),
            on_began=_nothing,
            on_read=_nothing,
            on_ended=lambda _: self.over.set(),
        )
        self._exchange, self._sending = Exchange(kept.head, Watch(self.call)), sending
        self.call.request_began(kept.head)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.write(self._sending)

    def data_received(self, data: bytes) -> None:
        if not self.over.is_set():
            self._exchange.read_response(data, time.monotonic())
        if self.call.pieces > 1:
            self._exchange.end("unreadable", time.monotonic())

    def connection_lost(self, error: Exception | None) -> None:
        self._exchange.end("cut_stream", time.monotonic())


def _nothing(*_: object) -> None:
    pass


async def rewarm(kept: KeptRequest, upstream: Upstream) -> str | None:
    """The reason, if it failed."""
    rewarming = _Rewarming(kept, kept.for_one_token(upstream))
    try:
        await upstream.connect(lambda: rewarming)
        await rewarming.over.wait()
    except OSError:
        return "unreachable"
    finally:
        if rewarming.transport:
            rewarming.transport.abort()
    return rewarming.call.row.error
