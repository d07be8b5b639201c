"""The daemon as a process: starting, stopping, reloading, and what it tells systemd."""

import json
import re
import signal
import socket
import subprocess
import threading

import pytest

from soakd.common.errors import SoakdError
from soakd.common.units import MINUTE
from soakd.daemon.runtime.control import channel as control
from soakd.storage.records import State
from soakd.storage.writer import Writer
from tests.support.daemon_configs import canary, one_canary, tier
from tests.support.programs import require


@pytest.fixture
def notices(daemon):
    """What systemd would be told, line by line."""
    lines, name = [], f"soakd-test-{daemon.folder.name}-{id(daemon)}"

    def listen():
        while datagram := receiver.recv(4096):
            lines.extend(datagram.decode().splitlines())

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(f"\0{name}")
        daemon.environment |= {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "120000000"}
        (thread := threading.Thread(target=listen)).start()
        yield lines
        receiver.shutdown(socket.SHUT_RD)
        thread.join()


def counted_tasks(daemon):
    return sum(map(float, re.findall(r"^soakd_tasks_total{.*} (\S+)$", daemon.scrape(), re.M)))


def test_the_plain_command_serves_valid_metrics_on_loopback_and_never_loads_the_analysis(daemon, scripted):
    daemon.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    one_canary(daemon, scripted(), every="1s").spawn(real_clock=True)
    daemon.wait_until(lambda: daemon.logged("started"))
    daemon.wait_for("verdicts")
    metrics = daemon.scrape()
    daemon.stop()

    imported = set(re.findall(r"^import time:.*\| +(\S+)$", daemon.output, re.M))
    assert "soakd.daemon.runtime.wiring" in imported
    assert not imported & {
        "numpy",
        "scipy",
        "soakd.analysis",
        "alembic",
        "sqlalchemy.orm",
        "jinja2",
        "pygments",
        "click",
        "soakd.daemon.gateway.relay",
        "soakd.daemon.workloads.task_files.loading",
    }
    assert daemon.url.startswith("http://127.0.0.1:")
    assert "soakd_tasks_total" in metrics and "soakd_verdict" in metrics
    check = subprocess.run(
        [require("promtool"), "check", "metrics"], input=metrics, text=True, capture_output=True
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_in_the_middle_of_a_call(daemon, scripted, number):
    server = scripted(fault="hang")
    one_canary(daemon, server, limits={"timeout": "1d"}).start().wait_until(lambda: server.calls)
    daemon.signal(number)
    assert daemon.wait() == 0
    assert [(task.outcome, task.reason) for task in daemon.rows("tasks")] == [("skipped", "interrupted")]
    assert daemon.rows("events")[-1].message == f"Stopped: {number.name}."
    assert "Traceback" not in daemon.output


def test_a_second_daemon_is_refused_and_a_note_goes_through_the_first(daemon, scripted):
    one_canary(daemon, scripted(), every="1h").start()
    second = daemon.command("run")
    assert second.returncode == 1 and "Another soakd is already running" in second.stderr
    assert daemon.command("note", "new fan").returncode == 0
    assert [event.kind for event in daemon.rows("events")] == ["started", "note"]
    for nonsense in ({}, {"command": "record", "records": [["Task", {}]]}):
        with pytest.raises(SoakdError, match="Refused"):
            list(control.exchange(control.connect(daemon.database), nonsense))
    daemon.stop()


def test_counters_equal_the_rows_after_a_crash_and_without_a_snapshot(daemon, scripted):
    one_canary(daemon, server := scripted()).start().wait_for("tasks", 5)
    daemon.kill()
    one_canary(daemon, server, every="1h").start()
    daemon.wait_until(lambda: counted_tasks(daemon) == len(daemon.rows("tasks")))
    daemon.stop()

    with Writer(daemon.database) as writer:
        writer.write([State(key="metrics", value={"layout": "of another release"})])
    in_a_child = "import soakd.daemon.runtime.process as p; p.MOST_ROWS_AT_START = 0"
    held_back = f"{in_a_child}; import soakd.daemon.runtime.recount as r; r.FIRST_WAIT_S = 1e9"
    one_canary(daemon, server).start(prelude=held_back).wait_for("tasks", len(daemon.rows("tasks")) + 2)
    assert daemon.logged("counting")
    assert "soakd_tier_up" in daemon.scrape() and "soakd_tasks_total" not in daemon.scrape()
    daemon.kill()
    one_canary(daemon, server, every="1h").start(prelude=in_a_child)
    daemon.wait_until(lambda: daemon.logged("counted"))
    daemon.wait_until(lambda: counted_tasks(daemon) == len(daemon.rows("tasks")))
    daemon.kill()
    daemon.start(prelude=held_back).wait_until(lambda: counted_tasks(daemon) == len(daemon.rows("tasks")))


def test_sighup_swaps_in_a_good_config_and_rejects_a_bad_one(daemon, scripted, notices):
    tiers = {"small": tier(scripted())}
    daemon.configure(tiers=tiers, schedules={"old": canary("small")}).start().wait_for("tasks")
    bad = [
        {"tiers": tiers, "schedules": {"new": canary("smal")}},
        {
            "tiers": {"small": tiers["small"] | {"api_key_env": "ABSENT"}},
            "schedules": {"new": canary("small")},
        },
        {"database": "elsewhere.db"},
    ]
    for count, tables in enumerate(bad, 1):
        daemon.configure(**tables).reload()
        daemon.wait_for("events", count, kind="config_rejected")
    daemon.config.unlink()
    daemon.reload()
    rejections = daemon.wait_for("events", 4, kind="config_rejected")
    for event, cause in zip(rejections, ("'smal'", "ABSENT", "takes a restart", "soakd.toml"), strict=True):
        assert cause in event.message
    daemon.wait_for("tasks", len(daemon.rows("tasks")) + 2, schedule="old")
    assert "A config was refused" in json.loads(daemon.page("/api/v1/status"))["refusal"]

    daemon.configure(tiers=tiers, schedules={"new": canary("small")}).reload()
    first = daemon.wait_for("tasks", 3, schedule="new")[0]
    assert daemon.rows("tasks", schedule="old")[-1].id < first.id
    assert json.loads(daemon.page("/api/v1/status"))["refusal"] is None
    (lane,) = json.loads(daemon.page("/api/v1/progress"))["lanes"]
    assert lane["schedule"] == "new" and (lane["is_running"] or lane["waits_for"] or lane["next_ts"])
    assert (
        daemon.rows("events", kind="config_changed")[0].message
        == "Config changed: schedules.new, schedules.old."
    )
    daemon.stop()
    daemon.wait_until(lambda: "STOPPING=1" in notices)
    states = [line for line in notices if line in ("READY=1", "RELOADING=1", "STOPPING=1")]
    assert states[-12:] == ["READY=1", *5 * ["RELOADING=1", "READY=1"], "STOPPING=1"]
    assert any(line.startswith("STATUS=Tasks since the start: ") for line in notices)


def feeds_the_watchdog(daemon, notices):
    daemon.run_for(0.5)  # lets the last notices be read
    notices.clear()
    daemon.run_for(10)
    daemon.scrape()
    return "WATCHDOG=1" in notices


def test_a_hung_model_server_does_not_trip_the_watchdog(daemon, scripted, notices):
    server = scripted("anthropic", fault="hang")
    one_canary(daemon, server, limits={"timeout": "30m"}, every="1m").start().wait_until(lambda: server.calls)
    daemon.clock.sleep(5 * MINUTE)
    notices.clear()
    daemon.wait_until(lambda: "WATCHDOG=1" in notices)
    assert not daemon.rows("tasks")


STUCK_SCHEDULER = """
import time, apscheduler.schedulers.base as base
process, end = base.BaseScheduler._process_jobs, time.monotonic() + 100
base.BaseScheduler._process_jobs = lambda self: process(self) if time.monotonic() < end else None
"""
STUCK_CALL = """
import anyio, soakd.daemon.providers.call as call
call.StreamedCall.run = lambda self: anyio.sleep_forever()
"""


@pytest.mark.parametrize("fault", [STUCK_SCHEDULER, STUCK_CALL], ids=["scheduler", "call past its deadline"])
def test_being_stuck_starves_the_watchdog(daemon, scripted, notices, fault):
    one_canary(daemon, scripted("anthropic"), every="1m", limits={"timeout": "100s"}).start(prelude=fault)
    assert feeds_the_watchdog(daemon, notices)
    daemon.run_for(4 * MINUTE)
    assert not feeds_the_watchdog(daemon, notices)
