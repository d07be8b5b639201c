"""The real daemon in a process of its own, with its config, database and log in one folder."""

import functools
import json
import math
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import psutil
import tomlkit

from soakd.storage.connection import connect_read_only
from soakd.storage.migrate import migrate
from tests.support.clock import Clock
from tests.support.daemon_configs import DEFAULTS
from tests.support.fork_server import fork

SOAKD = str(Path(sys.executable).with_name("soakd"))
PATIENCE_S = 120
_LAUNCHER = str(Path(__file__).with_name("daemon_launcher.py"))
_COMMAND_LAUNCHER = str(Path(__file__).with_name("command_launcher.py"))
_NO_ANALYSIS = (
    "import soakd.daemon.runtime.monitor.analysis_job as job; job.FIRST_ANALYSIS_S = float('inf')\n"
)


@functools.cache
def empty_database():
    with tempfile.TemporaryDirectory() as folder:
        migrate(path := Path(folder) / "empty.db")
        return path.read_bytes()


def gone(processes):
    """Whether they all end. An orphan may stay a zombie, where nothing reaps it."""

    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + PATIENCE_S / 4
    while any(map(running, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(running, processes))


class Row(dict):
    __getattr__ = dict.__getitem__


class DaemonProcess:
    """As a context manager, it leaves no process behind."""

    # Whether to start from a fork server. A fork's memory and start-up are not those that a user would see.
    forks = False

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.config, self.database = folder, folder / "soakd.toml", folder / "soakd.db"
        self.clock = Clock(folder / "clock")
        self.process = self._url = None
        self.environment = {"PYTHONDONTWRITEBYTECODE": ""}  # compiling would double each start
        self._log, self._runs = folder / "log", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()

    def configure(self, *sections, **tables):
        """The config file, as keyword arguments and as sections of TOML. It listens on a free port."""
        self.config.write_text("\n".join([tomlkit.dumps(DEFAULTS | tables), *sections]))
        return self

    def share_clock_with(self, server):
        """A scripted server's pauses then pass on the daemon's clock, in next to no real time."""
        respond = server.respond

        def paced(chunks):
            for chunk in chunks:
                if not isinstance(chunk, int | float):
                    yield chunk
                elif chunk:
                    self.clock.sleep(chunk)

        server.respond = lambda asked: replace(raw := respond(asked), chunks=paced(raw.chunks))
        return server

    def spawn(self, *arguments, real_clock=False, analysis=False, prelude=""):
        """Does not wait. On the real clock it is the plain `soakd run`, with its analysis and no prelude."""
        if self.process:
            self.kill()
        self._url = None
        self._runs += 1
        python, environment = [sys.executable, "-P"], os.environ | self.environment
        launcher = [_LAUNCHER, self.clock.path, prelude if analysis else _NO_ANALYSIS + prelude]
        run = ["run", "--config", self.config, *arguments]
        with self._log.open("wb") as log:
            if self.forks and not real_clock and not prelude:  # a prelude must come before the imports
                # Two servers take turns, so that a restart hashes strings anew, as a real one does.
                server = [*python, _LAUNCHER, "--fork-server", str(self._runs % 2)]
                self.process = fork(server, [*launcher, *run], environment, log, log)
            else:
                program = [SOAKD] if real_clock else [*python, *launcher]
                self.process = subprocess.Popen(
                    [*program, *run], env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
        return self

    def start(self, *arguments, **options):
        """Returns once this run's start is in the database."""
        if not self.database.exists():
            self.database.write_bytes(empty_database())  # quicker than a migration
        self.spawn(*arguments, **options)
        self.wait_until(lambda: self.logged("started"), "the daemon to start")
        return self

    def signal(self, number):
        self.process.send_signal(number)

    def reload(self):
        self.signal(signal.SIGHUP)

    def wait(self):
        """Its exit status."""
        return self.process.wait(PATIENCE_S)

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.wait() == 0, self.output

    def kill(self):
        self.process.kill()
        self.wait()

    @property
    def inspected(self):
        return psutil.Process(self.process.pid)

    @property
    def output(self):
        """All that the latest run has printed."""
        return self._log.read_text(errors="replace")

    def logged(self, event):
        lines = (line for line in self.output.splitlines() if line.startswith("{") and line.endswith("}"))
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]

    @property
    def url(self):
        if not self._url:
            self._url = self.wait_until(lambda: self.logged("listening"), "the metrics port")[0]["url"]
        return self._url

    def page(self, path="/"):
        # Plain HTTP: load no certificates.
        reply = httpx.get(self.url + path, trust_env=False, verify=False, timeout=PATIENCE_S)
        return reply.raise_for_status().text

    def scrape(self):
        return self.page("/metrics")

    def command(self, *arguments, timeout=PATIENCE_S):
        """Another `soakd` command on the same config, on the real clock."""
        command, environment = [SOAKD, *arguments, "--config", self.config], os.environ | self.environment
        if not self.forks:
            return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)
        server = [sys.executable, "-P", _COMMAND_LAUNCHER, arguments[0]]
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            process = fork(server, command, environment, stdout, stderr)
            try:
                status = process.wait(timeout)
            finally:
                process.kill()
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())

    def sql(self, query, *parameters):
        with closing(connect_read_only(self.database)) as connection:
            connection.row_factory = sqlite3.Row
            return [Row(row) for row in connection.execute(query, parameters)]

    def rows(self, table, **equal):
        where = " AND ".join(["1", *(f"{column} IS ?" for column in equal)])
        return self.sql(f"SELECT * FROM {table} WHERE {where} ORDER BY rowid", *equal.values())

    def wait_until(self, condition, what="a condition"):
        deadline, pause_s = time.monotonic() + PATIENCE_S, 0.01
        while True:
            exited = self.process.poll() is not None
            if result := condition():
                return result
            assert not exited, f"the daemon exited while waiting for {what}:\n{self.output[-3000:]}"
            assert time.monotonic() < deadline, f"gave up waiting for {what}:\n{self.output[-3000:]}"
            time.sleep(pause_s := min(1.3 * pause_s, 0.25))

    def wait_for(self, table, count=1, **equal):
        """The matching rows, once there are at least `count`."""

        def enough():
            return rows if len(rows := self.rows(table, **equal)) >= count else None

        return self.wait_until(enough, f"{count} of {table} with {equal}")

    def run_for(self, seconds):
        """Returns when that long has passed on the daemon's clock."""
        end = self.clock.wind(seconds)
        self.wait_until(lambda: self.clock.monotonic() >= end, f"{seconds} s to pass")

    def run_until(self, table, count=1, **equal):
        """`wait_for`, with the daemon's waits skipped. Some more time may have passed by then."""
        self.clock.wind(math.inf)
        rows = self.wait_for(table, count, **equal)
        self.clock.wind(0)
        return rows
