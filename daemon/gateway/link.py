"""The gateway's line to the daemon: lines of JSON over a Unix socket. Nothing ever waits for it.

The gateway sends `hello`, `began`, `ended`, `prompt`, `rows`, `warmed` and `alive`, and the daemon
`settings`, `stored`, `warm`, `cancel` and `capture`. Each side ignores what it does not know, since they are
upgraded at different moments. Rows that still wait when the gateway stops go to a file, as the same lines.
"""

import asyncio
import json
import os
import secrets
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields
from itertools import accumulate, islice, takewhile
from pathlib import Path

from soakd.common.units import MIB
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.gateway.settings import GatewaySettings, unstored_folder
from soakd.daemon.support.unix_sockets import short_address
from soakd.storage.records import Json

MAX_WAITING_ROWS = 10_000
ALIVE_EVERY_S = 5
_BATCH_ROWS, _BATCH_BYTES = 500, MIB // 4
_GATHER_S = 0.5
_RETRY_S = 0.5
_COLUMNS = [field.name for field in fields(SeenCall)]


class DaemonLink:
    def __init__(
        self, settings: GatewaySettings, present: Callable[[], Iterable[Json]], obey: Callable[[Json], None]
    ) -> None:
        """`present` gives what a daemon that has only now been reached must be told."""
        self._settings, self._present, self._obey = settings, present, obey
        self._run = secrets.token_hex(8)
        # A row's number lets the daemon skip one that it has, and count those that were pushed out.
        self._rows: deque[bytes] = deque(maxlen=MAX_WAITING_ROWS)
        self._numbered = 0
        self._writer: asyncio.StreamWriter | None = None
        self._has_rows, self._stored, self._all_stored = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._all_stored.set()
        self._hurried = False

    def say(self, message: Json) -> None:
        if self._writer:
            self._write(json.dumps(message).encode())

    def add(self, row: SeenCall) -> int:
        """Returns its number."""
        values = [round(v, 6) if isinstance(v := getattr(row, name), float) else v for name in _COLUMNS]
        self._rows.append(json.dumps(values, separators=(",", ":")).encode())
        self._numbered += 1
        self._has_rows.set()
        self._all_stored.clear()
        return self._numbered

    @property
    def waiting_rows(self) -> int:
        return len(self._rows)

    async def flush(self, limit_s: float) -> None:
        self._hurried = True
        with suppress(TimeoutError):
            await asyncio.wait_for(self._all_stored.wait(), limit_s if self._writer else 0)

    def save(self) -> None:
        """For the daemon to find. Raises `OSError`."""
        (folder := unstored_folder(self._settings.link)).mkdir(0o700, exist_ok=True)
        draft = folder / f"{self._run}.part"
        try:
            with draft.open("wb") as file:
                file.write(b"%s\n%s\n" % (json.dumps(self._hello()).encode(), self._batch(self._rows)))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(draft.with_suffix(".jsonl"))
        finally:
            draft.unlink(missing_ok=True)

    def _hello(self) -> Json:
        settings = self._settings
        return {
            "hello": settings.name,
            "run": self._run,
            "url": settings.url,
            "port": settings.port,
            "columns": _COLUMNS,
            "row": self._numbered,
        }

    def _batch(self, rows: Iterable[bytes]) -> bytes:
        """Of the oldest rows."""
        return b'{"first":%d,"rows":[%s]}' % (self._numbered - len(self._rows) + 1, b",".join(rows))

    async def run(self) -> None:
        while True:
            with suppress(OSError, ValueError):
                with short_address(Path(self._settings.link)) as address:
                    reader, writer = await asyncio.open_unix_connection(address)
                await self._converse(reader, writer)
            await asyncio.sleep(_RETRY_S)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        sending = asyncio.create_task(self._send_rows())
        try:
            self.say(self._hello())
            for message in self._present():
                self.say(message)
            while line := await reader.readline():
                if "stored" in (message := json.loads(line)):
                    self._forget_up_to(message["stored"])
                else:
                    self._obey(message)
        finally:
            self._writer = None
            sending.cancel()
            writer.transport.abort()
            self._obey({"cancel": True})

    def _write(self, line: bytes) -> None:
        if not self._writer or self._writer.is_closing():
            return
        self._writer.write(line + b"\n")
        if self._writer.transport.get_write_buffer_size() > MIB:  # the daemon is frozen
            self._writer.transport.abort()

    async def _send_rows(self) -> None:
        """One batch at a time. Rows stay here until they are on the daemon's disk."""
        while True:
            await self._has_rows.wait()
            if len(self._rows) < _BATCH_ROWS and not self._hurried:
                await asyncio.sleep(_GATHER_S)
            self._stored.clear()
            sizes = takewhile(lambda size: size <= _BATCH_BYTES, accumulate(map(len, self._rows)))
            self._write(self._batch(islice(self._rows, min(_BATCH_ROWS, sum(1 for _ in sizes)))))
            await self._stored.wait()

    def _forget_up_to(self, number: int) -> None:
        while self._rows and self._numbered - len(self._rows) < number:
            self._rows.popleft()
        self._stored.set()
        if not self._rows:
            self._has_rows.clear()
            self._all_stored.set()
