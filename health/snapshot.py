"""A run at one moment: its health and its present figures. Every surface lays out this, and adds none."""

import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from soakd.common.formatting import moment
from soakd.common.units import DAY, HOUR
from soakd.health.agent_figures import WEEK, Agents, agents_between
from soakd.health.arrivals import Arrivals, arrivals, owners_next_step
from soakd.health.caveats import Caveats, caveats
from soakd.health.state import HealthNow, present_time, stored_health
from soakd.health.waits.suggestions import Suggestion, suggestions
from soakd.storage import overview, queries
from soakd.storage.agent_totals import first_call_ts
from soakd.storage.connection import Connection
from soakd.storage.gaps import PAUSE_KEY, paused_for_s
from soakd.storage.investigations import changes_of
from soakd.storage.records import (
    GRADED,
    OUTCOMES,
    Event,
    HostSample,
    Investigation,
    Json,
    ProcessSample,
    Task,
)
from soakd.storage.scope import SERVER_PREFIX
from soakd.storage.spending import spent_by_tier
from soakd.storage.traffic import TrafficDay, latest_day

_LISTED = 5
_PRESENT_CALLS = 9


@dataclass(frozen=True, kw_only=True)
class TierSpeed:
    """Of one series. Its verdict supplies the baseline, and never the present figure, which is fresher."""

    present: float | None  # the median of the last few calls
    of_the_day: float | None
    baseline: float | None = None
    state: str | None = None  # its verdict's


@dataclass(frozen=True, kw_only=True)
class TierNow:
    tier: str
    model: str | None
    series: str | None  # that stands for its speed
    ttft_s: TierSpeed
    decode_tps: TierSpeed
    outcomes: dict[str, int]
    last_ts: float | None
    down_since: float | None
    context_tokens: int | None  # the window of the last call that knew it

    @property
    def graded(self) -> int:
        return sum(self.outcomes[outcome] for outcome in GRADED)


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    ts: float
    simulated: bool
    running: bool | None  # None if the daemon cannot be asked
    paused_for_s: float
    health: HealthNow
    caveats: Caveats
    agents: Agents  # in the last 24 hours
    tiers: list[TierNow]
    tasks_since: float | None  # the tiers' figures are of the tasks from then on
    covers_a_day: bool  # else there were too many tasks to read them all
    last_measured_ts: float | None
    spent_today_usd: dict[str, float]  # by tier
    host: HostSample | None
    processes: list[ProcessSample]
    gateways: list[overview.GatewayDay]
    captures: list[Json]  # those that are running, each with its `gateway` and `until`
    arrivals: list[Arrivals]
    next_step: str | None  # toward having the agent measured
    traffic: list[TrafficDay]
    suggestions: list[Suggestion]
    failures: list[Task]
    events: list[Event]
    investigations: list[Investigation]  # those under way

    def with_health(self, health: HealthNow) -> Self:
        """For one who knows better than the database: the daemon, or a report that has judged afresh."""
        return replace(self, health=health, tiers=[_with_baselines(tier, health) for tier in self.tiers])


def take_snapshot(connection: Connection, running: bool | None, unsaved: Json | None = None) -> Snapshot:
    """`unsaved` is what a daemon holds in memory: `incidents`, `captures`, and the `host`'s last sample."""
    ts, health = present_time(connection), stored_health(connection, running, unsaved)
    tasks, held_host = overview.latest_tasks(connection), (unsaved or {}).get("host")
    traffic, arriving = latest_day(connection), arrivals(connection, ts)
    return Snapshot(
        ts=ts,
        simulated=queries.is_simulated(connection),
        running=running,
        paused_for_s=paused_for_s(queries.state(connection, PAUSE_KEY)),
        health=health,
        caveats=caveats(connection, ts),
        agents=agents_between(connection, ts - DAY, ts),
        tiers=[_with_baselines(tier, health) for tier in _tiers(connection, tasks)],
        tasks_since=min((task.ts for task in tasks), default=None),
        covers_a_day=len(tasks) < overview.MOST_TASKS,
        last_measured_ts=overview.last_measured_ts(connection),
        spent_today_usd=spent_by_tier(connection),
        host=HostSample(**held_host)
        if held_host
        else next(iter(queries.newest(connection, HostSample)), None),
        processes=overview.latest_processes(connection),
        gateways=overview.gateways(connection),
        captures=(unsaved or {}).get("captures", []),
        arrivals=arriving,
        next_step=owners_next_step(arriving, running=running, was_ever_called=bool(traffic)),
        traffic=traffic,
        suggestions=suggestions(connection, ts),
        failures=[task for task in tasks if task.outcome in ("fail", "error")][:_LISTED],
        events=overview.latest_events(connection)[:_LISTED],
        investigations=overview.open_investigations(connection),
    )


def summary_snapshot(connection: Connection, since: float) -> Snapshot:
    """For a message. Its agents are of the time since the last one, a day at least, and beside a week."""
    now = take_snapshot(connection, running=True)
    start = max(since, first_call_ts(connection) or now.ts)
    if start > now.ts - DAY - HOUR:
        start = now.ts - DAY
    return replace(now, agents=agents_between(connection, start, now.ts, WEEK))


def _tiers(connection: Connection, tasks: list[Task]) -> Iterable[TierNow]:
    series = overview.speed_series(connection)
    calls = overview.control_calls(connection, tasks, series)
    configs, servers = queries.states(connection, "tier/"), queries.states(connection, SERVER_PREFIX)
    for name in dict.fromkeys([*(task.tier for task in reversed(tasks)), *filter(configs.get, configs)]):
        own, server = [task for task in tasks if task.tier == name], servers.get(name, {})
        counts = Counter(task.outcome for task in own)
        yield TierNow(
            tier=name,
            model=configs.get(name, {}).get("model"),
            series=series.get(name),
            ttft_s=_speed(call.ttft_s for call in calls if call.tier == name),
            decode_tps=_speed(call.decode_tps for call in calls if call.tier == name),
            outcomes={outcome: counts[outcome] for outcome in OUTCOMES},
            last_ts=own[0].ts if own else None,
            down_since=server.get("down_since"),
            context_tokens=server.get("seen", {}).get("context_tokens"),
        )


def _speed(values: Iterable[float | None]) -> TierSpeed:
    if not (known := [value for value in values if value is not None]):
        return TierSpeed(present=None, of_the_day=None)
    return TierSpeed(present=statistics.median(known[-_PRESENT_CALLS:]), of_the_day=statistics.median(known))


def _with_baselines(tier: TierNow, health: HealthNow) -> TierNow:
    own = {v.signal: v for v in health.verdicts if (v.subject, v.series) == (tier.tier, tier.series)}

    def judged(speed: TierSpeed, signal: str) -> TierSpeed:
        verdict = own.get(signal)
        return replace(
            speed, baseline=verdict.baseline if verdict else None, state=verdict.state if verdict else None
        )

    return replace(tier, ttft_s=judged(tier.ttft_s, "ttft"), decode_tps=judged(tier.decode_tps, "decode"))


def under_way(investigations: list[Investigation]) -> list[str]:
    """Of those that a recorded change started."""
    return [
        f"Measuring {investigation.tier} after a change on {moment(change.ts)}: {change.message}"
        for investigation in investigations
        for change in changes_of(investigation)[:1]
    ]
