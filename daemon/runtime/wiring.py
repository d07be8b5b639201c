"""How the running daemon is wired: the parts that last for the run, and those that a reload replaces."""

from contextlib import AbstractAsyncContextManager
from functools import partial

import anyio
from anyio.abc import TaskGroup

from soakd.daemon.config import Config
from soakd.daemon.config.plan import Plan
from soakd.daemon.config.tier import THIS_MACHINE
from soakd.daemon.engine.supervisor import Engines
from soakd.daemon.execution.admission import Admission
from soakd.daemon.execution.agent_calls import AgentCalls
from soakd.daemon.execution.machine.host_state import HostState
from soakd.daemon.execution.machine.leases import Machine, Machines, Progress
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tiers.pool import TierPool
from soakd.daemon.runtime.control import channel as control
from soakd.daemon.runtime.control.requests import ControlRequests
from soakd.daemon.runtime.current_plan import CurrentPlan
from soakd.daemon.runtime.gateways.children import GatewayChildren
from soakd.daemon.runtime.gateways.service import Gateways
from soakd.daemon.runtime.investigations.service import Inbox, Investigations
from soakd.daemon.runtime.messages.service import Messages
from soakd.daemon.runtime.monitor.analysis_job import AnalysisJob
from soakd.daemon.runtime.monitor.decisions import Decisions
from soakd.daemon.runtime.monitor.health_monitor import HealthMonitor
from soakd.daemon.runtime.output.display import Display, RecordLog
from soakd.daemon.runtime.periodic import ErrorGuard
from soakd.daemon.runtime.plans import run_facts
from soakd.daemon.runtime.plans.expected_cost import impact
from soakd.daemon.runtime.recount import Recount
from soakd.daemon.runtime.restarts.restarter import Restarter, RestartLog
from soakd.daemon.runtime.schedules.fingerprints import keep_fingerprints
from soakd.daemon.runtime.schedules.lane import Lane, build_lanes
from soakd.daemon.runtime.schedules.maintenance import Maintenance
from soakd.daemon.runtime.schedules.sampling import Sampling
from soakd.daemon.runtime.schedules.scheduler import ClockWatch, Scheduler
from soakd.daemon.runtime.schedules.watchdog import Watchdog
from soakd.daemon.runtime.web.service import WebService
from soakd.daemon.runtime.web.site import LiveRun
from soakd.daemon.support.concurrency import task_group
from soakd.daemon.support.memory_use import freeze_heap
from soakd.daemon.support.systemd import notify
from soakd.daemon.workloads.recall.stores.workers.process import WORKERS
from soakd.exporters.metrics import LiveMetrics
from soakd.storage.event_kinds import EventKind
from soakd.storage.writer import Writer

_STORES_END_WITHIN_S = 3


def _private_gateway(url: str, calls: AgentCalls) -> AbstractAsyncContextManager[str]:
    from soakd.daemon.gateway.private import private_gateway  # few configs need it, and it takes 1 MiB

    return private_gateway(url, calls)


