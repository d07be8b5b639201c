"""The history as OpenMetrics text for `promtool tsdb create-blocks-from`: what scrapes would have seen."""

import math
import sqlite3
from array import array
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from soakd.common.errors import SoakdError
from soakd.exporters.metrics import catalog, fold
from soakd.exporters.metrics.family import Family, Series, Values
from soakd.exporters.metrics.registry import MetricRegistry, patience_s
from soakd.storage import queries, records, replay
from soakd.storage.connection import Connection, reading
from soakd.storage.event_kinds import EventKind
from soakd.storage.traits import stored_traits

# What grafana/prometheus/prometheus.yml adds to a scrape.
DEFAULT_JOB = "soakd"
DEFAULT_INSTANCE = "127.0.0.1:9730"

LONGEST_STEP_S = 300  # Prometheus looks back five minutes for a sample
SHORTEST_STEP_S = 15
STEPS_OF_A_SHORT_RUN = 720
SPARSE_STEPS = 12  # a sparse family is written at every twelfth step


@dataclass(frozen=True)
class BackfillSummary:
    samples: int
    first_ts: float
    last_ts: float
    simulated: bool


def write_openmetrics(
    database: Path, output: TextIO, target: Mapping[str, str], until: float = math.inf
) -> BackfillSummary:
    """`target` holds the labels that a scrape would add. One series at a time is held in memory."""
    # The format wants each series whole, and the records come in time order: a temporary file turns them.
    with closing(sqlite3.connect("")) as spool:
        try:
            with reading(database) as connection:
                scraper = _Scraper(spool, list(queries.read(connection, records.Incident)))
                registry = _replay(connection, scraper, until)
            scraper.finish()
        except sqlite3.Error as error:
            raise SoakdError(
                f"Cannot write a temporary file: {error}. Set TMPDIR to a folder with room."
            ) from None
        if scraper.first_ts is None or scraper.last_ts is None:
            raise SoakdError(f"{database} holds no records from that time, so there is nothing to export.")
        samples = _write(scraper, output, target)
    return BackfillSummary(samples, scraper.first_ts, scraper.last_ts, bool(registry.get(catalog.SIMULATED)))


class _Scraper:
    """Stands in for Prometheus: keeps what each series read at each step."""

    def __init__(self, spool: sqlite3.Connection, incidents: list[records.Incident]) -> None:
        spool.execute("CREATE TABLE points (series INTEGER, ts REAL, value BLOB)")
        self._spool = spool
        # Only the last forecast and title are stored, and they were not known earlier.
        self._incidents = [replace(incident, wall_ts=None) for incident in incidents]
        self._untitled = [replace(incident, title="") for incident in self._incidents]
        self.numbers: dict[Series, int] = {}
        self.first_ts: float | None = None
        self.last_ts: float | None = None

    def scrape(self, registry: MetricRegistry, ts: float, *, whole: bool, is_now: bool = False) -> None:
        incidents = self._incidents if is_now else self._untitled
        still_open = [each for each in incidents if each.opened_ts <= ts < (each.closed_ts or math.inf)]
        fold.show_incidents(registry, still_open)
        points = []
        for series, values in registry.at(ts).items():
            family = series[0]
            born = series not in self.numbers
            if born:
                self.numbers[series] = len(self.numbers)
                if family.kind != "gauge" and self.last_ts is not None:  # or increase() would miss its start
                    points.append(self._point(series, self.last_ts, family.zero))
            if whole or born or not family.sparse:
                points.append(self._point(series, ts, values))
        self._spool.executemany("INSERT INTO points VALUES (?, ?, ?)", points)
        self.first_ts, self.last_ts = self.first_ts or ts, ts

    def _point(self, series: Series, ts: float, values: Values) -> tuple[int, float, bytes]:
        return self.numbers[series], ts, array("d", values).tobytes()

    def finish(self) -> None:
        self._spool.execute("CREATE INDEX by_series ON points (series)")

    def points(self, series: Series) -> list[tuple[str, Values]]:
        query = "SELECT ts, value FROM points WHERE series = ? ORDER BY rowid"
        return [
            (_number(round(ts, 3)), series[0].sample_values(tuple(array("d", value))))
            for ts, value in self._spool.execute(query, [self.numbers[series]])
        ]


def _replay(connection: Connection, scraper: _Scraper, until: float) -> MetricRegistry:
    registry = MetricRegistry(stored_traits(connection))
    for state in replay.settings(connection):
        fold.fold(registry, state)
    step_s = _step_s(connection)
    step: int | None = None  # the next one to scrape, counted from the epoch
    last_ts, stopped = 0.0, False
    for entry in replay.entries(connection, (*replay.FROM_THE_START, records.Verdict), replay.Position()):
        if entry.ts > until:
            break
        if step is None and entry.ts:
            step = math.ceil(entry.ts / step_s)
            scraper.scrape(registry, math.floor(entry.ts) - 1, whole=True)
        if step is not None and entry.ts > step * step_s:
            # Gaps stay gaps: no scrape of a daemon that had stopped, or long been silent.
            gap = stopped or entry.ts - last_ts > patience_s(registry.get(catalog.SAMPLE_INTERVAL) or 0)
            following = math.ceil(entry.ts / step_s)
            for due in [step] if gap else range(step, following):
                scraper.scrape(registry, due * step_s, whole=gap or due % SPARSE_STEPS == 0)
            step = following
        fold.fold(registry, entry.record, entry.task)
        last_ts = entry.ts
        stopped = isinstance(entry.record, records.Event) and entry.record.kind == EventKind.STOPPED
    if scraper.last_ts is not None:
        scraper.scrape(registry, max(last_ts, scraper.last_ts + 0.002), whole=True, is_now=until == math.inf)
    return registry


def _step_s(connection: Connection) -> int:
    """Five minutes, or less for a run of under two and a half days."""
    return int(min(max(replay.span_s(connection) / STEPS_OF_A_SHORT_RUN, SHORTEST_STEP_S), LONGEST_STEP_S))


def _write(scraper: _Scraper, output: TextIO, target: Mapping[str, str]) -> int:
    """Returns the number of samples."""
    samples = 0
    for family in catalog.FAMILIES:
        members = [series for series in scraper.numbers if series[0] is family]
        for name, header in _headers(family).items() if members else ():
            output.write(header)
            for series in members:
                points = scraper.points(series)
                for column, (line_name, labels) in enumerate(family.sample_names(series[1])):
                    if line_name == name:
                        # prometheus-client's encoder would spell out the labels anew on millions of lines.
                        head = _head(name, {**labels, **target})
                        output.write("".join([f"{head}{_number(row[column])} {ts}\n" for ts, row in points]))
                        samples += len(points)
    output.write("# EOF\n")
    return samples


def _headers(family: Family) -> dict[str, str]:
    """By sample name. A histogram's parts go untyped: Python's parser misreads one with many timestamps."""
    simple = family.kind in ("counter", "gauge")
    headers = {}
    for sample_name, _ in family.sample_names(family.labels):
        name, kind = (family.name, family.kind) if simple else (sample_name, "unknown")
        headers[sample_name] = f"# HELP {name} {_escaped(family.help)}\n# TYPE {name} {kind}\n"
    return headers


def _head(name: str, labels: Mapping[str, str]) -> str:
    pairs = ",".join(f'{label}="{_escaped(value)}"' for label, value in labels.items())
    return f"{name}{{{pairs}}} "


def _number(value: float) -> str:
    return "+Inf" if value == math.inf else repr(value).removesuffix(".0")


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
