"""Accepts clients, keeps their number bounded, and lets their calls finish before it stops."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress

import h11

from soakd.common.units import MINUTE
from soakd.daemon.gateway.exchange import Refusal, Watch
from soakd.daemon.gateway.host_check import is_own_name
from soakd.daemon.gateway.relay import Relay
from soakd.daemon.gateway.settings import BACKLOG
from soakd.daemon.gateway.upstream import Upstream

MAX_CLIENTS = 1000
DRAIN_LIMIT_S = 10 * MINUTE
_WAIT_FOR_A_LULL_S = 5 * MINUTE
_IDLE_S = 0.5  # an agent's next call often follows at once, and would meet a closing connection
_CHECK_S = 0.05
_FOREIGN_HOST = Refusal(403, "call it by a local name or address, or by the host of `page_url`.")


class Listener:
    def __init__(self, upstream: Upstream, watch: Callable[[h11.Request], Watch | Refusal | None]) -> None:
        self.upstream, self.draining = upstream, False
        self.page_url: str | None = None
        self._watch = watch
        self._relays: set[Relay] = set()
        self._lull = asyncio.Event()
        self._server: asyncio.Server

    async def start(self, listening: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(lambda: Relay(self), sock=listening, backlog=BACKLOG)

    def watch(self, request: h11.Request) -> Watch | Refusal | None:
        host = dict(request.headers).get(b"host", b"localhost").decode("latin-1")
        return self._watch(request) if is_own_name(host, self.page_url) else _FOREIGN_HOST

    def opened(self, relay: Relay) -> Refusal | None:
        if len(self._relays) >= MAX_CLIENTS:
            if not (idle := [each for each in self._relays if not each.is_busy]):
                return Refusal(503, f"it has reached its limit of {MAX_CLIENTS} calls at once.")
            self._relays.remove(oldest := min(idle, key=lambda each: each.last_active))
            oldest.close()
        self._relays.add(relay)
        return None

    def changed(self, relay: Relay, *, closed: bool) -> None:
        if closed:
            self._relays.discard(relay)
        if self.draining and not self._is_busy():
            self._lull.set()

    def _is_busy(self) -> bool:
        return any(relay.is_busy for relay in self._relays)

    async def drain(self, *, successor_waits: bool) -> None:
        """A successor that starts only after this process ends would leave new calls waiting meanwhile."""
        self.draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_LIMIT_S):
                if successor_waits and self._is_busy():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._lull.wait(), _WAIT_FOR_A_LULL_S)
                await self._stop_accepting()
                while self._relays:
                    for relay in list(self._relays):
                        if not relay.is_busy and time.monotonic() - relay.last_active > _IDLE_S:
                            relay.close()
                    await asyncio.sleep(_CHECK_S)
        self.close()

    async def _stop_accepting(self) -> None:
        # asyncio drops a connection that it has accepted and not yet set up, if its server closes.
        for listening in self._server.sockets:
            asyncio.get_running_loop().remove_reader(listening.fileno())
        await asyncio.sleep(_CHECK_S)
        self._server.close()

    def close(self) -> None:
        self._server.close()
        for relay in list(self._relays):
            relay.close()
