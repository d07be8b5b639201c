"""A fixed piece of work that involves no model: if it slows, the host has."""

import hashlib
import mmap
import statistics
import time
from collections.abc import Callable

from soakd.common.units import MIB
from soakd.storage.records import ProbeSample

_REPEATS = 3


def _compute() -> None:
    hashlib.pbkdf2_hmac("sha512", b"soakd", b"probe", 15_000)


def _touch_memory() -> None:
    """Fresh pages from the kernel, which are slow to come when memory is short."""
    filling = bytes(64 * 1024)
    for _ in range(8):
        with mmap.mmap(-1, 2 * MIB, flags=mmap.MAP_PRIVATE) as pages:
            while pages.tell() < len(pages):
                pages.write(filling)


def _median_time(work: Callable[[], None]) -> float:
    times = []
    for _ in range(_REPEATS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def probe() -> ProbeSample:
    return ProbeSample(ts=time.time(), cpu_s=_median_time(_compute), memory_s=_median_time(_touch_memory))
