"""Reading records back."""

import itertools
import json
from collections.abc import Iterator
from typing import TypeVar

import sqlalchemy as sa

from soakd.storage import schema
from soakd.storage.records import Call, Json, Task, Verdict

R = TypeVar("R")

SIMULATED_KEY = "simulated"  # in the state of a database that holds a demo


def read(
    connection: sa.Connection, kind: type[R], /, *conditions: sa.ColumnElement[bool], **equal: object
) -> Iterator[R]:
    """The records of one kind, streamed in the order written."""
    query = sa.select(schema.TABLES[kind]).where(*conditions).filter_by(**equal).order_by(sa.text("rowid"))
    return (kind(**row) for row in connection.execute(query).mappings())


def newest(connection: sa.Connection, kind: type[R], count: int = 1) -> list[R]:
    """The last records written, newest first. Costs the same however long the history is."""
    query = sa.select(schema.TABLES[kind]).order_by(sa.text("rowid DESC")).limit(count)
    return [kind(**row) for row in connection.execute(query).mappings()]


def latest_verdicts(connection: sa.Connection) -> list[Verdict]:
    last_row = newest(connection, Verdict)
    return [v for last in last_row for v in read(connection, Verdict, ts=last.ts)]


def state(connection: sa.Connection, key: str) -> Json:
    stored = connection.exec_driver_sql("SELECT value FROM state WHERE key = ?", (key,)).scalar()
    return json.loads(stored or "{}") or {}


def states(connection: sa.Connection, prefix: str = "") -> dict[str, Json]:
    """The values whose keys start with `prefix`, by the rest of the key."""
    query = "SELECT key, value FROM state WHERE substr(key, 1, ?) = ?"
    rows = connection.exec_driver_sql(query, (len(prefix), prefix))
    return {key.removeprefix(prefix): json.loads(value) for key, value in rows}


def is_simulated(connection: sa.Connection) -> bool:
    return bool(state(connection, SIMULATED_KEY))


def has_records(connection: sa.Connection) -> bool:
    """Beyond those that a new database starts with."""
    tables = set(schema.metadata.sorted_tables) - {schema.state, schema.workload_traits}
    return any(connection.scalar(sa.select(sa.exists().select_from(table))) for table in tables)


def ids_after(connection: sa.Connection, kind: type) -> "itertools.count[int]":
    """The ids that no record of this kind has yet."""
    return itertools.count((connection.scalar(sa.select(sa.func.max(schema.TABLES[kind].c.id))) or 0) + 1)


def measured_subjects(connection: sa.Connection) -> set[str]:
    """Every tier, schedule and process tree that has a row."""
    columns = (*schema.tasks.c["tier", "schedule"], schema.process_samples.c.name, schema.recalls.c.schedule)
    return {name for column in columns for name in connection.scalars(sa.select(column).distinct()) if name}


def work_between(connection: sa.Connection, start: float, end: float) -> list[tuple[float, str, float]]:
    """The start, tier and duration of each scheduled task that kept a machine busy."""
    tasks = schema.tasks.c
    query = (
        sa.select(tasks.ts, tasks.tier, tasks.duration_s)
        .where(tasks.ts.between(start, end), tasks.study.is_(None), tasks.duration_s > 0)
        .where(tasks.reason.is_distinct_from("timeout"))  # mostly waiting, not work
        .order_by(tasks.ts)
    )
    return list(connection.execute(query).tuples())


def latest_of_lane(
    connection: sa.Connection, schedule: str, tier: str, count: int
) -> list[tuple[Task, Call | None]]:
    """Outside studies, each with its first call, oldest first."""
    tasks = schema.tasks.c
    is_own = (tasks.tier == tier, tasks.schedule == schedule, tasks.study.is_(None))
    ids = sa.select(tasks.id).where(*is_own).order_by(tasks.id.desc()).limit(count)
    calls = list(read(connection, Call, schema.calls.c.task_id.in_(ids)))
    first_calls = {call.task_id: call for call in reversed(calls)}
    return [(task, first_calls.get(task.id)) for task in read(connection, Task, tasks.id.in_(ids))]
