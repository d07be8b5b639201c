"""Decides when one watched server is restarted, does it, and judges the result."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import anyio

from soakd.common.formatting import format_duration
from soakd.common.units import HOUR, MINUTE
from soakd.daemon.config import Config
from soakd.daemon.execution.admission import Admission
from soakd.daemon.execution.machine.leases import Shift
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tiers.pool import TierPool
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.providers.inspection import LoadedModel
from soakd.daemon.runtime.messages.outbox import post_notice
from soakd.daemon.runtime.monitor.decisions import Decisions
from soakd.daemon.runtime.monitor.health_monitor import HealthMonitor, check_interval_s
from soakd.daemon.runtime.periodic import every
from soakd.daemon.runtime.restarts import cures
from soakd.daemon.runtime.restarts.cures import Ailment
from soakd.daemon.samplers.processes import ProcessTable
from soakd.daemon.samplers.server_time import TreeTimes
from soakd.daemon.support.secrets import diagnosis, environment_without_secrets
from soakd.exporters.messages.wording import Notification
from soakd.health import restart_wording as wording
from soakd.storage import queries, restarts
from soakd.storage.connection import Connection, reading
from soakd.storage.event_kinds import EventKind
from soakd.storage.gaps import ANALYSIS_KEY, PAUSE_KEY, paused_for_s
from soakd.storage.records import Restart, State

T = TypeVar("T")
_WATCHED_FOR_WORK_S = 3
_COMES_UP_WITHIN_S = 3 * MINUTE
_MEASURED_WITHIN_S = 12 * HOUR  # a busy owner leaves three visits a day
_UP_PREFIX = "restarted/"
LIMIT_S = 5 * MINUTE  # systemd gives a hung server 90 s to stop, and then it has to start
_READ_BYTES = 2000


class RestartLog:
    """Every watch's restarts. They are read at the start, so the limits outlast the daemon."""

    def __init__(self, config: Config, recorder: Recorder) -> None:
        self._recorder = recorder
        with reading(config.database) as connection:
            self.rows = {restart.id: restart for restart in queries.read(connection, Restart)}

    async def save(self, restart: Restart) -> bool:
        self.rows[restart.id] = restart
        return await self._recorder.commit(replace(restart))


