"""The small SQLite files of a store's folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

DAMAGE_NOTE = "damaged.txt"  # left in a store's folder by whichever use meets the damage


@contextmanager
def database(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """Open for one transaction, so that nothing stays in the daemon's memory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.executescript(schema)
            yield connection
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        damage = f"{path} is damaged ({error})."
        (path.parent / DAMAGE_NOTE).write_text(damage, "utf-8")
        raise sqlite3.DatabaseError(damage) from error
