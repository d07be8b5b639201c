import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from soakd.common.errors import DatabaseBusyError, SoakdError
from soakd.storage import queries, schema, traces
from soakd.storage.connection import reading
from soakd.storage.migrate import alembic_config
from soakd.storage.records import Event, Passage, Task, Verdict
from soakd.storage.writer import UNFIT, Writer
from tests.support.daemon import empty_database


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "soakd.db").write_bytes(empty_database())
    return path


def task(number, outcome="pass", **fields):
    return Task(id=number, ts=number, schedule="s", workload="w", tier="t", outcome=outcome, **fields)


def stored(path, kind):
    with reading(path) as connection:
        return list(queries.read(connection, kind))


def test_the_migrations_build_the_schema(path):
    assert ScriptDirectory.from_config(alembic_config()).get_current_head() == schema.REVISION
    with reading(path) as connection:
        context = MigrationContext.configure(connection, opts={"compare_type": True})
        assert compare_metadata(context, schema.metadata) == []
        assert set(sa.inspect(connection).get_view_names()) == set(schema.view_definitions())
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_database_from_a_newer_release_is_refused_and_untouched(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(SoakdError, match="newer release of soakd"):
        Writer(path)
    assert path.read_bytes() == before


def test_there_is_one_writer_by_whatever_name(path):
    (link := path.with_name("link.db")).symlink_to(path)
    with Writer(path), pytest.raises(DatabaseBusyError):
        Writer(link)
    Writer(link).close()


def test_a_commit_is_all_or_nothing_and_ids_go_on(path):
    with Writer(path) as writer:
        writer.write([task(writer.next_task_id(), detail={"tries": [1]})])
        with pytest.raises(UNFIT):
            writer.write([Event(ts=1, kind="note", subject="soakd", message="lost"), task(1)])
    with Writer(path) as writer:
        assert writer.next_task_id() == 2
    assert stored(path, Task) == [task(1, detail={"tries": [1]})]
    assert stored(path, Event) == []


def test_records_that_fit_no_table_can_be_left_out(path):
    records = [task(1), task(2, tries=2**70), task(3, detail={"a": {1}}), task(1), task(4)]
    with Writer(path) as writer:
        assert writer.write_those_that_fit(records) == [task(1), task(4)]
    assert stored(path, Task) == [task(1), task(4)]


def test_text_is_shared_clipped_and_pruned_passes_first_while_numbers_stay(path):
    with Writer(path) as writer:
        for number in range(1, 41):
            texts = ("the same", f"start {number} {'x' * 50_000} end")
            passages = [Passage(task_id=number, call=1, role="user", text=text) for text in texts]
            writer.write([task(number, "fail" if number <= 5 else "pass"), *passages])
        writer.prune_text(100_000)
    with reading(path, with_text=True) as connection:
        kept = [number for number in range(1, 41) if traces.read(connection, number)]
        assert 50_000 < traces.stored_bytes(connection) <= 100_000
        assert connection.exec_driver_sql("SELECT count(*) FROM texts").scalar() == len(kept) + 1
        clipped = traces.read(connection, 40)[1].text
    assert kept == [*range(1, 6), *range(46 - len(kept), 41)]
    assert clipped.startswith("start 40") and clipped.endswith("end") and "characters left out" in clipped
    assert len(stored(path, Task)) == 40


def test_text_that_is_added_between_prunings_counts_toward_the_limit(path):
    with Writer(path) as writer:
        for number in range(1, 61):
            texts = ("the same", f"{number} {'é' * 2000}")
            writer.write(
                [task(number), *(Passage(task_id=number, call=1, role="user", text=x) for x in texts)]
            )
            writer.prune_text(50_000)
            with reading(path, with_text=True) as connection:
                assert min(4000 * number, 40_000) < traces.stored_bytes(connection) <= 50_000


def test_verdicts_are_thinned_to_their_changes_and_one_a_day(path):
    states = {1: "stable", 2: "stable", 3: "degrading", 4: "degrading", 25: "degrading", 26: "degrading"}
    with Writer(path) as writer:
        for hour, state in states.items():
            writer.write([Verdict(ts=hour * 3600, subject="t", signal="ttft", state=state, explanation="")])
    assert [verdict.ts / 3600 for verdict in stored(path, Verdict)] == [1, 3, 25, 26]
