"""`soakd` on a test's clock: `daemon_launcher.py CLOCK_FILE PRELUDE ARGUMENTS...`.

The prelude is Python, run first. The product knows nothing of any of this.
With `--fork-server` it imports the daemon, and then takes those arguments for each fork.
"""

import datetime
import runpy
import selectors
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import anyio.to_thread
import apscheduler.schedulers.base
import apscheduler.triggers.interval
import httpx

Clock = runpy.run_path(str(Path(__file__).with_name("clock.py")))["Clock"]
_POLL_S = 0.005
jobs = 0  # what the event loop waits for, other than its timers


@contextmanager
def _at_work():
    global jobs
    jobs += 1
    try:
        yield
    finally:
        jobs -= 1


def _count_calls(owner, name):
    real = getattr(owner, name)

    async def counted(*arguments, **options):
        with _at_work():
            return await real(*arguments, **options)

    setattr(owner, name, counted)


def _count_clients():
    enter, leave = httpx.AsyncClient.__aenter__, httpx.AsyncClient.__aexit__

    async def entering(client):
        global jobs
        jobs += 1
        return await enter(client)

    async def leaving(client, *error):
        global jobs
        jobs -= 1
        return await leave(client, *error)

    httpx.AsyncClient.__aenter__, httpx.AsyncClient.__aexit__ = entering, leaving


def install(clock):
    class Datetime(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.datetime.fromtimestamp(clock.time(), tz)

    class Selector(selectors.DefaultSelector):
        def select(self, timeout=None):
            if (events := super().select(0)) or timeout == 0:
                return events
            if timeout and (skippable_s := clock.skippable_s(jobs)):
                clock.skip(min(timeout, skippable_s))
                return []
            return super().select(min(timeout or _POLL_S, _POLL_S / 5 if jobs else _POLL_S * 4))

    time.monotonic, time.time, time.clock_gettime = clock.monotonic, clock.time, lambda _: clock.since_boot()
    apscheduler.schedulers.base.datetime = apscheduler.triggers.interval.datetime = Datetime
    selectors.DefaultSelector = Selector
    _count_calls(anyio.to_thread, "run_sync")
    _count_calls(anyio, "run_process")
    _count_clients()


if __name__ == "__main__":
    install(clock := Clock())
    if sys.argv[1] == "--fork-server":
        from soakd.daemon.cli import build_app

        build_app(["run"])
        runpy.run_path(str(Path(__file__).with_name("fork_server.py")))["serve"]()
    clock_file, prelude, *sys.argv[1:] = sys.argv[1:]
    clock.share(Path(clock_file))
    exec(prelude, {})
    from soakd.daemon.cli import main

    main()
