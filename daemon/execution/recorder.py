"""Commits records off the event loop, and holds on to them while the database cannot be written."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import structlog

from soakd.common.errors import DatabaseUnwritableError, SoakdError
from soakd.common.formatting import format_duration
from soakd.daemon.support.secrets import scrub
from soakd.exporters.metrics import LiveMetrics
from soakd.storage import queries
from soakd.storage.connection import reading
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Event, Json, Passage, Record, State
from soakd.storage.writer import UNFIT, Writer, field_names

MAX_UNSAVED_RECORDS = 10_000
_RETRY_S = 3
_GATHER_S = 0.5
_MAY_HOLD_TEXT = (str, dict, list, tuple)
T = TypeVar("T")
log = structlog.get_logger()


@dataclasses.dataclass
class StorageOutage:
    since: float
    cause: str
    retry_at: float = 0
    lost: int = 0


class Recorder:
    def __init__(
        self, writer: Writer, metrics: LiveMetrics, show: Callable[[Sequence[Record]], None]
    ) -> None:
        self._writer = writer
        self._metrics, self._show = metrics, show
        with reading(writer.path) as connection:
            self._states = queries.states(connection)
        self._pending: list[Record] = []
        self._pending_states: dict[str, State] = {}
        self._outage: StorageOutage | None = None
        self._ruin: SoakdError | None = None  # why nothing can ever be written again
        self._lock = anyio.Lock()
        self._added = anyio.Event()
        self._listeners: list[Callable[[Sequence[Record]], None]] = []

    async def run(self) -> None:
        """Commits what nobody else does. Raises if the database is damaged or gone."""
        while not self._ruin:
            await self._added.wait()
            await anyio.sleep(_GATHER_S)
            self._added = anyio.Event()
            if not await self.commit() and self._outage:
                await anyio.sleep(_RETRY_S)
        raise self._ruin

    @property
    def unsaved(self) -> int:
        return len(self._pending) if self._outage else 0

    @property
    def outage(self) -> StorageOutage | None:
        return self._outage

    @property
    def is_counting_history(self) -> bool:
        return bool(self._metrics.uncounted)

    def listen(self, listener: Callable[[Sequence[Record]], None]) -> None:
        """It gets records as they are added, whether or not they can be stored, and must be quick."""
        self._listeners.append(listener)

    def next_task_id(self) -> int:
        return self._writer.next_task_id()

    def next_runner_id(self) -> int:
        return self._writer.next_runner_id()

    def state(self, key: str) -> Json:
        return self._states.get(key, {})

    def state_names(self, prefix: str) -> list[str]:
        return [
            key.removeprefix(prefix)
            for key, value in self._states.items()
            if key.startswith(prefix) and value
        ]

    def add(self, *records: Record) -> None:
        """They go with the next commit, within a second."""
        if records:
            self._added.set()
        self._hold(records)

    def _hold(self, records: Sequence[Record]) -> None:
        for record in records:
            kind: type = type(record)
            for name in field_names(kind):
                if isinstance(value := getattr(record, name), _MAY_HOLD_TEXT):
                    setattr(record, name, scrub(value))
        states = {record.key: record for record in records if isinstance(record, State)}
        self._pending_states |= states
        self._states |= {key: state.value for key, state in states.items()}
        # While nothing can be written, numbers are held and text is let go.
        rows = [
            r for r in records if not isinstance(r, State) and not (self._outage and isinstance(r, Passage))
        ]
        if self._outage and len(self._pending) + len(rows) > MAX_UNSAVED_RECORDS:
            self._outage.lost += len(rows)
        else:
            self._pending += rows
        for listener in self._listeners if records else ():
            listener(records)

    def event(self, kind: EventKind, subject: str, message: str, **detail: Any) -> None:
        self.add(Event(ts=time.time(), kind=kind, subject=subject, message=message, detail=detail or None))

    async def commit(self, *records: Record, insist: bool = False) -> bool:
        """Whether all that was added so far is on disk."""
        self._hold(records)
        saved = False
        with anyio.CancelScope(shield=True):
            async with self._lock:
                if insist or not self._outage or time.monotonic() >= self._outage.retry_at:
                    saved = await self._flush()
        if not saved:
            self._added.set()
        return saved

    async def maintain(self, work: Callable[[Writer], T]) -> T | None:
        """Other work on the writer, between commits. None if the database cannot be written now."""
        async with self._lock:
            with suppress(DatabaseUnwritableError):
                return (
                    None if self._outage or self._ruin else await anyio.to_thread.run_sync(work, self._writer)
                )
        return None

    async def save_metrics(self) -> None:
        """So that the next start need not count the history again."""
        with anyio.CancelScope(shield=True):
            if snapshot := await self.maintain(lambda _: self._metrics.snapshot()):
                await self.commit(snapshot)

    async def _flush(self) -> bool:
        if self._ruin:
            return False
        rows, states = self._pending, self._pending_states
        if not rows and not states:
            return True
        self._pending, self._pending_states = [], {}
        batch = [*rows, *states.values(), *([self._outage_event(self._outage)] if self._outage else [])]
        try:
            written = await anyio.to_thread.run_sync(self._write, batch)
        except DatabaseUnwritableError as error:
            self._pending, self._pending_states = rows + self._pending, states | self._pending_states
            self._begin_outage(error.cause)
            return False
        except SoakdError as error:
            self._ruin = error
            self._added.set()
            return False
        self._outage = None
        if unfit := len(batch) - len(written):
            self.event(
                EventKind.INTERNAL_ERROR, "soakd", f"{unfit} records held values that cannot be stored."
            )
        self._show(written)
        return not unfit

    def _write(self, batch: list[Record]) -> list[Record]:
        try:
            self._writer.write(batch)
        except UNFIT:  # one such record must not take the others with it
            batch = self._writer.write_those_that_fit(batch)
        self._metrics.observe(batch)
        return batch

    def _begin_outage(self, cause: str) -> None:
        if not self._outage:
            log.error(
                "storage_failed", message=f"Cannot write the database: {cause}. Holding results in memory."
            )
            self._outage = StorageOutage(time.time(), cause)
        self._outage.retry_at = time.monotonic() + _RETRY_S

    def _outage_event(self, outage: StorageOutage) -> Event:
        lasted = format_duration(max(0, time.time() - outage.since))
        loss = f"{outage.lost} records were lost" if outage.lost else "No numbers were lost"
        message = f"The database could not be written for {lasted}: {outage.cause}. {loss}."
        return Event(ts=outage.since, kind=EventKind.STORAGE_FAILED, subject="soakd", message=message)
