"""One capture, from the command's side. It outlasts a restart of the daemon or of the gateway."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.daemon.runtime.control import channel as control
from soakd.daemon.studies.capturing.private_file import PrivateFile
from soakd.daemon.studies.capturing.records import NotReplayable, record_of
from soakd.daemon.studies.capturing.spread import Spread
from soakd.daemon.studies.stopping import uninterrupted
from soakd.storage.records import Json

_RETRY_S = 0.5


class CaptureSession:
    def __init__(self, database: Path, gateway: str, for_s: float, spread: Spread, file: PrivateFile) -> None:
        self.has_begun = False
        self._database, self._gateway, self._spread, self._file = database, gateway, spread, file
        self._began, self._for_s = time.monotonic(), for_s

    def left_s(self) -> float:
        return self._began + self._for_s - time.monotonic()

    def run(
        self, on_joined: Callable[[], None], on_call: Callable[[], None], on_lost: Callable[[], None]
    ) -> None:
        """Raises `SoakdError` if it cannot begin, and `OSError` if the file cannot be written."""
        while self.left_s() > 0:
            was_joined = False
            for handed in self._handed_over():
                if "began" in handed:
                    self.has_begun = was_joined = True
                    on_joined()
                    continue
                with uninterrupted():
                    self._take(handed)
                on_call()
            if was_joined and self.left_s() > 1:
                on_lost()
            time.sleep(max(0, min(_RETRY_S, self.left_s())))

    def _take(self, handed: Json) -> None:
        self._spread.left_out.update(handed.get("left_out", {}))
        if "call" in handed:
            try:
                self._spread.offer(record_of(handed))
            except NotReplayable as reason:
                self._spread.left_out[str(reason)] += 1
            self._file.keep_up(self._spread.kept)

    def _handed_over(self) -> Iterator[Json]:
        """Over one connection."""
        if not (connection := control.connect(self._database)):
            if self.has_begun:
                return
            raise SoakdError(
                "soakd is not running, and a capture goes through it. Start it with `soakd run`."
            )
        request, unfinished = {"command": "capture", "gateway": self._gateway, "for_s": self.left_s()}, ""
        try:
            with closing(control.exchange(connection, request)) as messages, suppress(OSError, ValueError):
                for message in messages:
                    *lines, unfinished = (unfinished + message["data"]).split("\n")
                    yield from map(json.loads, lines)
                    if (left_s := self.left_s()) <= 0:
                        return
                    connection.settimeout(left_s)
        except SoakdError:
            if not self.has_begun:
                raise
