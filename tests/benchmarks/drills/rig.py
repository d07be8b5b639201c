"""Runs a baseline or a drill: a real server and the real daemon in one folder, on the real clock."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest import mock

import anyio
import tomlkit

from soakd.common.units import parse_duration
from soakd.daemon.install import first_config
from soakd.daemon.samplers.processes import Process, ProcessTable
from soakd.storage.connection import connect_read_only
from tests.benchmarks.drills import cores
from tests.benchmarks.drills.servers import end
from tests.benchmarks.drills.supplies import Supplies
from tests.support import owner

RESULT = "result.json"
_LOOK_EVERY_S = 5
_STOP_LIMIT_S = 60
_ONE_INIT_AT_A_TIME = threading.Lock()


class Stopped(Exception):
    """By the person who runs the drills."""


@dataclass(frozen=True)
class Rig:
    folder: Path
    supplies: Supplies
    baseline_s: float
    settle_s: float
    watch_s: float
    stop: threading.Event = field(default_factory=threading.Event)

    def baseline_folder(self, kind):
        return self.folder / f"baseline-{kind.api}"

    def take_baseline(self, kind, core, *, shared):
        """A healthy run from `soakd init` on, which drills start from."""
        if ((folder := self.baseline_folder(kind)) / RESULT).exists():
            return
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with self._server(kind, folder, core, shared) as server:
            with self._core(core, shared):
                init(server)
            narrow(server, faster=1)
            with self._daemon(folder, core, shared) as daemon:
                self._wait(daemon, self.baseline_s)
        (folder / RESULT).write_text(json.dumps({"baseline_s": self.baseline_s}))

    def run(self, drill, core, *, shared, faster):
        """One that was cut short starts again from its baseline."""
        if ((folder := self.folder / drill.name) / RESULT).exists():
            return
        baseline = copy_baseline(self.baseline_folder(drill.server), folder)
        with self._server(drill.server, folder, core, shared) as server:
            narrow(server, faster)
            with self._daemon(folder, core, shared) as daemon:
                self._wait(daemon, self.settle_s)
                with self._core(core, shared):
                    applied = time.time()
                    drill.apply(server)
                opened = partial(rows, folder, "incidents", f"opened_ts >= {applied}")
                self._wait(daemon, self.watch_s, until=opened if drill.causes else None)
                watched_s = time.time() - applied
        result = baseline | {
            "applied_ts": applied,
            "watched_s": watched_s,
            "faster": faster,
            "shared_core": shared,
            "incidents": rows(folder, "incidents"),
            "investigations": rows(folder, "investigations"),
        }
        (folder / RESULT).write_text(json.dumps(result, indent=1))

    def _lock(self, core):
        return self.folder / f"core-{core}.lock"

    def _core(self, core, shared):
        return cores.hold(self._lock(core)) if shared else nullcontext()

    @contextmanager
    def _server(self, kind, folder, core, shared):
        if core is not None:
            os.sched_setaffinity(0, {core})  # of this thread, and so of all that it starts
        with kind(folder, self.supplies, shares_core=shared) as server:
            with self._core(core, shared):
                server.start()
            yield server

    @contextmanager
    def _daemon(self, folder, core, shared):
        environment = os.environ | {cores.LOCK_VARIABLE: str(self._lock(core)) if shared else ""}
        command = [sys.executable, "-P", cores.__file__, "run", "--config", "soakd.toml"]
        with (folder / "soakd.log").open("a") as log:
            daemon = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            yield daemon
        finally:
            daemon.terminate()
            try:
                daemon.wait(_STOP_LIMIT_S)
            except subprocess.TimeoutExpired:
                end(daemon)

    def _wait(self, daemon, seconds, until=None):
        deadline = time.monotonic() + seconds
        while (left_s := deadline - time.monotonic()) > 0 and not (until and until()):
            if self.stop.wait(min(left_s, _LOOK_EVERY_S)):
                raise Stopped
            if daemon.poll() is not None:
                raise RuntimeError(f"soakd exited with status {daemon.returncode}: see its soakd.log")


def init(server):
    """Discovery sees this one server, so that it calls nobody's working one."""

    def own_processes(root):
        table = ProcessTable(root)
        table.all = table.with_descendants([Process(root, server.process.pid)])
        return table

    path = server.folder / "soakd.toml"
    with _ONE_INIT_AT_A_TIME, mock.patch.object(first_config, "ProcessTable", own_processes):
        anyio.run(partial(first_config.write_first_config, path, embedded=False, say=lambda _: None))
    if server.url not in path.read_text():
        raise RuntimeError(f"`soakd init` did not find the server at {server.url}")


def narrow(server, faster):
    """Only the addresses and the watch differ from what `init` wrote, and at a faster pace the intervals.

    Returns the gateway's URL.
    """
    config = tomlkit.parse((path := server.folder / "soakd.toml").read_text())
    config["listen"] = "127.0.0.1:0"
    (tier,), (watch,) = config["tiers"].values(), config["watch"].values()
    tier["url"] = server.url + ("/v1" if tier["url"].endswith("/v1") else "")
    watch.pop("unit", None)
    watch["match"], watch["port"] = server.pattern, server.port
    for section in (config["host"], config["schedules"]["canary"]) if faster != 1 else ():
        section["every"] = f"{parse_duration(section['every']) / faster:g}s"
    (gateway,) = config["gateways"].values()
    gateway["url"], gateway["listen"] = server.url, f"127.0.0.1:{owner.free_port()}"
    path.write_text(tomlkit.dumps(config))
    return f"http://{gateway['listen']}"


def copy_baseline(baseline, folder):
    """The copy has a server of its own, which must not read as a restart or as a change of config."""
    shutil.rmtree(folder, ignore_errors=True)

    def copy(source, target):
        return (os.link if "/blobs/" in source else shutil.copy2)(source, target)

    shutil.copytree(baseline, folder, copy_function=copy, ignore=shutil.ignore_patterns(RESULT, "*.sock"))
    with closing(sqlite3.connect(folder / "soakd.db")) as database, database:
        database.execute("DELETE FROM state WHERE key LIKE 'tree/%' OR key = 'config'")
    return json.loads((baseline / RESULT).read_text())


def rows(folder, table, condition="TRUE"):
    with closing(connect_read_only(folder / "soakd.db")) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(f"SELECT * FROM {table} WHERE {condition} ORDER BY id")]
