"""The tables, derived from the records so that the two cannot disagree."""

import dataclasses
import hashlib
import re
from functools import cache
from importlib.resources import files
from string import Template
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import sqlalchemy as sa

from soakd.common.units import DAY, HOUR
from soakd.storage import records, speed, turn_columns

APPLICATION_ID = int.from_bytes(b"soak")
# Of the newest migration. It goes by their files' names, so that the daemon need not load Alembic.
REVISION = max(
    each.name[:4] for each in (files(__package__) / "migrations/versions").iterdir() if each.name[0].isdigit()
)
VIEWS_KEY = "views"
HOURLY = "_hourly"  # ends the name of a curve's twin

_SQL_TYPES: dict[Any, sa.types.TypeEngine[Any]] = {
    int: sa.Integer(),
    float: sa.REAL(),
    str: sa.Text(),
    Literal: sa.Text(),
    bool: sa.Boolean(),
    dict: sa.JSON(none_as_null=True),
}

metadata = sa.MetaData()
TABLES: dict[type, sa.Table] = {}


def _column(field: dataclasses.Field[Any], *, primary: bool) -> sa.Column[Any]:
    kind, *others = get_args(field.type) if get_origin(field.type) in (UnionType, Union) else (field.type,)
    sql_type = _SQL_TYPES[get_origin(kind) or kind]
    return sa.Column(field.name, sql_type, primary_key=primary, nullable=NoneType in others)


def _table(name: str, record: type, *, key: str | None = None, indexed: tuple[str, ...] = ()) -> sa.Table:
    columns = [_column(field, primary=field.name == key) for field in dataclasses.fields(record)]
    indexes = [sa.Index(f"{name}_by_{column}", column) for column in indexed]
    TABLES[record] = sa.Table(name, metadata, *columns, *indexes)
    return TABLES[record]


tasks = _table("tasks", records.Task, key="id", indexed=("ts",))
# Only a query in these words gets the index. It would slow the views, which read every task.
IS_OF_A_LANE = "coalesce(study, investigation) IS NULL"
sa.Index("tasks_by_lane", *tasks.c["schedule", "tier"], sqlite_where=sa.text(IS_OF_A_LANE))
calls = _table("calls", records.Call, indexed=("task_id",))
traffic = _table("traffic", records.Traffic, indexed=("ts",))
traffic_hours = _table("traffic_hours", records.TrafficHour, indexed=("ts",))
wait_hours = _table("wait_hours", records.WaitHour, indexed=("ts",))
recalls = _table("recalls", records.Recall, indexed=("task_id", "schedule", "ts"))
note_samples = _table("note_samples", records.NoteSample)
conversation_turns = _table("conversation_turns", records.ConversationTurn, key="task_id")
host_samples = _table("host_samples", records.HostSample)
probe_samples = _table("probe_samples", records.ProbeSample, indexed=("ts",))
process_samples = _table("process_samples", records.ProcessSample)
runners = _table("runners", records.Runner, key="id")
runner_samples = _table("runner_samples", records.RunnerSample)
folder_samples = _table("folder_samples", records.FolderSample)
events = _table("events", records.Event, indexed=("kind",))
decisions = _table("decisions", records.Decision)
verdicts = _table("verdicts", records.Verdict, indexed=("ts",))
workload_traits = _table("workload_traits", records.WorkloadTraits, key="workload")
incidents = _table("incidents", records.Incident, key="id")
investigations = _table("investigations", records.Investigation, key="id")
restarts = _table("restarts", records.Restart, key="id")
state = _table("state", records.State, key="key")

# A prime, which no usual interval is a multiple of. It picks by time, and so alike in each table.
ONE_IN_THINNED = 11
IS_IN_THINNED = f"CAST(ts AS INTEGER) % {ONE_IN_THINNED} = 0"
for _samples in (host_samples, process_samples, runner_samples):
    sa.Index(f"{_samples.name}_thinned", _samples.c.ts, sqlite_where=sa.text(IS_IN_THINNED))
sa.Index("process_samples_of_restarts", process_samples.c.ts, sqlite_where=sa.text("restarts > 0"))
sa.Index("tasks_of_studies", tasks.c.study, sqlite_where=sa.text("study IS NOT NULL"))

texts = sa.Table(
    "texts",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("hash", sa.LargeBinary, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("texts_by_hash", "hash", unique=True),
)
passages = sa.Table(
    "passages",
    metadata,
    sa.Column("task_id", sa.Integer, nullable=False),
    sa.Column("call", sa.Integer),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("text_id", sa.Integer, nullable=False),
    sa.Index("passages_by_task_id", "task_id"),
)


def view_definitions() -> dict[str, str]:
    """Each file in views/ is the SELECT of the view that it is named after, with `$names` filled in.

    A curve is written by day, and has a twin by hour. The baseline of either is its first 24 hours.
    """
    shared = {
        "is_first_call": speed.IS_FIRST_CALL,
        "timed_ttft_s": speed.TTFT_S,
        "timed_decode_tps": speed.DECODE_TPS,
        "verdict_columns": ", ".join(f'"{column.name}"' for column in verdicts.columns),
        **turn_columns.FOR_VIEWS,
    }

    def filled(text: str, step_s: int) -> str:
        next_24_h = f"ORDER BY day RANGE BETWEEN CURRENT ROW AND {DAY // step_s - 1} FOLLOWING"
        return Template(text).substitute(shared, step_s=step_s, next_24_h=next_24_h)

    views = {}
    for name, text in _view_files().items():
        views[name] = filled(text, DAY)
        if name.endswith("_curve"):
            views[name + HOURLY] = re.sub(r"\bday\b", "hour", filled(text, HOUR))
    return views


def view_meanings() -> dict[str, str]:
    """The first sentence of each file."""
    return {name: re.split(r"\.\s", text.removeprefix("-- "))[0] for name, text in _view_files().items()}


def _view_files() -> dict[str, str]:
    folder = sorted((files("soakd.storage") / "views").iterdir(), key=lambda file: file.name)
    return {f.name.removesuffix(".sql"): f.read_text("utf-8") for f in folder if f.name.endswith(".sql")}


@cache
def views_fingerprint() -> str:
    return hashlib.sha256(repr(view_definitions()).encode()).hexdigest()[:16]
