"""Where the real daemon meets the simulated world. It lasts for as long as the process does."""

import asyncio
import datetime
import importlib
import json
import os
import pkgutil
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import anyio
import anyio.to_thread
import httpx._client
import psutil

import soakd.daemon.runtime
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.daemon.gateway import last_prompt
from soakd.daemon.providers import http
from soakd.daemon.providers.chat import CallError
from soakd.daemon.runtime import recount_child, wiring
from soakd.daemon.runtime.gateways import ports
from soakd.daemon.runtime.monitor import analysis_child
from soakd.daemon.samplers import files, probe, processes
from soakd.daemon.sandbox import commands
from soakd.daemon.support import children, concurrency, memory_use
from soakd.daemon.workloads.recall.notes import survey
from soakd.exporters.metrics import catalog
from soakd.exporters.metrics.totals import HistoryCount
from soakd.storage import connection
from soakd.storage.replay import Position
from tests.month.loop import current
from tests.month.plan import ZONE
from tests.month.wires import Transport, UnixSockets

# At their real periods, the daemon's polls alone would take longer than a month may.
_POLL_S = 5 * MINUTE
_SLOWER_POLLS = {
    "daemon.runtime.schedules.watchdog": {"_BEAT_S": _POLL_S, "_TICK_S": HOUR},
    "daemon.runtime.schedules.maintenance": dict.fromkeys(
        ("_CHECK_EVERY_S", "_SAVE_METRICS_EVERY_S", "_PRUNE_EVERY_S"), 4 * HOUR
    ),
    "daemon.runtime.gateways.children": {"_CHECK_S": HOUR},
    "daemon.runtime.gateways.service": {"_CHECK_S": HOUR, "DEAD_AFTER_S": 4 * _POLL_S},
    "daemon.runtime.monitor.health_monitor": {"_CHECK_S": (_POLL_S, _POLL_S), "_CHECKS_PER_READ": 6},
    "daemon.execution.sharing.visits": dict.fromkeys(("LOOK_EVERY_S", "_FAR_OFF_S"), 2 * _POLL_S),
    "daemon.execution.machine.meter": {"_EVERY_S": _POLL_S},
    "daemon.execution.recorder": {"_RETRY_S": _POLL_S},
    "daemon.runtime.gateways.rows": {"_RETRY_S": _POLL_S},
    "daemon.gateway.process": {"ALIVE_EVERY_S": _POLL_S},
    "daemon.gateway.link": {"_RETRY_S": 10},
    "exporters.metrics.live": {"_AGENTS_STALE_S": DAY},
}
_ANALYSIS_S, _SENDING_S = 3, 1


def _replace_everywhere(real, stand_in):
    for name, module in list(sys.modules.items()):
        if name.startswith("soakd.") and module:
            for key in [key for key, value in vars(module).items() if value is real]:
                setattr(module, key, stand_in)


def install(world):
    for each in pkgutil.walk_packages(soakd.daemon.runtime.__path__, "soakd.daemon.runtime."):
        importlib.import_module(each.name)
    analysis = {
        "daemon.runtime.monitor.analysis_job": {"HOUR": world.plan.analysis_s},
        "storage.gaps": {"_ANALYSIS_LATE_S": 3 * world.plan.analysis_s},
    }
    for module, constants in (_SLOWER_POLLS | analysis).items():
        for name, value in constants.items():
            _set(importlib.import_module(f"soakd.{module}"), name, value)
    for install_part in (_clock, _luck, _processes, _sockets, _host, _disk):
        install_part(world)


def _set(owner, name, value):
    assert hasattr(owner, name), f"{owner.__name__} no longer has {name}"
    setattr(owner, name, value)


