"""Two stores in SQLite: full-text search, and the naive sliding window."""

from pathlib import Path
from typing import Annotated

import anyio
from pydantic import Field

from soakd.daemon.workloads.recall.database import database
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.stores.base import Memories, OptionsT, Store, keywords


def count_memories(folder: Path, schema: str) -> int:
    with database(folder / "store.db", schema) as connection:
        return int(connection.execute("SELECT count(*) FROM memories").fetchone()[0])


def delete_memories(folder: Path, schema: str, memories: Memories) -> None:
    with database(folder / "store.db", schema) as connection:
        connection.executemany("DELETE FROM memories WHERE rowid = ?", ((number,) for number, _ in memories))


class _SqliteStore(Store[OptionsT]):
    schema = ""
    may_call_a_model = False

    async def forget(self, memories: Memories) -> None:
        await anyio.to_thread.run_sync(delete_memories, self.folder, self.schema, memories)

    async def remember(self, memories: Memories) -> None:
        await anyio.to_thread.run_sync(self._insert, memories)

    async def count(self) -> int:
        return await anyio.to_thread.run_sync(count_memories, self.folder, self.schema)

    def _insert(self, memories: Memories) -> None:
        with database(self.folder / "store.db", self.schema) as connection:
            connection.executemany("INSERT OR REPLACE INTO memories (rowid, text) VALUES (?, ?)", memories)

    def _select(self, clauses: str, *values: object) -> list[str]:
        with database(self.folder / "store.db", self.schema) as connection:
            return [text for (text,) in connection.execute(f"SELECT text FROM memories {clauses}", values)]


class FullText(_SqliteStore[RecallOptions]):
    """BM25 over stemmed words."""

    schema = "CREATE VIRTUAL TABLE IF NOT EXISTS memories USING fts5(text, tokenize = 'porter')"

    async def search(self, query: str, limit: int) -> list[str]:
        any_word = " OR ".join(f'"{word}"' for word in sorted(keywords(query)))
        clauses = "WHERE memories MATCH ? ORDER BY rank, rowid DESC LIMIT ?"
        return await anyio.to_thread.run_sync(self._select, clauses, any_word, limit)


class WindowOptions(RecallOptions):
    #: How many memories it keeps.
    window: Annotated[int, Field(gt=0, le=10_000)] = 40


class Window(_SqliteStore[WindowOptions]):
    """The latest memories, whatever is asked."""

    Options = WindowOptions
    newest_first = True
    schema = "CREATE TABLE IF NOT EXISTS memories (text TEXT NOT NULL)"

    @property
    def results(self) -> int:
        return self.options.window

    async def search(self, query: str, limit: int) -> list[str]:
        return await anyio.to_thread.run_sync(self._select, "ORDER BY rowid DESC LIMIT ?", self.results)
