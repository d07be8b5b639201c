"""One request and its response, as whoever listens in on them is told of it."""

import json
import sys
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Literal, Protocol

import h11

MAX_HEAD_BYTES = 128 * 1024

Ending = Literal["finished", "cancelled", "cut_stream", "unreachable", "unreadable", "refused"]


@dataclass(frozen=True)
class Refusal:
    """An answer of the gateway's own, in a shape that every SDK shows."""

    status: int
    message: str

    def encode(self) -> bytes:
        body = json.dumps({"error": f"soakd's gateway: {self.message}"}).encode()
        return (
            b"HTTP/1.1 %d %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n"
            b"Connection: close\r\n\r\n%s"
            % (self.status, HTTPStatus(self.status).phrase.encode(), len(body), body)
        )


class Observer(Protocol):
    """It hears of bytes after they were passed on, so it delays nothing. Times are monotonic."""

    def request_began(self, request: h11.Request) -> None: ...

    def request_data(self, data: bytes) -> None: ...

    def request_ended(self) -> None: ...

    def request_sent(self, now: float) -> None: ...

    def response_began(self, response: h11.Response) -> None: ...

    def response_data(self, data: bytes, now: float) -> None: ...

    def held_up(self) -> None:
        """The client reads more slowly than the server writes."""

    def hung_up(self, now: float) -> None:
        """The client has closed its sending side. It may still be reading."""

    def ended(self, how: Ending, now: float) -> None: ...


@dataclass(frozen=True)
class Watch:
    observer: Observer
    # With this, the request is held until it is whole. It is then refused, given a new body, or passed on.
    approve: Callable[[], Awaitable[Refusal | bytes | None]] | None = None
    must_end: Callable[[], bool] = lambda: False


class Exchange:
    def __init__(self, request: h11.Request, watch: Watch | None) -> None:
        self.request, self.watch = request, watch
        self.answered = False  # some of the response has gone to the client
        self.switched = False  # to another protocol, such as WebSocket
        self._observer = watch.observer if watch else None
        self._responses: h11.Connection | None = None

    def tell(self, news: Callable[[Observer], None]) -> None:
        """A fault in listening must not reach the agent."""
        if not self._observer:
            return
        try:
            news(self._observer)
        except Exception as error:
            observer, self._observer = self._observer, None
            # Without the error's own text, which may quote a prompt.
            where = "".join(traceback.format_tb(error.__traceback__))
            print(f"A call could not be read ({type(error).__name__}):\n{where}", file=sys.stderr)
            try:
                observer.ended("unreadable", time.monotonic())
            except Exception:
                return

    def end(self, how: Ending, now: float) -> None:
        self.tell(lambda observer: observer.ended(how, now))
        self._observer = None

    def expect_response(self) -> h11.Connection:
        """Where a response ends depends on its request's method, and on whether that offered an upgrade."""
        if not self._responses:
            offers = [pair for pair in self.request.headers if pair[0] == b"upgrade"]
            self._responses = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
            self._responses.send(
                h11.Request(method=self.request.method, target=b"/", headers=[(b"host", b"-"), *offers])
            )
            self._responses.send(h11.EndOfMessage())
        return self._responses

    def read_response(self, data: bytes, now: float) -> bytes | None:
        """Once it has ended, the bytes that came after it. No data means that the server has closed."""
        responses = self.expect_response()
        self.answered = self.answered or bool(data)
        responses.receive_data(data)
        try:
            while (event := responses.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Data):
                    self._response_data(bytes(event.data), now)
                elif isinstance(event, h11.Response):
                    self._response_began(event)
                elif not isinstance(event, h11.InformationalResponse):
                    self.switched = responses.their_state is h11.SWITCHED_PROTOCOL
                    self.end("finished", now)
                    return responses.trailing_data[0]
        except h11.RemoteProtocolError:
            self.end("unreadable" if data else "cut_stream", now)
            return b""
        return None

    def _response_began(self, response: h11.Response) -> None:
        self.tell(lambda observer: observer.response_began(response))

    def _response_data(self, data: bytes, now: float) -> None:
        self.tell(lambda observer: observer.response_data(data, now))
