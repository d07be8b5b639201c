"""Rows held as compact NumPy columns, so that months of them fit beside a model in memory."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any, ClassVar, Self, cast

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Labels = NDArray[np.object_]
Indices = NDArray[np.intp]

_CHUNK_ROWS = 2000


class Column:
    """Declared on a `ColumnTable`. Its SQL is its own name, unless given."""

    read_as: ClassVar[type]

    def __init__(self, sql: str = "") -> None:
        self.sql = sql

    def __set_name__(self, table: type["ColumnTable"], name: str) -> None:
        self.name = name
        self.sql = self.sql or name

    def pack(self, values: NDArray[Any], codes: dict[Any, int]) -> NDArray[Any]:
        return values.copy()


class Number(Column):
    """Seven digits, which no measurement exceeds. NULL is NaN."""

    read_as: ClassVar[type] = np.float32

    def __get__(self, table: "ColumnTable", owner: type) -> Floats:
        return table.column(self.name)


class Exact(Number):
    """A time or an id."""

    read_as = np.float64


class Flag(Column):
    """NULL is false."""

    read_as = np.bool_

    def __get__(self, table: "ColumnTable", owner: type) -> Flags:
        return table.packed(self.name)


class Label(Column):
    """NULL is the empty string."""

    read_as = object

    def pack(self, values: NDArray[Any], codes: dict[Any, int]) -> NDArray[Any]:
        listed = values.tolist()
        distinct = [codes.setdefault(value, len(codes)) for value in dict.fromkeys(listed)]
        if len(distinct) == 1:
            return np.full(len(listed), distinct[0], np.int32)
        return np.fromiter(map(codes.__getitem__, listed), np.int32, len(listed))

    def __get__(self, table: "ColumnTable", owner: type) -> Labels:
        return table.labels[self.name].take(table.packed(self.name))


def _text(label: object) -> str:
    return "" if label is None else str(label)


class ColumnTable:
    """Rows in order of time. A selection shares its parent's columns, and copies only those asked for."""

    source: ClassVar[str]  # what follows FROM
    ts = Exact()

    def __init__(self, columns: dict[str, NDArray[Any]], labels: dict[str, Labels], rows: Indices) -> None:
        self._columns = columns
        self._rows = rows
        self.labels = labels

    @classmethod
    def declared(cls) -> dict[str, Column]:
        return {
            c.name: c for c in (*vars(ColumnTable).values(), *vars(cls).values()) if isinstance(c, Column)
        }

    @classmethod
    def read(cls, connection: sa.Connection, since: float, *parts: str) -> Self:
        """Each part is a condition with a search of its own. No row may meet two."""
        declared = cls.declared()
        codes: dict[str, dict[Any, int]] = {name: {} for name in declared}
        row = np.dtype([(name, column.read_as) for name, column in declared.items()])
        chunks = {name: [column.pack(np.empty(0, row)[name], {})] for name, column in declared.items()}
        selected = ", ".join(column.sql for column in declared.values())
        for part in parts or ["TRUE"]:
            query = f"SELECT {selected} FROM {cls.source} WHERE ({part}) AND +{declared['ts'].sql} >= ?"
            with closing(connection.exec_driver_sql(query, (since,))) as result:
                # Straight from the driver's tuples, which takes half the time of rows.
                while len(rows := np.fromiter(islice(cast(Any, result.cursor), _CHUNK_ROWS), row)):
                    for name, column in declared.items():
                        chunks[name].append(column.pack(rows[name], codes[name]))
        columns = {name: np.concatenate(chunks.pop(name)) for name in declared}
        labels = {name: np.array([_text(label) for label in codes[name]], dtype=object) for name in declared}
        return cls(columns, labels, np.argsort(columns["ts"], kind="stable"))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, which: Flags | Indices | slice) -> Self:
        return type(self)(self._columns, self.labels, self._rows[which])

    def packed(self, name: str) -> NDArray[Any]:
        """A column as it is stored: for a label, a small number that stands for it."""
        column: NDArray[Any] = self._columns[name].take(self._rows)
        return column

    def column(self, name: str) -> Floats:
        return self.packed(name).astype(np.float64, copy=False)

    def has(self, name: str, *labels: str) -> Flags:
        """Where a label is one of those given."""
        wanted = np.zeros(len(self.labels[name]), dtype=np.bool_)
        for label in labels:
            wanted |= self.labels[name] == label
        return wanted.take(self.packed(name))

    def between(self, start: float, end: float = np.inf) -> Self:
        first, last = np.searchsorted(self.ts, [start, end])
        return self[int(first) : int(last)]

    def by(self, name: str) -> Iterator[tuple[Any, Self]]:
        """Each value of a column with its rows, in order of first appearance."""
        values = self.packed(name)
        order = np.argsort(values, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(values[order])) + 1) if len(order) else []
        for rows in sorted(groups, key=lambda rows: int(rows[0])):
            yield getattr(self[rows[:1]], name).tolist()[0], self[rows]
