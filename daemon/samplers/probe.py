"""A fixed piece of work that involves no model: if it slows, the host has."""

import hashlib
import math
import mmap
import statistics
import time
from collections.abc import Callable

from soakd.common.units import MIB
from soakd.storage.records import ProbeSample

_AGREEMENT = 0.02


def _compute() -> None:
    hashlib.pbkdf2_hmac("sha512", b"soakd", b"probe", 15_000)


def _touch_memory() -> None:
    """Fresh pages from the kernel, which are slow to come when memory is short."""
    filling = bytes(64 * 1024)
    for _ in range(8):
        with mmap.mmap(-1, 2 * MIB, flags=mmap.MAP_PRIVATE) as pages:
            while pages.tell() < len(pages):
                pages.write(filling)


def _time(work: Callable[[], None]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _median_time(work: Callable[[], None]) -> float:
    """Of three. That lies between the first two, so if those agree, a third would tell nothing."""
    times = [_time(work), _time(work)]
    return statistics.median(times if math.isclose(*times, rel_tol=_AGREEMENT) else [*times, _time(work)])


def probe() -> ProbeSample:
    return ProbeSample(ts=time.time(), cpu_s=_median_time(_compute), memory_s=_median_time(_touch_memory))
