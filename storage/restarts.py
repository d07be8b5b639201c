"""The restarts that soakd made: the limits on more of them, and the figures that judge one."""

import statistics
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from soakd.common.units import DAY, HOUR
from soakd.storage import speed
from soakd.storage.records import Decision, Restart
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
