"""When each batch of facts was told. It lies beside the store, and survives a restart with it."""

import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import anyio

from soakd.common.units import DAY, HOUR, MINUTE
from soakd.daemon.workloads.recall.database import DAMAGE_NOTE, database
from soakd.daemon.workloads.recall.stores.base import Store

# The bands of the recall_curve view. After the clock steps back, the newest facts lie in the future.
_AGE_EDGES_S = (-10_000 * DAY, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 3 * DAY, 7 * DAY, 14 * DAY, 10_000 * DAY)


@dataclass(frozen=True)
class Told:
    batch: int
    ts: float


@dataclass(frozen=True)
class Extent:
    batches: int
    first_ts: float | None
    items: int
    size_bytes: int


@dataclass(frozen=True)
class Journal:
    """Its methods block. Negative batches are the user's own facts and files."""

    folder: Path

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        schema = """
            CREATE TABLE IF NOT EXISTS told (batch INTEGER PRIMARY KEY, ts REAL, items INT, bytes INT);
            CREATE INDEX IF NOT EXISTS told_by_time ON told (ts);
        """
        with database(self.folder / "journal.db", schema) as connection:
            yield connection

    def extent(self) -> Extent:
        query = "SELECT max(0, coalesce(max(batch) + 1, 0)), min(ts), total(items), total(bytes) FROM told"
        with self._open() as connection:
            batches, first_ts, items, size = connection.execute(query).fetchone()
        return Extent(batches, first_ts, int(items), int(size))

    def lowest_batch(self) -> int:
        with self._open() as connection:
            return int(connection.execute("SELECT min(0, coalesce(min(batch), 0)) FROM told").fetchone()[0])

    def note(self, batches: Mapping[int, Sequence[str]], ts: float) -> None:
        rows = [
            (n, ts, len(texts), sum(len(text.encode()) for text in texts)) for n, texts in batches.items()
        ]
        with self._open() as connection:
            connection.executemany("INSERT OR REPLACE INTO told VALUES (?, ?, ?, ?)", rows)

    def one_of_each_age(self, now: float, draw: float, before: int) -> list[Told]:
        """From each band of age that has any, the batch that lies `draw` of the way through it."""
        band = "FROM told WHERE batch > 0 AND batch < ? AND ts > ? AND ts <= ?"
        found = []
        with self._open() as connection:
            for youngest, oldest in pairwise(_AGE_EDGES_S):
                span = (before, now - oldest, now - youngest)
                (count,) = connection.execute(f"SELECT count(*) {band}", span).fetchone()
                query = f"SELECT batch, ts {band} ORDER BY ts, batch LIMIT 1 OFFSET ?"
                found += [Told(*row) for row in connection.execute(query, (*span, int(draw * count)))]
        return found


async def find_loss(journal: Journal, store: Store[Any] | None, expected_items: int) -> str | None:
    """A store that has lost what it was told would read as decay.

    The loss is given in words. A damaged folder is set aside, so that the next fact starts a new one.
    """
    folder, told, held = journal.folder, 0, None
    try:
        told = (await anyio.to_thread.run_sync(journal.extent)).items
        held = await store.count() if store else None
    except sqlite3.DatabaseError:
        if not (folder / DAMAGE_NOTE).exists():
            raise
    if (note := folder / DAMAGE_NOTE).exists():
        loss = note.read_text("utf-8")
    elif held is not None and held < told:
        loss = f"The store in {folder} holds {held:,} of the {told:,} facts that it was told."
    elif told < expected_items:
        loss = f"{folder} had {expected_items:,} facts, and has {told:,}, as after `soakd forget`."
        if told or not held:
            return loss
    else:
        return None
    return f"{loss} It was set aside as {await anyio.to_thread.run_sync(_set_aside, folder)}."


def _set_aside(folder: Path) -> str:
    aside = folder.with_name(f"{folder.name}.damaged")
    with suppress(FileNotFoundError):
        shutil.rmtree(aside)
    folder.rename(aside)
    return aside.name
