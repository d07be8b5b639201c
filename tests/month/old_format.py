"""Puts a run's data into the database format of release a450cd4, so that the next start is an upgrade."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from soakd.storage.files import beside

_RELEASED = Path(__file__).parents[1] / "release/0.1.0-second/soakd.db"
_AS_RELEASED = ("metrics", "views")  # states that describe the code, and not the run


def rewrite(database):
    """Tables, columns and kinds of state that the release did not have are left behind."""
    shutil.copyfile(_RELEASED, old := database.with_name("old.db"))
    with closing(sqlite3.connect(old)) as connection, connection:
        connection.execute("ATTACH ? AS run", (str(database),))
        kinds = {key.partition("/")[0] for (key,) in connection.execute("SELECT key FROM main.state")}
        tables = connection.execute("SELECT name FROM main.sqlite_master WHERE type = 'table'").fetchall()
        for table in {name for (name,) in tables} - {"alembic_version", "state"}:
            columns = ", ".join(
                f'"{row[1]}"' for row in connection.execute(f"PRAGMA main.table_info({table})")
            )
            connection.execute(f"DELETE FROM main.{table}")
            connection.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM run.{table}")
        connection.execute("DELETE FROM main.state WHERE key != 'views'")
        for row in connection.execute("SELECT key, value FROM run.state").fetchall():
            if row[0].partition("/")[0] in kinds - set(_AS_RELEASED):
                connection.execute("INSERT INTO main.state (key, value) VALUES (?, ?)", row)
    for suffix in ("-wal", "-shm"):
        beside(database, suffix).unlink(missing_ok=True)
    old.replace(database)
