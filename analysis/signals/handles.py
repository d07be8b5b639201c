"""What a watched tree holds against a limit: open files, threads, processes and its cgroup's memory."""

from collections.abc import Iterator

import numpy as np

from soakd.analysis.judging import accumulation, lifetimes
from soakd.analysis.judging.accumulation import Room, Rule, room_under
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals import memory
from soakd.analysis.signals.runners import PROCESSES_CHART
from soakd.analysis.stats.arrays import trailing
from soakd.analysis.stats.drift.samples import read_finite
from soakd.analysis.stats.memory.climb import level
from soakd.common.units import MIB
from soakd.storage import series as sources
from soakd.storage.columns import Floats, Indices
from soakd.storage.history import History, Trees


def _count(name: str, noun: str, columns: str, rank: int, chart: Chart) -> Signal:
    return Signal(
        name=name,
        subject="watched name",
        degrading_when="the count keeps growing, or is within 10% of its limit",
        columns=" ".join(f"process_samples.{column}" for column in columns.split()),
        noun=noun,
        advice=f"Restart {{subject}} from time to time, until you find why {noun} keeps growing",
        group="growth",
        rank=rank,
        charts=(chart,),
    )


DESCRIPTORS_CHART = Chart(
    title="open descriptors", unit="count", source=sources.TREES, lines={"descriptors": "descriptors"}
)
DESCRIPTORS = _count(
    "descriptors",
    "the number of open files",
    "descriptors nearest_descriptors descriptor_limit",
    90,
    DESCRIPTORS_CHART,
)

THREADS_CHART = Chart(title="threads", unit="count", source=sources.TREES, lines={"threads": "threads"})
THREADS = _count(
    "threads", "the number of threads", "threads cgroup_tasks cgroup_task_limit", 100, THREADS_CHART
)

PROCESSES = _count("processes", "the number of processes", "processes", 80, PROCESSES_CHART)

SIGNALS = (DESCRIPTORS, THREADS, PROCESSES)

_DESCRIPTORS = Rule(kind=DESCRIPTORS, smallest=24, amount=100, full=0.9, follows_load=True)
_THREADS = Rule(kind=THREADS, smallest=24, amount=50, follows_load=True)
_PROCESSES = Rule(kind=PROCESSES, smallest=8, amount=12, follows_load=True)
_CGROUP_MEMORY = Rule(kind=memory.MEMORY, smallest=32 * MIB, full=0.98)
_TASKS_FULL = 0.9


def findings(history: History, name: str, every: Trees) -> Iterator[Finding]:
    tree = every[every.processes != 0]
    if not len(tree):
        return
    numbers = lifetimes.lifetime_numbers(history, name, every)[every.processes != 0]
    times = tree.ts

    def judged(rule: Rule, values: Floats, left: Room | None, series: str | None = None) -> Finding | None:
        known = np.flatnonzero(np.isfinite(values))
        if not len(known):
            return None
        lives = [read_finite(times[rows], values[rows]) for rows in _split(known, numbers)]
        found = accumulation.finding(rule, name, lives, left, series)
        if found.state == "degrading":
            found.advice = _advice(found, left, float(times[-1]))
        return found

    files = room_under("descriptors", tree.nearest_descriptors, tree.descriptor_limit)
    descriptors = judged(_DESCRIPTORS, tree.nearest_descriptors, files) if files else None
    if not descriptors or descriptors.state != "degrading":
        # The process that leaks may have so high a limit that another is nearer to its own.
        whole = judged(_DESCRIPTORS, tree.descriptors, None)
        descriptors = whole if not descriptors or (whole and whole.state == "degrading") else descriptors
    tasks = room_under("tasks", tree.cgroup_tasks, tree.cgroup_task_limit)
    threads = judged(_THREADS, tree.threads, tasks)
    if threads and tasks and tasks.size:
        counted = read_finite(times, tree.cgroup_tasks)
        if level(counted) >= _TASKS_FULL * tasks.size:
            threads.advice = threads.advice or accumulation.raise_limit(name, "tasks")
            full = trailing(counted.values >= _TASKS_FULL * tasks.size)
            accumulation.mark_full(threads, counted, full, tasks)
    # Each new process brings its threads, so that the limit on tasks is told with those.
    yield from filter(None, [descriptors, threads, judged(_PROCESSES, tree.processes, None)])
    if cgroup := room_under("cgroup", tree.cgroup_bytes, tree.cgroup_limit_bytes):
        same_cgroup = np.where(tree.cgroup_limit_bytes == cgroup.size, tree.cgroup_bytes, np.nan)
        yield from filter(None, [judged(_CGROUP_MEMORY, same_cgroup, cgroup, memory.CGROUP)])


def _split(rows: Indices, numbers: Indices) -> list[Indices]:
    return np.split(rows, np.flatnonzero(np.diff(numbers[rows])) + 1)


def _advice(found: Finding, left: Room | None, now: float) -> str:
    is_urgent = found.wall and found.wall.earliest - now < accumulation.URGENT_S
    if left and found.drift.shape is None and not is_urgent:  # full, with no climb to blame
        return accumulation.raise_limit(found.subject, left.limit)
    return accumulation.restart_for(found, now)
