"""Observations that any measured series can have."""

from dataclasses import dataclass

from soakd.analysis.curves import Quantity
from soakd.analysis.observations import Observed
from soakd.analysis.stats.drift.verdict import Drift


@dataclass(frozen=True)
class SeriesState(Observed):
    """A quantity's state and size of change."""

    quantity: Quantity
    series: str | None
    drift: Drift


@dataclass(frozen=True)
class ChangeShape(Observed):
    """How a change came about, and the samples on each side of its onset."""

    quantity: Quantity
    series: str | None
    drift: Drift
    samples_before: int
    samples_after: int


@dataclass(frozen=True)
class DetectableChange(Observed):
    share: float | None  # None if no change can be ruled out


@dataclass(frozen=True)
class VerdictExpected(Observed):
    by: float | None
    if_process_lasts: bool = False


@dataclass(frozen=True)
class LastMeasured(Observed):
    ts: float
