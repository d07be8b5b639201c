"""Tasks and traffic, a page at a time, and one task with its calls and its trace."""

from collections.abc import Collection
from dataclasses import asdict

from soakd.exporters.page.exchange import BadPageRequest
from soakd.exporters.page.query import PageQuery, TimeRange
from soakd.health.waits.timeline import causes_of
from soakd.storage import listings, queries, traces, waits
from soakd.storage.connection import Connection
from soakd.storage.records import OUTCOMES, Call, Json, Traffic

USUAL_ROWS, MOST_ROWS = 50, 500


def rows_wanted(query: PageQuery) -> tuple[int, int]:
    """The offset and the limit."""
    if not 0 < (limit := USUAL_ROWS if (asked := query.whole("limit")) is None else asked) <= MOST_ROWS:
        raise BadPageRequest(400, f"`limit` is from 1 to {MOST_ROWS}.")
    return query.whole("offset") or 0, limit


def selection(
    query: PageQuery, span: TimeRange, outcomes: Collection[str], filters: list[str]
) -> listings.Selection:
    offset, limit = rows_wanted(query)
    return listings.Selection(
        since=span.since,
        until=span.until,
        equal={name: value for name in filters if (value := query.text(name))},
        outcome=query.choice("outcome", outcomes),
        offset=offset,
        limit=limit,
        slowest_first=query.choice("sort", ("newest", "slowest")) == "slowest",
        slower_than_s=query.seconds("slower_than"),
    )


def tasks(connection: Connection, query: PageQuery) -> Json:
    span = query.time_range(connection)
    wanted = selection(query, span, OUTCOMES, ["tier", "schedule", "reason"])
    total, rows = listings.tasks(connection, wanted, query.choice("kind", listings.TASK_KINDS))
    return {"range": asdict(span), "total": total, "offset": wanted.offset, "rows": rows}


def owners_calls(connection: Connection, query: PageQuery) -> Json:
    span, servers = query.time_range(connection), waits.products(connection)
    wanted = selection(query, span, listings.TRAFFIC_OUTCOMES, ["tier", "gateway", "model", "client"])
    total, rows = listings.owners_calls(connection, wanted)
    are_thinned = span.since < waits.thinned_until(connection)
    for row in rows:
        row["causes"] = [asdict(each) for each in causes_of(Traffic(**row), servers)]
    return {
        "range": asdict(span),
        "total": total,
        "are_thinned": are_thinned,
        "offset": wanted.offset,
        "rows": rows,
    }


def task(connection: Connection, number: int) -> Json:
    if not (row := listings.task(connection, number)):
        raise BadPageRequest(404, f"There is no task {number}.")
    return row | {"calls": [asdict(call) for call in queries.read(connection, Call, task_id=number)]}


def trace(connection: Connection, number: int) -> Json:
    task(connection, number)
    return {"passages": [asdict(passage) for passage in traces.read(connection, number)]}
