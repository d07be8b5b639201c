"""Observations of a slow tail, slow hours, decay with uptime, and slowdowns that are over."""

from dataclasses import dataclass

from soakd.analysis.curves import Quantity
from soakd.analysis.observations import Observed
from soakd.analysis.stats.shapes.past import PastSlowdown
from soakd.analysis.stats.shapes.slow_hours import DailyWindow
from soakd.analysis.stats.shapes.tail import Tail
from soakd.analysis.stats.shapes.uptime import Wear


@dataclass(frozen=True)
class SlowTail(Observed):
    quantity: Quantity
    series: str
    tail: Tail


@dataclass(frozen=True)
class UsualHours(Observed):
    quantity: Quantity
    series: str
    slow: DailyWindow | None


@dataclass(frozen=True)
class NewSlowHours(Observed):
    quantity: Quantity
    series: str
    window: DailyWindow
    ended: float | None


@dataclass(frozen=True)
class FindDailyJob(Observed):
    window: DailyWindow
    is_local: bool


@dataclass(frozen=True)
class MedianHolds(Observed):
    quantity: Quantity
    series: str
    level: float | None


@dataclass(frozen=True)
class MedianHides(Observed):
    shape: Observed


@dataclass(frozen=True)
class WasSlower(Observed):
    quantity: Quantity
    series: str
    past: PastSlowdown


@dataclass(frozen=True)
class NowOver(Observed):
    summary: Observed


@dataclass(frozen=True)
class NoDecayWithUptime(Observed):
    restarts: int


@dataclass(frozen=True)
class DecaysWithUptime(Observed):
    quantity: Quantity
    series: str | None
    wear: Wear


@dataclass(frozen=True)
class RestartsRestore(Observed):
    quantity: Quantity
    wear: Wear


@dataclass(frozen=True)
class RestartsExplainIt(Observed):
    """A series got faster on a server whose speed decays with uptime."""


@dataclass(frozen=True)
class RestartRegularly(Observed):
    server: str | None
    wear: Wear
