"""`soakd sql`."""

import csv
import json
import math
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from enum import StrEnum
from itertools import islice
from typing import Annotated, Any

import typer

from soakd.common.errors import SoakdError
from soakd.common.terminal import print_table, printable
from soakd.common.units import MIB
from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_path
from soakd.storage import percentiles, queries, schema
from soakd.storage.connection import connect_read_only, reading

MAX_TABLE_ROWS = 10_000
_HINTS = f"""
For hours in place of days, add {schema.HOURLY} to a curve's name.
Queries may use median(x) and percentile(x, 95). Try:
  soakd sql "SELECT * FROM agent_curve{schema.HOURLY} ORDER BY hour DESC LIMIT 24\""""
_READING_ACTIONS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
_READING_PRAGMAS = ("table_info", "table_xinfo", "table_list", "index_list", "integrity_check", "quick_check")
_READING_WITHOUT_VALUE = ("journal_mode", "page_count", "page_size", "freelist_count", "user_version")

app = typer.Typer()


class RowFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@app.command()
def sql(
    query: Annotated[
        str | None,
        typer.Argument(
            help="One SELECT, such as: SELECT * FROM agent_curve. Without it, the views are listed."
        ),
    ] = None,
    output: Annotated[
        RowFormat, typer.Option("--format", case_sensitive=False, help="Only a table is cut, at 10,000 rows.")
    ] = RowFormat.TABLE,
    as_csv: Annotated[bool, typer.Option("--csv", help="Short for --format csv.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Run a read-only query, or list the views."""
    write = _write_json if as_json else _write_csv if as_csv else _WRITERS[output]
    if query is None:
        write(["view", "meaning"], (list(view) for view in schema.view_meanings().items()))
        if write is _write_table:
            print(_HINTS)
        return
    path = database_path(config, database)
    with reading(path) as checked:
        if queries.state(checked, queries.SIMULATED_KEY):
            print("This database holds simulated data.", file=sys.stderr)
    with closing(connect_read_only(path)) as connection:
        # Read-only mode alone would still let ATTACH and VACUUM INTO create files.
        connection.set_authorizer(_only_reading)
        mistakes = percentiles.define(connection)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 64 * MIB)
        connection.set_progress_handler(lambda: None, 100_000)  # lets Ctrl-C in
        try:
            cursor = connection.execute(query)
            if cursor.description is None:
                raise SoakdError("That is not a query. Try: SELECT * FROM tasks LIMIT 5")
            write([column[0] for column in cursor.description], ([_plain(v) for v in row] for row in cursor))
        except (sqlite3.Error, UnicodeError) as error:
            refused = "authoriz" in str(error) or "readonly" in str(error)
            raise SoakdError(
                "`soakd sql` is read-only."
                if refused
                else f"The query failed: {mistakes[0] if mistakes else error}."
            ) from None


def _only_reading(action: int, name: str | None, argument: str | None, *_: str | None) -> int:
    pragma = (name or "").lower() if action == sqlite3.SQLITE_PRAGMA else None
    reads = pragma in _READING_PRAGMAS or (pragma in _READING_WITHOUT_VALUE and argument is None)
    # SQLite asks this when it first sets up json_each and its like; the file is read-only regardless.
    internal = action == sqlite3.SQLITE_UPDATE and name == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING_ACTIONS or reads or internal else sqlite3.SQLITE_DENY


def _plain(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.hex() if isinstance(value, bytes) else value


def _write_table(columns: Sequence[str], rows: Iterator[list[Any]]) -> None:
    print_table(columns, list(islice(rows, MAX_TABLE_ROWS)))
    if next(rows, None) is not None:
        print(
            f"Only the first {MAX_TABLE_ROWS:,} rows are shown. CSV and JSON have no limit.", file=sys.stderr
        )


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value)


def _write_csv(columns: Sequence[str], rows: Iterator[list[Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)


def _write_json(columns: Sequence[str], rows: Iterator[list[Any]]) -> None:
    keys = [
        name if name not in columns[:place] else f"{name}:{place + 1}" for place, name in enumerate(columns)
    ]
    print("[", end="")
    for number, row in enumerate(rows):
        print("," if number else "", json.dumps(dict(zip(keys, row, strict=True))), sep="\n", end="")
    print("\n]")


_WRITERS = {RowFormat.TABLE: _write_table, RowFormat.CSV: _write_csv, RowFormat.JSON: _write_json}
