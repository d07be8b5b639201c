"""Finds where one request's head and body end, and keeps the bytes as they were sent."""

from dataclasses import dataclass

import h11

from soakd.daemon.gateway.exchange import MAX_HEAD_BYTES

_AS_ASCII = bytes(byte if byte < 128 else ord("_") for byte in range(256))


@dataclass
class RequestPart:
    head: h11.Request | None = None
    framed: bytes = b""  # of the body, with any chunk sizes and trailers
    content: bytes = b""
    rest: bytes | None = None  # once the request is whole, what came after it


class RequestParser:
    def __init__(self) -> None:
        self._connection = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        self._first_line = bytearray()

    def feed(self, data: bytes) -> RequestPart:
        """Raises `h11.RemoteProtocolError`."""
        if not (data := self._hide_first_line(data)):
            return RequestPart()
        connection = self._connection
        part, pieces = RequestPart(framed=data if connection.their_state is h11.SEND_BODY else b""), []
        connection.receive_data(data)
        while part.rest is None and (event := connection.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Request):
                object.__setattr__(event, "target", bytes(self._first_line.split(b" ")[1]))
                part.head, part.framed = event, connection.trailing_data[0]
            elif isinstance(event, h11.Data):
                pieces.append(event.data)
            elif isinstance(event, h11.EndOfMessage):
                part.rest = connection.trailing_data[0]
                part.framed = part.framed[: len(part.framed) - len(part.rest)]
        part.content = b"".join(pieces)
        return part

    def _hide_first_line(self, data: bytes) -> bytes:
        """Servers take raw UTF-8 in a target, and blank lines before a request. h11 takes neither."""
        if self._first_line.endswith(b"\n"):
            return data
        start, newline, after = (data if self._first_line else data.lstrip(b"\r\n")).partition(b"\n")
        self._first_line += start + newline
        return start.translate(_AS_ASCII) + newline + after
