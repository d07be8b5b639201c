"""Undoes a body's Content-Encoding, so that it can be read. What passes stays as it is."""

import sys
import zlib
from collections.abc import Callable

# From the next bytes and a limit, to at most about that many plain ones.
_Step = Callable[[bytes, int], bytes]


def _zlib() -> _Step:
    return zlib.decompressobj(32 + zlib.MAX_WBITS).decompress  # which takes gzip too


def _brotli() -> _Step:
    import brotli

    decompressor = brotli.Decompressor()
    return lambda data, limit: decompressor.process(data, output_buffer_limit=limit)


def _zstd() -> _Step:
    if sys.version_info >= (3, 14):
        from compression.zstd import ZstdDecompressor
    else:
        from backports.zstd import ZstdDecompressor

    frame = ZstdDecompressor()

    def step(data: bytes, limit: int) -> bytes:
        nonlocal frame
        plain = bytearray()
        while data and len(plain) < limit:  # a stream may be one frame for each event
            plain += frame.decompress(data, limit - len(plain))
            data, frame = (frame.unused_data, ZstdDecompressor()) if frame.eof else (b"", frame)
        return bytes(plain)

    return step


_STEPS = {b"gzip": _zlib, b"x-gzip": _zlib, b"deflate": _zlib, b"br": _brotli, b"zstd": _zstd}


class Decoder:
    def __init__(self, encoding: bytes | None, limit: int) -> None:
        """One piece may grow to `limit` bytes."""
        names = [name.strip() for name in reversed((encoding or b"").lower().split(b","))]
        names = [name for name in names if name not in (b"", b"identity")]
        self._steps = [_STEPS[name]() for name in names] if _STEPS.keys() >= set(names) else None
        self._limit = limit

    def decode(self, data: bytes) -> bytes | None:
        """None from the first piece that cannot be read."""
        for step in self._steps or ():
            try:
                data = step(data, self._limit)
            except Exception:  # each library has errors of its own
                self._steps = None
            if self._steps is None or len(data) >= self._limit:
                self._steps = None
                break
        return None if self._steps is None else data
