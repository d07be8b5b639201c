"""Commits records off the event loop, and holds on to them while the database cannot be written."""

import dataclasses
import sqlite3
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import anyio
import sqlalchemy as sa
import structlog

from soakd.daemon.secrets import scrub
from soakd.daemon.units import format_duration
from soakd.exporters.metrics import LiveMetrics
from soakd.storage import queries
from soakd.storage.connection import damaged, reading
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Event, Json, Passage, Record, State
from soakd.storage.writer import Writer

MAX_UNSAVED_RECORDS = 10_000
_RETRY_S = 3
T = TypeVar("T")
log = structlog.get_logger()


@dataclasses.dataclass
class _Outage:
    since: float
    cause: str
    retry_at: float = 0
    lost: int = 0


class Recorder:
    def __init__(
        self, writer: Writer, metrics: LiveMetrics, show: Callable[[Sequence[Record]], None]
    ) -> None:
        self.writer = writer
        self._metrics, self._show = metrics, show
        with reading(writer.path) as connection:
            self._states = queries.states(connection)
        self._pending: list[Record] = []
        self._pending_states: dict[str, State] = {}
        self._outage: _Outage | None = None
        self._lock = anyio.Lock()

    @property
    def unsaved(self) -> int:
        return len(self._pending) if self._outage else 0

    def state(self, key: str) -> Json:
        return self._states.get(key, {})

    def state_names(self, prefix: str) -> list[str]:
        return [
            key.removeprefix(prefix)
            for key, value in self._states.items()
            if key.startswith(prefix) and value
        ]

    def add(self, *records: Record) -> None:
        """They go with the next commit, within a heartbeat."""
        for record in records:
            for field in dataclasses.fields(record):
                setattr(record, field.name, scrub(getattr(record, field.name)))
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

    def event(self, kind: EventKind, subject: str, message: str, **detail: Any) -> None:
        self.add(Event(ts=time.time(), kind=kind, subject=subject, message=message, detail=detail or None))

    async def commit(self, *records: Record, insist: bool = False) -> bool:
        """Whether all that was added so far is on disk."""
        self.add(*records)
        saved = False
        with anyio.CancelScope(shield=True):
            async with self._lock:
                if insist or not self._outage or time.monotonic() >= self._outage.retry_at:
                    saved = await self._flush()
        return saved

    async def maintain(self, work: Callable[[], T]) -> T | None:
        """Other work on the writer, between commits. None if the database cannot be written now."""
        async with self._lock:
            try:
                return await anyio.to_thread.run_sync(work)
            except (sa.exc.OperationalError, sqlite3.OperationalError):
                return None

    async def _flush(self) -> bool:
        rows, states = self._pending, self._pending_states
        if not rows and not states:
            return True
        self._pending, self._pending_states = [], {}
        batch = [*rows, *states.values(), *([self._outage_event(self._outage)] if self._outage else [])]
        try:
            await anyio.to_thread.run_sync(self._write, batch)
        except sa.exc.OperationalError as error:
            self._pending, self._pending_states = rows + self._pending, states | self._pending_states
            self._begin_outage(str(error.orig))
            return False
        except (sa.exc.StatementError, OverflowError) as error:
            if type(error) is sa.exc.DatabaseError:
                raise damaged(self.writer.path, error.orig) from error
            # Rows that can never be stored must not hold back all that follow.
            cause = getattr(error, "orig", error)
            self.event(
                EventKind.INTERNAL_ERROR, "soakd", f"{len(batch)} records could not be stored: {cause}"
            )
            return False
        self._outage = None
        self._show(batch)
        return True

    def _write(self, batch: list[Record]) -> None:
        self.writer.write(batch)
        self._metrics.observe(batch)

    def _begin_outage(self, cause: str) -> None:
        if not self._outage:
            log.error(
                "storage_failed", message=f"Cannot write the database: {cause}. Holding results in memory."
            )
            self._outage = _Outage(time.time(), cause)
        self._outage.retry_at = time.monotonic() + _RETRY_S

    def _outage_event(self, outage: _Outage) -> Event:
        lasted = format_duration(max(0, time.time() - outage.since))
        loss = f"{outage.lost} records were lost" if outage.lost else "No numbers were lost"
        message = f"The database could not be written for {lasted}: {outage.cause}. {loss}."
        return Event(ts=outage.since, kind=EventKind.STORAGE_FAILED, subject="soakd", message=message)
