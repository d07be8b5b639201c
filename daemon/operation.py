"""The parts of a running daemon, wired together, and the plan that they follow."""

import gc
from collections import Counter
from collections.abc import Sequence

import anyio

from soakd.daemon import control, ledger, web
from soakd.daemon.chores import Guard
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
from soakd.daemon.upkeep import Analysis, Upkeep
from soakd.exporters.metrics import LiveMetrics
from soakd.storage.errors import SoakdError
from soakd.storage.event_kinds import EventKind
from soakd.storage.queries import SIMULATED_KEY
from soakd.storage.records import Json, Record, Task
from soakd.storage.writer import Writer


class Operation:
    def __init__(
        self, plan: Plan, writer: Writer, metrics: LiveMetrics, display: Display, scheduled: bool
    ) -> None:
        self._plan, self._metrics, self._display, self._scheduled = plan, metrics, display, scheduled
        self._recorder = Recorder(writer, metrics, self._show)
        if self._recorder.state(SIMULATED_KEY):
            raise SoakdError(f"{writer.path} holds a simulated demo. Give the real run another `database`.")
        self._around = Surroundings(self._recorder, plan.config.host)
        self._heartbeat = Heartbeat(self._around, metrics, self._schedule)
        self._scheduler = Scheduler(self._heartbeat.notice_jumps)
        self._analysis = Analysis(plan.config.database, self._around)
        self._fleet: Fleet | None = None  # None between two plans
        self._lanes: list[Lane] = []
        self._plan_scopes: set[anyio.CancelScope] = set()  # of all work that ends with the plan
        self._outcomes = Counter[str]()
        ledger.begin_run(plan.config, self._around)

    async def run(self) -> None:
        config = self._plan.config
        async with control.listening(config.database, self._obey) as serve, task_group() as group:
            group.start_soon(serve)
            group.start_soon(self._recorder.run)
            group.start_soon(self._heartbeat.run)
            if self._scheduled:
                group.start_soon(web.serve, config, self._metrics, self._recorder, self._display)
                group.start_soon(self._analysis.run)
            engines = Engines(group, self._display.download, self._engine_failed)
            while True:
                with anyio.CancelScope() as scope:
                    self._plan_scopes.add(scope)
                    await self._follow(self._plan, engines)

    def replace_plan(self, plan: Plan) -> None:
        self._plan, self._fleet = plan, None
        while self._plan_scopes:
            self._plan_scopes.pop().cancel()

    def reject_plan(self, message: str) -> None:
        self._recorder.event(EventKind.CONFIG_REJECTED, "soakd", message)

    async def conclude(self) -> None:
        """A run of a set length ends with verdicts on all of it."""
        if self._scheduled:
            await self._analysis.refresh()

    async def close(self, why: str) -> None:
        self._scheduler.replace_all([])
        ledger.end_run(self._recorder, why)
        if await self._recorder.commit(insist=True):
            await self._recorder.save_metrics()

    async def _follow(self, plan: Plan, engines: Engines) -> None:
        config = plan.config
        engines.keep_only([config.tiers[name].engine(name) for name in plan.scheduled_tiers])
        fleet = self._fleet = Fleet(config, self._around, engines)
        ledger.describe_tiers(config, self._recorder)
        if self._scheduled:
            self._lanes = fleet.lanes(plan)
            ledger.begin_plan(plan, self._recorder)
            schedules = config.schedules.items()
            self._metrics.declare((name, s.workload, tier) for name, s in schedules for tier in s.tiers)
        await self._recorder.commit()
        await self._recorder.save_metrics()
        self._schedule()
        notify("READY=1", "STATUS=Running")
        gc.unfreeze()
        gc.collect()
        gc.freeze()  # later collections are then too short to show in a timing
        async with task_group() as group:
            if self._scheduled:
                group.start_soon(self._state_impact, plan, fleet)
            group.start_soon(Sampling(config, self._around, fleet).run)
            group.start_soon(Upkeep(config, self._around).run)
            for lane in self._lanes:
                group.start_soon(lane.run)

    async def _state_impact(self, plan: Plan, fleet: Fleet) -> None:
        with Guard(self._recorder):
            speeds = {name: tier.speed for name, tier in fleet.tiers.items()}
            self._display.say("impact", "\n".join(await impact(plan, speeds)))

    def _schedule(self) -> None:
        self._scheduler.replace_all([self._heartbeat, *self._lanes])

    async def _obey(self, request: Json, trusted: bool) -> None:
        if request["command"] == "trial":
            await self._run_trial(request, trusted)
        elif not await self._recorder.commit(*control.decode_records(request["records"]), insist=True):
            raise SoakdError("The daemon cannot write its database just now. It will store this when it can.")

    async def _run_trial(self, request: Json, trusted: bool) -> None:
        if not trusted:
            raise SoakdError(
                "A study can run commands and spend money: run it as the daemon's user, or sudo."
            )
        from soakd.daemon.studies.trial import run_trial  # most runs never need its memory

        with anyio.CancelScope() as scope:
            self._plan_scopes.add(scope)
            try:
                while not self._fleet:
                    await anyio.sleep(0.1)
                await run_trial(request, self._fleet, self._plan.config, self._around)
            finally:
                self._plan_scopes.discard(scope)
        if scope.cancelled_caught:
            raise SoakdError("The daemon's config was reloaded, which ended the study.")

    def _engine_failed(self, tier: str, problem: str) -> None:
        self._recorder.event(EventKind.ENGINE_FAILED, tier, problem)

    def _show(self, records: Sequence[Record]) -> None:
        show_records(self._display, records)
        if tasks := [record for record in records if isinstance(record, Task)]:
            self._outcomes.update(task.outcome for task in tasks)
            counts = ", ".join(f"{count} {outcome}" for outcome, count in self._outcomes.most_common())
            notify(f"STATUS=Tasks since the start: {counts}. Last: {tasks[-1].schedule} on {tasks[-1].tier}.")
