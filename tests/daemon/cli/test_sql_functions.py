"""What `soakd sql` adds to SQLite: percentiles, and the list of views."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from soakd.storage import percentiles, schema
from tests.support.scripted_cli import soakd
from tests.support.turns import NOW, stored, turn


@pytest.mark.parametrize("count", [1, 2, 7, 40])
def test_percentiles_are_numpys_also_over_a_window(count):
    values = np.random.default_rng(count).integers(9, size=count).tolist()
    with closing(sqlite3.connect(":memory:")) as connection:
        percentiles.define(connection)
        source = f"FROM json_each('{json.dumps([None, *values])}')"
        figures = "percentile(value, 0), median(value), percentile(value, 95), percentile(value, 100)"
        found = connection.execute(f"SELECT {figures} {source}").fetchone()
        moving = [
            row[0] for row in connection.execute(f"SELECT median(value) OVER (ROWS 2 PRECEDING) {source}")
        ]
    assert found == pytest.approx(np.percentile(values, [0, 50, 95, 100]))
    assert moving == [None, *(np.median(values[max(0, end - 3) : end]) for end in range(1, count + 1))]


@pytest.fixture
def database(tmp_path):
    return stored(tmp_path, [*turn(NOW, 2), *turn(NOW + 60, 5)])


@pytest.mark.parametrize(("where", "median"), [("TRUE", 3.5), ("FALSE", None)])
def test_a_query_has_them(database, where, median):
    ran = soakd(
        "sql", f"SELECT median(waited_s) AS m FROM turns WHERE {where}", "--json", "--database", database
    )
    assert json.loads(ran.out) == [{"m": median}]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("median(client)", "take numbers"),
        *(
            (f"percentile(calls, {percent})", "from 0 to 100")
            for percent in ("0.95", "101", "NULL", "waited_s")
        ),
    ],
)
def test_a_mistake_is_named(database, call, cause):
    assert cause in soakd("sql", f"SELECT {call} FROM turns", "--database", database).failure


def test_with_no_query_it_lists_the_views():
    listed = {row["view"]: row["meaning"] for row in json.loads(soakd("sql", "--json").out)}
    assert set(listed) == {name.removesuffix("_hourly") for name in schema.view_definitions()}
    assert listed["folder_curve"] == "The size of each watched folder, by day"
    assert not any("\n" in meaning for meaning in listed.values())
