"""What /metrics serves. A scrape never reads the database."""

import dataclasses
import math
import threading
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from soakd.common.errors import SoakdError
from soakd.common.units import DAY, MINUTE
from soakd.exporters.metrics import catalog, fold, totals
from soakd.exporters.metrics.agent import show_agents, show_suggestions
from soakd.exporters.metrics.family import Family, Series, Values
from soakd.exporters.metrics.registry import MetricRegistry
from soakd.health.agent_figures import agents_between
from soakd.health.state import HealthNow, present_time
from soakd.health.waits.suggestions import suggestions
from soakd.storage import queries, replay
from soakd.storage.connection import Connection, reading
from soakd.storage.records import HostSample, Json, Record, State, Task, Traffic, WorkloadTraits
from soakd.storage.traits import stored_traits

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SNAPSHOT_KEY = "metrics"
MOST_AWAITED_TASKS = 1000
_AGENTS_CPU_SHARE = 0.001  # of a core, for working out their figures again
_AGENTS_STALE_S = 10 * MINUTE


class LiveMetrics:
    """Carries on from the database, so that counters equal its row counts across restarts. Thread-safe.

    Totals that would take more than `most_rows` to count stay `uncounted`, and absent, until `adopt`.
    """

    def __init__(self, database: Path, most_rows: float = math.inf) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._declared: set[tuple[str, str, str]] = set()
        self._rendered: dict[Series, tuple[Values, bytes]] = {}
        self._headers = {family: generate_latest(_Collected(family)) for family in catalog.FAMILIES}
        with reading(database) as connection:
            self._registry = MetricRegistry(stored_traits(connection))
            end = self.counted_from = replay.end(connection)
            saved = queries.state(connection, SNAPSHOT_KEY)
            position = replay.Position(**saved.get("position", {}))
            is_resumed = bool(position.rowids) and end.covers(position)  # else rows were deleted since
            self._registry.kept, self.uncounted = totals.from_json(saved if is_resumed else {})
            is_quick = end.rows_of(totals.sources(self.uncounted)) <= most_rows
            if is_resumed:
                _fold_since(self._registry, connection, replay.APPEND_ONLY, position)
            elif is_quick:
                _fold_since(self._registry, connection, replay.FROM_THE_START, replay.Position())
                self.uncounted = frozenset()
            else:
                _fold_since(self._registry, connection, (), end)
            for verdict in queries.latest_verdicts(connection):
                fold.fold(self._registry, verdict)
        if self.uncounted and is_quick:
            self.adopt(totals.HistoryCount(database, self.uncounted, end).finish())
        self._highest_task = end.highest_task
        self._awaited_tasks: list[int] = []
        self._registry.set(catalog.BUILD, 1, version("soakd"))
        self.read_agents()

    def adopt(self, counted: Json) -> None:
        """Takes a `HistoryCount` up to `counted_from`, and adds the rows since. Call it between commits."""
        kinds = [kind for kind in totals.sources(self.uncounted) if kind in replay.APPEND_ONLY]
        with reading(self._database) as connection:
            whole = MetricRegistry(stored_traits(connection))
            whole.kept, unfit = totals.from_json(counted)
            if unfit & self.uncounted:
                raise SoakdError("soakd was upgraded while it counted its history for /metrics. Restart it.")
            _fold_since(whole, connection, kinds, self.counted_from)
        with self._lock:
            self._registry.drop(self.uncounted)
            for (family, labels), values in whole.kept.items():
                if family in self.uncounted or family.kind == "gauge":
                    self._registry.kept.setdefault((family, labels), values)
            self._registry.label_values.clear()
            self.uncounted, self._has_new_calls = frozenset(), True
        self.declare(list(self._declared))

    def declare(self, series: Iterable[tuple[str, str, str]]) -> None:
        """Creates the series of each (schedule, workload, tier) at zero."""
        with self._lock:
            for work in series:
                self._declared.add(work)
                fold.declare_work(self._registry, *work)
                fold.declare_latency(self._registry, *work)

    def observe(self, records: Sequence[Record]) -> None:
        """Counts one commit. A task's calls, recalls and turns must be in the same one as the task."""
        tasks = {record.id: record for record in records if isinstance(record, Task)}
        with self._lock:
            for record in records:
                self._has_new_calls |= isinstance(record, Traffic)
                fold.fold(self._registry, record, tasks.get(getattr(record, "task_id", -1)))
                if isinstance(record, WorkloadTraits):  # they may be committed after `declare`
                    for work in self._declared:
                        fold.declare_latency(self._registry, *work)
            if tasks:
                highest = max(self._highest_task, *tasks)
                passed_over = range(self._highest_task + 1, highest)[-MOST_AWAITED_TASKS:]
                awaited = [each for each in (*self._awaited_tasks, *passed_over) if each not in tasks]
                self._highest_task, self._awaited_tasks = highest, awaited[-MOST_AWAITED_TASKS:]

    def beat(self, progress_ts: float, unsaved_records: int) -> None:
        with self._lock:
            self._registry.set(catalog.PROGRESS, progress_ts)
            self._registry.set(catalog.UNSAVED, unsaved_records)

    def show_health(self, health: HealthNow, unsaved_sample: HostSample | None) -> None:
        with self._lock:
            registry = self._registry
            fold.show_incidents(registry, health.open)
            for subject in health.subjects:
                state = catalog.VERDICT_STATES.index(health.state_of(subject))
                registry.set(catalog.SUBJECT_STATE, state, subject)
            for gap in health.gaps:
                registry.set(catalog.UNMEASURED, 1, gap.subject, gap.reason)
            if unsaved_sample:
                registry.read(unsaved_sample, catalog.HOST, unsaved_sample.ts)

    def are_agents_stale(self) -> bool:
        """Soon after a call, unless there are so many calls that this would load the machine."""
        age_s = time.monotonic() - self._agents_read_at
        return age_s > _AGENTS_STALE_S or (self._has_new_calls and age_s > self._agents_rest_s)

    def read_agents(self) -> None:
        """What `soakd status` shows of them now."""
        with self._lock:
            self._has_new_calls, self._agents_read_at = False, time.monotonic()
        began = time.thread_time()
        with reading(self._database) as connection:
            now = present_time(connection)
            agents, suggested = agents_between(connection, now - DAY, now), suggestions(connection, now)
        with self._lock:
            show_agents(self._registry, agents)
            show_suggestions(self._registry, suggested)
            self._agents_rest_s = (time.thread_time() - began) / _AGENTS_CPU_SHARE

    def snapshot(self) -> State:
        """What the next start resumes from. Call it between commits, once all of them were observed."""
        with reading(self._database) as connection:
            position = replay.end(connection)
        with self._lock:
            position.awaited_tasks = self._awaited_tasks
            kept = dict(self._registry.kept)
            uncounted = self.uncounted
        value = totals.to_json(kept, uncounted) | {"position": dataclasses.asdict(position)}
        return State(key=SNAPSHOT_KEY, value=value)

    def render(self) -> bytes:
        with self._lock:
            current = self._registry.without_removed(self._registry.at(time.time()))
            if self.uncounted:
                current = {key: values for key, values in current.items() if key[0] not in self.uncounted}
        # Only what changed since the last scrape is formatted, which keeps the GIL free for a timed call.
        before, rendered = self._rendered, {}
        lines: dict[Family, list[bytes]] = {family: [] for family in catalog.FAMILIES}
        for series, values in current.items():
            cached = before.get(series)
            rendered[series] = cached if cached and cached[0] == values else self._format(series, values)
            lines[series[0]].append(rendered[series][1])
        self._rendered = rendered
        return b"".join(self._headers[family] + b"".join(body) for family, body in lines.items() if body)

    def _format(self, series: Series, values: Values) -> tuple[Values, bytes]:
        family, labels = series
        collected = _Collected(family)
        for (name, named), value in zip(
            family.sample_names(labels), family.sample_values(values), strict=True
        ):
            collected.metric.add_sample(name, named, value)
        time.sleep(0)  # lets another thread have the GIL
        return values, generate_latest(collected).removeprefix(self._headers[family])


def _fold_since(
    registry: MetricRegistry, connection: Connection, kinds: Iterable[type], position: replay.Position
) -> None:
    for entry in replay.entries(connection, kinds, after=position):
        fold.fold(registry, entry.record, entry.task)
    for state in replay.settings(connection):
        fold.fold(registry, state)


class _Collected(Collector):
    """One family, as prometheus-client's encoder takes it."""

    def __init__(self, family: Family) -> None:
        self.metric = Metric(family.name, family.help, family.kind)

    def collect(self) -> list[Metric]:
        return [self.metric]
