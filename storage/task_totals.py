"""What each tier's scheduled tasks add up to. Every task counts, however long the run."""

from typing import NamedTuple

import sqlalchemy as sa

from soakd.storage import speed


class TaskTotal(NamedTuple):
    """Of the tasks that are alike in the first six fields."""

    tier: str
    schedule: str
    outcome: str
    reason: str | None
    is_external: bool
    is_a_question: bool  # a turn that only tells a fact is none
    tasks: int
    newest_id: int
    priced_tasks: int
    cost_usd: float | None
    peak_memory_bytes: float | None
    peak_watts: float | None


def task_totals(connection: sa.Connection, since: float) -> list[TaskTotal]:
    query = f"""SELECT tier, schedule, outcome, reason, w.external IS TRUE, v.kind IS NOT 'tell',
            count(*), max(id), count(cost_usd), sum(cost_usd), max(peak_memory_bytes),
            max(iif(duration_s > 0, energy_joules / duration_s, NULL))
        FROM tasks t LEFT JOIN conversation_turns v ON v.task_id = t.id
            LEFT JOIN workload_traits w ON w.workload = t.workload
        WHERE +ts >= ? AND study IS NULL AND {speed.IS_SCHEDULED}
        GROUP BY 1, 2, 3, 4, 5, 6"""
    return [TaskTotal(*row) for row in connection.exec_driver_sql(query, (since,))]
