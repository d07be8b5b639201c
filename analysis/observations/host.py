"""Observations of the host."""

from dataclasses import dataclass

from soakd.analysis.observations import Observed
from soakd.analysis.stats.memory.pressure import Pressure, Sign


@dataclass(frozen=True)
class HostSlowed(Observed):
    """The fixed probe is slower, and no model takes part in it."""


@dataclass(frozen=True)
class MemoryPressure(Observed):
    pressure: Pressure


@dataclass(frozen=True)
class PressureSigns(Observed):
    signs: tuple[Sign, ...]


@dataclass(frozen=True)
class HostMemoryNow(Observed):
    """What is too small to matter is None."""

    available_bytes: float
    zram_bytes: tuple[float, float] | None  # what it holds, and the RAM that this takes
    swap_used_bytes: float | None
    swap_bytes_per_s: float | None
    stall_ratio: float | None


@dataclass(frozen=True)
class OomKills(Observed):
    count: int
    last_ts: float


@dataclass(frozen=True)
class DaemonStalls(Observed):
    count: int
    last_ts: float


@dataclass(frozen=True)
class SkippedForMemory(Observed):
    tasks: int


@dataclass(frozen=True)
class KilledForMemory(Observed):
    count: int
    since: float


@dataclass(frozen=True)
class FreeMemory(Observed):
    is_urgent: bool
    after_kill: bool = False
