"""Runs samplers in a worker thread, so that one that fails or hangs sinks nothing else."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import anyio

from soakd.common.terminal import one_line
from soakd.daemon.execution.recorder import Recorder
from soakd.storage.event_kinds import EventKind

T = TypeVar("T")
_READ_LIMIT_S = 10


class Isolation:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._running: set[str] = set()
        self._failing: set[str] = set()

    async def one(self, name: str, work: Callable[[], T], limit_s: float = _READ_LIMIT_S) -> T | None:
        return (await self.each({name: work}, limit_s)).get(name)

    async def each(
        self, works: Mapping[str, Callable[[], T]], limit_s: float = _READ_LIMIT_S
    ) -> dict[str, T]:
        """The results of those that gave one. They share a thread until one of them hangs in it."""
        results: dict[str, T] = {}
        # One that still hangs is left out: a second thread would only hang beside it.
        names = [name for name in works if name not in self._running]
        while names:
            waiting, outcomes = deque(names), dict[str, Any]()
            with anyio.move_on_after(limit_s):
                await anyio.to_thread.run_sync(
                    self._work_off, waiting, works, outcomes, abandon_on_cancel=True
                )
            waiting.clear()
            ended = outcomes.copy()
            if hung := next((name for name in names if name not in ended), None):
                ended[hung] = TimeoutError()
            names = [name for name in names if name not in ended]
            for name, outcome in ended.items():
                if isinstance(outcome, Exception):
                    self._note_failure(name, outcome)
                else:
                    self._failing.discard(name)
                    results[name] = outcome
        return results

    def _work_off(
        self, waiting: deque[str], works: Mapping[str, Callable[[], object]], outcomes: dict[str, Any]
    ) -> None:
        with suppress(IndexError):  # none is left, or the rest were given to another thread
            while True:
                self._running.add(name := waiting.popleft())
                try:
                    outcomes[name] = works[name]()
                except Exception as error:
                    outcomes[name] = error
                self._running.discard(name)

    def _note_failure(self, name: str, error: Exception) -> None:
        if name not in self._failing:
            message = f"Cannot sample {name}: {one_line(str(error)) or 'it does not answer'}"
            self._recorder.event(EventKind.SAMPLER_FAILED, "host", message)
        self._failing.add(name)
