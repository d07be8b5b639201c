"""Sockets in memory: the line between the gateway and the daemon, and HTTP to the simulated servers."""

import asyncio
import contextvars
import json
from pathlib import Path
from types import SimpleNamespace

import anyio
import httpx

from tests.month.loop import current


class _End:
    """One end of a connection, as both AnyIO and asyncio expect it."""

    def __init__(self):
        self.incoming, self.other, self._is_closed = asyncio.StreamReader(), None, False
        self.transport = SimpleNamespace(abort=self.close, get_write_buffer_size=lambda: 0)

    def close(self):
        for end in (self, self.other):
            end._is_closed = True
            end.incoming.feed_eof()

    def is_closing(self):
        return self._is_closed

    def write(self, data):
        if not self._is_closed:
            self.other.incoming.feed_data(data)

    async def send(self, data):
        if self._is_closed:
            raise anyio.BrokenResourceError
        self.write(data)

    async def receive(self, max_bytes=65536):
        if not (data := await self.incoming.read(max_bytes)):
            raise anyio.EndOfStream
        return data

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self.close()


class _Listener:
    def __init__(self):
        self.waiting, self.is_open, self.accepted = asyncio.Queue(), True, []

    def close(self):
        self.is_open = False
        for end in self.accepted:
            end.close()

    async def serve(self, handler):
        async with anyio.create_task_group() as group:
            while True:
                group.start_soon(handler, await self.waiting.get())

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self.close()


class UnixSockets:
    def __init__(self):
        self._listeners = {}

    async def listen(self, address, **_):
        listener = self._listeners[Path(address).name] = _Listener()
        current().closed_by_the_kernel.append(listener.close)
        return listener

    async def connect(self, address):
        if not (listener := self._listeners.get(Path(address).name)) or not listener.is_open:
            raise ConnectionRefusedError
        ours, theirs = _End(), _End()
        ours.other, theirs.other = theirs, ours
        listener.accepted.append(theirs)
        listener.waiting.put_nowait(theirs)
        current().closed_by_the_kernel.append(ours.close)
        return ours.incoming, ours


class Response:
    """A server's side of one request. It is worked on in a task of its own, until the client hangs up."""

    def __init__(self, work):
        self._parts = asyncio.Queue()
        self._task = asyncio.get_running_loop().create_task(work(self), context=contextvars.Context())
        self._task.add_done_callback(self._end)
        self._process = current()
        if self._process:
            self._process.closed_by_the_kernel.append(self.hang_up)

    def _end(self, task):
        self._parts.put_nowait(None)
        if not task.cancelled():
            task.result()

    def send(self, part):
        """First the status, and then bytes."""
        self._parts.put_nowait(part)

    async def receive(self):
        """None at the end."""
        return await self._parts.get()

    def hang_up(self):
        self._task.cancel()
        if self._process and self.hang_up in self._process.closed_by_the_kernel:
            self._process.closed_by_the_kernel.remove(self.hang_up)


class _Body(httpx.AsyncByteStream):
    def __init__(self, response):
        self._response = response

    async def __aiter__(self):
        while (part := await self._response.receive()) is not None:
            yield part

    async def aclose(self):
        self._response.hang_up()


class Transport(httpx.AsyncBaseTransport):
    def __init__(self, servers):
        self._servers = servers  # by host

    async def handle_async_request(self, request):
        server, path = self._servers[request.url.host], request.url.path
        if not server.is_up:
            raise httpx.ConnectError("Connection refused")
        if trace := request.extensions.get("trace"):
            for step in ("connect_tcp.started", "send_request_headers.started", "send_request_body.complete"):
                await trace(step, {})
        response = server.call(path, json.loads(request.content))
        try:
            if (status := await response.receive()) is None:
                raise httpx.RemoteProtocolError("Server disconnected without sending a response.")
        except BaseException:
            response.hang_up()
            raise
        return httpx.Response(status, stream=_Body(response))
