"""What a running daemon is doing, and what its processes take of the machine. Neither is stored."""

import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True, kw_only=True)
class LaneActivity:
    """One schedule on one tier, or on one ladder of tiers."""

    schedule: str
    tiers: list[str]
    is_running: bool = False
    waits_for: str | None = None
    next_ts: float | None = None  # of its next round, if none is under way


@dataclass(frozen=True, kw_only=True)
class ProcessUse:
    """Since the daemon started. Its helpers are all that it started, embedded engines included."""

    started_ts: float
    cpu_ratio: float  # of one core
    helpers_cpu_ratio: float
    helpers_bytes: int  # resident now, less mapped files


def process_use(pid: int) -> ProcessUse | None:
    try:
        daemon = psutil.Process(pid)
        own, started_ts, helpers = daemon.cpu_times(), daemon.create_time(), daemon.children(recursive=True)
    except psutil.Error:
        return None
    helpers_s, helpers_bytes = own.children_user + own.children_system, 0
    for helper in helpers:
        with suppress(psutil.Error):
            spent, memory = helper.cpu_times(), helper.memory_info()
            helpers_s += spent.user + spent.system + spent.children_user + spent.children_system
            helpers_bytes += memory.rss - getattr(memory, "shared", 0)
    age_s = max(1, time.time() - started_ts)
    return ProcessUse(
        started_ts=started_ts,
        cpu_ratio=(own.user + own.system) / age_s,
        helpers_cpu_ratio=helpers_s / age_s,
        helpers_bytes=helpers_bytes,
    )
