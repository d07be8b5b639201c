import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from alembic import command

from soakd.exporters.metrics import LiveMetrics
from soakd.health.snapshot import take_snapshot
from soakd.storage import history, schema
from soakd.storage.connection import connect_read_only, reading, writing_engine
from soakd.storage.migrate import alembic_config, migrate
from soakd.storage.records import Recall, Verdict
from tests.support.runs import Run, times


@pytest.fixture
def first_format(tmp_path):
    """Format 0001, with a view that is out of date."""
    run = Run(tmp_path)
    for ts in times(2):
        run.task(ts)
        run.task(ts + 1, arm="hit")
        run.add(Recall(task_id=run.task(ts + 2, schedule="r", workload="recall").id, store="s", fact_age_s=5))
        run.host(ts)
    run.add(Verdict(ts=1, subject="small", signal="ttft", state="stable", explanation=""))
    engine = writing_engine(path := tmp_path / "old.db")
    with engine.begin() as connection:
        config = alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
    engine.dispose()
    with closing(sqlite3.connect(path)) as old, old:
        old.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
        old.execute("CREATE VIEW latency_curve AS SELECT 'out of date'")
        old.execute("ATTACH ? AS new", [str(run.write())])
        for table in ("tasks", "calls", "recalls", "host_samples", "verdicts"):
            columns = ", ".join(row[1] for row in old.execute(f"PRAGMA main.table_info({table})"))
            old.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
    return path


def all_that_is_read(path):
    with reading(path) as connection:
        tables = [table for table in schema.metadata.tables.values() if table is not schema.state]
        attempts = history.read(connection).attempts
        return (
            [connection.execute(table.select()).all() for table in tables],
            [connection.exec_driver_sql(f"SELECT * FROM {view}").all() for view in schema.view_definitions()],
            replace(take_snapshot(connection, running=False), ts=0, agents=None),
            (attempts.control.tolist(), attempts.timed_ttft_s.tolist()),
            LiveMetrics(path).render(),
        )


def test_the_first_format_reads_as_it_will_once_migrated_and_is_untouched(first_format):
    before = first_format.read_bytes()
    migrate(migrated := shutil.copy(first_format, first_format.with_name("migrated.db")))
    assert all_that_is_read(first_format) == all_that_is_read(migrated)
    with closing(connect_read_only(first_format)) as connection:
        assert connection.execute("SELECT day, n FROM cache_curve").fetchall() == [(0, 96), (1, 96)]
    assert first_format.read_bytes() == before


def test_columns_and_tables_that_a_file_lacks_read_as_null_and_empty(first_format):
    expected = all_that_is_read(first_format)
    with closing(sqlite3.connect(first_format)) as old:
        for table, column in (
            ("tasks", "tries"),
            ("calls", "contended"),
            ("recalls", "position"),
            ("host_samples", "oom_kills"),
            ("verdicts", "cause"),
        ):
            old.execute(f"ALTER TABLE {table} DROP COLUMN {column}")
        old.execute("DROP TABLE decisions")
    assert all_that_is_read(first_format) == expected
