"""The history as OpenMetrics text for `promtool tsdb create-blocks-from`: what scrapes would have seen."""

import math
import sqlite3
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TextIO

from soakd.common.errors import SoakdError
from soakd.exporters.metrics import catalog, fold
from soakd.exporters.metrics.agent import PastAgents
from soakd.exporters.metrics.family import Family, Series, Values
from soakd.exporters.metrics.registry import MetricRegistry, patience_s
from soakd.health.state import present_time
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
_JUST_AFTER_S = 0.001  # a range leaves out its end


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
                scraper = _Scraper(spool, connection)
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
    """Stands in for Prometheus. Most series seldom change, so it keeps only the steps at which they do."""

    def __init__(self, spool: sqlite3.Connection, connection: Connection) -> None:
        spool.execute("CREATE TABLE changes (series INTEGER, step INTEGER, value BLOB)")
        self._spool, self._agents, self._present = spool, PastAgents(connection), present_time(connection)
        # Only the last forecast, title and evidence are stored, and they were not known earlier.
        self._incidents = [replace(each, wall_ts=None) for each in queries.read(connection, records.Incident)]
        self._untitled = [replace(incident, title="", evidence={}) for incident in self._incidents]
        self._open: list[records.Incident] | None = None
        self._shown: dict[Series, Values] = {}
        self._times: list[str] = []  # of each step, as the end of a line
        self._whole_steps: list[int] = []
        self.numbers: dict[Series, int] = {}
        self.first_ts: float | None = None
        self.last_ts: float | None = None

    def scrape(self, registry: MetricRegistry, ts: float, *, whole: bool, is_now: bool = False) -> None:
        incidents = self._incidents if is_now else self._untitled
        still_open = [each for each in incidents if each.opened_ts <= ts < (each.closed_ts or math.inf)]
        if still_open != self._open:
            fold.show_incidents(registry, still_open)
            self._open = still_open
        if whole:
            self._agents.show(registry, min(ts + _JUST_AFTER_S, self._present), is_last=is_now)
            self._whole_steps.append(len(self._times))
        changes = [
            (self.numbers[series], step, None if values is None else array("d", values).tobytes())
            for series, step, values in self._changes(registry.at(ts), whole=whole)
        ]
        self._spool.executemany("INSERT INTO changes VALUES (?, ?, ?)", changes)
        self._times.append(f" {_number(round(ts, 3))}\n")
        self.first_ts, self.last_ts = self.first_ts or ts, ts

    def _changes(
        self, now: dict[Series, Values], *, whole: bool
    ) -> Iterator[tuple[Series, int, Values | None]]:
        step, shown = len(self._times), self._shown
        for series in shown.keys() - now.keys():
            if whole or not series[0].sparse:
                del shown[series]
                yield series, step, None
        for series, values in now.items():
            if shown.get(series) == values:
                continue
            if series not in self.numbers:
                self.numbers[series] = len(self.numbers)
                if series[0].kind != "gauge" and step:  # or increase() would miss its start
                    yield series, step - 1, series[0].zero
            elif series[0].sparse and not whole:
                continue
            shown[series] = values
            yield series, step, values

    def finish(self) -> None:
        self._spool.execute("CREATE INDEX by_series ON changes (series)")

    def stretches(self, series: Series) -> Iterator[tuple[Values, list[str]]]:
        """Each value, with the times at which it was read."""
        query = "SELECT step, value FROM changes WHERE series = ? ORDER BY rowid"
        changes, whole = self._spool.execute(query, [self.numbers[series]]), self._whole_steps
        for (first, value), (end, _) in pairwise([*changes, (len(self._times), None)]):
            if value is None:
                continue
            if series[0].sparse:
                later = whole[bisect_right(whole, first) : bisect_left(whole, end)]
                times = [self._times[step] for step in (first, *later)]
            else:
                times = self._times[first:end]
            yield series[0].sample_values(tuple(array("d", value))), times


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
                stretches = list(scraper.stretches(series))
                for column, (line_name, labels) in enumerate(family.sample_names(series[1])):
                    if line_name == name:
                        # prometheus-client's encoder would spell out the labels anew on millions of lines.
                        head = _head(name, {**labels, **target})
                        for values, times in stretches:
                            start = f"{head}{_number(values[column])}"
                            output.write(start + start.join(times))
                            samples += len(times)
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
