"""The stored series that a chart can show, and their reader."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import sqlalchemy as sa

from soakd.common.units import DAY
from soakd.storage import history, schema, speed, traffic, turn_columns
from soakd.storage.columns import Column, ColumnTable
from soakd.storage.owner_calls import ClientUse, OwnerCalls
from soakd.storage.records import GRADED, NOTE_QUESTION, Json
from soakd.storage.sampled_days import lane_has_more_than
from soakd.storage.scope import schedule_of

_MANY_SAMPLES, _LONG_RANGE_S = 50_000, 10 * DAY
_MANY_TASKS, _MONTHS_S = 50_000, 40 * DAY
_MOST_TRAFFIC_ROWS = 20_000
_LATEST_HOST_ROWS, _LATEST_TREE_ROWS = 20, 200

_SAMPLED = "$sampled"  # in a source's rows: where its thinning goes, if not at the end

Values = dict[str, list[tuple[float, float]]]  # by figure: the times and values that are known, in order


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """Rows with a time and a subject. The strings are SQL."""

    table: type[ColumnTable]  # as the rules read it
    rows: str = ""  # what follows FROM, if the table's own source is more than is needed
    subject: str
    where: str = "TRUE"
    has_series: bool = False  # of tasks `t`: each schedule and arm has a chart of its own
    split: str | None = None  # each value has a line of its own
    is_sampled: bool = False  # at a steady pace, and not call by call
    figures: Mapping[str, str] = field(default_factory=dict)

    def sql(self, figure: str) -> str:
        """One of `figures`, a field of the table, or any stored column."""
        declared = vars(self.table).get(figure, vars(ColumnTable).get(figure))
        return self.figures.get(figure) or (declared.sql if isinstance(declared, Column) else figure)


_GRADED = f"t.outcome IN {GRADED}"
_RAN = f"t.outcome != 'skipped' AND t.study IS NULL AND {speed.IS_SCHEDULED}"
_OUTCOMES = {"passed": f"iif({_GRADED}, t.outcome = 'pass', NULL)", "errors": "t.outcome = 'error'"}

SERIES_OF_TASKS = Source(
    table=history.Attempts,
    subject="t.tier",
    has_series=True,
    figures={
        "set_aside_ttft_s": speed.SET_ASIDE_TTFT_S,
        "prefill_tps": f"""iif({speed.TIMED},
            (c.prompt_tokens - coalesce(c.cached_tokens, 0)) / c.server_prefill_s, NULL)""",
        "untimed_task_s": f"""iif({_GRADED} AND (w.external OR c.ttft_s IS NULL AND {speed.TIMED}),
            t.duration_s, NULL)""",
        "reused": f"""iif({speed.TIMED} AND w.cache_hit_arm = t.arm,
            1.0 * c.cached_tokens / max(c.prompt_tokens, 1), NULL)""",
        "passed": f"iif({_RAN} AND v.kind IS NOT 'tell', {_OUTCOMES['passed']}, NULL)",
        "answered": f"iif({_RAN}, t.outcome != 'error', NULL)",
    },
)
TASKS = Source(table=history.Attempts, rows="tasks t", subject="t.tier", where=_RAN, figures=_OUTCOMES)
CALLS = Source(
    table=history.Calls, subject="tier", where=f"NOT coalesce({vars(history.Calls)['in_study'].sql}, 0)"
)
CALLS_BY_MODEL = Source(
    table=history.Calls, subject="tier", where=f"{CALLS.where} AND error IS NULL", split=CALLS.sql("model")
)
TRAFFIC = Source(
    table=OwnerCalls,
    subject="gateway",
    split=turn_columns.MODEL,
    figures={
        "timed_ttft_s": f"iif({traffic.TIMED}, coalesce(ttft_s, server_prefill_s), NULL)",
        "timed_decode_tps": f"iif({traffic.TIMED}, decode_tps, NULL)",
        "timed_total_s": f"iif({traffic.TIMED}, total_s, NULL)",
        "prompt_size": "max(prompt_tokens, iif(truncated, coalesce(sent_tokens, 0), 0))",
        "finished": f"CASE WHEN {traffic.FINISHED} THEN 1 WHEN {traffic.FAILED} THEN 0 END",
    },
)
_CLIENT_ON_MODEL = f"coalesce(client, 'your agent') || ' on ' || coalesce({turn_columns.MODEL}, 'its model')"
_IN_RANGE = "traffic WHERE ts BETWEEN :since AND :until"
TURNS = Source(
    table=OwnerCalls,
    rows=f"""(SELECT min(ts) AS ts, gateway, client, model, sum(waited_s) AS waited_s,
            max(repeats) AS repeats, {turn_columns.FINISHED} AS finished
        FROM {_IN_RANGE} AND turn IS NOT NULL AND {_SAMPLED} GROUP BY turn, gateway, client, model)""",
    subject="gateway",
    split=_CLIENT_ON_MODEL,
)
CLIENT_CALLS = Source(
    table=OwnerCalls,
    subject="gateway",
    where=turn_columns.IS_REPLY,
    split=_CLIENT_ON_MODEL,
    figures={"flawed": "flaw IS NOT NULL"},
)
CLIENT_HOURS = Source(
    table=ClientUse,
    rows=f"""(SELECT min(ts) AS ts, gateway, client, model, sum(calls) AS calls
        FROM (SELECT ts, gateway, client, model, 1 AS calls FROM {_IN_RANGE}
            UNION ALL SELECT ts, gateway, client, model, calls FROM traffic_hours)
        GROUP BY CAST(ts / 3600 AS INTEGER), 2, 3, 4)""",
    subject="gateway",
    split=_CLIENT_ON_MODEL,
)
TREES = Source(table=history.Trees, subject="name", is_sampled=True)
HOST = Source(table=history.HostSamples, subject="'host'", is_sampled=True)
PROBES = Source(table=history.Probes, subject="'host'")
FOLDERS = Source(table=history.FolderSamples, subject="name", is_sampled=True)
RECALLS = Source(
    table=history.Recalls,
    subject=vars(history.Recalls)["schedule"].sql,
    figures={"answered": "r.error IS NULL"},
)
RECALLS_BY_NOTE_AGE = Source(
    table=history.Recalls,
    subject=RECALLS.subject,
    where=f"r.kind = '{NOTE_QUESTION}' AND r.retrieved IS NOT NULL",
    split=f"""CASE WHEN r.fact_age_s < {7 * DAY} THEN 'under 7 d' WHEN r.fact_age_s < {30 * DAY} THEN '7-30 d'
        ELSE 'over 30 d' END""",
)
NOTES = Source(table=history.NoteSamples, subject="schedule")
SOURCES = (
    SERIES_OF_TASKS,
    TASKS,
    CALLS,
    CALLS_BY_MODEL,
    TURNS,
    CLIENT_CALLS,
    CLIENT_HOURS,
    TRAFFIC,
    TREES,
    HOST,
    PROBES,
    FOLDERS,
    RECALLS,
    RECALLS_BY_NOTE_AGE,
    NOTES,
)


def read(
    connection: sa.Connection,
    source: Source,
    figures: Sequence[str],
    span: tuple[float, float],
    *,
    subject: str | None = None,
    series: str | None = None,
    mean_over_s: float | None = None,
) -> dict[str, dict[str, Values]]:
    """By subject, and then by the value of `split`. A schedule's name stands for all of its series."""
    ts, figures = source.sql("ts"), list(dict.fromkeys(figures))
    columns = [ts, *map(source.sql, figures)]
    rows, sampled = source.rows or source.table.source, _thinning(connection, source, span, subject, series)
    conditions = [f"{ts} BETWEEN :since AND :until", source.where, *[sampled] * (_SAMPLED not in rows)]
    if subject is not None:
        conditions.append(f"{source.subject} = :subject")
    schedule, _, arm = (series or "").partition("/")
    if series and source.has_series:
        conditions.append("t.schedule = :schedule" + " AND t.arm = :arm" * bool(arm))
    # One series has few tasks, so a part of a step at the end would show a plunge that is only noise.
    step = f"({ts} - :since) / :step / 1.001" if source.has_series else f"{ts} / :step"
    if mean_over_s:
        columns = [f"avg({column})" for column in columns]
    query = f"""SELECT {source.subject}, {source.split or "NULL"}, {", ".join(columns)}
        FROM {rows.replace(_SAMPLED, sampled)} WHERE {" AND ".join(conditions)}
        {f"GROUP BY CAST({step} AS INTEGER), 1, 2" if mean_over_s else ""} ORDER BY 3"""
    values = {"since": span[0], "until": span[1], "subject": subject, "step": mean_over_s}
    values |= {"schedule": schedule, "arm": arm}
    found: dict[str, dict[str, Values]] = defaultdict(lambda: defaultdict(lambda: {f: [] for f in figures}))
    for of, part, at, *row in chain.from_iterable(connection.exec_driver_sql(query, values).partitions(1000)):
        own = found[of][part or "unnamed"]
        for figure, value in zip(figures, row, strict=True):
            if value is not None:
                own[figure].append((at, value))
    return found


