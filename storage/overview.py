"""The state of a run now. Only the newest rows are read, so it costs the same on any day."""

import statistics
from collections import Counter
from dataclasses import dataclass, field

import sqlalchemy as sa

from soakd.storage import queries, schema
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import (
    OUTCOMES,
    Event,
    HostSample,
    Investigation,
    Json,
    ProcessSample,
    Task,
    Verdict,
)
from soakd.storage.scope import GATEWAY_PREFIX
from soakd.storage.speed import CallSpeed, stored_speeds
from soakd.storage.traffic import FAILED, MODEL, TrafficDay, latest_day
from soakd.storage.traits import stored_traits

WINDOW_S = 86400
_MOST_TASKS = 5000
_LISTED, _MOST_EVENTS = 5, 200
_TAKING_TURNS = (EventKind.GIVING_WAY, EventKind.VISITED)
_PRESENT_CALLS = 9


@dataclass(frozen=True)
class TierOverview:
    tier: str
    outcomes: dict[str, int]
    last_ts: float | None
    canary_ttft_s: float | None  # the median of the control's cache misses
    canary_decode_tps: float | None
    present_ttft_s: float | None  # the same, of the last few only
    present_decode_tps: float | None
    context_tokens: int | None  # the window of the last call that knew it


@dataclass(frozen=True)
class GatewayOverview:
    """Its figures are of the same 24 hours as `Overview.traffic`."""

    gateway: str
    url: str | None  # None once it has left the config
    calls: int = 0
    errors: int = 0
    models: int = 0


@dataclass(frozen=True)
class Overview:
    simulated: bool
    verdicts: list[Verdict]
    tasks_since: float | None  # the tiers' figures are of the tasks from then on
    tiers: list[TierOverview]
    host: HostSample | None
    processes: list[ProcessSample]
    failures: list[Task]
    events: list[Event]
    traffic: list[TrafficDay]
    investigations: list[Investigation]  # those under way
    gateways: list[GatewayOverview] = field(default_factory=list)
    covers_a_day: bool = True  # else there were too many tasks to read them all


def overview(connection: sa.Connection) -> Overview:
    tasks = _latest_tasks(connection)
    processes = {sample.name: sample for sample in reversed(queries.newest(connection, ProcessSample, 50))}
    return Overview(
        simulated=bool(queries.state(connection, queries.SIMULATED_KEY)),
        verdicts=queries.latest_verdicts(connection),
        tasks_since=min((task.ts for task in tasks), default=None),
        tiers=tier_overviews(connection, tasks),
        host=next(iter(queries.newest(connection, HostSample)), None),
        processes=list(processes.values()),
        failures=[task for task in tasks if task.outcome in ("fail", "error")][:_LISTED],
        events=_latest_events(connection),
        traffic=latest_day(connection),
        investigations=open_investigations(connection),
        gateways=_gateways(connection),
        covers_a_day=len(tasks) < _MOST_TASKS,
    )


def _gateways(connection: sa.Connection) -> list[GatewayOverview]:
    query = f"""SELECT gateway, count(*), sum({FAILED}), count(DISTINCT coalesce({MODEL}, '')) FROM traffic
        WHERE ts > (SELECT max(ts) FROM traffic) - {WINDOW_S} GROUP BY +gateway"""
    totals = {name: figures for name, *figures in connection.exec_driver_sql(query)}
    urls = {
        name: facts.get("url") for name, facts in queries.states(connection, GATEWAY_PREFIX).items() if facts
    }
    return [GatewayOverview(name, urls.get(name), *totals.get(name, ())) for name in sorted(urls | totals)]


def open_investigations(connection: sa.Connection) -> list[Investigation]:
    return [each for each in queries.newest(connection, Investigation, 50) if not each.ended_ts]


def _latest_events(connection: sa.Connection) -> list[Event]:
    """Taking turns with the owner would crowd out all else, so it is listed only as the very latest."""
    events = queries.newest(connection, Event, _MOST_EVENTS)
    return [*events[:1], *(event for event in events[1:] if event.kind not in _TAKING_TURNS)][:_LISTED]


def _latest_tasks(connection: sa.Connection) -> list[Task]:
    """Of the schedules: a study or a comparison goes past a tier's limits on purpose."""
    tasks = schema.tasks
    scheduled = sa.select(tasks).where(tasks.c.study.is_(None)).order_by(tasks.c.id.desc())
    last_ts = scheduled.with_only_columns(tasks.c.ts).limit(1).scalar_subquery()
    # Limited before it is filtered, or a day with fewer tasks than the limit would read the whole table.
    newest = scheduled.limit(_MOST_TASKS).subquery()
    query = sa.select(newest).where(newest.c.ts > last_ts - WINDOW_S).order_by(newest.c.id.desc())
    return [Task(**row) for row in connection.execute(query).mappings()]


def tier_overviews(connection: sa.Connection, tasks: list[Task] | None = None) -> list[TierOverview]:
    tasks = _latest_tasks(connection) if tasks is None else tasks
    calls = _control_misses(connection, {task.id for task in tasks})
    configured = [name for name, facts in queries.states(connection, "tier/").items() if facts]
    names = dict.fromkeys([*(task.tier for task in reversed(tasks)), *configured])
    servers = queries.states(connection, "server/")
    return [_tier(name, tasks, calls, servers.get(name, {})) for name in names]


def _control_misses(connection: sa.Connection, task_ids: set[int]) -> list[CallSpeed]:
    controls = {name: traits for name, traits in stored_traits(connection).items() if traits.control}
    return [
        call
        for task_id, call in stored_speeds(connection, from_task=min(task_ids, default=0))
        if task_id in task_ids
        and call.workload in controls
        and not controls[call.workload].is_cache_hit(call.arm)
    ]


def _tier(name: str, tasks: list[Task], control_calls: list[CallSpeed], server: Json) -> TierOverview:
    own = [task for task in tasks if task.tier == name]
    counts = Counter(task.outcome for task in own)
    calls = [call for call in control_calls if call.tier == name]
    return TierOverview(
        tier=name,
        outcomes={outcome: counts[outcome] for outcome in OUTCOMES},
        last_ts=own[0].ts if own else None,
        canary_ttft_s=_median([call.ttft_s for call in calls]),
        canary_decode_tps=_median([call.decode_tps for call in calls]),
        present_ttft_s=_median([call.ttft_s for call in calls], _PRESENT_CALLS),
        present_decode_tps=_median([call.decode_tps for call in calls], _PRESENT_CALLS),
        context_tokens=server.get("seen", {}).get("context_tokens"),
    )


def _median(values: list[float | None], last: int = 0) -> float | None:
    known = [value for value in values if value is not None][-last:]
    return statistics.median(known) if known else None
