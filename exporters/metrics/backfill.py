"""The history as OpenMetrics text for `promtool tsdb create-blocks-from`: what scrapes would have seen."""

import itertools
import math
import sqlite3
from array import array
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import sqlalchemy as sa

from soakd.exporters.metrics import catalog, fold, replay
from soakd.exporters.metrics.family import Family, Series, Values
from soakd.exporters.metrics.tally import Tally, patience_s
from soakd.storage import records, schema
from soakd.storage.connection import reading
from soakd.storage.errors import SoakdError
from soakd.storage.event_kinds import EventKind

# What grafana/prometheus/prometheus.yml adds to a scrape.
DEFAULT_JOB = "soakd"
DEFAULT_INSTANCE = "127.0.0.1:9730"

LONGEST_STEP_S = 300  # Prometheus looks back five minutes for a sample
SHORTEST_STEP_S = 15
STEPS_OF_A_SHORT_RUN = 720
SPARSE_STEPS = 12  # a sparse family is written at every twelfth step


@dataclass(frozen=True)
class Written:
    samples: int
    first_ts: float
    last_ts: float
    simulated: bool


def write_openmetrics(
    database: Path, output: TextIO, target: Mapping[str, str], until: float = math.inf
) -> Written:
    """`target` holds the labels that a scrape would add. Memory does not grow with the history."""
    # The format wants each series whole, and the records come in time order: a temporary file turns them.
    with closing(sqlite3.connect("")) as spool:
        recorder = _Recorder(spool)
        with reading(database) as connection:
            tally = _replay(connection, recorder, until)
        if recorder.first_ts is None or recorder.last_ts is None:
            raise SoakdError(f"{database} holds no records from that time, so there is nothing to export.")
        samples = 0
        for text in _lines(spool, recorder.numbers, target):
            output.write(text)
            samples += 0 if text.startswith("#") else text.count("\n")
    return Written(samples, recorder.first_ts, recorder.last_ts, bool(tally.get(catalog.SIMULATED)))


class _Recorder:
    """Stands in for Prometheus: keeps what each series read at each step."""

    def __init__(self, spool: sqlite3.Connection) -> None:
        spool.execute("CREATE TABLE points (family INTEGER, series INTEGER, ts REAL, value BLOB)")
        self._spool = spool
        self._ranks = {family: rank for rank, family in enumerate(catalog.FAMILIES)}
        self.numbers: dict[Series, int] = {}
        self.first_ts: float | None = None
        self.last_ts: float | None = None

    def scrape(self, tally: Tally, ts: float, *, whole: bool) -> None:
        points = []
        for series, values in tally.at(ts).items():
            family = series[0]
            born = series not in self.numbers
            if born:
                self.numbers[series] = len(self.numbers)
                if family.kind != "gauge" and self.last_ts is not None:  # or increase() would miss its start
                    points.append(self._point(series, self.last_ts, family.zero))
            if whole or born or not family.sparse:
                points.append(self._point(series, ts, values))
        self._spool.executemany("INSERT INTO points VALUES (?, ?, ?, ?)", points)
        self.first_ts, self.last_ts = self.first_ts or ts, ts

    def _point(self, series: Series, ts: float, values: Values) -> tuple[int, int, float, bytes]:
        return self._ranks[series[0]], self.numbers[series], ts, array("d", values).tobytes()


def _replay(connection: sa.Connection, recorder: _Recorder, until: float) -> Tally:
    tally = Tally()
    for state in replay.settings(connection):
        fold.fold(tally, state)
    step_s = _step_s(connection)
    step: int | None = None  # the next one to scrape, counted from the epoch
    last_ts, stopped = 0.0, False
    for entry in replay.entries(connection, (*replay.APPEND_ONLY, records.Verdict), replay.Position()):
        if entry.ts > until:
            break
        if step is None and entry.ts:
            step = math.ceil(entry.ts / step_s)
            recorder.scrape(tally, math.floor(entry.ts) - 1, whole=True)
        if step is not None and entry.ts > step * step_s:
            # Gaps stay gaps: no scrape of a daemon that had stopped, or long been silent.
            gap = stopped or entry.ts - last_ts > patience_s(tally.get(catalog.SAMPLE_INTERVAL) or 0)
            following = math.ceil(entry.ts / step_s)
            for due in [step] if gap else range(step, following):
                recorder.scrape(tally, due * step_s, whole=gap or due % SPARSE_STEPS == 0)
            step = following
        fold.fold(tally, entry.record, entry.task)
        last_ts = entry.ts
        stopped = isinstance(entry.record, records.Event) and entry.record.kind == EventKind.STOPPED
    if recorder.last_ts is not None:
        recorder.scrape(tally, max(last_ts, recorder.last_ts + 0.002), whole=True)
    return tally


def _step_s(connection: sa.Connection) -> int:
    """Five minutes, or less for a run of under two and a half days."""
    span_s = max(
        connection.scalar(sa.select(sa.func.max(table.c.ts) - sa.func.min(table.c.ts))) or 0
        for table in (schema.tasks, schema.host_samples)
    )
    return int(min(max(span_s / STEPS_OF_A_SHORT_RUN, SHORTEST_STEP_S), LONGEST_STEP_S))


def _lines(
    spool: sqlite3.Connection, numbers: Mapping[Series, int], target: Mapping[str, str]
) -> Iterator[str]:
    all_series = list(numbers)
    family: Family | None = None
    points = spool.execute("SELECT series, ts, value FROM points ORDER BY family, series, ts")
    for number, group in itertools.groupby(points, key=itemgetter(0)):
        if all_series[number][0] is not family:
            family = all_series[number][0]
            yield f"# HELP {family.name} {_escaped(family.help)}\n# TYPE {family.name} {family.kind}\n"
        assert family is not None
        # prometheus-client's encoder would spell out the labels anew for each of millions of lines.
        heads = [
            _head(name, {**labels, **target}) for name, labels in family.sample_names(all_series[number][1])
        ]
        for _, ts, blob in group:
            tail = f" {ts:.3f}\n".replace(".000", "")
            values = family.sample_values(tuple(array("d", blob)))
            yield "".join([head + _number(value) + tail for head, value in zip(heads, values, strict=True)])
    yield "# EOF\n"


def _head(name: str, labels: Mapping[str, str]) -> str:
    pairs = ",".join(f'{label}="{_escaped(value)}"' for label, value in labels.items())
    return f"{name}{{{pairs}}} "


def _number(value: float) -> str:
    return "+Inf" if value == math.inf else repr(value).removesuffix(".0")


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
