"""A run that the release left behind: today's code opens it, and carries on from it."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from soakd.common.errors import SoakdError
from soakd.exporters.metrics import LiveMetrics, fold
from soakd.storage import migrate, schema
from soakd.storage.connection import stored_revision
from soakd.storage.records import Task
from soakd.storage.writer import Writer
from tests.release import released
from tests.release.released import lost, tables
from tests.release.surface import printed
from tests.support.scripted import ScriptedServer

STORES = ("fts5", "files", "sharded", "window", "embeddings")  # each is the name of its schedule too
SCHEDULES = ("canary", "mine", "triage", "conversation", *STORES)
BREAK_S = 2 * 3600
COUNTERS = released.recorded("counters.json")
PASSES = "soakd_tasks_total{outcome=pass,schedule=triage,tier=small,workload=triage}"


def test_it_opens_whole(tmp_path):
    database = released.copy(tmp_path) / "soakd.db"
    before = tables(database)
    assert all(before.values())
    before["state"] = [row for row in before["state"] if row["key"] != "views"]  # it follows the views' SQL

    printed("note", "Upgraded", "--database", database)  # a write, so a migration
    after = tables(database)
    assert after["events"][-1]["message"] == "Upgraded"
    assert lost(before, after) == {}
    assert released.query(database, "PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    views = released.query(database, "SELECT name FROM sqlite_master WHERE type = 'view'")
    views = {view["name"] for view in views} & {
        line.split()[1].partition(".")[0] for line in released.recorded("surface.json")["columns"]
    }
    assert [view for view in views if not released.query(database, f"SELECT * FROM {view}")] == []


def test_the_copy_goes_once_the_upgrade_has_succeeded_and_the_files_are_then_private(tmp_path):
    migrate.prepare(database := released.copy(tmp_path) / "soakd.db")
    assert not list(tmp_path.glob("*before-upgrade*"))
    assert not (database.stat().st_mode | (tmp_path / "soakd.db.state").stat().st_mode) & 0o077


def test_an_upgrade_that_fails_keeps_the_copy_and_changes_nothing(tmp_path):
    database = released.copy(tmp_path) / "soakd.db"
    released.query(database, "CREATE TABLE restarts (mine)")  # in the way of a late migration
    before = tables(database)

    with pytest.raises(SoakdError, match=r"The copy from before is .*soakd\.db\.before-upgrade"):
        Writer(database)

    assert tables(database) == tables(tmp_path / "soakd.db.before-upgrade") == before


def test_a_large_file_is_upgraded_with_no_copy_and_a_failure_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(migrate, "COPIED_UP_TO_BYTES", 0)
    database = released.copy(tmp_path) / "soakd.db"
    released.query(database, "CREATE TABLE restarts (mine)")
    before = tables(database)
    with pytest.raises(Exception, match="restarts already exists"):
        migrate.prepare(database)
    assert tables(database) == before and not list(tmp_path.glob("*before-upgrade*"))

    released.query(database, "DROP TABLE restarts")
    migrate.prepare(database)
    assert stored_revision(database) == schema.REVISION


def test_its_totals_are_taken_over_and_not_counted_again(tmp_path, monkeypatch):
    folded, fold_one = [], fold.fold
    monkeypatch.setattr(fold, "fold", lambda *given: (folded.append(type(given[1])), fold_one(*given)))
    counters = released.counters(LiveMetrics(released.copy(tmp_path) / "soakd.db").render().decode())
    assert counters[PASSES] == COUNTERS[PASSES] and Task not in folded


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One more round of every schedule, after a break."""
    folder = released.copy(tmp_path_factory.mktemp("run"))
    before = tables(folder / "soakd.db")
    last_task = max(task["id"] for task in before["tasks"])
    with ScriptedServer(reply=released.answer) as server, released.daemon_in(folder, server) as daemon:

        def new(table, column="id"):
            return daemon.sql(f"SELECT * FROM {table} WHERE {column} > ? ORDER BY rowid", last_task)

        daemon.clock.set(datetime.fromtimestamp(released.last_ts(daemon.database) + BREAK_S, UTC))
        daemon.start().wait_until(lambda: {task.schedule for task in new("tasks")} == set(SCHEDULES))
        # A task is counted just after its commit.
        daemon.wait_until(
            lambda: released.counters(daemon.scrape()).get(PASSES, 0) != COUNTERS[PASSES], "a count"
        )
        counters = released.counters(daemon.scrape())
        daemon.stop()
        return SimpleNamespace(
            before=before,
            after=tables(daemon.database),
            tasks=new("tasks"),
            turns=new("conversation_turns", "task_id"),
            counters=counters,
            prompts=[call.text for call in server.calls],
        )


def test_the_daemon_loses_no_row(run):
    assert lost({name: rows for name, rows in run.before.items() if name != "state"}, run.after) == {}


def test_the_upgrade_is_not_taken_for_a_change_of_work_or_a_fault(run):
    kinds = {event["kind"] for event in run.after["events"][len(run.before["events"]) :]}
    assert "started" in kinds
    assert not kinds & {
        "workload_changed",
        "unclean_stop",
        "internal_error",
        "storage_failed",
        "restarted",
        "state_lost",
    }


def test_mended_graders_start_their_own_baseline(run):
    regraded = {event["subject"] for event in run.after["events"] if event["kind"] == "grader_changed"}
    assert "mine" in regraded and "canary" not in regraded


@pytest.mark.parametrize(
    ("schedule", "item"), {"canary": "copy-1-3", "mine": "number", "triage": "ticket-1-2-1"}.items()
)
def test_the_fourth_round_comes_next(run, schedule, item):
    first = next(task for task in run.tasks if task.schedule == schedule)
    assert (first.item, first.outcome) == (item, "pass")


@pytest.mark.parametrize("store", STORES)
def test_a_store_grows_on_and_still_finds_its_old_facts(run, store):
    held = max(row["store_items"] or 0 for row in run.before["recalls"] if row["store"] == store)
    since = [row for row in run.after["recalls"][len(run.before["recalls"]) :] if row["store"] == store]
    assert min(row["store_items"] for row in since) > held
    assert {row["retrieved"] for row in since if row["arm"] == "probe" and row["fact_age_s"] > BREAK_S} == {1}


def test_the_conversation_goes_on_with_all_that_was_said(run):
    last, first = run.before["conversation_turns"][-1], run.turns[0]
    assert (first.conversation, first.turn) == (last["conversation"], last["turn"] + 1)
    prompt = next(text for text in run.prompts if "good memory" in text)
    turns = released.recorded("soakd.db.state/conversation/small-1.json")["turns"]
    assert [said in prompt for turn in turns for said in turn.values()] == [True] * 4 * last["turn"]


def test_counters_go_on(run):
    assert {name for name, value in COUNTERS.items() if run.counters.get(name, -1) < value} == set()
    assert run.counters[PASSES] == COUNTERS[PASSES] + 1


def test_the_studys_json_serves_as_a_baseline(tmp_path, scripted):
    """The model has got worse in one arm, which alone is named."""

    def answer(asked):
        return (
            "No idea."
            if "my name is" in asked.prompt and "format" not in asked.body
            else released.answer(asked)
        )

    daemon = released.daemon_in(released.copy(tmp_path), scripted(reply=answer))
    daemon.database.unlink()  # a baseline needs nothing but itself
    ran = daemon.command(
        "study", tmp_path / "study.toml", "--baseline", tmp_path / "study.json", "--format=json"
    )
    assert (ran.returncode, bool(ran.stdout)) == (1, True), ran.stderr
    (moved,) = json.loads(ran.stdout)["moved"]
    assert "free" in moved
