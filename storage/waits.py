"""Where the owner's wait went. Closed hours are summed up once, so that a month is quick to read."""

import math
from dataclasses import dataclass, fields

import sqlalchemy as sa

from soakd.common.units import DAY, HOUR
from soakd.storage import queries, schema
from soakd.storage.records import Traffic, WaitHour
from soakd.storage.turn_columns import AGED_KEY, ORIGIN, SUMMED_KEY

SERVER_PREFIX = "gateway_server/"  # by gateway: the `product` behind it, as far as its replies tell
_ROUNDING_S = 0.001
_COLUMNS = ", ".join(field.name for field in fields(WaitHour))


def _parts(condition: str) -> str:
    """Rows in the shape of `wait_hours`, one for each call and cause, and one for its whole wait."""
    seconds, detail, position, usd = (f"json_extract(w.value, '$[{place}]')" for place in range(4))
    return f"""SELECT ts, gateway, client, model, NULL AS cause, NULL AS detail, waited_s AS seconds,
            1 AS calls, step = 1 AS turns, NULL AS position, cost_usd AS usd, output_tokens,
            estimated * waited_s AS estimated_s
        FROM traffic t WHERE waited_s IS NOT NULL AND {condition}
        UNION ALL
        SELECT ts, gateway, client, model, w.key, {detail}, {seconds}, 1, NULL, {position}, {usd},
            iif(w.key = 'writing', output_tokens, NULL), estimated * {seconds} * (w.key != 'tools')
        FROM traffic t, json_each(t.waits) w WHERE w.type = 'array' AND {condition}"""


def _summed(parts: str, ts: str, by: str = "") -> str:
    return f"""SELECT {ts} AS ts, gateway, client, model, cause, detail, sum(seconds) AS seconds,
            sum(calls) AS calls, sum(turns) AS turns,
            sum(position * calls) * 1.0 / sum(calls * (position IS NOT NULL)) AS position,
            sum(usd) AS usd, sum(output_tokens) AS output_tokens, sum(estimated_s) AS estimated_s
        FROM ({parts}) GROUP BY {by} gateway, client, model, cause, detail, usd IS NULL"""


def _summed_until(connection: sa.Connection) -> int:
    return int(queries.state(connection, SUMMED_KEY).get("rowid", 0))


def _hour_from(connection: sa.Connection, ts: float) -> float:
    """The start of the first whole hour. They count from the run's start, so that none spans two days."""
    origin: float = connection.scalar(sa.text(f"SELECT {ORIGIN}")) or 0
    return origin + math.ceil((ts - origin) / HOUR) * HOUR


def sum_up(connection: sa.Connection, spared_rows: int) -> None:
    """The rows before the hour of the newest, but for `spared_rows` at most."""
    done = _summed_until(connection)
    newest, last_ts = connection.exec_driver_sql("SELECT max(rowid), ts FROM traffic").one()
    if not newest:
        return
    start = _hour_from(connection, last_ts) - HOUR
    first_open = f"SELECT min(rowid) FROM traffic WHERE rowid > {done:d} AND +ts >= {start!r}"
    until = max((connection.scalar(sa.text(first_open)) or newest + 1) - 1, newest - spared_rows)
    if until <= done:
        return
    hour = f"({start!r} + {HOUR} * (CAST((ts - {start!r}) / {HOUR} + 1e6 AS INTEGER) - 1e6))"  # its floor
    parts = _parts(f"t.rowid > {done:d} AND t.rowid <= {until:d}")
    connection.exec_driver_sql(f"INSERT INTO wait_hours ({_COLUMNS}) {_summed(parts, hour, f'{hour},')}")
    connection.execute(
        sa.insert(schema.state).prefix_with("OR REPLACE"), {"key": SUMMED_KEY, "value": {"rowid": until}}
    )


def _read(connection: sa.Connection, query: str) -> list[WaitHour]:
    return [WaitHour(**row) for row in connection.exec_driver_sql(query).mappings()]


