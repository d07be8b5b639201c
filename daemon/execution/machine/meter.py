"""Watches the machine while a lease runs: peak memory, clock, heat, energy and the server's time."""

import statistics
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from soakd.daemon.samplers import cpu, neighbours
from soakd.daemon.samplers.processes import ProcessTable
from soakd.daemon.samplers.server_time import Spent, TreeTimes
from soakd.daemon.samplers.trees import Tree
from soakd.daemon.support.concurrency import task_group

_EVERY_S = 0.5
_SENSOR_LIMIT_S = 5


def _times(tree: Tree) -> TreeTimes:
    return TreeTimes(tree.root, [member.pid for member in tree.members])


class Meter:
    """With no root, the work is on another machine, and only time is measured."""

    def __init__(self, root: Path | None, tree: Tree | None = None, *, may_load: bool = False) -> None:
        """A server that `may_load` a model may start a runner for it meanwhile."""
        self.seconds = 0.0
        self.spent: Spent | None = None
        self.neighbour: str | None = None
        self._may_load = may_load
        self._before: TreeTimes | None = None
        self.joules: float | None = None
        self.peak_bytes: int | None = None
        self.temperature_celsius: float | None = None
        self._root, self._tree = root, tree
        self._clocks: list[float] = []

    @property
    def cpu_mhz(self) -> float | None:
        return statistics.median(self._clocks) if self._clocks else None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._read_tree(self._read_before)
        energy = cpu.Energy(self._root) if self._root else None
        if energy:
            energy.joules()
        started = time.monotonic()
        async with task_group() as group:
            group.start_soon(self._watch)
            try:
                yield
            finally:
                self.seconds = time.monotonic() - started
                self.joules = energy.joules() if energy else None
                group.cancel_scope.cancel()
        await self._read_tree(self._read_after)

    async def _read_tree(self, read: Callable[[Tree], None]) -> None:
        if self._tree:
            with anyio.move_on_after(_SENSOR_LIMIT_S), suppress(OSError):
                await anyio.to_thread.run_sync(read, self._tree, abandon_on_cancel=True)

    def _read_before(self, tree: Tree) -> None:
        times = _times(tree)
        if len(times.processes) < max(1, len(tree.members)):
            tree.refresh(ProcessTable(tree.root))
            times = _times(tree)
        self._before = times

    def _read_after(self, tree: Tree) -> None:
        if self._may_load:
            tree.refresh(ProcessTable(tree.root))
        after = _times(tree)
        self.spent = after.since(self._before) if self._before else None
        self._read_memory()
        if self.spent:
            self.neighbour = neighbours.busiest_other(tree.root, after.processes, self.spent)

    async def _watch(self) -> None:
        while True:
            await anyio.sleep(_EVERY_S)
            await anyio.to_thread.run_sync(self._read, abandon_on_cancel=True)

    def _read(self) -> None:
        self._read_memory()
        if self._root:
            self._clocks += filter(None, [cpu.clock_mhz(self._root)])
            heat = filter(None, [self.temperature_celsius, cpu.temperature_celsius(self._root)])
            self.temperature_celsius = max(heat, default=None)

    def _read_memory(self) -> None:
        if not (tree := self._tree):
            return
        with suppress(OSError):
            if not (held := tree.held_bytes()):
                tree.refresh(ProcessTable(tree.root))
                held = tree.held_bytes()
            self.peak_bytes = max(filter(None, [self.peak_bytes, held]), default=None)
