"""The one server that a gateway passes requests to."""

import asyncio
import asyncio.sslproto
import ssl
from collections.abc import Callable
from functools import cache
from urllib.parse import urlsplit

import h11

_CONNECT_LIMIT_S = 15
_TLS_BUFFER_BYTES = 32 * 1024
_FOR_THIS_HOP = frozenset(
    (b"host", b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection")
)
# Each client has a connection of its own to the server, so these hold for that one too.
_FOR_BOTH_HOPS = frozenset((b"close", b"keep-alive", b"upgrade", b"http2-settings", b"te"))
_FRAMING = frozenset((b"content-length", b"transfer-encoding"))
_OF_THE_OLD_BODY = _FRAMING | {b"content-encoding", b"expect", b"upgrade"}


@cache
def _tls() -> ssl.SSLContext:
    # asyncio has no setting for this buffer, and its own size would cost 200 streams 50 MiB.
    asyncio.sslproto.SSLProtocol.max_size = _TLS_BUFFER_BYTES
    return ssl.create_default_context()


class Upstream:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.url, self.is_encrypted = url, parts.scheme == "https"
        self._tls = _tls() if self.is_encrypted else None
        self._address = parts.hostname or "", parts.port or (443 if self._tls else 80)
        self._host_line = b"Host: %s\r\n" % parts.netloc.encode()
        self._prefix = parts.path.encode()

    async def connect(self, protocol: Callable[[], asyncio.Protocol]) -> None:
        async with asyncio.timeout(_CONNECT_LIMIT_S):
            await asyncio.get_running_loop().create_connection(protocol, *self._address, ssl=self._tls)

    def head(self, request: h11.Request, *, last: bool = False, new_length: int | None = None) -> bytes:
        """As sent, but for the headers that are meant for the gateway. `last` asks the server to close."""
        options = [
            option.strip()
            for name, value in request.headers
            if name == b"connection"
            for option in value.split(b",")
        ]
        dropped = _FOR_THIS_HOP | ({option.lower() for option in options} - _FOR_BOTH_HOPS - _FRAMING)
        options = [b"close"] if last else [option for option in options if option.lower() in _FOR_BOTH_HOPS]
        added = [(b"Connection", b", ".join(options))] if options else []
        if new_length is not None:
            dropped |= _OF_THE_OLD_BODY
            added.append((b"Content-Length", b"%d" % new_length))
        kept = [pair for pair in request.headers.raw_items() if pair[0].lower() not in dropped]
        return b"%s %s HTTP/%s\r\n%s%s\r\n" % (
            request.method,
            self._under_root(request.target),
            request.http_version,
            self._host_line,
            b"".join(b"%s: %s\r\n" % pair for pair in (*kept, *added)),
        )

    def _under_root(self, target: bytes) -> bytes:
        """Its client may repeat the root's path, or the /api that ends it."""
        if not target.startswith(b"/") or target.startswith(self._prefix + b"/"):
            return target
        return (self._prefix.removesuffix(b"/api") if target.startswith(b"/api/") else self._prefix) + target
