"""The one writer. Whoever holds the lock file beside the database is it."""

import dataclasses
import functools
import os
import sqlite3
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from soakd.common.errors import DatabaseUnwritableError, SoakdError
from soakd.common.units import DAY
from soakd.storage import exchange, older_formats, queries, schema, traces, traffic, waits
from soakd.storage.connection import (
    check_pages,
    connect_as_stored,
    damaged,
    reading,
    refuse_a_foreign_log,
    stored_revision,
    writing_engine,
)
from soakd.storage.files import locked
from soakd.storage.records import (
    Incident,
    Investigation,
    Passage,
    Record,
    Restart,
    Runner,
    State,
    Task,
    Verdict,
    WorkloadTraits,
)
from soakd.storage.schema import verdicts

UNFIT = (sa.exc.StatementError, OverflowError)  # what `write` raises for a record that can never be stored
_INSERTS = {kind: sa.insert(table) for kind, table in schema.TABLES.items()}
_INSERTS |= {
    kind: _INSERTS[kind].prefix_with("OR REPLACE")
    for kind in (State, WorkloadTraits, Incident, Investigation, Restart)
}


class Writer:
    """Creates or upgrades the database as it opens. Its methods block; use one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._damaged = False
        self._text_extent = traces.TextExtent()
        with ExitStack() as stack:
            try:
                if not exchange.is_due(path):
                    refuse_a_foreign_log(path)
                    stored_revision(path)  # refuse another program's file before anything is put beside it
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(path))
                exchange.finish(path)
                check_pages(path)
                _upgrade(path)
                self._engine = writing_engine(path)
            except (OSError, sqlite3.Error) as error:
                raise DatabaseUnwritableError(path, error) from error
            stack.callback(self._disconnect)
            with reading(path) as connection:
                self._task_ids = queries.ids_after(connection, Task)
                self._runner_ids = queries.ids_after(connection, Runner)
            self._cleanup = stack.pop_all()

    def next_task_id(self) -> int:
        return next(self._task_ids)

    def next_runner_id(self) -> int:
        return next(self._runner_ids)

    def write(self, records: Iterable[Record]) -> None:
        """Commits all of the records, or none."""
        with self._transaction() as connection:
            _insert(connection, records)

    def write_those_that_fit(self, records: Iterable[Record]) -> list[Record]:
        """Leaves out any that no table could take, such as a number past 64 bits. Returns the rest."""
        written = []
        with self._transaction() as connection:
            for record in records:
                try:
                    _insert(connection, [record])
                except UNFIT as error:
                    if type(error) in (sa.exc.OperationalError, sa.exc.DatabaseError):
                        raise
                else:
                    written.append(record)
        return written

    def prune_text(self, limit_bytes: int) -> None:
        with self._transaction() as connection:
            extent = traces.prune(connection, limit_bytes, self._text_extent)
        self._text_extent = extent

    def age_traffic(self, whole_rows: int = traffic.WHOLE_ROWS) -> None:
        with self._transaction() as connection:
            waits.sum_up(connection, spared_rows=whole_rows // 2)
            traffic.age(connection, whole_rows)

    def checkpoint(self) -> bool:
        """Moves the WAL into the database. False if a reader's open transaction prevents it."""
        with self._explained(), closing(self._engine.raw_connection()) as connection:
            cursor = connection.cursor()
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return not cursor.fetchall()[0][0]

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self._explained(), self._engine.begin() as connection:
            yield connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if not self.path.exists():  # SQLite would go on writing to a file that nobody can open
            raise SoakdError(f"The database {self.path} was moved or deleted while soakd was using it.")
        try:
            yield
        except (sa.exc.DatabaseError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "orig", error)
            if isinstance(cause, sqlite3.OperationalError):
                raise DatabaseUnwritableError(self.path, cause) from error
            if type(cause) is sqlite3.DatabaseError:
                self._damaged = True
                raise damaged(self.path, cause) from error
            raise

    def close(self) -> None:
        self._cleanup.close()

    def _disconnect(self) -> None:
        # A read-only connection that closes last leaves -wal and -shm in place, and without them
        # a user who cannot write to the folder cannot read the database.
        if not self._damaged:
            with suppress(SoakdError):
                self.checkpoint()
        with suppress(sqlite3.Error), closing(connect_as_stored(self.path)) as last:
            last.execute("SELECT 1 FROM sqlite_master").fetchall()
            self._engine.dispose()
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@functools.cache
def field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def _insert(connection: sa.Connection, records: Iterable[Record]) -> None:
    by_kind: defaultdict[type, list[Any]] = defaultdict(list)
    for record in records:
        by_kind[type(record)].append(record)
    traces.store(connection, by_kind.pop(Passage, []))
    for kind, group in by_kind.items():
        rows = [{name: getattr(record, name) for name in field_names(kind)} for record in group]
        connection.execute(_INSERTS[kind], rows)
    if Verdict in by_kind:
        _thin_verdicts(connection)


def _thin_verdicts(connection: sa.Connection) -> None:
    """Keeps each change of state and one set a day: the set before the newest goes if it is a repeat."""
    stamps: list[float] = []
    while len(stamps) < 3:
        stamp = connection.scalar(
            sa.select(verdicts.c.ts)
            .where(verdicts.c.ts.not_in(stamps))
            .order_by(sa.text("rowid DESC"))
            .limit(1)
        )
        if stamp is None:
            return
        stamps.append(stamp)
    _, previous, earlier = stamps
    if previous // DAY == earlier // DAY and _states(connection, previous) == _states(connection, earlier):
        connection.execute(sa.delete(verdicts).where(verdicts.c.ts == previous))


def _states(connection: sa.Connection, ts: float) -> set[tuple[object, ...]]:
    columns = verdicts.c["subject", "signal", "series", "state", "provisional"]
    return {tuple(row) for row in connection.execute(sa.select(*columns).where(verdicts.c.ts == ts))}


def _upgrade(path: Path) -> None:
    if stored_revision(path) == schema.REVISION:
        with closing(connect_as_stored(path)) as connection:
            if older_formats.is_current(connection):
                return
    command = [sys.executable, "-P", "-m", "soakd.storage.migrate", str(path)]
    with ExitStack() as stack:
        lifeline = os.pipe()  # the child ends when this process does, and so lets go of the database
        for end in lifeline:
            stack.callback(os.close, end)
        child = subprocess.run(command, stdin=lifeline[0], capture_output=True, text=True, check=False)
    if child.returncode:
        lines = child.stderr.splitlines()
        causes = [line for line in lines if "Error" in line] or lines or ["it was interrupted"]
        raise SoakdError(f"Cannot prepare the database {path}: {causes[-1]}.")
