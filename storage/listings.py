"""Tasks and traffic within a range of time: a page of rows, or their totals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from soakd.storage import schema, traffic
from soakd.storage.records import OUTCOMES, Json

TRAFFIC_OUTCOMES = {"ok": traffic.FINISHED, "error": traffic.FAILED, "cancelled": "error = 'cancelled'"}
# A workload's `detail` may hold what a model or an agent wrote.
_TASKS = sa.select(*(column for column in schema.tasks.columns if column.name != "detail"))


@dataclass(frozen=True, kw_only=True)
class Selection:
    since: float
    until: float
    equal: Mapping[str, str]  # by column
    outcome: str | None
    offset: int
    limit: int


@dataclass
class WorkTotals:
    """Of one schedule on one tier. Failures and errors are paid for too."""

    schedule: str
    tier: str
    outcomes: dict[str, int] = field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    cost_usd: float | None = None
    busy_s: float = 0
    priced_tasks: int = 0
    cost_per_pass_usd: float | None = None
    busy_per_pass_s: float | None = None


def first_ts(connection: sa.Connection) -> float | None:
    query = """SELECT min(ts) FROM (SELECT min(ts) AS ts FROM tasks UNION ALL SELECT min(ts) FROM traffic
        UNION ALL SELECT * FROM (SELECT ts FROM host_samples ORDER BY rowid LIMIT 1))"""
    return connection.exec_driver_sql(query).scalar()


def tasks(connection: sa.Connection, wanted: Selection) -> tuple[int, list[Json]]:
    """How many match, and the rows that are wanted, newest first."""
    select = _TASKS.where(schema.tasks.c.outcome == wanted.outcome) if wanted.outcome else _TASKS
    return _page(connection, select, schema.tasks, wanted)


def owners_calls(connection: sa.Connection, wanted: Selection) -> tuple[int, list[Json]]:
    select = sa.select(schema.traffic)
    if wanted.outcome:
        select = select.where(sa.text(TRAFFIC_OUTCOMES[wanted.outcome]))
    return _page(connection, select, schema.traffic, wanted)


def _page(
    connection: sa.Connection, select: sa.Select[Any], table: sa.Table, wanted: Selection
) -> tuple[int, list[Json]]:
    equal = (table.c[name] == value for name, value in wanted.equal.items())
    select = select.where(table.c.ts.between(wanted.since, wanted.until), *equal)
    total = connection.scalar(select.with_only_columns(sa.func.count(), maintain_column_froms=True)) or 0
    page = select.order_by(table.c.ts.desc()).limit(wanted.limit).offset(wanted.offset)
    return total, [dict(row) for row in connection.execute(page).mappings()]


def task(connection: sa.Connection, number: int) -> Json | None:
    row = connection.execute(_TASKS.where(schema.tasks.c.id == number)).mappings().first()
    return dict(row) if row else None


def work_totals(connection: sa.Connection, since: float, until: float) -> list[WorkTotals]:
    query = """SELECT schedule, tier, outcome, count(*), sum(cost_usd), count(cost_usd), sum(duration_s)
        FROM tasks WHERE ts BETWEEN ? AND ? AND study IS NULL AND investigation IS NULL GROUP BY 1, 2, 3"""
    totals: dict[tuple[str, str], WorkTotals] = {}
    priced_passes = {}
    for schedule, tier, outcome, count, cost, priced, busy_s in connection.exec_driver_sql(
        query, (since, until)
    ):
        row = totals.setdefault((schedule, tier), WorkTotals(schedule, tier))
        row.outcomes[outcome] = count
        row.busy_s += busy_s or 0
        row.priced_tasks += priced
        if cost is not None:
            row.cost_usd = cost + (row.cost_usd or 0)
        if outcome == "pass":
            priced_passes[schedule, tier] = priced
    for lane, priced in priced_passes.items():
        row = totals[lane]
        row.cost_per_pass_usd = (row.cost_usd or 0) / priced if priced else None
        row.busy_per_pass_s = row.busy_s / row.outcomes["pass"]
    return list(totals.values())