def _clock(world):
    clock = world.clock

    class Datetime(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.datetime.fromtimestamp(clock.time(), tz)

    os.environ["TZ"] = ZONE
    time.tzset()
    time.time, time.sleep = clock.time, clock.sleep
    time.monotonic = time.perf_counter = time.clock_gettime = clock.monotonic
    time.process_time = lambda: 0.0
    ticks = iter(range(10**12))
    time.thread_time = lambda: next(ticks) * 1000.0  # what paces itself by its own CPU time then runs seldom
    for module in (
        "apscheduler.schedulers.base",
        "apscheduler.triggers.interval",
        "apscheduler.executors.base",
    ):
        _set(importlib.import_module(module), "datetime", Datetime)


def _luck(world):
    chance = world.chance("secrets")
    secrets.randbelow = chance.randrange
    secrets.token_hex = lambda size: chance.randbytes(size).hex()


def _processes(world):
    """Threads and children do their work at once, in this process."""

    async def run_sync(work, *arguments, **_):
        await asyncio.sleep(0)
        return work(*arguments)

    async def run_process(command, **_):
        assert analysis_child.__name__ in command, command
        found = analysis_child.assess(world.database)
        world.analyses += 1
        await asyncio.sleep(_ANALYSIS_S)
        return subprocess.CompletedProcess(command, 0, json.dumps(asdict(found)).encode(), b"")

    @asynccontextmanager
    async def recount(command):
        assert recount_child.__name__ in command, command
        database, rowids, *names = command[command.index(recount_child.__name__) + 1 :]
        families = [family for family in catalog.FAMILIES if family.name in names]
        count = HistoryCount(Path(database), families, Position(json.loads(rowids)))
        list(count.steps())
        writing, reading = anyio.create_memory_object_stream(2)
        writing.send_nowait(json.dumps(count.finish()).encode() + b"\n")
        with writing, reading:
            yield SimpleNamespace(stdin=writing, stdout=reading, stderr=reading)

    async def open_process(command, **_):
        return recount(command)

    async def run_command(arguments, *, timeout_s, text="", **_):
        if arguments[0] == "search":
            return await world.notes.search(text, timeout_s)
        if arguments[0] == "tell":
            world.hear(json.loads(text))
            await asyncio.sleep(_SENDING_S)
            return commands.Finished(status=0)
        assert survey.__name__ in arguments, arguments
        found = survey.survey(survey.SurveyJob(**json.loads(text)))
        return commands.Finished(status=0, output=json.dumps(asdict(found)))

    _replace_everywhere(anyio.to_thread.run_sync, run_sync)
    anyio.to_thread.run_sync, anyio.run_process, anyio.open_process = run_sync, run_process, open_process
    _replace_everywhere(commands.run_command, run_command)
    shutil.which = lambda name: name if name in ("search", "tell") else None
    for of_a_real_process in (
        concurrency.exit_despite_hung_threads,
        children.give_way,
        memory_use.freeze_heap,
        memory_use.return_free_memory,
    ):
        _replace_everywhere(of_a_real_process, lambda *_: None)


def _sockets(world):
    class Port:
        """In place of the web server."""

        port = None

        def __init__(self, config, run, *_):
            world.live = run

        async def run(self):
            pass

    async def rewarm(kept, upstream):
        body = json.loads(kept.for_one_token(upstream).partition(b"\r\n\r\n")[2])
        response = world.server.call(kept.head.target.decode(), body, ({"content": "."}, 1))
        try:
            while await response.receive() is not None:
                pass
        finally:
            response.hang_up()

    async def request_json(target, url, body=None, **_):
        """Only the model's calls go through httpx, which would spend a tenth of the month on these."""
        await asyncio.sleep(0)
        if not world.server.is_up:
            raise http.unreachable(url, ConnectionRefusedError("Connection refused"))
        if (found := world.server.look_up(url.removeprefix(target.url))) is None:
            raise CallError("bad_request", "404 page not found")
        return found

    _replace_everywhere(http.request_json, request_json)
    sockets, transport = UnixSockets(), Transport(world.servers)
    anyio.create_unix_listener, asyncio.open_unix_connection = sockets.listen, sockets.connect
    _set(httpx._client, "AsyncHTTPTransport", lambda **_: transport)
    _set(wiring, "WebService", Port)
    _replace_everywhere(last_prompt.rewarm, rewarm)
    _replace_everywhere(ports.waiting_connections, lambda _: None)


def _host(world):
    _replace_everywhere(files.text, world.host.text)
    _replace_everywhere(probe.probe, world.host.probe)
    _set(processes.Process, "descriptors", lambda process: world.host.descriptors(process.pid))
    psutil.disk_usage = world.host.disk_usage


def _disk(world):
    """A kill closes the writer's connection as it stands. A full disk gives it no new page."""
    open_engine = connection.writing_engine

    def close_readers():
        while connection._kept_readers:
            connection._kept_readers.popitem()[1].dispose()

    def writing_engine(path: Path):
        engine = open_engine(path)
        world.connection = raw = engine.raw_connection().driver_connection
        raw.execute("PRAGMA synchronous = OFF")
        world.limit_the_disk()
        current().closed_by_the_kernel += [raw.close, close_readers]
        return engine

    _replace_everywhere(open_engine, writing_engine)