class Runtime:
    """Unless `scheduled`, it only samples and answers the control socket, for a study."""

    def __init__(
        self,
        plan: Plan,
        writer: Writer,
        metrics: LiveMetrics,
        display: Display,
        gateways: GatewayChildren,
        scheduled: bool,
    ) -> None:
        self._metrics, self._display, self._scheduled = metrics, display, scheduled
        self.current, self._gateway_children = CurrentPlan(plan), gateways
        self.recorder = recorder = Recorder(writer, metrics, RecordLog(display).show)
        self._inbox = Inbox()
        recorder.listen(self._inbox.hear)
        self._machines, self._host, progress = Machines(Machine), HostState(plan.config.host), Progress()
        self._local = self._machines[THIS_MACHINE]
        run_facts.begin_run(plan.config, recorder, self._machines)
        self._admission = Admission(recorder, self._host, self._local, progress, _private_gateway)
        self._scheduler = Scheduler(ClockWatch(recorder).jumped)
        self._watchdog = Watchdog(self._scheduler, progress, recorder, metrics)
        self._gateways = Gateways(self.current, gateways, self._admission.owners, recorder, display)
        self._monitor = HealthMonitor(self.current, recorder, self._host, metrics, self._gateways)
        self._analysis = AnalysisJob(
            plan.config.database, recorder, self._local, self._host, self._monitor.take
        )
        self._decisions = Decisions(plan.config.database, recorder)
        self._restarts = RestartLog(plan.config, recorder)
        self._messages: Messages | None = None
        self._lanes: list[Lane] = []
        live = LiveRun(
            metrics=metrics.render,
            health=lambda: self._monitor.health,
            unsaved=lambda: self._monitor.from_memory() if recorder.outage else {},
            activity=lambda: [lane.activity() for lane in self._lanes],
            page_url=lambda: self.current.plan.config.notify.page_url,
        )
        self._web = WebService(plan.config, live, recorder, display)

    async def run(self) -> None:
        config, recorder = self.current.plan.config, self.recorder
        requests = ControlRequests(self.current, self._admission, recorder, self._monitor, self._gateways)
        async with control.listening(config.database, requests.handle) as serve, task_group() as group:
            group.start_soon(serve)
            group.start_soon(recorder.run)
            group.start_soon(self._watchdog.run)
            if self._scheduled:
                group.start_soon(self._web.run)
                group.start_soon(self._gateways.run)
                group.start_soon(self._monitor.run, self._analysis.request)
                group.start_soon(self._analysis.run)
                owners = self._admission.owners
                recount = Recount(
                    config.database, self._metrics, recorder, self._local, owners, self._display
                )
                group.start_soon(recount.run)
            engines = Engines(group, self._display.download, partial(recorder.event, EventKind.ENGINE_FAILED))
            while True:
                with self.current.until_replaced():
                    await self._run_plan(self.current.plan, engines)

    async def _run_plan(self, plan: Plan, engines: Engines) -> None:
        config, recorder, machines = plan.config, self.recorder, self._machines
        self._host.config = config.host
        self._gateway_children.look_again()
        engines.keep_only([config.tiers[name].engine(name) for name in plan.scheduled_tiers])
        tiers = self.current.tiers = TierPool(config, recorder, machines, engines)
        await WORKERS.keep_only(list(config.schedules) if self._scheduled else [])
        for name in config.schedules:
            tiers.watch_store(name, partial(WORKERS.store_pid, name))
        run_facts.describe_tiers(config, recorder)
        lanes = build_lanes(plan, tiers, self._admission, machines, recorder) if self._scheduled else []
        self._lanes = lanes
        if self._scheduled:
            run_facts.begin_plan(plan, recorder)
            self._metrics.declare(
                (name, s.workload, t) for name, s in config.schedules.items() for t in s.tiers
            )
        await recorder.commit()
        await recorder.save_metrics()
        self._scheduler.replace_all([self._watchdog, *lanes])
        notify("READY=1", "STATUS=Running")
        freeze_heap()
        async with task_group() as group:
            if self._scheduled:
                group.start_soon(self._state_impact, plan, tiers)
                investigations = Investigations(config, lanes, self._inbox, recorder, self._analysis.request)
                group.start_soon(investigations.run)
                group.start_soon(keep_fingerprints, plan, tiers, self._admission, recorder)
                self._start_responses(group, config, tiers)
            group.start_soon(Sampling(config, tiers, recorder, self._local, self._host).run)
            group.start_soon(Maintenance(config, recorder, machines).run)
            for lane in lanes:
                group.start_soon(lane.run)

    def _start_responses(self, group: TaskGroup, config: Config, tiers: TierPool) -> None:
        """What is done about incidents: messages, and restarts where they were asked for."""
        recorder, monitor, decisions = self.recorder, self._monitor, self._decisions
        self._messages = Messages(
            config,
            recorder,
            monitor,
            decisions,
            is_moving=self._watchdog.is_moving,
            bound_port=lambda: self._web.port,
        )
        group.start_soon(self._messages.run)
        for name in (name for name, watch in config.watch.items() if watch.restart):
            restarter = Restarter(
                name,
                config,
                tiers,
                admission=self._admission,
                monitor=monitor,
                decisions=decisions,
                log=self._restarts,
                recorder=recorder,
            )
            group.start_soon(restarter.run)

    async def _state_impact(self, plan: Plan, tiers: TierPool) -> None:
        with ErrorGuard(self.recorder):
            speeds = {name: tier.speed for name, tier in tiers.in_use.items()}
            for name, workload in plan.workloads.items():
                for warning in workload.warnings:
                    self._display.say("warning", f"{name}: {warning}")
            self._display.say("impact", "\n".join(await impact(plan, speeds)))

    async def conclude(self) -> None:
        """A run of a set length ends with verdicts on all of it."""
        if self._scheduled:
            await self._monitor.check(read=True)
            await self._analysis.refresh()
        if self._messages:
            await self._messages.conclude()

    async def close(self, why: str) -> None:
        self._scheduler.replace_all([])
        with anyio.move_on_after(_STORES_END_WITHIN_S, shield=True):  # a signal has cancelled the caller
            await WORKERS.keep_only([])
        run_facts.end_run(self.recorder, why)
        if await self.recorder.commit(insist=True):
            await self.recorder.save_metrics()
