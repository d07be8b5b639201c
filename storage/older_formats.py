"""Shows a reader a database in the current format, and less its private text, without writing to it.

SQLite looks a name up among a connection's TEMP objects first, so these hide the file's own.
"""

import json
import sqlite3

import sqlalchemy as sa

from soakd.storage import schema
from soakd.storage.migrations.seeds import SEEDS
from soakd.storage.private_text import earlier_releases
from soakd.storage.private_text.hiding import hiding
from soakd.storage.records import Json

CLEAN_KEY = "private_text_removed"  # beside the views' fingerprint


def is_current(connection: sqlite3.Connection) -> bool:
    """Whether the file has this release's tables and views."""
    (revision,) = connection.execute("SELECT max(version_num) FROM main.alembic_version").fetchone()
    return revision == schema.REVISION and _stamp(connection) == current_stamp()


def is_clean(connection: sqlite3.Connection) -> bool:
    """Whether it is free of the private text that earlier releases stored."""
    return bool(_stamp(connection).get(CLEAN_KEY))


def current_stamp() -> Json:
    return {"fingerprint": schema.views_fingerprint(), CLEAN_KEY: True}


def _stamp(connection: sqlite3.Connection) -> Json:
    stored = connection.execute("SELECT value FROM main.state WHERE key = ?", [schema.VIEWS_KEY]).fetchone()
    return json.loads(stored[0]) if stored else {}


def show_as_current(connection: sqlite3.Connection, *, with_text: bool) -> None:
    """Covers migrations that add tables, or columns that may be NULL."""
    is_older, stand_ins = not is_current(connection), {}
    if is_older and not is_clean(connection):
        earlier_releases.define_functions(connection)
        stand_ins = earlier_releases.STAND_INS
    if not with_text:
        stand_ins = hiding(stand_ins)
    for table in schema.metadata.tables.values():
        if not is_older and table.name not in stand_ins:
            continue
        stored = {row[1] for row in connection.execute(f"PRAGMA main.table_info({table.name})")}
        missing = {name: "NULL" for name in table.columns.keys() if name not in stored}  # noqa: SIM118
        if not stored:
            _add_table(connection, table)
        elif changed := stand_ins.get(table.name, {}) | missing:
            _change_columns(connection, table, changed)
    for name, select in schema.view_definitions().items() if is_older else ():
        connection.execute(f"CREATE TEMP VIEW {name} AS\n{select}")


def _add_table(connection: sqlite3.Connection, table: sa.Table) -> None:
    columns = [f'"{c.name}" {c.type}{" UNIQUE" if c.primary_key else ""}' for c in table.columns]
    connection.execute(f"CREATE TEMP TABLE {table.name} ({', '.join(columns)})")
    if table.name in SEEDS:
        connection.execute(SEEDS[table.name])


def _change_columns(connection: sqlite3.Connection, table: sa.Table, changed: dict[str, str]) -> None:
    columns = [
        f'{changed[c.name]} AS "{c.name}"' if c.name in changed else f'"{c.name}"' for c in table.columns
    ]
    # A view has no rowid of its own, and readers order by it.
    connection.execute(
        f"CREATE TEMP VIEW {table.name} AS SELECT {', '.join(columns)}, rowid AS rowid FROM main.{table.name}"
    )
