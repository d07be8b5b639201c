"""The owner's calls: how old rows age into hourly totals, and what the latest day looks like."""

import statistics
from dataclasses import dataclass

import sqlalchemy as sa

from soakd.common.units import DAY
from soakd.storage import queries, schema
from soakd.storage.records import CANCELLED, MODELS_MISTAKES, Traffic
from soakd.storage.turn_columns import AGED_KEY, KEPT_ONE_IN, MODEL, ORIGIN

WHOLE_ROWS = 400_000  # the newest so many are all kept
_MOST_AGED_AT_ONCE = 50_000
_LATEST_ROWS = 2000
_MOST_MODELS = 12

FAILED = f"(error IS NOT NULL AND error NOT IN {(CANCELLED, *MODELS_MISTAKES)})"
FINISHED = f"(error IS NULL OR error IN {MODELS_MISTAKES})"
TIMED = "(error IS NULL AND cold IS NOT TRUE AND contended IS NOT TRUE)"


def one_in(stride: int) -> str:
    """SQL that picks whole turns by the microseconds of their time. For powers of two, picks nest."""
    scattered = (
        "(coalesce(turn, CAST(round(ts * 1e6) AS INTEGER)) % 1000003)"  # squared, or even spacing would show
    )
    return f"({scattered} * {scattered} % 999983 % {stride} = 0)"


def age(connection: sa.Connection, whole_rows: int = WHOLE_ROWS) -> None:
    """Every call stays counted, in one table or the other. The waits must have been summed up first."""
    done = queries.state(connection, AGED_KEY).get("rowid", 0)
    newest = connection.scalar(sa.text("SELECT max(rowid) FROM traffic")) or 0
    if (until := min(newest - whole_rows, done + _MOST_AGED_AT_ONCE)) <= done:
        return
    turns = f"SELECT turn FROM traffic WHERE rowid > {done:d} AND rowid <= {until:d}"
    leaving = f"""FROM traffic WHERE rowid > {done:d} AND rowid <= {until + whole_rows // 2:d}
        AND (rowid <= {until:d} OR turn IN ({turns})) AND NOT {one_in(KEPT_ONE_IN)}"""
    connection.exec_driver_sql(
        f"""INSERT INTO traffic_hours (ts, gateway, client, model, status, error,
            calls, truncated, prompt_tokens, cached_tokens, output_tokens, cost_usd)
        SELECT min(ts), gateway, client, model, status, error,
            count(*), sum(truncated),
            sum(prompt_tokens), sum(cached_tokens), sum(output_tokens), sum(cost_usd)
        {leaving} GROUP BY CAST((ts - {ORIGIN}) / 3600 AS INTEGER), 2, 3, 4, 5, 6,
            cost_usd IS NULL"""
    )
    connection.exec_driver_sql(f"DELETE {leaving}")
    connection.execute(
        sa.insert(schema.state).prefix_with("OR REPLACE"), {"key": AGED_KEY, "value": {"rowid": until}}
    )


def turns_around(
    connection: sa.Connection, tier: str, at: float, span: tuple[float, float]
) -> tuple[list[Traffic], list[Traffic]]:
    """The calls of a tier's turns that are nearest to a moment, on each side, less a turn across it."""
    calls = schema.TABLES[Traffic].c

    def nearest(start: float, end: float, order: sa.UnaryExpression[float]) -> list[Traffic]:
        wanted = calls.tier == tier, calls.turn.is_not(None), calls.ts >= start, calls.ts < end
        query = sa.select(*calls).where(*wanted).order_by(order).limit(_LATEST_ROWS)
        return sorted((Traffic(**row) for row in connection.execute(query).mappings()), key=lambda x: x.ts)

    before, after = nearest(span[0], at, calls.ts.desc()), nearest(at, span[1], calls.ts.asc())
    across = {call.turn for call in before} & {call.turn for call in after}
    return [x for x in before if x.turn not in across], [x for x in after if x.turn not in across]


@dataclass(frozen=True, slots=True, kw_only=True)
class TrafficDay:
    """One model through one gateway, in the 24 hours up to the newest call. Medians are of its latest."""

    gateway: str
    model: str | None
    last_ts: float
    calls: int
    errors: int
    truncated: int | None
    cost_usd: float | None
    priced_calls: int  # those that the cost covers
    ttft_s: float | None
    decode_tps: float | None
    prompt_tokens: float | None


def latest_day(connection: sa.Connection) -> list[TrafficDay]:
    """The busiest models first."""
    lately = f"FROM traffic WHERE ts > (SELECT max(ts) FROM traffic) - {DAY}"
    totals = f"""SELECT gateway, {MODEL} AS model, max(ts) AS last_ts, count(*) AS calls,
            sum({FAILED}) AS errors, sum(truncated) AS truncated,
            sum(cost_usd) AS cost_usd, count(cost_usd) AS priced_calls
        {lately} GROUP BY 1, 2 ORDER BY calls DESC LIMIT {_MOST_MODELS}"""
    figures = f"""SELECT iif({TIMED}, ttft_s, NULL), iif({TIMED}, decode_tps, NULL), prompt_tokens
        {lately} AND gateway = ? AND {MODEL} IS ? ORDER BY ts DESC LIMIT {_LATEST_ROWS}"""
    days = []
    for total in connection.exec_driver_sql(totals).mappings().all():
        rows = connection.exec_driver_sql(figures, (total["gateway"], total["model"]))
        known = ([value for value in column if value is not None] for column in zip(*rows, strict=True))
        ttft_s, decode_tps, tokens = (statistics.median(values) if values else None for values in known)
        days.append(TrafficDay(**total, ttft_s=ttft_s, decode_tps=decode_tps, prompt_tokens=tokens))
    return days
