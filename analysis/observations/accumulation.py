"""Observations of what piles up, and of the limits that it nears."""

from dataclasses import dataclass
from typing import Literal

from soakd.analysis.curves import Quantity
from soakd.analysis.observations import Observed
from soakd.analysis.stats.memory.climb import Climb
from soakd.analysis.stats.memory.wall import Limit, Wall

CGROUP = "its cgroup"  # a stored series name, in the place of a model's


@dataclass(frozen=True)
class Amount(Observed):
    quantity: Quantity
    series: str | None
    current: float
    limit: float | None


@dataclass(frozen=True)
class Climbing(Observed):
    quantity: Quantity
    series: str | None
    baseline: float
    current: float
    climb: Climb
    is_fault: bool


@dataclass(frozen=True)
class LimitAhead(Observed):
    wall: Wall
    now: float


@dataclass(frozen=True)
class AtLimit(Observed):
    limit: Limit
    size: float | None
    left: float


@dataclass(frozen=True)
class RestartAdvice(Observed):
    name: str | None  # None if it is not known which process is to blame
    every_s: float | None  # None for now
    limit: Limit | None = None


@dataclass(frozen=True)
class RaiseLimit(Observed):
    name: str
    limit: Limit


@dataclass(frozen=True)
class FindTheLeak(Observed):
    name: str
    quantity: Quantity


@dataclass(frozen=True)
class TidyAdvice(Observed):
    name: str | None  # a watched folder, or None for the database's disk
    what: Literal["bytes", "files", "disk", "access"]


@dataclass(frozen=True)
class ScanTime(Observed):
    baseline_s: float
    current_s: float
    slow_since: float | None


@dataclass(frozen=True)
class FolderUnreadable(Observed):
    since: float | None  # None if it has never been read
