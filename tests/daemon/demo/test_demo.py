"""The simulated month, and everything that is tried on it. It is slow to build, so one test holds it all."""

import json
import re
import socket
import subprocess
from pathlib import Path

import pytest
import typer

from soakd.common.units import DAY, HOUR
from soakd.daemon.cli import build_app
from soakd.daemon.cli import demo as demo_command
from soakd.daemon.demo.story import Story
from soakd.storage import schema
from soakd.storage.writer import Writer
from tests.support.demo_month import demo_month
from tests.support.programs import require

SQL_PAGE = (Path(__file__).parents[3] / "docs" / "sql.md").read_text()


def soakd(*arguments):
    typer.main.get_command(build_app(list(arguments)))(arguments, standalone_mode=False)


def shell(database, query):
    command = [require("sqlite3"), "-readonly", "-bail", "-json", database, query]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout or "[]")


def test_the_month(tmp_path_factory):
    require("sqlite3")
    database = demo_month(tmp_path_factory)
    story = Story(shell(database, "SELECT min(ts) AS start FROM events")[0]["start"] + 30 * DAY, 30)
    check_density(database, story)
    check_stories(shell(database, "SELECT * FROM latest_verdicts"), story)
    check_investigations(shell(database, "SELECT * FROM investigations"))
    check_incidents(shell(database, "SELECT * FROM incidents WHERE closed_ts IS NULL"))
    assert not shell(database, "SELECT * FROM verdicts WHERE subject = 'cloud' AND state LIKE '%ing'")
    with Writer(database):  # as while the daemon runs
        check_documented_queries(database)


def check_density(database, story):
    assert shell(database, "SELECT count(*) AS n FROM tasks")[0]["n"] >= 40_000
    (host,) = shell(database, "SELECT count(*) AS n, max(ts) AS last FROM host_samples")
    assert host["n"] >= 80_000
    assert host["last"] == pytest.approx(story.end, abs=120)
    assert shell(database, "SELECT count(*) AS n FROM turns WHERE waited_s > 0")[0]["n"] >= 1_500
    # It has too few calls to age, and asks for no restart.
    for table in schema.metadata.tables.keys() - {"traffic_hours", "wait_hours", "restarts"}:
        assert shell(database, f"SELECT 1 FROM {table} LIMIT 1"), table


def check_stories(rows, story):
    verdicts = {(row["subject"], row["signal"], row["series"]): row for row in rows}
    degrading = {key: row for key, row in verdicts.items() if row["state"] == "degrading"}

    upgrade = degrading["triage", "ttft", "canary/miss"]
    assert (upgrade["shape"], upgrade["cause"]) == ("step", "server")
    assert upgrade["change"] == pytest.approx(0.38, abs=0.04)
    assert upgrade["since"] == pytest.approx(story.upgrade, abs=HOUR)
    assert "Ollama 0.24.0 → 0.31.7: worse" in upgrade["explanation"]
    assert {signal for subject, signal, _ in degrading if subject == "triage"} == {"ttft", "prefill"}

    leak = degrading["llama-server", "memory", "qwen2.5-coder-7b"]
    assert story.end < leak["wall_earliest_ts"] < story.end + 10 * DAY < leak["wall_latest_ts"]
    assert "restored memory" in leak["explanation"]
    assert ("host", "pressure", None) in degrading
    assert "swap traffic" in degrading["coder", "decode", "canary/miss"]["explanation"]

    assert degrading["recall", "recall", "fts5"]["cause"] == "store"
    half_life_s = json.loads(degrading["recall", "recall", "fts5 by age"]["detail"])["half_life_s"]
    assert half_life_s == pytest.approx(13.5 * DAY, rel=0.1)

    stall = degrading["notes", "notes_stall", "command"]
    assert stall["wall_earliest_ts"] < story.end + 26.2 * DAY < stall["wall_latest_ts"]
    assert "crowded out by other notes" in degrading["notes", "recall", "command"]["explanation"]

    assert "an outage, unreachable for 5" in verdicts["triage", "availability", None]["explanation"]
    assert {row["state"] for row in rows if row["subject"] in ("cloud", "ollama", "soakd")} == {"stable"}


def check_investigations(rows):
    assert {row["tier"] for row in rows if row["answer"] == "baseline"} == {"triage", "coder", "cloud"}
    (worse,) = (row for row in rows if row["answer"] == "worse")
    assert worse["explanation"].startswith("Ollama 0.24.0 → 0.31.7: worse, with the first token")


def check_incidents(still_open):
    assert sorted(row["subject"] for row in still_open) == [
        "home",
        "llama-server",
        "notes",
        "recall",
        "triage",
    ]


def check_documented_queries(database):
    queries = re.findall(r"```sql\n(.*?)```", SQL_PAGE, re.DOTALL)
    assert len(queries) >= 12
    for query in queries:
        rows = shell(database, query)
        assert rows, query
        assert all(any(row[column] is not None for row in rows) for column in rows[0]), query


def test_with_no_config_a_short_demo_replaces_the_last_and_says_it_is_simulated(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for command in ("demo", "report"):
        monkeypatch.setattr(f"soakd.daemon.cli.{command}.find_config", lambda given: None)
    soakd("demo", "--days", "0.2")
    soakd("demo", "--days", "0.1")
    capsys.readouterr()
    soakd("report", "--format", "json")
    report = json.loads(capsys.readouterr().out)
    assert report["simulated"]
    assert report["last_ts"] - report["first_ts"] == pytest.approx(0.1 * DAY, abs=60)
    for format_ in ("md", "html"):
        soakd("report", "--format", format_)
        assert "Nothing here was measured" in capsys.readouterr().out


def test_it_is_served_on_another_port_when_a_gateway_has_its_own(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as gateway:
        monkeypatch.setattr(demo_command, "_PORT", taken := gateway.getsockname()[1])
        with demo_command._listen(None) as listening:
            assert listening.getsockname()[1] != taken
