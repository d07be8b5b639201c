"""Start-up, a scrape and `soakd status` with 300 days stored, against one; and the starts after upgrades."""

import json
import os
import socket
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager

import httpx

from soakd.storage.records import State
from soakd.storage.writer import Writer
from tests.benchmarks.footprint import last_release
from tests.benchmarks.footprint.rig import Figure, default_tables, put_history, server
from tests.support.daemon import DaemonProcess

SHORT, LONG = 1, 300
STATUS = "soakd status with a new schedule, in CPU time"
LIMITS = {"start-up, in CPU time": 1.5, "a scrape": 1.5, STATUS: 1.2}
UPGRADE_LIMIT_S = 10
STARTS, SCRAPES = 9, 20
TOTALS = {
    "tasks": "tasks",
    "calls": "calls",
    "traffic_calls": "traffic",
    "traffic_unpriced_calls": "traffic WHERE cost_usd IS NULL",
}
NOT_YET_RUN = {"workload": "triage", "tiers": ["small", "medium"], "cron": "0 0 29 2 *"}


def start(daemon):
    """Until it tells systemd that it runs."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind("")
        notices.settimeout(120)
        daemon.environment["NOTIFY_SOCKET"] = f"@{notices.getsockname()[1:].decode()}"
        daemon.spawn(real_clock=True)
        while b"STATUS=Running" not in notices.recv(4096):
            pass


def cpu_s(daemon):
    """With that of its children that have ended."""
    return sum(daemon.inspected.cpu_times()[:4])


def first_start(what, daemon, tables):
    """Until a task has passed and /metrics answers."""
    due = {"workload": "canary", "tiers": ["small"], "every": "1h"}
    daemon.configure(**tables | {"schedules": tables["schedules"] | {f"due{time.time_ns()}": due}})
    began = time.perf_counter()
    start(daemon)
    daemon.wait_until(lambda: any(task["outcome"] == "pass" for task in daemon.logged("task")))
    assert "soakd_tier_up" in daemon.scrape()
    took_s = time.perf_counter() - began
    value = f"measuring and serving after {took_s:.1f} s, with {cpu_s(daemon):.1f} s of CPU"
    return Figure(what, value, took_s <= UPGRADE_LIMIT_S)


def saved_totals(daemon):
    return json.loads(daemon.rows("state", key="metrics")[0].value)


def whole_count(daemon):
    """Waits for it, and stops the daemon. A scrape would leave out the history's tiers, which are gone."""
    began, before_s = time.perf_counter(), cpu_s(daemon)
    while daemon.logged("counting") and not daemon.logged("counted"):
        assert daemon.process.poll() is None
        time.sleep(1)
    took = f"{time.perf_counter() - began:.0f} s later, with {cpu_s(daemon) - before_s:.0f} s of CPU in all"
    daemon.stop()
    series = saved_totals(daemon)["series"]
    is_right = all(
        sum(values[0] for name, _, values in series if name == f"soakd_{total}")
        == daemon.sql(f"SELECT count(*) AS n FROM {rows}")[0].n
        for total, rows in TOTALS.items()
    )
    return Figure("  its totals equal the tables", took, is_right)


def forget_a_total(daemon):
    saved = saved_totals(daemon)
    with Writer(daemon.database) as writer:
        writer.write([State(key="metrics", value=saved | {"counted": saved["counted"][1:]})])


def upgrades(daemon, tables, folder):
    with DaemonProcess(folder) as upgraded:
        last_release.store(daemon.database, upgraded.database)
        os.sync()
        yield first_start("after an upgrade from 0.1.0, which migrates", upgraded, tables)
        yield whole_count(upgraded)
    forget_a_total(daemon)
    yield first_start("after an upgrade that adds a metric", daemon, tables)
    assert daemon.logged("counting")


def measure(folder, options):
    times = defaultdict(list)

    @contextmanager
    def timing(*key, clock=time.perf_counter):
        started = clock()
        yield
        times[key].append(clock() - started)

    def compared(what):
        short, long = (statistics.median(times[what, days]) for days in (SHORT, LONG))
        value = f"{1000 * long:.1f} ms against {1000 * short:.1f} ms, {long / short:.2f}×"
        return Figure(what, value, long <= LIMITS[what] * short)

    with server() as model_server, httpx.Client(trust_env=False) as client, ExitStack() as stack:
        daemons = {days: stack.enter_context(DaemonProcess(folder / str(days))) for days in (SHORT, LONG)}
        tables, first = default_tables(model_server), {}
        for days, daemon in daemons.items():
            daemon.forks = False  # a command's time includes its imports
            put_history(daemon, days, options.keep)
            what = f"with no saved totals, on {daemon.database.stat().st_size / 1e6:.0f} MB"
            first[days] = [first_start(what, daemon, tables)]
            for name in tables["schedules"]:  # so that no round is due in the starts that are timed
                daemon.wait_until(lambda d=daemon, name=name: d.rows("state", key=f"lane/{name}/medium"))
            first[days].append(whole_count(daemon))
            daemon.configure(**tables | {"schedules": tables["schedules"] | {"new": NOT_YET_RUN}})
        for _ in range(STARTS):
            for days, daemon in daemons.items():
                start(daemon)
                times["start-up, in CPU time", days].append(cpu_s(daemon))
                url = f"{daemon.url}/metrics"
                with timing(STATUS, days, clock=lambda: sum(os.times()[2:4])):
                    daemon.command("status").check_returncode()
                for _ in range(SCRAPES):
                    with timing("a scrape", days):
                        client.get(url).raise_for_status()
                daemon.stop()
        return [*map(compared, LIMITS), *first[LONG], *upgrades(daemons[LONG], tables, folder / "upgraded")]
