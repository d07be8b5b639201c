"""What soakd knows of the notes, in two files. Its methods block.

The journal has each question's number and history, and no text, so a backup may hold it. The ledger has
the files' names and the questions. It is private, and the notes and the seed make it again.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from soakd.daemon.workloads.recall.database import database

_JOURNAL = """CREATE TABLE IF NOT EXISTS panel (
    item INTEGER PRIMARY KEY, born REAL, joined REAL, asked REAL,
    found INT, found_once INT DEFAULT 0, lost TEXT
)"""
_LEDGER = """
CREATE TABLE IF NOT EXISTS surveys (ts REAL);
CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, stamp TEXT, born REAL, problem TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, item INT UNIQUE, file BLOB, first_line INT, last_line INT,
    born REAL, words INT, digest INT, context INT
);
CREATE INDEX IF NOT EXISTS passages_by_file ON passages (file);
CREATE INDEX IF NOT EXISTS passages_by_born ON passages (born);
CREATE INDEX IF NOT EXISTS passages_by_digest ON passages (digest);
CREATE TABLE IF NOT EXISTS questions (item INTEGER PRIMARY KEY, cue TEXT, text TEXT);
-- New passages that have not been found yet. Each was written between its two times.
CREATE TABLE IF NOT EXISTS awaited (item INTEGER PRIMARY KEY, earliest REAL, latest REAL);
-- What a built-in store has yet to be told, or with no text, to forget.
CREATE TABLE IF NOT EXISTS untold (id INTEGER PRIMARY KEY, text TEXT);
"""
_QUESTIONS = """SELECT item, cue, text, file, stamp, first_line, last_line, {}
    JOIN questions USING (item) JOIN passages USING (item) JOIN files ON name = file WHERE problem IS NULL"""


@dataclass(frozen=True)
class NoteQuestion:
    item: int
    cue: str
    text: str
    file: str
    stamp: str
    first_line: int
    last_line: int
    born: float  # of a passage that is awaited, the earliest that it may have been written
    was_found: bool = False
    latest: float = 0

    @property
    def name(self) -> str:
        return f"note-{self.item >> 15:012x}"


@dataclass(frozen=True)
class Ledger:
    folder: Path  # the private one, in that of the journal

    @property
    def journal(self) -> Path:
        return self.folder.parent / "journal.db"

    @contextmanager
    def open(self) -> Iterator[sqlite3.Connection]:
        with database(self.journal, _JOURNAL) as journal:
            journal.execute("SELECT sum(born) FROM panel").fetchall()  # so that damage is put down to it
        path = self.folder / "ledger.db"
        with database(
            path, _LEDGER if path.exists() else f"PRAGMA auto_vacuum = FULL; {_LEDGER}"
        ) as connection:
            connection.execute("ATTACH ? AS journal", (os.fsencode(self.journal),))
            yield connection

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self.open() as connection:
            return connection.execute(query, values).fetchall()

    def _questions(self, source: str, clauses: str, *values: object) -> list[NoteQuestion]:
        rows = self._rows(f"{_QUESTIONS.format(source)} {clauses}", *values)
        return [
            NoteQuestion(item, cue, text, os.fsdecode(file), *rest) for item, cue, text, file, *rest in rows
        ]

    def due(self, count: int, born_by: float) -> list[NoteQuestion]:
        """Those that have waited longest, in an order that mixes the ages."""
        clauses = "AND panel.born <= ? ORDER BY asked, item LIMIT ?"
        return self._questions("panel.born, found_once FROM panel", clauses, born_by, count)

    def awaited(self, written_by: float) -> list[NoteQuestion]:
        return self._questions(
            "earliest, 0, latest FROM awaited", "AND latest <= ? ORDER BY latest", written_by
        )

    def lost(self, reason: str) -> list[NoteQuestion]:
        return self._questions("panel.born FROM panel", "AND lost = ? ORDER BY file, first_line", reason)

    def note_result(self, item: int, ts: float, *, found: bool, lost: str | None) -> None:
        change = "asked = ?, found = ?, found_once = max(found_once, ?), lost = ?"
        self._rows(f"UPDATE panel SET {change} WHERE item = ?", ts, found, found, lost, item)

    def put_last(self, item: int, ts: float) -> None:
        self._rows("UPDATE panel SET asked = ? WHERE item = ?", ts, item)

    def stop_awaiting(self, written_by: float) -> None:
        self._rows("DELETE FROM awaited WHERE latest <= ?", written_by)

    def tally(self) -> dict[str, Any]:
        """By the fields of a `NoteSample`."""
        figures = {
            "questions": "count(*)",
            "found_ratio": "avg(found)",
            "found_once": "sum(found_once)",
            "crowded_out": "sum(lost IS 'crowded_out')",
            "dropped": "sum(lost IS 'dropped')",
        }
        return dict(
            zip(figures, self._rows(f"SELECT {', '.join(figures.values())} FROM panel")[0], strict=True)
        )

    def untold(self, count: int) -> list[tuple[int, str | None]]:
        return self._rows("SELECT id, text FROM untold ORDER BY id LIMIT ?", count)

    def note_told(self, batch: Sequence[tuple[int, str | None]]) -> None:
        self._rows("DELETE FROM untold WHERE id <= ?", batch[-1][0])

    def count_passages(self) -> int:
        return int(self._rows("SELECT count(*) FROM passages")[0][0])
