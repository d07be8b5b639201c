"""Where the agent's wait went: in each period of a range, in each turn, and in one turn's calls."""

from dataclasses import asdict
from itertools import pairwise

from soakd.common.wait_causes import CAUSES
from soakd.exporters.page.exchange import BadPageRequest
from soakd.exporters.page.listings import rows_wanted, selection
from soakd.exporters.page.query import PageQuery
from soakd.health.state import present_time
from soakd.health.waits.account import account_of
from soakd.health.waits.periods import periods
from soakd.health.waits.timeline import causes_of, changed_place
from soakd.storage import listings, waits
from soakd.storage.connection import Connection
from soakd.storage.records import Json, WaitHour

_JUST_AFTER_S = 0.001  # a range holds its end, and a period does not


def where_the_wait_went(connection: Connection, query: PageQuery) -> Json:
    span, client, servers = query.time_range(connection), query.text("client"), waits.products(connection)
    until = min(span.until, present_time(connection)) + _JUST_AFTER_S * span.is_live
    cut = periods(min(max(span.since, listings.first_ts(connection) or until), until), until, query.zone())

    def own(rows: list[WaitHour]) -> list[WaitHour]:
        return [row for row in rows if client in (None, row.client)]

    def bar(start: float, end: float) -> Json:
        account = account_of(own(waits.totals_between(connection, start, end)), servers)
        causes = {each.cause: each.seconds for each in account.causes}
        return {
            "since": start,
            "until": end,
            "waited_s": account.waited_s,
            "turns": account.turns,
            "causes": causes,
        }

    whole = waits.totals_between(connection, cut.edges[0], until)
    return asdict(account_of(own(whole), servers)) | {
        "range": asdict(span),
        "clients": account_of(whole, servers).clients,
        "step": cut.step,
        "bars": [bar(*edges) for edges in pairwise(cut.edges)],
    }


def turns(connection: Connection, query: PageQuery) -> Json:
    span, servers = query.time_range(connection), waits.products(connection)
    wanted = selection(query, span, listings.TURN_OUTCOMES, ["client", "model", "gateway"])
    found = listings.turns(connection, wanted, query.choice("cause", CAUSES))
    return {
        "range": asdict(span),
        "total": found.total,
        "began_earlier": found.began_earlier,
        "are_thinned": span.since < waits.thinned_until(connection),
        "offset": wanted.offset,
        "rows": [_turn(connection, number, times, servers) for number, times in found.spans.items()],
    }


def _turn(connection: Connection, number: int, times: tuple[float, float], servers: dict[str, str]) -> Json:
    causes = account_of(waits.totals_of_turn(connection, number, times), servers).causes
    return listings.turn(connection, number, times) | {"causes": [asdict(each) for each in causes]}


def timeline(connection: Connection, query: PageQuery, number: int) -> Json:
    (offset, limit), servers = rows_wanted(query), waits.products(connection)
    if not (calls := waits.calls_of_turn(connection, number)):
        raise BadPageRequest(404, f"There is no turn {number}. Old turns are thinned.")
    start_s, rows = sum(call.waited_s or 0 for call in calls[:offset]), []
    for call in calls[offset:][:limit]:
        causes = causes_of(call, servers)
        changed = changed_place(causes)
        told = {"causes": [asdict(each) for each in causes], "changed": changed and asdict(changed)}
        rows.append(asdict(call) | told | {"start_s": start_s})
        start_s += call.waited_s or 0
    times = min(call.ts for call in calls), max(call.ts for call in calls)
    return _turn(connection, number, times, servers) | {"offset": offset, "rows": rows}