class Restarter:
    def __init__(
        self,
        name: str,
        config: Config,
        pool: TierPool,
        *,
        admission: Admission,
        monitor: HealthMonitor,
        decisions: Decisions,
        log: RestartLog,
        recorder: Recorder,
    ) -> None:
        self._name, self._config, self._watch = name, config, config.watch[name]
        self._pool, self._tree, self._admission = pool, pool.trees[name], admission
        self._monitor, self._decisions, self._log, self._recorder = monitor, decisions, log, recorder

    @property
    def _tiers(self) -> list[Tier]:
        return [tier for tier in self._pool.in_use.values() if tier.tree is self._tree]

    async def run(self) -> None:
        await every(2 * check_interval_s(self._config.host), self._consider, self._recorder)

    async def _read(self, work: Callable[[Connection], T]) -> T:
        def read() -> T:
            with reading(self._config.database) as connection:
                return work(connection)

        return await anyio.to_thread.run_sync(read)

    async def _consider(self) -> None:
        own = [restart for restart in self._log.rows.values() if restart.watch == self._name]
        unjudged = next((restart for restart in own if restart.ended_ts is None), None)
        if unjudged and not await self._judge(unjudged):
            return
        counted = [restart for restart in own if restart.dry_run == self._watch.restart_dry_run]
        if not restarts.is_within_limits(counted, time.time()) or self._has_given_up():
            return
        names = [tier.name for tier in self._tiers]
        for ailment in list(cures.ailments(self._monitor.health, self._name, names, time.time())):
            if self._is_allowed(ailment) and (before := await self._present_figure(ailment)) is not None:
                tier, shift = next(iter(self._tiers), None), Shift("restart", urgent=True, paced=False)
                async with self._admission.lease_for(tier, shift):
                    if await self._is_the_moment(ailment) and self._is_allowed(ailment):
                        async with self._admission.unseen_work(tier, shift):
                            await self._restart(ailment, before)
                        return

    def _has_given_up(self) -> bool:
        return self._name in restarts.given_up(self._log.rows.values(), self._decisions.all)

    def _is_allowed(self, ailment: Ailment) -> bool:
        """While the database cannot be written, a restart could not be counted against the limits."""
        subjects = {self._name, ailment.incident.subject, *(tier.name for tier in self._tiers)}
        is_paused = paused_for_s(self._recorder.state(PAUSE_KEY))
        return not (is_paused or subjects & self._decisions.muted or self._recorder.outage)

    async def _present_figure(self, ailment: Ailment) -> float | None:
        judged_ts = self._recorder.state(ANALYSIS_KEY).get("ts", 0)
        return await self._read(lambda opened: cures.present_figure(opened, ailment, self._name, judged_ts))

    async def _is_the_moment(self, ailment: Ailment) -> bool:
        if ailment.reason == "hang":
            return await self._does_no_work()
        if ailment.is_urgent:
            return True
        is_idle = [await self._admission.server(tier).is_idle(tier) for tier in self._tiers]
        return all(is_idle) if is_idle else await self._does_no_work()

    async def _does_no_work(self) -> bool:
        """False where that cannot be read. A long prefill takes CPU time, and a slow load major faults."""
        tree = self._tree
        await anyio.to_thread.run_sync(tree.refresh, ProcessTable(tree.root), abandon_on_cancel=True)
        pids = [member.pid for member in tree.members]
        before = TreeTimes(tree.root, pids)
        await anyio.sleep(_WATCHED_FOR_WORK_S)
        if not (spent := TreeTimes(tree.root, pids).since(before)):
            return False
        wanted_s = spent.cpu_s + (spent.throttled_s or 0) + (spent.wait_s or 0) / 10
        return wanted_s <= cures.IDLE_CORES * spent.wall_s and not spent.major_faults

    async def _restart(self, ailment: Ailment, before: float) -> None:
        restart = Restart(
            id=max(self._log.rows, default=0) + 1,
            ts=time.time(),
            watch=self._name,
            incident_id=ailment.incident.id,
            reason=ailment.reason,
            dry_run=self._watch.restart_dry_run,
            tier=ailment.tier,
            measure=ailment.measure,
            before=before,
        )
        self._recorder.event(EventKind.RESTART_ORDERED, self._name, wording.ordered(restart), id=restart.id)
        if restart.dry_run:
            post_notice(
                self._recorder, Notification("restart", wording.ordered(restart), ailment.incident.title)
            )
            await self._log.save(replace(restart, ended_ts=restart.ts))
            return
        loaded = [(tier, self._admission.server(tier).models.owners_models) for tier in self._tiers]
        if not await self._log.save(restart):
            await self._end(replace(restart, error="The database could not be written, so it was not tried"))
        elif error := await run_restart(self._watch.restart or ()):
            await self._end(replace(restart, error=error, helped=False))
        else:
            await self._restore(loaded)
            self._recorder.add(State(key=f"{_UP_PREFIX}{self._name}", value={"ts": time.time()}))

    async def _restore(self, loaded: list[tuple[Tier, list[LoadedModel]]]) -> None:
        """Once the server answers, the owner's models get their windows and pins back."""
        restored: set[tuple[str, str]] = set()
        for tier, models in loaded:
            with anyio.move_on_after(_COMES_UP_WITHIN_S):
                while await tier.is_starting():
                    await anyio.sleep(1)
            for model in models:
                if (target := tier.target) and tier.server.kind and (target.url, model.name) not in restored:
                    restored.add((target.url, model.name))
                    await tier.server.kind.restore(target, model)
            tier.health.try_again_now()

    async def _judge(self, restart: Restart) -> bool:
        """Whether it has been."""
        up_ts = max(restart.ts, self._recorder.state(f"{_UP_PREFIX}{self._name}").get("ts", 0))
        after = await self._read(lambda opened: cures.figure_after(opened, restart, up_ts))
        is_down = any((tier.health.down_since or 0) > up_ts for tier in self._tiers)
        if after is not None and restart.before is not None:
            helped = cures.has_helped(restart.measure, restart.before, after)
            await self._end(replace(restart, after=after, helped=helped))
        elif is_down:
            await self._end(replace(restart, error="The server has not answered since", helped=False))
        elif time.time() - restart.ts > _MEASURED_WITHIN_S:
            await self._end(restart)
        return self._log.rows[restart.id].ended_ts is not None

    async def _end(self, restart: Restart) -> None:
        await self._log.save(replace(restart, ended_ts=time.time()))
        title, text = wording.outcome(restart), wording.evidence(restart)
        if self._has_given_up():
            text += f" {wording.giving_up(self._name)}"
        self._recorder.event(EventKind.RESTART_JUDGED, self._name, f"{title}. {text}", id=restart.id)
        post_notice(
            self._recorder, Notification("restart", title, text, "success" if restart.helped else "warning")
        )


async def run_restart(arguments: Sequence[str]) -> str | None:
    """Why it failed, if it did. A stop of soakd does not end it, which could leave the server down.

    What it leaves running stays, since that may be the server.
    """
    with tempfile.TemporaryFile() as errors:
        try:
            child = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=environment_without_secrets(),
                start_new_session=True,
            )
        except OSError as error:
            return f"Cannot run {arguments[0]}: {error.strerror}"
        with anyio.move_on_after(LIMIT_S):
            while child.poll() is None:
                await anyio.sleep(0.2)
        if child.returncode is None:
            child.kill()
            return f"The command did not finish within {format_duration(LIMIT_S)}"
        said = diagnosis(os.pread(errors.fileno(), _READ_BYTES, 0).decode(errors="replace"))
    return f"The command exited with status {child.returncode}. {said}".strip() if child.returncode else None
