"""Hands the owner's calls to a running `soakd capture`, by way of the daemon. Nothing waits for it.

Each capture has a connection of its own to the daemon's socket, and ends when that closes. The gateway says
`capturing`, and the daemon answers. Then come `began`, each `call`, and counts of those that were `left_out`.
"""

import asyncio
import base64
import json
from collections import Counter
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from soakd.common.units import MIB
from soakd.daemon.gateway.model_call import ModelCall
from soakd.daemon.support.unix_sockets import short_address
from soakd.storage.records import MODELS_MISTAKES

_MOST_UNSENT_BYTES = 8 * MIB
_MOST_HELD_CALLS = 16
_KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key")
_SHORTEST_KEY = 16  # a shorter one stands in for a key, and may be an ordinary word


class CaptureFeed:
    def __init__(self, link: str) -> None:
        self._link = Path(link)
        # Each with the calls that it has not been told were left out, by reason.
        self._readers: dict[asyncio.StreamWriter, Counter[str]] = {}
        self._bodies = WeakKeyDictionary[ModelCall, bytes | bytearray | str]()  # or why there is none
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, token: str) -> None:
        self._tasks.add(task := asyncio.create_task(self._serve(token)))
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, token: str) -> None:
        with suppress(OSError):
            with short_address(self._link) as address:
                reader, writer = await asyncio.open_unix_connection(address)
            try:
                writer.write(json.dumps({"capturing": token}).encode() + b"\n")
                if await reader.readline():
                    self._readers[writer] = Counter()
                    writer.write(b'{"began": true}\n')
                    await reader.read()
            finally:
                self._readers.pop(writer, None)
                writer.transport.abort()

    def read(self, call: ModelCall, body: bytes | bytearray | None) -> None:
        if self._readers and call.route.is_chat and call.asked.words != 0:  # else it only loads a model
            is_crowded = len(self._bodies) >= _MOST_HELD_CALLS
            self._bodies[call] = "behind" if is_crowded else body or "too_large"

    def ended(self, call: ModelCall) -> None:
        if (body := self._bodies.pop(call, None)) is None:
            return
        if call.row.error not in (None, *MODELS_MISTAKES) or not call.asked.is_understood:
            body = "too_large" if call.row.unread == "too_large" else "failed"
        line = b"" if isinstance(body, str) else _as_line(call, body)
        for writer, left_out in self._readers.items():
            has_room = writer.transport.get_write_buffer_size() < _MOST_UNSENT_BYTES
            if isinstance(body, str) or not has_room:
                left_out[body if isinstance(body, str) else "behind"] += 1
            if has_room and not writer.is_closing():
                writer.write(b'%s{"left_out": %s}\n' % (line, json.dumps(left_out).encode()))
                left_out.clear()


def _as_line(call: ModelCall, body: bytes | bytearray) -> bytes:
    row, reply = call.row, call.reply
    facts = {
        name: getattr(row, name)
        for name in ("ts", "gateway", "route", "client", "model", "kind", "conversation", "flaw")
    } | {
        "may_be_silent": call.asked.may_be_silent,
        "text": reply.text,
        "tool_calls": [[each.id, each.name, each.arguments] for each in reply.tool_calls],
        "prompt_tokens": row.prompt_tokens,
        "output_tokens": row.output_tokens,
    }
    head = json.dumps(facts).encode()
    for name, value in call.request.headers:  # an agent may have read its own config
        if name in _KEY_HEADERS and len(key := value.rpartition(b" ")[2]) >= _SHORTEST_KEY:
            head, body = head.replace(key, b"[key]"), body.replace(key, b"[key]")
    return b'{"call": %s, "request": "%s"}\n' % (head, base64.b64encode(body))
