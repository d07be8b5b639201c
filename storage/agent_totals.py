"""The turns and calls of a range, for each client and model."""

from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from soakd.common.units import DAY
from soakd.storage import turn_columns as of

_LONGEST_TURN_S = 7 * DAY


class TurnRow(NamedTuple):
    ts: float
    client: str | None
    model: str | None
    waited_s: float | None
    finished: int | None
    weight: int  # the turns that it stands for, since old ones are thinned


@dataclass(frozen=True, kw_only=True)
class CallTotals:
    """Counts and costs cover every call. Replies are those of turns, and are scaled up where thinned."""

    client: str | None
    model: str | None
    first_ts: float
    calls: int
    thinned_calls: int  # whose own rows are gone
    priced_calls: int
    cost_usd: float | None
    replies: int
    flawed: int


def first_call_ts(connection: sa.Connection) -> float | None:
    first: float | None = connection.exec_driver_sql("SELECT min(ts) FROM traffic").scalar()
    return first


def start_of_latest(connection: sa.Connection, calls: int, until: float) -> float | None:
    """When the last so many calls before `until` began; None if there are fewer."""
    query = "SELECT ts FROM traffic WHERE ts < ? ORDER BY ts DESC LIMIT 1 OFFSET ?"
    start: float | None = connection.exec_driver_sql(query, (until, calls)).scalar()
    return start


def turns_begun(connection: sa.Connection, since: float, until: float) -> list[TurnRow]:
    """With their calls after `until`. A turn's number is the microsecond in which it began."""
    query = f"""SELECT min(ts), {of.CLIENT_OF_TURN}, {of.MODEL_OF_TURN}, sum(waited_s), {of.FINISHED},
            {of.weight("min(rowid)")}
        FROM traffic WHERE ts >= :since AND ts < :until + {_LONGEST_TURN_S} AND turn IS NOT NULL
            AND (ts < :until OR turn < :until * 1e6)
        GROUP BY turn, gateway HAVING min(ts) < :until AND (min(step) = 1 OR turn >= :since * 1e6)"""
    return [TurnRow(*row) for row in connection.exec_driver_sql(query, {"since": since, "until": until})]


def calls_made(connection: sa.Connection, since: float, until: float) -> list[CallTotals]:
    in_range, weight = "ts >= :since AND ts < :until", of.weight("rowid")
    query = f"""SELECT client, {of.MODEL} AS model, min(ts) AS first_ts, sum(calls) AS calls,
            sum(thinned) AS thinned_calls, sum(priced) AS priced_calls, sum(cost_usd) AS cost_usd,
            sum(replies) AS replies, sum(flawed) AS flawed
        FROM (
            SELECT client, model, min(ts) AS ts, count(*) AS calls, 0 AS thinned, count(cost_usd) AS priced,
                sum(cost_usd) AS cost_usd,
                sum({of.IS_REPLY} * {weight}) AS replies, sum({of.IS_FLAWED} * {weight}) AS flawed
            FROM traffic WHERE {in_range} GROUP BY client, model
            UNION ALL SELECT client, model, ts, calls, calls, calls * (cost_usd IS NOT NULL), cost_usd, 0, 0
            FROM traffic_hours WHERE {in_range}
        ) GROUP BY 1, 2"""
    rows = connection.exec_driver_sql(query, {"since": since, "until": until}).mappings()
    return [CallTotals(**row) for row in rows]


def turns_counted(
    connection: sa.Connection, since: float, until: float
) -> dict[tuple[str | None, str | None], int]:
    """For a range whose rows were thinned: it counts every turn, but takes whole hours at its ends."""
    query = f"""SELECT client, {of.MODEL}, sum(turns) FROM (
            SELECT client, model, turns FROM wait_hours
            WHERE cause IS NULL AND ts >= :since - 1 AND ts < :until - 1
            UNION ALL SELECT client, model, 1 FROM traffic
            WHERE rowid > {of.SUMMED_ROWID} AND step = 1 AND +ts >= :since AND +ts < :until
        ) GROUP BY 1, 2"""
    rows = connection.exec_driver_sql(query, {"since": since, "until": until})
    return {(client, model): turns or 0 for client, model, turns in rows}
