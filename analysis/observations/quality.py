"""Observations of pass rates and of long conversations."""

from dataclasses import dataclass

from soakd.analysis.observations import Observed
from soakd.analysis.stats.shares import Share


@dataclass(frozen=True)
class ReaderMissedFacts(Observed):
    """The fact was in the prompt of each failed task."""


@dataclass(frozen=True)
class CommonestFailure(Observed):
    reason: str
    count: int
    failures: int


@dataclass(frozen=True)
class ComparedAtEqualContext(Observed):
    """Turns were compared only with turns of their own size."""


@dataclass(frozen=True)
class TurnsAtSize:
    tokens: float
    ttft_s: float
    passed: Share | None


@dataclass(frozen=True)
class ContextCost(Observed):
    short: TurnsAtSize
    long: TurnsAtSize
