"""What a watched tree holds against a limit: open files, threads, processes and its cgroup's memory."""

from collections.abc import Iterator

import numpy as np

from soakd.analysis.observations import Observed
from soakd.analysis.observations.accumulation import CGROUP, FindTheLeak, RaiseLimit, RestartAdvice
from soakd.analysis.signals import accumulation, processes
from soakd.analysis.signals.accumulation import Room, Rule
from soakd.analysis.signals.finding import Finding
from soakd.analysis.stats.arrays import latest, trailing
from soakd.analysis.stats.drift.samples import read_finite
from soakd.analysis.stats.memory.climb import level
from soakd.analysis.stats.memory.wall import Limit
from soakd.common.units import DAY, MIB
from soakd.storage.columns import Floats, Indices
from soakd.storage.history import History, Trees

URGENT_S = 7 * DAY  # with less left, no schedule of restarts is advice enough
DESCRIPTORS = Rule(
    signal="descriptors", quantity="descriptors", smallest=24, amount=100, full=0.9, follows_load=True
)
THREADS = Rule(signal="threads", quantity="threads", smallest=24, amount=50, follows_load=True)
PROCESSES = Rule(signal="processes", quantity="processes", smallest=8, amount=12, follows_load=True)
CGROUP_MEMORY = Rule(signal="memory", quantity="process_memory", smallest=32 * MIB, full=0.98)
_TASKS_FULL = 0.9
_LATEST_SAMPLES = 5


def room(limit: Limit, used: Floats, sizes: Floats) -> Room | None:
    """None if no limit was read lately: it may have been lifted."""
    size, now = latest(sizes[-_LATEST_SAMPLES:]), latest(used[-_LATEST_SAMPLES:])
    return Room(limit, max(0.0, size - now), size) if size and now is not None else None


def findings(history: History, name: str, every: Trees) -> Iterator[Finding]:
    tree = every[every.processes != 0]
    if not len(tree):
        return
    numbers = processes.lifetime_numbers(history, name, every)[every.processes != 0]
    times = tree.ts

    def judged(rule: Rule, values: Floats, left: Room | None, series: str | None = None) -> Finding | None:
        known = np.flatnonzero(np.isfinite(values))
        if not len(known):
            return None
        lifetimes = [read_finite(times[rows], values[rows]) for rows in _split(known, numbers)]
        found = accumulation.finding(rule, name, lifetimes, left, series)
        if found.state == "degrading":
            found.advice = _advice(found, rule, left, float(times[-1]))
        return found

    files = room("descriptors", tree.nearest_descriptors, tree.descriptor_limit)
    descriptors = judged(DESCRIPTORS, tree.nearest_descriptors, files) if files else None
    if not descriptors or descriptors.state != "degrading":
        # The process that leaks may have so high a limit that another is nearer to its own.
        whole = judged(DESCRIPTORS, tree.descriptors, None)
        descriptors = whole if not descriptors or (whole and whole.state == "degrading") else descriptors
    tasks = room("tasks", tree.cgroup_tasks, tree.cgroup_task_limit)
    threads = judged(THREADS, tree.threads, tasks)
    if threads and tasks and tasks.size:
        counted = read_finite(times, tree.cgroup_tasks)
        if level(counted) >= _TASKS_FULL * tasks.size:
            threads.advice = threads.advice or RaiseLimit(name, "tasks")
            full = trailing(counted.values >= _TASKS_FULL * tasks.size)
            accumulation.mark_full(threads, counted, full, tasks)
    # Each new process brings its threads, so that the limit on tasks is told with those.
    yield from filter(None, [descriptors, threads, judged(PROCESSES, tree.processes, None)])
    if memory := room("cgroup", tree.cgroup_bytes, tree.cgroup_limit_bytes):
        same_cgroup = np.where(tree.cgroup_limit_bytes == memory.size, tree.cgroup_bytes, np.nan)
        yield from filter(None, [judged(CGROUP_MEMORY, same_cgroup, memory, CGROUP)])


def _split(rows: Indices, numbers: Indices) -> list[Indices]:
    return np.split(rows, np.flatnonzero(np.diff(numbers[rows])) + 1)


def _advice(found: Finding, rule: Rule, left: Room | None, now: float) -> Observed:
    wall = found.wall
    if wall and wall.earliest - now < URGENT_S:
        return RestartAdvice(found.subject, None, wall.limit)
    if left and found.drift.shape is None:  # full, with no climb to blame
        return RaiseLimit(found.subject, left.limit)
    if wall and wall.earliest - now < accumulation.FAR_OFF_S:
        return RestartAdvice(found.subject, wall.restart_every_s)
    return FindTheLeak(found.subject, rule.quantity)
