"""The database's records, read back in the order in which they were committed."""

import dataclasses
import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from soakd.common.units import HOUR
from soakd.storage import queries, records, schema
from soakd.storage.connection import reading
from soakd.storage.records import Record, State, Task
from soakd.storage.turn_columns import AGED_KEY, SUMMED_KEY

OF_A_TASK = (records.Call, records.Recall, records.ConversationTurn)
SAMPLES = (records.HostSample, records.ProbeSample, records.ProcessSample, records.FolderSample)
# A rowid marks a place in these: their newest rows are never deleted, as verdicts may be.
APPEND_ONLY = (Task, *OF_A_TASK, *SAMPLES, records.NoteSample, records.Event, records.Traffic)
# The hours hold calls that were counted as they came.
FROM_THE_START = (*APPEND_ONLY, records.TrafficHour, records.WaitHour)
PAGE_ROWS = 1000
_WAIT_OF_A_CALL = {schema.traffic.c.waited_s, schema.traffic.c.waits}
# A task is committed when it ends.
_TASK_END = schema.tasks.c.ts + sa.func.coalesce(schema.tasks.c.duration_s, 0)


class Entry(NamedTuple):
    ts: float  # 0 if unknown
    record: Record
    task: Task | None = None


@dataclass
class Position:
    """How far the tables have been read."""

    rowids: dict[str, int] = field(default_factory=dict)
    # A task takes its id before it runs, so a slow one lands below the highest rowid.
    awaited_tasks: list[int] = field(default_factory=list)

    @property
    def highest_task(self) -> int:
        return self.rowids[schema.tasks.name]

    def rows_of(self, kinds: Iterable[type]) -> int:
        return sum(self.rowids.get(schema.TABLES[kind].name, 0) for kind in kinds)

    def covers(self, other: "Position") -> bool:
        return all(self.rowids.get(table, 0) >= rowid for table, rowid in other.rowids.items())


def _rowid(table: sa.Table) -> sa.ColumnElement[int]:
    return sa.literal_column(f"{table.name}.rowid")


def _last_rowid(connection: sa.Connection, table: sa.Table) -> int:
    return connection.scalar(sa.select(sa.func.max(_rowid(table))).select_from(table)) or 0


def end(connection: sa.Connection) -> Position:
    tables = [schema.TABLES[kind] for kind in APPEND_ONLY]
    return Position({table.name: _last_rowid(connection, table) for table in tables})


def settings(connection: sa.Connection) -> Iterator[Record]:
    """The state that metrics show. It has no history."""
    yield State(key=queries.SIMULATED_KEY, value=queries.state(connection, queries.SIMULATED_KEY))
    yield from queries.read(connection, records.WorkloadTraits)
    for prefix in ("tier/", "schedule/", "gateway/"):
        for name, value in queries.states(connection, prefix).items():
            yield State(key=f"{prefix}{name}", value=value)


def entries(connection: sa.Connection, kinds: Iterable[type], after: Position) -> Iterator[Entry]:
    def unread(kind: type) -> sa.ColumnElement[bool]:
        table = schema.TABLES[kind]
        is_later = _rowid(table) > after.rowids.get(table.name, 0)
        return is_later | table.c.id.in_(after.awaited_tasks) if kind is Task else is_later

    kinds, in_hours = _with_each_wait_once(connection, kinds)
    return _merged(_entries(connection, kind, unread(kind), in_hours) for kind in kinds)


def paged_entries(path: Path, kinds: Iterable[type], until: Position) -> Iterator[Entry]:
    """From the start. It holds no transaction open, so it may take hours, while no traffic is thinned."""
    with reading(path) as connection:
        kinds, in_hours = _with_each_wait_once(connection, kinds)
        ends = {table.name: _last_rowid(connection, table) for table in map(schema.TABLES.__getitem__, kinds)}

    def pages(kind: type) -> Iterator[Entry]:
        table = schema.TABLES[kind]
        last = until.rowids.get(table.name, ends[table.name])
        for first in range(1, last + 1, PAGE_ROWS):
            on_the_page = _rowid(table).between(first, min(first + PAGE_ROWS - 1, last))
            with reading(path) as connection:
                page = list(_entries(connection, kind, on_the_page, in_hours))
            yield from page

    return _merged(map(pages, kinds))


def _merged(each_kind: Iterable[Iterator[Entry]]) -> Iterator[Entry]:
    return heapq.merge(*each_kind, key=lambda entry: entry.ts)


def _with_each_wait_once(connection: sa.Connection, kinds: Iterable[type]) -> tuple[list[type], int]:
    """It comes with its call, or in its hour if calls have been thinned: then up to the rowid returned."""
    kinds = list(kinds)
    if records.WaitHour in kinds and queries.state(connection, AGED_KEY):
        return kinds, queries.state(connection, SUMMED_KEY).get("rowid", 0)
    return [kind for kind in kinds if kind is not records.WaitHour], 0


def _entries(
    connection: sa.Connection, kind: type[Any], unread: sa.ColumnElement[bool], in_hours: int
) -> Iterator[Entry]:
    table = schema.TABLES[kind]
    time: sa.ColumnElement[float]
    if kind in OF_A_TASK:
        time = sa.func.coalesce(_TASK_END, table.c.get("ts", sa.null()), 0)
        joined = table.outerjoin(schema.tasks, table.c.task_id == schema.tasks.c.id)
        query = sa.select(time, table, schema.tasks).select_from(joined)
    else:
        time = _TASK_END if kind is Task else table.c.ts + HOUR if kind is records.WaitHour else table.c.ts
        columns = [
            sa.case((_rowid(table) > in_hours, each)) if each in _WAIT_OF_A_CALL else each for each in table.c
        ]
        query = sa.select(time.label("time"), *columns)
    names, task_names = ([each.name for each in dataclasses.fields(of)] for of in (kind, Task))
    for ts, *values in connection.execute(query.where(unread).order_by(time, _rowid(table))):
        record = kind(**dict(zip(names, values, strict=False)))
        task = dict(zip(task_names, values[len(names) :], strict=False))
        yield Entry(ts, record, Task(**task) if task.get("id") is not None else None)


def span_s(connection: sa.Connection) -> float:
    """From the first task or host sample to the last."""
    return max(
        connection.scalar(sa.select(sa.func.max(table.c.ts) - sa.func.min(table.c.ts))) or 0
        for table in (schema.tasks, schema.host_samples)
    )