def _thinning(
    connection: sa.Connection,
    source: Source,
    span: tuple[float, float],
    subject: str | None,
    series: str | None,
) -> str:
    """Of very many rows, an even share is enough."""
    if source.table is OwnerCalls:
        query = "SELECT count(*) FROM traffic WHERE ts BETWEEN ? AND ?"
        calls = connection.exec_driver_sql(query, span).scalar_one()
        return traffic.one_in(1 << (calls // _MOST_TRAFFIC_ROWS).bit_length())
    if source.is_sampled and span[1] - span[0] > _LONG_RANGE_S:
        rows = connection.scalar(sa.text(f"SELECT max(rowid) FROM {source.table.source}")) or 0
        if rows > _MANY_SAMPLES:
            is_short = span[1] - span[0] <= _MONTHS_S
            further = "TRUE" if is_short else history.further_thinning(rows, _MANY_SAMPLES)
            return f"{schema.IS_IN_THINNED} AND {further}"
    if source.table in (history.Attempts, history.Calls) and span[1] - span[0] > _MONTHS_S:
        if source.has_series:
            is_many = lane_has_more_than(connection, schedule_of(series), subject or "", _MANY_TASKS)
        else:
            is_many = (connection.scalar(sa.text("SELECT max(id) FROM tasks")) or 0) > 4 * _MANY_TASKS
        if is_many:
            return f"CAST({source.sql('ts')} AS INTEGER) % {schema.ONE_IN_THINNED} = 0"
    return "TRUE"


def latest_samples(connection: sa.Connection, name: str) -> tuple[history.HostSamples, history.Trees]:
    """Of the host, and of one watched tree."""
    newest = "rowid > (SELECT max(rowid) FROM {}) - {}"
    host = history.HostSamples.read(connection, 0, newest.format("host_samples", _LATEST_HOST_ROWS))
    trees = history.Trees.read(connection, 0, newest.format("process_samples", _LATEST_TREE_ROWS))
    return host, trees[trees.has("name", name)]


def latest_events(
    connection: sa.Connection, kinds: Sequence[str], span: tuple[float, float], most: int
) -> list[Json]:
    events = schema.events.c
    query = sa.select(events.ts, events.kind, events.subject, events.message)
    query = (
        query.where(events.ts.between(*span), events.kind.in_(kinds)).order_by(events.ts.desc()).limit(most)
    )
    return [dict(row) for row in connection.execute(query).mappings()]
