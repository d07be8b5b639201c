"""The restarts that soakd made: the limits on more of them, and the figures that judge one."""

import statistics
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from soakd.common.units import DAY, HOUR
from soakd.storage import schema, speed
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Call, Decision, Restart
from soakd.storage.traits import stored_traits

MOST_A_DAY, MOST_IN_VAIN = 3, 2
TASKS_MEASURED = 3
# What is held, and which signal's verdict shows that it nears a limit.
HOLDINGS = {
    "held_bytes": ("memory", "anon_bytes + coalesce(swap_bytes, 0)"),
    "descriptors": ("descriptors", "descriptors"),
    "threads": ("threads", "threads"),
    "processes": ("processes", "processes"),
}
_SPEEDS = {"ttft_s": speed.TTFT_S, "decode_tps": speed.DECODE_TPS}
_SHARES = {"finished_ratio": "t.outcome != 'error'", "pass_ratio": "t.outcome = 'pass'"}


def is_within_limits(earlier: Sequence[Restart], now: float) -> bool:
    """Of one watch. One that lies in the future, after the clock was set back, counts as recent."""
    ages = [now - restart.ts for restart in earlier]
    return all(abs(age) >= HOUR for age in ages) and sum(abs(age) < DAY for age in ages) < MOST_A_DAY


def given_up(restarts: Iterable[Restart], decisions: Iterable[Decision]) -> set[str]:
    """The watches whose last two restarts did not help. A decision on one lets soakd try again."""
    decided = {each.subject: each.ts for each in decisions if each.mute_until_ts is None}
    results: dict[str, list[bool]] = {}
    for restart in restarts:
        if restart.helped is not None and restart.ts > decided.get(restart.watch, 0):
            results.setdefault(restart.watch, []).append(restart.helped)
    return {watch for watch, helped in results.items() if helped[-MOST_IN_VAIN:] == [False] * MOST_IN_VAIN}


def holding(connection: sa.Connection, measure: str, watch: str, since: float) -> float | None:
    """The latest."""
    query = f"""SELECT {HOLDINGS[measure][1]} FROM process_samples
        WHERE name = ? AND ts > ? AND processes > 0 ORDER BY rowid DESC LIMIT 1"""
    return connection.exec_driver_sql(query, (watch, since)).scalar()


def of_tasks(
    connection: sa.Connection, measure: str, tier: str, since: float, *, latest: bool
) -> float | None:
    """Of the first few tasks since then, or the latest few. None until there are enough."""
    controls = {name: traits for name, traits in stored_traits(connection).items() if traits.control}
    query = f"""SELECT t.workload, t.arm, {(_SPEEDS | _SHARES)[measure]}
        FROM tasks t JOIN calls c ON c.task_id = t.id AND {speed.IS_FIRST_CALL}
        WHERE t.tier = ? AND t.ts > ? AND t.study IS NULL AND t.outcome != 'skipped'
        ORDER BY t.ts {"DESC" if latest else "ASC"} LIMIT 500"""
    values = [
        value
        for workload, arm, value in connection.exec_driver_sql(query, (tier, since))
        if value is not None
        and (measure in _SHARES or (workload in controls and not controls[workload].is_cache_hit(arm)))
    ][:TASKS_MEASURED]
    if len(values) < TASKS_MEASURED:
        return None
    return float(statistics.mean(values) if measure in _SHARES else statistics.median(values))


def last_start(connection: sa.Connection, watch: str) -> float:
    """Of the server, by anyone."""
    events, own = schema.events.c, schema.restarts.c
    seen = sa.select(sa.func.max(events.ts)).where(
        ((events.kind == EventKind.RESTARTED) & (events.subject == watch))
        | (events.kind == EventKind.REBOOTED)
    )
    made = sa.select(sa.func.max(own.ts)).where(own.watch == watch, ~own.dry_run, own.error.is_(None))
    return float(max(connection.scalar(seen) or 0, connection.scalar(made) or 0))


def latest_calls(
    connection: sa.Connection, tier: str, since: float, count: int
) -> list[tuple[Call, float | None]]:
    """The newest first, each with its task's duration."""
    query = (
        sa.select(schema.calls, schema.tasks.c.duration_s)
        .join(schema.tasks, schema.tasks.c.id == schema.calls.c.task_id)
        .where(schema.calls.c.tier == tier, schema.calls.c.ts > since)
        .order_by(sa.text("calls.rowid DESC"))
    )
    rows = connection.execute(query.limit(count))
    return [(Call(**dict(zip(schema.calls.c.keys(), row, strict=False))), row[-1]) for row in rows]


def has_served_its_owner(connection: sa.Connection, tier: str, since: float) -> bool:
    traffic = schema.traffic.c
    has_tokens = traffic.ttft_s.is_not(None) | (traffic.output_tokens > 0)
    served = sa.select(traffic.ts).where(traffic.tier == tier, traffic.ts > since, has_tokens)
    return connection.scalar(served.limit(1)) is not None


def first_answer_ts(connection: sa.Connection, tier: str, since: float) -> float | None:
    """When the first task since then that got an answer ended."""
    tasks = schema.tasks.c
    answered = sa.select(tasks.ts + tasks.duration_s).where(
        tasks.tier == tier, tasks.ts > since, tasks.outcome.not_in(["error", "skipped"])
    )
    ended: float | None = connection.scalar(answered.order_by(tasks.ts).limit(1))
    return ended
