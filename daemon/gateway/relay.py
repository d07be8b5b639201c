"""One client's connection, joined to one connection to the server for as long as both last.

The server's bytes go to the client as they are, before they are read. So keep-alive, trailers, upgrades
and a connection that breaks all look as they would without a gateway, and nothing is ever sent twice.
"""

import asyncio
import socket
import struct
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, cast

import h11

from soakd.common.units import MIB
from soakd.daemon.gateway.exchange import Ending, Exchange, Refusal, Watch
from soakd.daemon.gateway.request_parser import RequestParser
from soakd.daemon.gateway.upstream import Upstream

MAX_HELD_BYTES = 32 * MIB  # of a request that waits for approval
_MOST_PIPELINED = 64
_BUFFER_BYTES = 64 * 1024  # past it, the sender waits
_LINGER_S = 5
_HALF_CLOSE_S = 0.1  # a client that closes only its sending side does so right after its request
_PROBE_S = 1


class RelayGroup(Protocol):
    upstream: Upstream
    draining: bool

    def watch(self, request: h11.Request) -> Watch | Refusal | None: ...

    def opened(self, relay: "Relay") -> Refusal | None: ...

    def changed(self, relay: "Relay", *, closed: bool) -> None: ...


class Relay(asyncio.Protocol):
    def __init__(self, group: RelayGroup) -> None:
        self.last_active = time.monotonic()
        self._group = group
        self._client: asyncio.Transport
        self._server: asyncio.Transport | None = None
        self._parser = RequestParser()
        self._incoming: Exchange | None = None  # whose request is not whole yet
        self._exchanges: deque[Exchange] = deque()  # whose responses are not
        self._unread, self._unsent = b"", bytearray()
        self._held: bytearray | None = None  # a request that needs approval
        self._awaiting_send: list[Exchange] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._unreachable: Refusal | None = None
        self._linger: asyncio.TimerHandle | None = None
        self._heard_at = self.last_active
        self._dialled = self._tunnel = self._half_closed = self._given_up = self._closing = False

    @property
    def is_busy(self) -> bool:
        return bool((self._exchanges and not self._given_up) or self._client.get_write_buffer_size())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._client = _tuned(transport)
        if refusal := self._group.opened(self):
            self._refuse(refusal)

    def data_received(self, data: bytes) -> None:
        if self._closing:
            return
        self._heard_at = self.last_active = time.monotonic()
        if self._tunnel:
            self._unsent += data
            self._flush()
        else:
            self._unread += data
            self._read_requests()

    def eof_received(self) -> bool:
        """A client that has gone looks like one that only stopped sending, so the server decides."""
        now = time.monotonic()
        is_late = now - self._heard_at > _HALF_CLOSE_S
        can_be_told = not self._group.upstream.is_encrypted and self._held is None
        if self._closing or not (self._exchanges or self._tunnel) or (is_late and not can_be_told):
            return False
        self._half_closed = True
        for exchange in self._exchanges:
            exchange.tell(lambda observer: observer.hung_up(now))
        self._pass_on_eof()
        self._start(self._probe_client(is_late))
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self._let_go("cancelled")
        if self._linger:
            self._linger.cancel()
        self._group.changed(self, closed=True)

    def pause_writing(self) -> None:
        if self._server:
            self._server.pause_reading()
        for exchange in self._exchanges:
            exchange.tell(lambda observer: observer.held_up())

    def resume_writing(self) -> None:
        if self._server:
            self._server.resume_reading()

    def close(self) -> None:
        self._let_go("cancelled")
        self._client.abort()

    def _read_requests(self) -> None:
        try:
            while self._unread and not self._closing and (self._incoming or self._held is None):
                self._unread = self._read_request(self._unread)
        except h11.RemoteProtocolError as error:
            self._refuse(Refusal(error.error_status_hint, "that is not a well-formed HTTP/1 request."))
        if self._held is not None and len(self._held) + len(self._unread) > MAX_HELD_BYTES:
            self._refuse(
                Refusal(413, f"the request is larger than the limit of {MAX_HELD_BYTES // MIB} MiB.")
            )

    def _read_request(self, data: bytes) -> bytes:
        """Returns the bytes that belong to the next request."""
        part = self._parser.feed(data)
        if part.head:
            self._begin(part.head)
        if not (exchange := self._incoming):
            return b""
        (self._unsent if self._held is None else self._held).extend(part.framed)
        self._awaiting_send += [exchange] if part.rest is not None and self._held is None else []
        sent = self._write()
        if part.head:
            exchange.tell(lambda observer: observer.request_began(exchange.request))
        if part.content:
            exchange.tell(lambda observer: observer.request_data(part.content))
        if part.rest is not None:
            self._end_request(exchange)
        self._after_write(sent)
        return part.rest or b""

    def _begin(self, request: h11.Request) -> None:
        if len(self._exchanges) >= _MOST_PIPELINED:
            self.close()
        elif isinstance(watch := self._group.watch(request), Refusal):
            self._refuse(watch)
        else:
            is_last = self._group.draining and b"upgrade" not in dict(request.headers)
            head = self._group.upstream.head(request, last=is_last)
            self._incoming = Exchange(request, watch)
            self._exchanges.append(self._incoming)
            if watch and watch.approve:
                self._held = bytearray(head)
            else:
                self._unsent += head
                self._dial()

    def _end_request(self, exchange: Exchange) -> None:
        self._parser, self._incoming = RequestParser(), None
        exchange.tell(lambda observer: observer.request_ended())
        if self._unreachable:
            self._refuse(self._unreachable, "unreachable")
        elif self._held is not None:
            self._start(self._approve(exchange, self._held))

    def _dial(self) -> None:
        if not self._dialled:
            self._dialled = True
            self._start(self._connect())

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _approve(self, exchange: Exchange, held: bytearray) -> None:
        assert exchange.watch and exchange.watch.approve
        if isinstance(answer := await exchange.watch.approve(), Refusal):
            self._refuse(answer)
            return
        self._unsent += (
            self._group.upstream.head(exchange.request, new_length=len(answer)) + answer if answer else held
        )
        self._held = None
        self._awaiting_send.append(exchange)
        self._dial()
        self._read_requests()
        self._flush()

    async def _probe_client(self, is_late: bool) -> None:
        """One that has gone answers the next bytes, or in the end a keep-alive probe, with a reset."""
        if hasattr(socket, "TCP_KEEPIDLE"):
            for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
                _set(self._client, option, _LINGER_S, socket.IPPROTO_TCP)
        while not _was_reset(self._client):
            await asyncio.sleep(_PROBE_S)
            if is_late and (now := time.monotonic()) - self.last_active > _PROBE_S:
                self._given_up = True  # as far as its figures go. Bytes still pass
                for exchange in self._exchanges:
                    exchange.end("cancelled", now)
                self._group.changed(self, closed=False)
        self.close()

    async def _connect(self) -> None:
        try:
            await self._group.upstream.connect(partial(_ServerEnd, self))
        except OSError as error:
            cause = error.strerror or str(error) or "connecting timed out"
            self._unreachable = Refusal(502, f"cannot reach {self._group.upstream.url} ({cause}).")
            self._flush()
            if not self._incoming:  # else the rest of the request is read first, for the model's name
                self._refuse(self._unreachable, "unreachable")

    def _flush(self) -> None:
        self._after_write(self._write())
        self._pass_on_eof()

    def _write(self) -> float | None:
        """When the unsent bytes went, if they could."""
        if not self._server:
            return None
        unsent, self._unsent, now = self._unsent, bytearray(), time.monotonic()
        if unsent:
            self._server.write(unsent)
        return now

    def _after_write(self, sent: float | None) -> None:
        if sent is not None:
            for exchange in self._awaiting_send:
                exchange.tell(lambda observer: observer.request_sent(sent))
                exchange.expect_response()  # now, while the server thinks
            self._awaiting_send.clear()
        elif self._unreachable:
            self._unsent.clear()
            self._client.resume_reading()
        elif len(self._unsent) > _BUFFER_BYTES:
            self._client.pause_reading()

    def _pass_on_eof(self) -> None:
        if self._half_closed and self._held is None and self._server and self._server.can_write_eof():
            with suppress(OSError):
                self._server.write_eof()

    def server_connected(self, transport: asyncio.BaseTransport) -> None:
        self._server = _tuned(transport)
        if self._closing:
            self._server.abort()
        else:
            self._client.resume_reading()
            self._flush()

    def server_is_behind(self, behind: bool) -> None:
        if behind:
            self._client.pause_reading()
        else:
            self._client.resume_reading()

    def server_sent(self, data: bytes) -> None:
        if self._closing:
            return
        now = self.last_active = time.monotonic()
        self._client.write(data)
        if self._half_closed and _was_reset(self._client):
            self.close()
        while data and self._exchanges:
            exchange = self._exchanges[0]
            if (rest := exchange.read_response(data, now)) is None:
                if exchange.watch and exchange.watch.must_end():
                    self.close()
                return
            self._tunnel, data = self._exchanges.popleft().switched, rest
            self._group.changed(self, closed=False)
        if self._half_closed and self._group.upstream.is_encrypted and not self._exchanges:
            self.server_closed(None)  # as it would, had TLS a way to tell it

    def server_closed(self, error: Exception | None) -> None:
        if self._closing:
            return
        if self._exchanges and not error:
            self._exchanges[0].read_response(b"", time.monotonic())
        self._let_go("cut_stream")
        if error:
            # A reset, or a body that ends with the connection would look whole.
            _set(self._client, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self._client.close()
        else:
            self._hang_up()

    def _refuse(self, refusal: Refusal, how: Ending = "refused") -> None:
        if not any(exchange.answered for exchange in self._exchanges):
            self._client.write(refusal.encode())
        self._let_go(how)
        self._hang_up()

    def _hang_up(self) -> None:
        """Closing on a client that is still sending would reset the connection, and lose it the answer."""
        with suppress(OSError):
            self._client.write_eof()
        self._client.resume_reading()
        wait_s = 0 if self._half_closed else _LINGER_S
        self._linger = asyncio.get_running_loop().call_later(wait_s, self._client.close)

    def _let_go(self, how: Ending) -> None:
        self._closing = True
        if self._server:
            self._server.abort()
        for task in self._tasks:
            task.cancel()
        while self._exchanges:
            self._exchanges.popleft().end(how, time.monotonic())
        self._unread, self._unsent, self._held = b"", bytearray(), None
        self._incoming, self._awaiting_send = None, []
        self._group.changed(self, closed=False)


class _ServerEnd(asyncio.Protocol):
    def __init__(self, relay: Relay) -> None:
        self._relay = relay

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._relay.server_connected(transport)

    def data_received(self, data: bytes) -> None:
        self._relay.server_sent(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._relay.server_closed(error)

    def pause_writing(self) -> None:
        self._relay.server_is_behind(True)

    def resume_writing(self) -> None:
        self._relay.server_is_behind(False)


def _tuned(base: asyncio.BaseTransport) -> asyncio.Transport:
    transport = cast(asyncio.Transport, base)
    transport.set_write_buffer_limits(_BUFFER_BYTES)
    _set(transport, socket.SO_KEEPALIVE, 1)  # no stream is timed out, so a peer that vanished must show
    # asyncio leaves Nagle's delay on for a socket that it did not make itself.
    _set(transport, socket.TCP_NODELAY, 1, socket.IPPROTO_TCP)
    return transport


def _was_reset(transport: asyncio.Transport) -> bool:
    return transport.is_closing() or bool(
        transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    )


def _set(
    transport: asyncio.Transport, option: int, value: int | bytes, level: int = socket.SOL_SOCKET
) -> None:
    with suppress(OSError):
        transport.get_extra_info("socket").setsockopt(level, option, value)
