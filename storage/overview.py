"""The rows that tell the state of a run now. Only the newest are read, so it costs the same on any day."""

from dataclasses import dataclass

import sqlalchemy as sa

from soakd.common.units import DAY
from soakd.storage import queries, schema
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Event, Investigation, ProcessSample, Task
from soakd.storage.scope import GATEWAY_PREFIX, read_scope
from soakd.storage.speed import CallSpeed, stored_speeds
from soakd.storage.traffic import FAILED
from soakd.storage.traits import ORDINARY, stored_traits
from soakd.storage.turn_columns import MODEL

MOST_TASKS = 5000
_MOST_EVENTS = 200
_SHARING_THE_SERVER = (EventKind.GIVING_WAY, EventKind.VISITED)


@dataclass(frozen=True)
class GatewayDay:
    """Its figures are of the same 24 hours as `traffic.latest_day`."""

    gateway: str
    url: str | None  # None once it has left the config
    calls: int = 0
    errors: int = 0
    models: int = 0


def gateways(connection: sa.Connection) -> list[GatewayDay]:
    query = f"""SELECT gateway, count(*), sum({FAILED}), count(DISTINCT coalesce({MODEL}, '')) FROM traffic
        WHERE ts > (SELECT max(ts) FROM traffic) - {DAY} GROUP BY +gateway"""
    totals = {name: figures for name, *figures in connection.exec_driver_sql(query)}
    urls = {
        name: facts.get("url") for name, facts in queries.states(connection, GATEWAY_PREFIX).items() if facts
    }
    return [GatewayDay(name, urls.get(name), *totals.get(name, ())) for name in sorted(urls | totals)]


def open_investigations(connection: sa.Connection) -> list[Investigation]:
    return [each for each in queries.newest(connection, Investigation, 50) if not each.ended_ts]


def latest_processes(connection: sa.Connection) -> list[ProcessSample]:
    return list(
        {each.name: each for each in reversed(queries.newest(connection, ProcessSample, 50))}.values()
    )


def latest_events(connection: sa.Connection) -> list[Event]:
    """Giving way to the owner would crowd out all else, so it is listed only as the very latest."""
    events = queries.newest(connection, Event, _MOST_EVENTS)
    return [*events[:1], *(event for event in events[1:] if event.kind not in _SHARING_THE_SERVER)]


def latest_tasks(connection: sa.Connection) -> list[Task]:
    """A day's, newest first. Of the schedules: a study goes past a tier's limits on purpose."""
    tasks = schema.tasks
    scheduled = sa.select(tasks).where(tasks.c.study.is_(None)).order_by(tasks.c.id.desc())
    last_ts = scheduled.with_only_columns(tasks.c.ts).limit(1).scalar_subquery()
    # Limited before it is filtered, or a day with fewer tasks than the limit would read the whole table.
    newest = scheduled.limit(MOST_TASKS).subquery()
    query = sa.select(newest).where(newest.c.ts > last_ts - DAY).order_by(newest.c.id.desc())
    return [Task(**row) for row in connection.execute(query).mappings()]


def last_measured_ts(connection: sa.Connection) -> float | None:
    """Of a task that ran, or a call of the owner's."""
    query = """SELECT max(ts) FROM (SELECT max(ts) AS ts FROM traffic UNION ALL SELECT * FROM
        (SELECT ts FROM tasks WHERE outcome != 'skipped' AND study IS NULL ORDER BY ts DESC LIMIT 1))"""
    return connection.exec_driver_sql(query).scalar()


def _series(schedule: str, arm: str | None) -> str:
    return f"{schedule}/{arm}" if arm else schedule


def speed_series(connection: sa.Connection) -> dict[str, str]:
    """What stands for each tier's speed: its canary's cache misses, or else the series that it runs most."""
    query = """SELECT tier, schedule, arm, workload, count(*)
        FROM (SELECT * FROM tasks WHERE study IS NULL ORDER BY id DESC LIMIT ?) GROUP BY 1, 2, 3, 4"""
    traits, scope, ranked = stored_traits(connection), read_scope(connection), []
    for tier, schedule, arm, workload, tasks in connection.exec_driver_sql(query, (MOST_TASKS,)):
        own = traits.get(workload, ORDINARY)
        if not own.is_cache_hit(arm):
            ranked.append((scope.has(tier, schedule), own.control, tasks, tier, _series(schedule, arm)))
    return {tier: series for *_, tier, series in sorted(ranked)}


def control_calls(connection: sa.Connection, tasks: list[Task], series: dict[str, str]) -> list[CallSpeed]:
    """Of these tasks, in each tier's `series` where that is a control: other work differs too much."""
    traits, ids = stored_traits(connection), {task.id for task in tasks}
    return [
        call
        for task_id, call in stored_speeds(connection, from_task=min(ids, default=0))
        if task_id in ids
        and traits.get(call.workload, ORDINARY).control
        and _series(call.schedule, call.arm) == series.get(call.tier)
    ]
