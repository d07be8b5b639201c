"""Runs uvicorn inside the caller's event loop."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from uvicorn.config import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import Server

from soakd.daemon.gateway.settings import address_text
from soakd.daemon.runtime.web.site import Site

MAX_CLIENTS = 32


def url_of(listening: socket.socket) -> str:
    return f"http://{address_text(*listening.getsockname()[:2])}"


@asynccontextmanager
async def serving(site: Site, listening: socket.socket) -> AsyncIterator[None]:
    clients: list[asyncio.Transport] = []

    class Bounded(H11Protocol):
        def connection_made(self, transport: Any) -> None:
            """Slow clients cannot keep a scrape out: past the limit, the oldest is dropped."""
            super().connection_made(transport)
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            clients[:] = [*(client for client in clients if not client.is_closing()), transport]
            if len(clients) > MAX_CLIENTS:
                clients.pop(0).abort()

    logging.getLogger("uvicorn").setLevel(logging.CRITICAL)  # a bad request is no fault of soakd's
    config = Config(
        site,
        http=Bounded,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        backlog=MAX_CLIENTS * 8,
    )
    config.load()
    # Not `serve`, whose loop wakes ten times a second, and which takes over the signals.
    server = Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listening])
    try:
        yield
    finally:
        for each in server.servers:
            each.close()
        for client in clients:
            client.abort()
        for task in server.server_state.tasks:
            task.cancel()
