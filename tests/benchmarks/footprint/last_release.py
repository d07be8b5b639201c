"""A simulated history, as release 0.1.0 would have left it."""

import json
import sqlite3
from contextlib import closing

from alembic import command

from soakd.storage import schema
from soakd.storage.connection import writing_engine
from soakd.storage.migrate import alembic_config

FORMAT, LAYOUT = "0007", "0274d069e5fed891"


def store(source, target):
    """The columns that its format has, and the saved totals under its name for them."""
    with (engine := writing_engine(target)).begin() as connection:
        (config := alembic_config()).attributes["connection"] = connection
        command.upgrade(config, FORMAT)
        connection.exec_driver_sql(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    engine.dispose()
    with closing(sqlite3.connect(target)) as old:
        old.execute("PRAGMA journal_mode = OFF")
        old.execute("ATTACH ? AS new", [str(source)])
        for table in schema.metadata.tables:
            if names := "".join(f', "{row[1]}"' for row in old.execute(f"PRAGMA main.table_info({table})")):
                old.execute(f"DELETE FROM main.{table}")
                old.execute(f"INSERT INTO main.{table} (rowid{names}) SELECT rowid{names} FROM new.{table}")
        old.execute("DELETE FROM main.state WHERE key = ?", [schema.VIEWS_KEY])
        for (stored,) in old.execute("SELECT value FROM main.state WHERE key = 'metrics'").fetchall():
            saved = json.loads(stored) | {"layout": LAYOUT, "counted": []}
            saved["position"]["rowids"].pop(schema.note_samples.name)
            old.execute("UPDATE main.state SET value = ? WHERE key = 'metrics'", [json.dumps(saved)])
        old.commit()
        old.execute("PRAGMA main.journal_mode = WAL")
