"""Joins a `soakd capture` on the control socket to its gateway. The daemon passes the text on unread."""

import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

import anyio
from anyio.abc import ByteStream

from soakd.common.errors import SoakdError
from soakd.daemon.runtime.gateways.line import HUNG_UP
from soakd.storage.records import Json

_ANSWER_WITHIN_S = 10
Send = Callable[[Json], Awaitable[None]]


@dataclass
class _Joining:
    gateway: str
    until: float
    feed: ByteStream | None = None
    joined: anyio.Event = field(default_factory=anyio.Event)
    over: anyio.Event = field(default_factory=anyio.Event)


class Captures:
    def __init__(self) -> None:
        self._by_token: dict[str, _Joining] = {}

    def running(self) -> list[Json]:
        return [{"gateway": x.gateway, "until": x.until} for x in self._by_token.values() if x.feed]

    async def relay(self, gateway: str, for_s: float, order: Send, tell: Send) -> None:
        """Until the command hangs up, its time is over, or the gateway's process ends."""
        token = secrets.token_hex(8)
        capture = self._by_token[token] = _Joining(gateway, time.time() + for_s)
        try:
            await order({"capture": token})
            began = time.perf_counter()
            while not capture.feed and time.perf_counter() - began < _ANSWER_WITHIN_S:
                with anyio.move_on_after(1):
                    await capture.joined.wait()
            if not capture.feed:
                raise SoakdError(f"The gateway {gateway} does not answer. If it is an older one, restart it.")
            with anyio.move_on_after(for_s), suppress(*HUNG_UP):
                await capture.feed.send(b"\n")
                async for data in capture.feed:
                    await tell({"data": data.decode("ascii")})
        finally:
            del self._by_token[token]
            capture.over.set()

    async def take(self, token: str, feed: ByteStream) -> None:
        """The gateway's end, for as long as it is needed."""
        if capture := self._by_token.get(token):
            capture.feed = feed
            capture.joined.set()
            await capture.over.wait()
