"""Tasks, traffic and turns within a range of time: a page of rows, or their totals."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from soakd.common.units import DAY
from soakd.storage import schema, speed, traffic
from soakd.storage import turn_columns as of
from soakd.storage.records import OUTCOMES, Json

TRAFFIC_OUTCOMES = {"ok": traffic.FINISHED, "error": traffic.FAILED, "cancelled": "error = 'cancelled'"}
TURN_OUTCOMES = {
    "finished": f"{of.FINISHED} = 1",
    "failed": f"{of.FINISHED} = 0",
    "open": f"{of.FINISHED} IS NULL",
    "flawed": "count(flaw) > 0",
}
TASK_KINDS = {
    "scheduled": "study IS NULL AND investigation IS NULL",
    "investigation": "investigation IS NOT NULL",
    "study": "study IS NOT NULL",
}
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
    slowest_first: bool = False  # else the newest
    slower_than_s: float | None = None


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
    """When the run began."""
    query = """SELECT min(ts) FROM (SELECT ts FROM run_start UNION ALL SELECT min(ts) FROM traffic
        UNION ALL SELECT * FROM (SELECT ts FROM probe_samples ORDER BY rowid LIMIT 1))"""
    return connection.exec_driver_sql(query).scalar()


def tasks(connection: sa.Connection, wanted: Selection, kind: str | None = None) -> tuple[int, list[Json]]:
    """How many match, and the rows that are wanted."""
    select = _TASKS.where(schema.tasks.c.outcome == wanted.outcome) if wanted.outcome else _TASKS
    select = select.where(sa.text(TASK_KINDS[kind])) if kind else select
    return _page(connection, select, schema.tasks.c.duration_s, wanted)


def owners_calls(connection: sa.Connection, wanted: Selection) -> tuple[int, list[Json]]:
    select = sa.select(schema.traffic)
    if wanted.outcome:
        select = select.where(sa.text(TRAFFIC_OUTCOMES[wanted.outcome]))
    return _page(connection, select, schema.traffic.c.total_s, wanted)


def _page(
    connection: sa.Connection, select: sa.Select[Any], took_s: sa.Column[Any], wanted: Selection
) -> tuple[int, list[Json]]:
    columns = took_s.table.c
    equal = (columns[name] == value for name, value in wanted.equal.items())
    select = select.where(columns.ts.between(wanted.since, wanted.until), *equal)
    if wanted.slower_than_s is not None:
        select = select.where(took_s > wanted.slower_than_s)
    total = connection.scalar(select.with_only_columns(sa.func.count(), maintain_column_froms=True)) or 0
    order = [took_s.desc()] * wanted.slowest_first + [columns.ts.desc()]
    page = select.order_by(*order).limit(wanted.limit).offset(wanted.offset)
    return total, [dict(row) for row in connection.execute(page).mappings()]


@dataclass(frozen=True)
class TurnsFound:
    total: int
    began_earlier: int  # among them
    spans: dict[int, tuple[float, float]]  # of those wanted, in order: the times of the first and last call


def turns(connection: sa.Connection, wanted: Selection, cause: str | None = None) -> TurnsFound:
    """Those that ran in the range, each as a whole. With a `cause`, the slowest lost most to that."""
    lost = "sum(json_extract(waits, :path))" if cause else "sum(waited_s)"
    names = {"client": of.CLIENT_OF_TURN, "model": of.MODEL_OF_TURN, "gateway": "max(gateway)"}
    conditions = [
        "max(ts) >= :since AND min(ts) < :until",
        *(f"{names[name]} = :{name}" for name in wanted.equal),
        *([TURN_OUTCOMES[wanted.outcome]] if wanted.outcome else []),
        *([f"{lost} > 0"] if cause else []),
        *([] if wanted.slower_than_s is None else ["sum(waited_s) > :slower_than_s"]),
    ]
    # A turn that is longer still is ranked by its calls near the range.
    query = f"""SELECT turn, min(ts), max(ts), {lost} FROM traffic
        WHERE ts BETWEEN :since - {DAY} AND :until + {DAY} AND turn IS NOT NULL
        GROUP BY turn HAVING {" AND ".join(conditions)}"""
    values = {"since": wanted.since, "until": wanted.until, "slower_than_s": wanted.slower_than_s}
    found = connection.exec_driver_sql(query, {**values, **wanted.equal, "path": f"$.{cause}[0]"}).all()
    ranked = sorted(found, key=lambda row: -(row[3] or 0) if wanted.slowest_first else -row[1])
    return TurnsFound(
        total=len(found),
        began_earlier=sum(row[1] < wanted.since for row in found),
        spans={turn: (first, last) for turn, first, last, _ in ranked[wanted.offset :][: wanted.limit]},
    )


def turn(connection: sa.Connection, number: int, span: tuple[float, float]) -> Json:
    """From the times of its first and last call."""
    query = f"""SELECT turn, max(conversation) AS conversation, min(ts) AS ts, max(gateway) AS gateway,
            {of.CLIENT_OF_TURN} AS client, {of.MODEL_OF_TURN} AS model, count(*) AS calls,
            sum(waited_s) AS waited_s, {of.FINISHED} AS finished, count(flaw) AS flawed,
            sum(cost_usd) AS cost_usd, count(cost_usd) AS priced_calls
        FROM traffic WHERE ts BETWEEN ? AND ? AND turn = ?"""
    return dict(connection.exec_driver_sql(query, (*span, number)).mappings().one())


def control_speeds(
    connection: sa.Connection, series: Mapping[str, str], span: tuple[float, float]
) -> dict[str, list[float | None]]:
    """By tier: the median first token and decoding speed in its `series`, where that is a control."""
    query = f"""SELECT t.tier, {speed.TTFT_S}, {speed.DECODE_TPS}
        FROM tasks t JOIN calls c ON c.task_id = t.id AND {speed.IS_FIRST_CALL}
        WHERE t.ts BETWEEN ? AND ? AND {speed.IS_SCHEDULED}
            AND t.workload IN (SELECT workload FROM workload_traits WHERE control)
            AND (t.tier, t.schedule || coalesce('/' || t.arm, ''))
                IN (VALUES {", ".join(["(?, ?)"] * len(series)) or "(NULL, NULL)"})"""
    rows = connection.exec_driver_sql(query, (*span, *(x for pair in series.items() for x in pair))).all()

    def median(tier: str, place: int) -> float | None:
        known = [row[place] for row in rows if row[0] == tier and row[place] is not None]
        return statistics.median(known) if known else None

    return {tier: [median(tier, 1), median(tier, 2)] for tier in series}


def task(connection: sa.Connection, number: int) -> Json | None:
    row = connection.execute(_TASKS.where(schema.tasks.c.id == number)).mappings().first()
    return dict(row) if row else None


def work_totals(connection: sa.Connection, since: float, until: float) -> list[WorkTotals]:
    query = f"""SELECT schedule, tier, outcome, count(*), sum(cost_usd), count(cost_usd), sum(duration_s)
        FROM tasks WHERE ts BETWEEN ? AND ? AND {TASK_KINDS["scheduled"]} GROUP BY 1, 2, 3"""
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


@dataclass(frozen=True, kw_only=True)
class TierLoad:
    """What all of soakd's tasks took of one tier, studies and investigations included."""

    tier: str
    tasks: int  # that ran
    busy_s: float | None
    cost_usd: float | None
    priced_tasks: int


def tier_loads(connection: sa.Connection, since: float, until: float) -> list[TierLoad]:
    query = """SELECT tier, count(*) AS tasks, sum(duration_s) AS busy_s, sum(cost_usd) AS cost_usd,
            count(cost_usd) AS priced_tasks
        FROM tasks WHERE ts BETWEEN ? AND ? AND outcome != 'skipped' GROUP BY tier"""
    return [TierLoad(**row) for row in connection.exec_driver_sql(query, (since, until)).mappings()]
