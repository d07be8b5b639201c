"""A request's body as it passes. An encoded image is read as its checksum, so that it need not be held."""

import string
import zlib

from soakd.common.units import MIB

MAX_READ_BYTES = 32 * MIB
MAX_TEXT_BYTES = 8 * MIB  # far more than any model's window
_OF_BASE64 = (string.ascii_letters + string.digits + "+/").encode()
_AS_RUNS = bytes(ord("a" if byte in _OF_BASE64 else " ") for byte in range(256))
_SHORTEST_FILE = b"a" * 4096
_KEPT_OF_A_FILE = 8  # its first bytes may end an escape, such as \u00e9


class RequestBody:
    def __init__(self, kept_bytes: int) -> None:
        """One of up to `kept_bytes` is also kept as it was sent."""
        self.as_sent: bytearray | None = bytearray()
        self.files = 0
        self.is_whole = True
        self._kept_bytes, self._length = kept_bytes, 0
        self._text, self._undecided = bytearray(), b""
        self._checksum: int | None = None  # within a file

    @property
    def held_bytes(self) -> int:
        return len(self._text) + len(self.as_sent or b"")

    def add(self, data: bytes, *, has_room: bool = True) -> None:
        self._length += len(data)
        self.is_whole &= has_room and self._length <= MAX_READ_BYTES and len(self._text) <= MAX_TEXT_BYTES
        if self.as_sent is not None and self.is_whole and self._length <= self._kept_bytes:
            self.as_sent += data
            return
        earlier, self.as_sent = self.as_sent, None
        self._take(bytes(earlier or b""))
        if self.is_whole:
            self._take(data)

    def text(self) -> bytearray:
        """Once all of it has been added."""
        self._take(bytes(self.as_sent or b""))
        return self._text + self._undecided

    def _take(self, data: bytes) -> None:
        data, at = self._undecided + data, 0
        runs, self._undecided = data.translate(_AS_RUNS), b""
        while at < len(data):
            if self._checksum is not None:
                end = runs.find(b" ", at)
                self._checksum = zlib.crc32(data[at:end] if end >= 0 else data[at:], self._checksum)
                if end < 0:
                    return
                self._text += b"%08x" % self._checksum
                self._checksum, at = None, end
            elif (start := runs.find(_SHORTEST_FILE, at)) >= 0:
                self._text += data[at : start + _KEPT_OF_A_FILE]
                self.files, self._checksum, at = self.files + 1, 0, start
            else:
                last_run = max(at, runs.rfind(b" ") + 1)  # which may go on to be a file
                self._text += data[at:last_run]
                self._undecided = data[last_run:]
                return
