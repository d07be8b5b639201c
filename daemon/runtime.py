"""The long-running process: it starts the parts, swaps plans on SIGHUP, and stops cleanly."""

import gc
import signal
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence

import anyio

from soakd.daemon import control, ledger
from soakd.daemon.concurrency import task_group
from soakd.daemon.display import Display, show_records
from soakd.daemon.engine.pool import Engines
from soakd.daemon.fleet import Fleet
from soakd.daemon.heartbeat import Heartbeat
from soakd.daemon.notify import notify
from soakd.daemon.plan import Plan
from soakd.daemon.recorder import Recorder
from soakd.daemon.sampling import Sampling
from soakd.daemon.scheduling.lane import Lane
from soakd.daemon.scheduling.scheduler import Scheduler
from soakd.daemon.setup.impact import impact
from soakd.daemon.tiers.courtesy import Surroundings
from soakd.daemon.upkeep import PAGE_SUFFIX, Upkeep
from soakd.daemon.web import WebServer
from soakd.exporters.metrics import CONTENT_TYPE, LiveMetrics
from soakd.storage.errors import SoakdError
from soakd.storage.event_kinds import EventKind
from soakd.storage.queries import SIMULATED_KEY
from soakd.storage.records import Json, Record, Task
from soakd.storage.writer import Writer, beside

_BIND_AGAIN_S = 5
_TIME_IS_UP = "its time is up"


class Daemon:
    """Build it inside the event loop."""

    def __init__(self, plan: Plan, writer: Writer, display: Display) -> None:
        self._plan, self._display = plan, display
        self._metrics = LiveMetrics(writer.path)
        self._recorder = Recorder(writer, self._metrics, self._show)
        if self._recorder.state(SIMULATED_KEY):
            raise SoakdError(f"{writer.path} holds a simulated demo. Give the real run another `database`.")
        self._around = Surroundings(self._recorder, plan.config.host)
        self._heartbeat = Heartbeat(self._around, self._metrics, self._schedule)
        self._scheduler = Scheduler(self._heartbeat.notice_jumps)
        self._lanes: list[Lane] = []
        self._plan_scope = anyio.CancelScope()
        self._outcomes = Counter[str]()
        self._stop_reason = "an error"

    async def run(self, for_s: float | None) -> None:
        sys.setswitchinterval(0.0005)  # another thread may delay a token's timestamp by this much
        ledger.begin_run(self._plan.config, self._around)
        try:
            with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
                async with (
                    control.listening(self._plan.config.database, self._obey) as serve,
                    task_group() as group,
                ):
                    self._scheduler.start()
                    engines = Engines(group, self._display.download, self._engine_failed)
                    for part in (serve, self._serve_web, self._heartbeat.run):
                        group.start_soon(part)
                    group.start_soon(self._run_plans, engines)
                    await self._until_stopped(signals, for_s)
                    notify("STOPPING=1")
                    group.cancel_scope.cancel()
            if for_s is not None and self._stop_reason == _TIME_IS_UP:
                await Upkeep(self._plan.config, self._around, self._metrics).analyse()
        finally:
            self._scheduler.remove_all_jobs()
            ledger.end_run(self._recorder, self._stop_reason)
            if await self._recorder.commit(insist=True):
                await self._recorder.commit(self._metrics.snapshot())

    async def _until_stopped(self, signals: AsyncIterator[signal.Signals], for_s: float | None) -> None:
        with anyio.move_on_after(for_s):
            async for received in signals:
                # In a terminal, a hangup means that the terminal has gone: the run goes on all the same.
                if received != signal.SIGHUP:
                    self._stop_reason = received.name
                    return
                await self._reload()
        self._stop_reason = _TIME_IS_UP

    async def _reload(self) -> None:
        notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            plan = await anyio.to_thread.run_sync(Plan.load, self._plan.path)
            plan.require_keys(plan.scheduled_tiers)
            for key in ("database", "listen"):
                if getattr(plan.config, key) != getattr(self._plan.config, key):
                    raise SoakdError(f"{plan.path}: {key}: changing it takes a restart.")
        except SoakdError as error:
            self._recorder.event(
                EventKind.CONFIG_REJECTED, "soakd", f"The old config stays in force. {error}"
            )
            notify("READY=1")
        else:
            self._plan = plan
            self._plan_scope.cancel()

    async def _run_plans(self, engines: Engines) -> None:
        while True:
            plan, config = self._plan, self._plan.config
            with anyio.CancelScope() as self._plan_scope:
                engines.keep_only([tier.engine(name) for name, tier in config.tiers.items()])
                self._fleet = Fleet(config, self._around, engines)
                self._lanes = self._fleet.lanes(plan)
                ledger.begin_plan(plan, self._recorder)
                schedules = config.schedules.items()
                self._metrics.declare((name, s.workload, tier) for name, s in schedules for tier in s.tiers)
                await self._recorder.commit()
                self._schedule()
                notify("READY=1", "STATUS=Running")
                gc.collect()
                gc.freeze()  # later collections are then too short to show in a timing
                async with task_group() as group:
                    group.start_soon(self._state_impact, plan)
                    group.start_soon(Sampling(config, self._around, self._fleet).run)
                    group.start_soon(Upkeep(config, self._around, self._metrics).run)
                    for lane in self._lanes:
                        group.start_soon(lane.run)
            gc.unfreeze()

    async def _state_impact(self, plan: Plan) -> None:
        speeds = {name: tier.speed for name, tier in self._fleet.tiers.items()}
        self._display.say("impact", "\n".join(await impact(plan, speeds)))

    def _schedule(self) -> None:
        self._scheduler.remove_all_jobs()
        self._heartbeat.schedule_on(self._scheduler)
        for lane in self._lanes:
            lane.schedule_on(self._scheduler)

    async def _serve_web(self) -> None:
        """A port that is taken costs the metrics for a while, and not the run."""
        config, complained = self._plan.config, False
        while True:
            try:
                server = WebServer(
                    config.listen, self._metrics.render, CONTENT_TYPE, beside(config.database, PAGE_SUFFIX)
                )
                break
            except OSError as error:
                if not complained:
                    host, port = config.listen
                    message = (
                        f"Cannot listen on {host}:{port} ({error.strerror}). Free it, or change `listen`."
                    )
                    self._recorder.event(
                        EventKind.LISTEN_FAILED, "soakd", f"{message} Tasks run all the same."
                    )
                complained = True
                await anyio.sleep(_BIND_AGAIN_S)
        self._display.say(
            "listening", f"Metrics:  {server.url}/metrics\nReport:   {server.url}/", url=server.url
        )
        with server:
            server.socket.setblocking(False)
            while True:
                await anyio.wait_readable(server.socket)
                server.handle_request()

    async def _obey(self, request: Json, send: control.Send) -> None:
        if not await self._recorder.commit(*control.decode_records(request["records"]), insist=True):
            raise SoakdError("The daemon cannot write its database just now. It will store this when it can.")

    def _engine_failed(self, tier: str, problem: str) -> None:
        self._recorder.event(EventKind.ENGINE_FAILED, tier, problem)

    def _show(self, records: Sequence[Record]) -> None:
        show_records(self._display, records)
        if tasks := [record for record in records if isinstance(record, Task)]:
            self._outcomes.update(task.outcome for task in tasks)
            counts = ", ".join(f"{count} {outcome}" for outcome, count in self._outcomes.most_common())
            notify(f"STATUS=Tasks since the start: {counts}. Last: {tasks[-1].schedule} on {tasks[-1].tier}.")
