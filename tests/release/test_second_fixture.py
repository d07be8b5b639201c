"""A run and a backup that the second release left behind, with traffic, a restart and an open incident."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.release import released
from tests.release.released import SECOND, lost, tables
from tests.release.surface import printed
from tests.support import owner
from tests.support.scripted import ScriptedServer

COUNTERS = released.recorded("counters.json", SECOND)
CALLS = "soakd_traffic_calls_total{client=python-httpx,gateway=home,model=tiny,result=finished}"
UPDATED_AS_IT_RUNS = ("state", "incidents", "investigations", "verdicts")
ROUTES = {
    "status": "headline state last_measured_ts incident_records unknown tiers work",
    "incidents/1": "verdicts restarts",
    "charts?incident=1&since=3w": "charts marks",
    "tasks?tier=small&schedule=canary&outcome=error&reason=timeout&offset=1&limit=500": "total rows",
    "traffic?tier=small&gateway=home&model=tiny&client=python-httpx&outcome=ok&until=now": "total rows",
    "tasks/1": "calls",
    "tasks/1/trace": "passages",
}


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    found = tables(released.copy(tmp_path_factory.mktemp("before"), SECOND) / "soakd.db")
    assert [name for name, rows in found.items() if not rows] == ["traffic_hours"]
    found["state"] = [row for row in found["state"] if row["key"] != "views"]  # it follows the views' SQL
    return found


def files(folder):
    return {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}


def test_it_is_read_as_it_is_and_then_migrates_whole(tmp_path, before):
    database = released.copy(tmp_path, SECOND) / "soakd.db"
    status = json.loads(printed("status", "--json", "--database", database))
    assert status["headline"].startswith("small: an outage") and status["restarts"][0]["helped"]
    assert database.read_bytes() == (SECOND / "soakd.db").read_bytes()

    printed("note", "Upgraded", "--database", database)  # a write, so a migration

    assert lost(before, tables(database)) == {}
    assert released.query(database, "PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    assert sum(row["n"] for row in released.query(database, "SELECT n FROM traffic_curve")) == 4


def test_its_backup_is_restored_whole(tmp_path, before):
    printed("restore", SECOND / "backup.zip", "--database", database := tmp_path / "soakd.db")

    assert lost(before, after := tables(database)) == {}
    assert after["events"][-1]["kind"] == "restored"
    assert files(tmp_path / "soakd.db.state") == files(SECOND / "soakd.db.state")


@pytest.fixture(scope="module")
def run(tmp_path_factory, before):
    """On from the backup, with the server well again."""
    folder = released.copy(tmp_path_factory.mktemp("run"), SECOND)
    printed("restore", folder / "backup.zip", "--database", folder / "soakd.db")
    with ScriptedServer(reply=released.answer) as server, released.daemon_in(folder, server) as daemon:

        def new(table):
            return daemon.rows(table)[len(before[table]) :]

        url = released.point_gateway(daemon, server)
        daemon.clock.set(datetime.fromtimestamp(before["events"][-1]["ts"] + 2 * 3600, UTC))
        daemon.start().wait_until(lambda: new("conversation_turns") and len(new("recalls")) >= 6)
        daemon.wait_until(lambda: owner.answers(url))
        owner.chat(url)
        daemon.wait_until(
            lambda: released.counters(daemon.scrape()).get(CALLS, 0) != COUNTERS[CALLS], "a count"
        )
        counters = released.counters(daemon.scrape())
        answers = {route: json.loads(daemon.page(f"/api/v1/{route}")) for route in ROUTES}
        daemon.stop()
        return SimpleNamespace(
            after=tables(daemon.database),
            new={table: new(table) for table in ("events", "recalls", "conversation_turns")},
            counters=counters,
            answers=answers,
        )


def test_the_daemon_loses_no_row_and_sees_no_fault(run, before):
    assert (
        lost({name: rows for name, rows in before.items() if name not in UPDATED_AS_IT_RUNS}, run.after) == {}
    )
    faults = {"unclean_stop", "internal_error", "storage_failed", "state_lost", "traffic_lost"}
    assert not faults & {event.kind for event in run.new["events"]}
    assert [each["id"] for each in run.after["incidents"]] == [1]


def test_the_owners_questions_and_the_conversation_go_on(run, before):
    found = {(row.schedule, row.item) for row in run.new["recalls"] if row.retrieved}
    assert found == {("own", "key"), ("own", "boiler"), ("searched", "key")}
    last, first = before["conversation_turns"][-1], run.new["conversation_turns"][0]
    assert (first.conversation, first.turn) == (last["conversation"], last["turn"] + 1)


def test_counters_go_on(run):
    assert {name for name, value in COUNTERS.items() if run.counters.get(name, -1) < value} == set()
    assert run.counters[CALLS] == COUNTERS[CALLS] + 1


def test_the_documented_routes_have_their_documented_keys(run):
    assert {route: set(keys.split()) - run.answers[route].keys() for route, keys in ROUTES.items()} == {
        route: set() for route in ROUTES
    }
    for chart in (charts := run.answers["charts?incident=1&since=3w"]["charts"]):
        assert chart.keys() >= {"lines", "baseline", "limit", "forecast"}
    assert charts
