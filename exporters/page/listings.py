"""Tasks and traffic, a page at a time, and one task with its calls and its trace."""

from collections.abc import Callable, Collection
from dataclasses import asdict

from soakd.exporters.page.exchange import BadPageRequest
from soakd.exporters.page.query import PageQuery
from soakd.storage import listings, queries, traces
from soakd.storage.connection import Connection
from soakd.storage.records import OUTCOMES, Call, Json

USUAL_ROWS, MOST_ROWS = 50, 500


def _page(
    connection: Connection,
    query: PageQuery,
    read: Callable[[Connection, listings.Selection], tuple[int, list[Json]]],
    outcomes: Collection[str],
    filters: list[str],
) -> Json:
    if (outcome := (query.text("outcome") or "").lower()) and outcome not in outcomes:
        raise BadPageRequest(400, f"`outcome` is one of: {', '.join(outcomes)}.")
    span, offset = query.time_range(connection), query.whole("offset") or 0
    if not 0 < (limit := USUAL_ROWS if (asked := query.whole("limit")) is None else asked) <= MOST_ROWS:
        raise BadPageRequest(400, f"`limit` is from 1 to {MOST_ROWS}.")
    equal = {name: value for name in filters if (value := query.text(name))}
    wanted = listings.Selection(
        since=span.since, until=span.until, equal=equal, outcome=outcome or None, offset=offset, limit=limit
    )
    total, rows = read(connection, wanted)
    return {"range": asdict(span), "total": total, "offset": offset, "rows": rows}


def tasks(connection: Connection, query: PageQuery) -> Json:
    return _page(connection, query, listings.tasks, OUTCOMES, ["tier", "schedule", "reason"])


def owners_calls(connection: Connection, query: PageQuery) -> Json:
    filters = ["tier", "gateway", "model", "client"]
    return _page(connection, query, listings.owners_calls, listings.TRAFFIC_OUTCOMES, filters)


def task(connection: Connection, number: int) -> Json:
    if not (row := listings.task(connection, number)):
        raise BadPageRequest(404, f"There is no task {number}.")
    return row | {"calls": [asdict(call) for call in queries.read(connection, Call, task_id=number)]}


def trace(connection: Connection, number: int) -> Json:
    task(connection, number)
    return {"passages": [asdict(passage) for passage in traces.read(connection, number)]}