def _from(connection: sa.Connection, since: float) -> str:
    done, edge = _summed_until(connection), _hour_from(connection, since)
    unsummed = f"t.rowid > {done:d} AND +t.ts >= {since!r}" if done else f"t.ts >= {since!r}"
    return f"""SELECT {_COLUMNS} FROM wait_hours WHERE ts >= {edge - 1!r}
        UNION ALL {_parts(unsummed)}
        UNION ALL {_parts(f"+t.rowid <= {done:d} AND t.ts >= {since!r} AND t.ts < {edge!r}")}"""


def totals_since(connection: sa.Connection, since: float) -> list[WaitHour]:
    return _read(connection, _summed(_from(connection, since), "min(ts)"))


def thinned_until(connection: sa.Connection) -> float:
    aged = queries.state(connection, AGED_KEY).get("rowid", 0)
    first_whole = f"SELECT ts FROM traffic WHERE rowid > {aged:d} ORDER BY rowid LIMIT 1"
    return (aged and connection.scalar(sa.text(first_whole))) or -math.inf


def totals_between(connection: sa.Connection, since: float, until: float) -> list[WaitHour]:
    """Whole hours come from their sums. Where rows were thinned, an end moves to the next such hour."""
    done, whole_from = _summed_until(connection), thinned_until(connection)
    since, until = (_hour_from(connection, ts) if ts < whole_from else ts for ts in (since, until))
    start = min(_hour_from(connection, since - _ROUNDING_S), until)
    end = max(_hour_from(connection, until + _ROUNDING_S) - HOUR, start)

    def rows(first: float, last: float, after_rowid: int = 0) -> str:
        return _parts(f"t.ts >= {first!r} AND t.ts < {last!r} AND +t.rowid > {after_rowid:d}")

    parts = f"""SELECT {_COLUMNS} FROM wait_hours WHERE ts >= {start - 1!r} AND ts < {end - 1!r}
        UNION ALL {rows(start, end, after_rowid=done)}
        UNION ALL {rows(since, start)} UNION ALL {rows(end, until)}"""
    return _read(connection, _summed(parts, "min(ts)"))


def course_since(connection: sa.Connection, since: float) -> list[WaitHour]:
    """In order: closed hours, and then the calls of the present one."""
    return _read(connection, f"SELECT * FROM ({_from(connection, since)}) ORDER BY ts")


def _of_turn(turn: int) -> str:
    return f"t.turn = {turn:d} AND t.ts BETWEEN {turn / 1e6 - HOUR!r} AND {turn / 1e6 + 7 * DAY!r}"


def totals_of_turn(
    connection: sa.Connection, turn: int, span: tuple[float, float] | None = None
) -> list[WaitHour]:
    """`span` has the times of its first and last call, which spares a search."""
    which = f"t.turn = {turn:d} AND t.ts BETWEEN {span[0]!r} AND {span[1]!r}" if span else _of_turn(turn)
    return _read(connection, _summed(_parts(which), "min(ts)"))


def calls_of_turn(connection: sa.Connection, turn: int) -> list[Traffic]:
    """In the order in which they ended, which is the order of their shares of the wait."""
    calls = schema.traffic.alias("t")
    query = sa.select(calls).where(sa.text(_of_turn(turn))).order_by(sa.text("t.rowid"))
    return [Traffic(**row) for row in connection.execute(query).mappings()]


def call(connection: sa.Connection, call_id: int | None) -> Traffic | None:
    """With no id, the latest call of a turn."""
    calls = schema.traffic.c
    which = calls.turn.is_not(None) if call_id is None else calls.id == call_id
    query = sa.select(schema.traffic).where(which).order_by(sa.text("rowid DESC")).limit(1)
    return next((Traffic(**row) for row in connection.execute(query).mappings()), None)


@dataclass(frozen=True)
class TrafficExtent:
    last_ts: float | None
    unread: int  # among the latest calls of a range, those whose request was not understood


def extent(connection: sa.Connection, since: float) -> TrafficExtent:
    latest = f"SELECT unread FROM traffic WHERE ts >= {since!r} ORDER BY ts DESC LIMIT 10000"
    query = f"SELECT (SELECT max(ts) FROM traffic), (SELECT count(unread) FROM ({latest}))"
    return TrafficExtent(*connection.exec_driver_sql(query).one())


def products(connection: sa.Connection) -> dict[str, str]:
    return {name: each["product"] for name, each in queries.states(connection, SERVER_PREFIX).items() if each}
