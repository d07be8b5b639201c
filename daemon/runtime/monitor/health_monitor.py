"""Keeps the incidents and the unknowns up to date, between analyses too, and holds them in memory."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict

import anyio

from soakd.daemon.config.model import HostConfig
from soakd.daemon.execution.machine.host_state import HostState
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.runtime.current_plan import CurrentPlan
from soakd.daemon.runtime.gateways.service import Gateways
from soakd.daemon.runtime.monitor.hard_facts import HardFacts, is_known
from soakd.daemon.runtime.periodic import ErrorGuard
from soakd.exporters.metrics import LiveMetrics
from soakd.health.gap_wording import is_pending
from soakd.health.state import Assessment, HealthNow, ending
from soakd.health.tracker import IncidentTracker
from soakd.health.unknown import with_unknowns
from soakd.storage import queries
from soakd.storage.connection import reading
from soakd.storage.event_kinds import EventKind
from soakd.storage.gaps import ANALYSIS_KEY, WAITS_KEY, Gap, GapFinder
from soakd.storage.records import Decision, Event, Incident, Json, Record, State, Verdict
from soakd.storage.scope import Scope, read_scope

_CHECK_S = (1, 15)  # between these, it goes by the host's sampling interval
_CHECKS_PER_READ = 4  # of the database
_MOST_SENT = 100  # incidents, in an answer to `soakd status`


def check_interval_s(host: HostConfig) -> float:
    shortest, longest = _CHECK_S
    return min(max(host.every, shortest), longest)


class HealthMonitor:
    def __init__(
        self,
        current: CurrentPlan,
        recorder: Recorder,
        host: HostState,
        metrics: LiveMetrics,
        gateways: Gateways,
    ) -> None:
        self._current, self._recorder, self._host, self._metrics = current, recorder, host, metrics
        self._database = current.plan.config.database
        with reading(self._database) as connection:
            self._tracker = IncidentTracker(queries.read(connection, Incident))
            self._judged = self._stored = queries.latest_verdicts(connection)
        self._facts, self._gateways = HardFacts(recorder, host), gateways
        self._was_open = {incident.id for incident in self._tracker.open}
        self._read_due = True
        self.health = HealthNow(self._tracker.incidents, [], self._stored)
        recorder.listen(self._notice)

    def _notice(self, records: Sequence[Record]) -> None:
        self._read_due |= any(isinstance(record, Decision | Event) for record in records)

    def from_memory(self) -> Json:
        """What the database may lack, while it cannot be written."""
        incidents = sorted(self._tracker.incidents, key=lambda each: each.closed_ts is None)[-_MOST_SENT:]
        host = self._host.latest
        return {"incidents": [asdict(incident) for incident in incidents], "host": host and asdict(host)}

    async def run(self, request_analysis: Callable[[], None]) -> None:
        guard, checks, asked_ts = ErrorGuard(self._recorder), 0, 0.0
        while True:
            await anyio.sleep(check_interval_s(self._host.config))
            checks += 1
            with guard:
                await self.check(read=self._read_due or checks % _CHECKS_PER_READ == 0)
                judged_ts = max(asked_ts, self._recorder.state(ANALYSIS_KEY).get("ts", 0))
                if self._tracker.is_awaiting_analysis(now := time.time(), judged_ts):
                    asked_ts = now
                    request_analysis()
                if self._metrics.are_agents_stale():
                    await anyio.to_thread.run_sync(self._metrics.read_agents)

    async def check(self, *, read: bool) -> None:
        if not (pool := self._current.tiers):
            return
        plan, gaps = self._current.plan, self.health.gaps
        tiers = [tier for name, tier in pool.in_use.items() if name in plan.scheduled_tiers]
        facts = [*self._facts.now(plan.config, tiers, gaps), *self._gateways.problems()]
        self._tracker.observe_facts(time.time(), facts, lambda key: is_known(key, gaps))
        self._publish(gaps, self.health.verdicts)
        if self._note_waits(tiers) or read:
            self._read_due = False
            await self._update(None)

    async def take(self, assessment: Assessment) -> None:
        self._judged = assessment.verdicts
        await self._update(assessment)

    async def _update(self, assessment: Assessment | None) -> None:
        await self._recorder.commit()
        scope, gaps = await anyio.to_thread.run_sync(self._read)
        now = time.time()
        verdicts = with_unknowns(self._judged, gaps, scope, now)
        if assessment:
            self._tracker.observe_verdicts(assessment.ts, assessment.problems, verdicts)
        self._tracker.retire(now, scope)
        has_news = _states(verdicts) != _states(self._stored) and (
            self._judged or not all(map(is_pending, gaps))
        )
        if assessment or has_news:
            self._stored = verdicts
            self._recorder.add(*verdicts)
        self._publish(gaps, verdicts)
        await self._recorder.commit()

    def _read(self) -> tuple[Scope, list[Gap]]:
        with reading(self._database) as connection:
            finder = GapFinder(connection, scope := read_scope(connection), time.time(), running=True)
            return scope, finder.with_analysis(self._judged[0].ts if self._judged else None)

    def _publish(self, gaps: list[Gap], verdicts: list[Verdict]) -> None:
        for incident in self._tracker.take_changed():
            self._recorder.add(incident)
            title = incident.title.removeprefix(f"{incident.subject}: ")
            if incident.closed_ts is None and incident.id not in self._was_open:
                self._recorder.event(
                    EventKind.INCIDENT_OPENED,
                    incident.subject,
                    f"Incident {incident.id}: {title}. {incident.advice}",
                    id=incident.id,
                )
            elif incident.closed_ts is not None and incident.id in self._was_open:
                self._recorder.event(
                    EventKind.INCIDENT_CLOSED,
                    incident.subject,
                    f"Incident {incident.id}: {title}. {ending(incident)}.",
                    id=incident.id,
                )
        self._was_open = {incident.id for incident in self._tracker.open}
        self.health = HealthNow(self._tracker.incidents, gaps, verdicts)
        self._metrics.show_health(self.health, self._host.latest if self._recorder.outage else None)

    def _note_waits(self, tiers: list[Tier]) -> bool:
        """For whoever reads the database. Returns whether they changed."""
        waits: Json = {}
        for tier in tiers:
            pace = tier.machine.pace
            reason = "giving_way" if tier.is_giving_way else "max_busy" if pace.waiting else None
            waits[tier.name] = {"stretch": float(f"{pace.stretch:.2g}"), "reason": reason}
        if changed := waits != self._recorder.state(WAITS_KEY):
            self._recorder.add(State(key=WAITS_KEY, value=waits))
        return changed


def _states(verdicts: list[Verdict]) -> set[tuple[object, ...]]:
    return {(verdict.subject, verdict.signal, verdict.series, verdict.state) for verdict in verdicts}
