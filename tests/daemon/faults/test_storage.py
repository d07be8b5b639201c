"""The disk fills, or the database is locked, read for too long, damaged or not soakd's."""

import random
import sqlite3
from contextlib import closing

import psutil
import pytest

from soakd.storage.connection import WAL_LIMIT_BYTES, connect_read_only
from soakd.storage.files import beside
from soakd.storage.records import HostSample
from soakd.storage.writer import Writer
from tests.support.daemon import empty_database
from tests.support.daemon_configs import canary, one_canary, tier

PAGE_BYTES = 4096


def limit_files(daemon, size):
    """Every write past that offset fails, the log's too."""
    daemon.inspected.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


def wait_for_unsaved_work(daemon, server):
    daemon.wait_until(lambda: "soakd_unsaved_records 0" not in daemon.scrape())
    calls = len(server.calls)
    daemon.wait_until(lambda: len(server.calls) > calls + 3)


def assert_nothing_was_lost(daemon, server, cause):
    (event,) = daemon.wait_for("events", kind="storage_failed")
    assert cause in event.message and "No numbers were lost" in event.message
    daemon.stop()
    assert len(daemon.rows("calls")) >= len(server.calls)
    assert daemon.sql("PRAGMA integrity_check") == [{"integrity_check": "ok"}]


def test_the_disk_fills_and_is_freed(daemon, scripted):
    server, paid = scripted(), scripted("anthropic")
    tiers = {"small": tier(server), "paid": tier(paid, price={"input": 1, "output": 1}, daily_budget=9)}
    daemon.configure(tiers=tiers, schedules={"canary": canary(*tiers)}).start().wait_for("tasks", 4)
    assert daemon.url
    limit_files(daemon, 0)
    wait_for_unsaved_work(daemon, server)
    paid_calls = len(paid.calls)
    wait_for_unsaved_work(daemon, server)
    assert len(paid.calls) == paid_calls  # no spending that a crash could forget
    limit_files(daemon, psutil.RLIM_INFINITY)
    daemon.wait_until(lambda: len(paid.calls) > paid_calls)
    assert_nothing_was_lost(daemon, server, "disk")
    assert len(daemon.rows("calls", tier="small")) >= len(server.calls)


def test_what_is_held_for_a_full_disk_is_bounded_and_the_loss_is_stated(daemon, scripted):
    prelude = "import soakd.daemon.execution.recorder as recorder; recorder.MAX_UNSAVED_RECORDS = 20"
    one_canary(daemon, server := scripted()).start(prelude=prelude).wait_for("tasks")
    limit_files(daemon, 0)
    calls = len(server.calls)
    daemon.wait_until(lambda: len(server.calls) > calls + 15)
    limit_files(daemon, psutil.RLIM_INFINITY)
    assert "records were lost" in daemon.wait_for("events", kind="storage_failed")[0].message


def test_the_database_is_locked_by_another_program(daemon, scripted):
    one_canary(daemon, server := scripted()).start().wait_for("tasks")
    with closing(sqlite3.connect(daemon.database, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        wait_for_unsaved_work(daemon, server)
    assert_nothing_was_lost(daemon, server, "locked")


def test_it_stops_although_it_cannot_write_and_the_next_start_says_so(daemon, scripted):
    one_canary(daemon, server := scripted()).start().wait_for("tasks")
    assert daemon.url
    limit_files(daemon, 0)
    wait_for_unsaved_work(daemon, server)
    daemon.stop()
    daemon.start()
    assert "could not write" in daemon.rows("events", kind="unclean_stop")[0].message


def test_a_reader_holds_a_transaction_open_and_the_wal_grows(daemon, scripted):
    one_canary(daemon, scripted("anthropic"), every="5ms").start().wait_for("tasks")
    wal = beside(daemon.database, "-wal")
    with closing(connect_read_only(daemon.database)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM tasks").fetchall()
        daemon.wait_until(lambda: wal.stat().st_size > WAL_LIMIT_BYTES)
        daemon.configure().reload()
        daemon.run_until("events", kind="checkpoint_blocked")
        tasks = daemon.rows("tasks")
    daemon.run_for(70)
    assert wal.stat().st_size < WAL_LIMIT_BYTES / 8
    assert daemon.rows("tasks") == tasks
    assert len(daemon.rows("events", kind="checkpoint_blocked")) == 1


def with_history(path):
    path.write_bytes(empty_database())
    with Writer(path) as writer:
        writer.write(HostSample(ts=ts, mem_available_bytes=ts) for ts in range(3000))
    for suffix in ("-wal", "-shm"):
        beside(path, suffix).unlink()
    return path.read_bytes()


def cut_short(path):
    path.write_bytes(with_history(path)[: -5 * PAGE_BYTES])


def scribbled_on(path):
    path.write_bytes(with_history(path)[: -5 * PAGE_BYTES] + random.Random(1).randbytes(5 * PAGE_BYTES))


def another_programs(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE tasks (title)")


def a_letter(path):
    path.write_text("Dear reader,\n" * 100)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (cut_short, "is damaged"),
        (scribbled_on, "is damaged"),
        (a_letter, "is not a soakd database"),
        (another_programs, "another program's database"),
    ],
)
def test_a_file_that_is_damaged_or_not_soakds_is_refused_and_untouched(daemon, make, message):
    make(daemon.database)
    before = daemon.database.read_bytes()
    assert daemon.configure().spawn().wait() == 1
    (line,) = daemon.output.splitlines()
    assert message in line and str(daemon.database) in line
    assert daemon.database.read_bytes() == before


def test_damage_that_is_met_later_stops_the_run_and_leaves_the_file(daemon, scripted):
    with_history(daemon.database)
    (passages,) = daemon.sql("SELECT rootpage FROM sqlite_master WHERE name = 'passages'")
    with daemon.database.open("r+b") as file:
        file.seek((passages.rootpage - 1) * PAGE_BYTES)
        file.write(b"\xff" * PAGE_BYTES)
    before = daemon.database.read_bytes()
    too_large_to_check = "import soakd.storage.connection as c; c._CHECKED_UP_TO_BYTES = 0"
    assert one_canary(daemon, scripted()).spawn(prelude=too_large_to_check).wait() == 1
    assert daemon.logged("started") and "Traceback" not in daemon.output
    assert "is damaged" in daemon.output.splitlines()[-1]
    assert daemon.database.read_bytes() == before


def test_a_deleted_database_stops_the_run_rather_than_swallow_it(daemon, scripted):
    one_canary(daemon, scripted()).start().wait_for("tasks")
    daemon.database.unlink()
    assert daemon.wait() == 1
    assert "was moved or deleted" in daemon.output.splitlines()[-1]
