"""The one writer. Whoever holds the lock file beside the database is it."""

import dataclasses
import fcntl
import itertools
import os
import sqlite3
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from soakd.storage import queries, schema, traces
from soakd.storage.connection import connect_read_only, reading, stored_revision, writing_engine
from soakd.storage.errors import DatabaseBusyError, SoakdError
from soakd.storage.records import Passage, Record, State, Verdict
from soakd.storage.thinning import thin_verdicts


def beside(database: Path, suffix: str) -> Path:
    """A file that belongs with a database, by whichever link the database was named."""
    return Path(f"{database.resolve()}{suffix}")


class Writer:
    """Creates or upgrades the database as it opens. Its methods block; use one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as stack:
            try:
                stored_revision(path)  # refuse another program's file before anything is put beside it
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.callback(os.close, _lock(path))
                _upgrade(path)
                self._engine = writing_engine(path)
            except (OSError, sqlite3.Error) as error:
                raise SoakdError(f"Cannot write the database {path}: {error}.") from error
            stack.callback(self._disconnect)
            with reading(path) as connection:
                self._task_ids = _ids_after(connection, schema.tasks)
                self._runner_ids = _ids_after(connection, schema.runners)
            self._cleanup = stack.pop_all()

    def next_task_id(self) -> int:
        return next(self._task_ids)

    def next_runner_id(self) -> int:
        return next(self._runner_ids)

    def write(self, records: Iterable[Record]) -> None:
        """Commits all of the records, or none."""
        by_kind: defaultdict[type, list[Any]] = defaultdict(list)
        for record in records:
            by_kind[type(record)].append(record)
        with self._engine.begin() as connection:
            traces.store(connection, by_kind.pop(Passage, []))
            for kind, group in by_kind.items():
                insert = sa.insert(schema.TABLES[kind])
                names = [field.name for field in dataclasses.fields(kind)]
                rows = [{name: getattr(record, name) for name in names} for record in group]
                connection.execute(insert.prefix_with("OR REPLACE") if kind is State else insert, rows)
            if Verdict in by_kind:
                thin_verdicts(connection)

    def prune_text(self, limit_bytes: int) -> None:
        with self._engine.begin() as connection:
            traces.prune(connection, limit_bytes)

    def checkpoint(self) -> bool:
        """Moves the WAL into the database. False if a reader's open transaction prevents it."""
        with closing(self._engine.raw_connection()) as connection:
            cursor = connection.cursor()
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return not cursor.fetchall()[0][0]

    def close(self) -> None:
        self._cleanup.close()

    def _disconnect(self) -> None:
        # A read-only connection that closes last leaves -wal and -shm in place, and without them
        # a user who cannot write to the folder cannot read the database.
        with suppress(sqlite3.Error):
            self.checkpoint()
        with suppress(sqlite3.Error), closing(connect_read_only(self.path)) as last:
            last.execute("SELECT 1 FROM sqlite_master").fetchall()
            self._engine.dispose()
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _lock(path: Path) -> int:
    descriptor = os.open(beside(path, ".lock"), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise DatabaseBusyError(
            f"Another soakd is already running on {path}. Stop it, or give this one its own `database`."
        ) from None
    return descriptor


def _upgrade(path: Path) -> None:
    if stored_revision(path) == schema.REVISION:
        with reading(path) as connection:
            if queries.state(connection, schema.VIEWS_KEY).get("fingerprint") == schema.views_fingerprint():
                return
    command = [sys.executable, "-P", "-m", "soakd.storage.migrate", str(path)]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    if child.returncode:
        causes = [line for line in child.stderr.splitlines() if "Error" in line] or ["it was interrupted"]
        raise SoakdError(f"Cannot prepare the database {path}: {causes[-1]}.")


def _ids_after(connection: sa.Connection, table: sa.Table) -> "itertools.count[int]":
    return itertools.count((connection.scalar(sa.select(sa.func.max(table.c.id))) or 0) + 1)
