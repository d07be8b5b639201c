"""Periodic background work. An error in it is recorded as an event, and does not end the run."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import anyio
import structlog

from soakd.common.errors import SoakdError
from soakd.common.terminal import one_line
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.support.secrets import diagnosis
from soakd.storage.event_kinds import EventKind

log = structlog.get_logger()


@dataclass
class ErrorGuard:
    """As a context manager it swallows an error, and reports it unless it is the same as the last."""

    recorder: Recorder
    subject: str = "soakd"
    _last: str = ""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, Exception):
            return False
        expected = isinstance(error, SoakdError)
        failure = one_line(
            str(error) if expected else f"{type(error).__name__}: {diagnosis(str(error))}", 1000
        )
        if failure != self._last:
            self.recorder.event(EventKind.INTERNAL_ERROR, self.subject, failure)
            if not expected:
                log.error("traceback", subject=self.subject, exc_info=error)
        self._last = failure
        return True


async def every(
    interval_s: float, work: Callable[[], Awaitable[object]], recorder: Recorder, rest: float = 0
) -> None:
    """On the monotonic clock, with no catching up. `rest` spaces out work that has grown slow."""
    guard = ErrorGuard(recorder)
    while True:
        started = time.monotonic()
        with guard:
            await work()
        took_s = time.monotonic() - started
        await anyio.sleep(max(interval_s - took_s, rest * took_s, 0.001))
