"""Brings a database to the current format. Runs in a child, so that Alembic's memory is given back."""

import os
import sys
import threading
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from soakd.storage import schema
from soakd.storage.connection import writing_engine


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "soakd.storage:migrations")
    return config


def migrate(path: Path) -> None:
    """One transaction: a crash leaves the old format whole."""
    engine = writing_engine(path)
    with engine.begin() as connection:
        views = schema.view_definitions()
        for name in views:
            connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        config = alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        for name, select in views.items():
            connection.exec_driver_sql(f"CREATE VIEW {name} AS\n{select}")
        connection.execute(
            sa.insert(schema.state).prefix_with("OR REPLACE"),
            {"key": schema.VIEWS_KEY, "value": {"fingerprint": schema.views_fingerprint()}},
        )
        connection.exec_driver_sql(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    engine.dispose()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    migrate(Path(sys.argv[1]))
