"""Tasks and traffic, a page at a time, and one task with its calls and its trace."""

from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from soakd.exporters.page.exchange import BadPageRequest
from soakd.exporters.page.query import PageQuery
from soakd.storage import queries, schema, traces, traffic
from soakd.storage.records import OUTCOMES, Call, Json

USUAL_ROWS, MOST_ROWS = 50, 500
# A workload's `detail` may hold what a model or an agent wrote.
_TASK_COLUMNS = [column for column in schema.tasks.columns if column.name != "detail"]
_TRAFFIC_OUTCOMES = {"ok": traffic.FINISHED, "error": traffic.FAILED, "cancelled": "error = 'cancelled'"}


def _outcome(query: PageQuery, known: list[str]) -> str | None:
    if (outcome := (query.text("outcome") or "").lower()) and outcome not in known:
        raise BadPageRequest(400, f"`outcome` is one of: {', '.join(known)}.")
    return outcome or None


def _page(
    connection: sa.Connection, query: PageQuery, select: sa.Select[Any], table: sa.Table, filters: list[str]
) -> Json:
    span, offset = query.time_range(connection), query.whole("offset") or 0
    if not 0 < (limit := USUAL_ROWS if (asked := query.whole("limit")) is None else asked) <= MOST_ROWS:
        raise BadPageRequest(400, f"`limit` is from 1 to {MOST_ROWS}.")
    equal = [table.c[name] == value for name in filters if (value := query.text(name))]
    select = select.where(table.c.ts.between(span.since, span.until), *equal)
    total = connection.scalar(select.with_only_columns(sa.func.count(), maintain_column_froms=True))
    rows = connection.execute(select.order_by(table.c.ts.desc()).limit(limit).offset(offset)).mappings()
    return {"range": asdict(span), "total": total, "offset": offset, "rows": [dict(row) for row in rows]}


def tasks(connection: sa.Connection, query: PageQuery) -> Json:
    select = sa.select(*_TASK_COLUMNS)
    if outcome := _outcome(query, list(OUTCOMES)):
        select = select.where(schema.tasks.c.outcome == outcome)
    return _page(connection, query, select, schema.tasks, ["tier", "schedule", "reason"])


def owners_calls(connection: sa.Connection, query: PageQuery) -> Json:
    select = sa.select(schema.traffic)
    if outcome := _outcome(query, list(_TRAFFIC_OUTCOMES)):
        select = select.where(sa.text(_TRAFFIC_OUTCOMES[outcome]))
    return _page(connection, query, select, schema.traffic, ["tier", "gateway", "model", "client"])


def task(connection: sa.Connection, number: int) -> Json:
    row = connection.execute(sa.select(*_TASK_COLUMNS).where(schema.tasks.c.id == number)).mappings().first()
    if not row:
        raise BadPageRequest(404, f"There is no task {number}.")
    calls = queries.read(connection, Call, schema.calls.c.task_id == number)
    return dict(row) | {"calls": [asdict(call) for call in calls]}


def trace(connection: sa.Connection, number: int) -> Json:
    task(connection, number)
    return {"passages": [asdict(passage) for passage in traces.read(connection, number)]}
