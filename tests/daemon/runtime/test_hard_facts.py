"""What the daemon sees for itself, with its analysis on, wherever health is shown."""

import json
import re

import psutil
import pytest

from soakd.common.units import GIB, HOUR, MIB, MINUTE
from tests.support.daemon_configs import canary, tier


def set_memory(daemon, available):
    (daemon.folder / "host/proc").mkdir(parents=True, exist_ok=True)
    (draft := daemon.folder / "meminfo").write_text(
        f"MemTotal: {8 * GIB // 1024} kB\nMemAvailable: {available // 1024} kB\n"
    )
    draft.replace(daemon.folder / "host/proc/meminfo")


@pytest.fixture
def server(scripted):
    return scripted("ollama")


@pytest.fixture
def configured(daemon, server):
    set_memory(daemon, 6 * GIB)
    return daemon.configure(
        host={"root": "host"},
        tiers={"small": tier(server)},
        schedules={"canary": canary("small", every="10s")},
    )


def shown(daemon):
    """The exit status, and the headline, which the status and the page must share."""
    status = daemon.command("status", "--check")
    headline = status.stdout.splitlines()[0]
    assert f"<h1>{headline}</h1>" in daemon.page()
    assert f"soakd_incidents_open {float(status.returncode == 1)}" in daemon.scrape()
    return status.returncode, headline


def test_memory_runs_out_and_comes_back(configured):
    daemon = configured.start(analysis=True)
    daemon.run_for(40)
    daemon.wait_for("verdicts")
    assert daemon.command("status", "--check").returncode == 0 and not daemon.rows("incidents")

    set_memory(daemon, 195 * MIB)
    began = daemon.clock.time()
    daemon.run_for(MINUTE)
    (incident,) = daemon.wait_for("incidents")
    assert incident.opened_ts - began < MINUTE and "195 MiB" in incident.explanation
    code, headline = shown(daemon)
    assert code == 1 and headline.startswith("host: running out of memory")

    daemon.kill()
    daemon.start(analysis=True).run_for(MINUTE)
    assert [(each.id, each.closed_ts) for each in daemon.rows("incidents")] == [(1, None)]
    assert not daemon.rows("latest_verdicts", state="stable")

    set_memory(daemon, 6 * GIB)
    daemon.run_until("events", kind="incident_closed")
    assert [each.resolution for each in daemon.rows("incidents")] == ["recovered"]


def test_an_outage_names_the_url_and_ends_when_the_tier_is_removed(configured, server, scripted):
    url = server.url
    daemon = configured.start(analysis=True)
    daemon.wait_for("tasks")
    server.stop()
    (incident,) = daemon.run_until("incidents")
    assert f"{url} cannot be reached" in incident.title and "`url`" in incident.advice
    assert daemon.command("status", "--check").returncode == 1

    daemon.configure(
        host={"root": "host"},
        tiers={"other": tier(scripted())},
        schedules={"canary": canary("other", every="10s")},
    ).reload()
    daemon.run_until("incidents", resolution="removed")
    assert len(daemon.rows("incidents")) == 1 and '"small"' not in re.sub(
        r"soakd_event.*", "", daemon.scrape()
    )


def test_a_pause_is_unknown_and_no_incident(configured):
    configured.clock.step(-HOUR)  # the page's renderer is on the real clock, and must not lag behind
    daemon = configured.start(analysis=True)
    daemon.run_until("verdicts")
    daemon.command("pause", "1d")

    daemon.run_until("latest_verdicts", signal="coverage", subject="small")

    assert 'soakd_unknown{reason="paused",subject="small"} 1.0' in daemon.scrape()
    assert 'signal="ttft",subject="small"} 4.0' in daemon.scrape()
    assert "soakd is paused" in daemon.page()
    assert not daemon.rows("incidents")


def test_a_tier_that_cannot_be_measured_for_an_hour_is_an_incident(daemon, scripted):
    (daemon.folder / "tasks.jsonl").write_text(json.dumps({"prompt": "Think.", "expect": "x"}))
    schedule = {"workload": "prompts", "file": "tasks.jsonl", "tiers": ["small"], "every": "10m"}
    daemon.configure(
        host={"every": "10m"},
        tiers={"small": tier(scripted(reply=lambda _: "<think>on and on"))},
        schedules={"mine": schedule},
    ).start()

    daemon.run_for(50 * MINUTE)
    assert not daemon.rows("incidents")
    daemon.run_for(HOUR / 2)

    assert daemon.wait_for("incidents")[0].title.startswith("small: not measured")


def test_a_failing_analysis_is_no_all_clear(configured):
    failing = (
        "import soakd.daemon.runtime.monitor.analysis_job as job; job.python_command = lambda *_: ['false']"
    )
    daemon = configured.start(analysis=True)
    daemon.run_until("verdicts")
    daemon.stop()

    daemon.start(analysis=True, prelude=failing).run_until(
        "latest_verdicts", signal="coverage", subject="soakd"
    )

    status = daemon.command("status", "--check")
    assert status.returncode == 3 and "the analysis is failing" in status.stdout
    assert {verdict.state for verdict in daemon.rows("latest_verdicts")} == {"unknown"}


def test_a_database_that_cannot_be_written_is_an_incident_served_from_memory(configured):
    daemon = configured.start(analysis=True)
    daemon.run_until("verdicts")
    assert daemon.url
    daemon.inspected.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))

    daemon.run_for(MINUTE)

    code, headline = shown(daemon)
    assert code == 1 and "the database cannot be written" in headline and not daemon.rows("incidents")
    daemon.inspected.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    daemon.run_until("incidents", resolution="recovered")
