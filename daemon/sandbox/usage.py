"""Follows what a child's descendants hold, for as long as it runs."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import anyio

from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.processes import Process, ProcessTable, footprint, process_at

_LOOK_EVERY_S = ((1, 0.05), (30, 0.2), (math.inf, 1))  # up to each age: a look reads all of /proc


def tree(pid: int) -> list[Process]:
    """Oldest first."""
    return ProcessTable(REAL_ROOT).with_descendants([process_at(REAL_ROOT, pid)])


@dataclass
class Usage:
    """Sampled, so unknown for a program that ends before the first look."""

    peak_bytes: int | None = None  # anonymous plus swapped
    peak_processes: int | None = None
    pid_seconds: float | None = None

    async def follow(self, pid: int, wrappers: int, on_bytes: Callable[[int], None] = lambda _: None) -> None:
        """The oldest processes of the tree are soakd's own `wrappers`, and do not count."""

        def look() -> tuple[int, int | None]:
            members = tree(pid)[wrappers:]
            return len(members), footprint(members).held_bytes

        if not (REAL_ROOT / "proc").is_dir():
            return
        started = looked = time.monotonic()
        while True:
            await anyio.sleep(next(pause_s for age_s, pause_s in _LOOK_EVERY_S if looked - started < age_s))
            count, held = await anyio.to_thread.run_sync(look, abandon_on_cancel=True)
            before, looked = looked, time.monotonic()
            if held is not None:
                self.peak_bytes = max(self.peak_bytes or 0, held)
                self.peak_processes = max(self.peak_processes or 0, count)
                self.pid_seconds = (self.pid_seconds or 0) + count * (looked - before)
                on_bytes(held)
