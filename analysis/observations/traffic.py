"""Observations of the owner's own calls."""

from dataclasses import dataclass
from typing import Literal

from soakd.analysis.observations import Observed
from soakd.analysis.stats.drift.verdict import Drift


@dataclass(frozen=True)
class ComparedAlike(Observed):
    by: Literal["uncached_tokens", "estimated_uncached_tokens", "context", "tokens"]


@dataclass(frozen=True)
class ControlSays(Observed):
    tier: str | None  # None if no canary has a verdict
    has_slowed: bool = False


@dataclass(frozen=True)
class CallsFailing(Observed):
    model: str | None
    calls: int
    since: float
    error: str


@dataclass(frozen=True)
class TrafficCut(Observed):
    model: str | None
    cut: int
    calls: int
    window: int | None


@dataclass(frozen=True)
class PromptSize(Observed):
    model: str | None
    drift: Drift
    has_moved: bool
    is_server_steady: bool


@dataclass(frozen=True)
class WindowAhead(Observed):
    window: int
    large_prompt: float
    reached_at: float


@dataclass(frozen=True)
class TrafficRemedy(Observed):
    action: Literal[
        "shorten", "widen", "fix_requests", "check_server", "check_cache", "add_canary", "check_use"
    ]
    model: str | None
