"""Brings a database to the current format. Runs in a child, so that Alembic's memory is given back."""

import os
import sqlite3
import sys
import threading
from pathlib import Path
from typing import cast

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from soakd.common.errors import SoakdError
from soakd.storage import older_formats, schema
from soakd.storage.connection import check_pages, copy, stored_revision, writing_engine
from soakd.storage.files import beside, hide_from_others, private_mode
from soakd.storage.private_text import earlier_releases

_FIRST_FORMAT = "0001"  # its files were open to every user
# A larger file has only the transaction to protect it: copying and checking it would hold up the start.
COPIED_UP_TO_BYTES = 256 * 2**20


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
        driver = cast(sqlite3.Connection, connection.connection.driver_connection)
        if not older_formats.is_clean(driver):
            earlier_releases.clean(driver)
            beside(path, ".html").unlink(missing_ok=True)  # their stored report holds the same text
        for name, select in views.items():
            connection.exec_driver_sql(f"CREATE VIEW {name} AS\n{select}")
        connection.execute(
            sa.insert(schema.state).prefix_with("OR REPLACE"),
            {"key": schema.VIEWS_KEY, "value": older_formats.current_stamp()},
        )
        connection.exec_driver_sql(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    engine.dispose()


def prepare(path: Path) -> None:
    if not path.exists():
        path.touch(private_mode())
    revision = stored_revision(path)
    if revision in (None, schema.REVISION) or path.stat().st_size > COPIED_UP_TO_BYTES:
        migrate(path)
    else:
        _migrate_with_a_copy(path)
    if revision == _FIRST_FORMAT:
        hide_from_others(path)


def _migrate_with_a_copy(path: Path) -> None:
    """The copy is kept until the migrated file has been checked."""
    kept, draft = (beside(path, f".before-upgrade{ending}") for ending in ("", ".part"))
    try:
        draft.unlink(missing_ok=True)
        draft.touch(private_mode())
        copy(path, draft)
        draft.replace(kept)
    except (OSError, sqlite3.Error) as error:
        draft.unlink(missing_ok=True)
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        raise SoakdError(
            f"its upgrade needs {size} beside it for a copy ({error}). Nothing was changed"
        ) from None
    try:
        migrate(path)
        check_pages(path, whatever_its_size=True)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise SoakdError(f"its upgrade failed ({cause}). The copy from before is {kept}") from None
    kept.unlink()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        prepare(Path(sys.argv[1]))
    except SoakdError as error:
        sys.exit(str(error))
