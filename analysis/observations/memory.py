"""Observations of one process's memory."""

from dataclasses import dataclass
from typing import Literal

from soakd.analysis.observations import Observed
from soakd.analysis.stats.memory.lifetime import Lifetime
from soakd.analysis.stats.memory.restarts import RestartEffect
from soakd.analysis.stats.memory.wall import Wall

REST_OF_TREE = "rest of the tree"  # a stored series name, in the place of a model's


@dataclass(frozen=True)
class MemoryGrowth(Observed):
    model: str | None
    lifetime: Lifetime
    current_bytes: float
    is_fault: bool  # slow growth is one only with a limit near
    lifetimes: int
    longest_s: float


@dataclass(frozen=True)
class DetectableGrowth(Observed):
    bytes_per_hour: float


@dataclass(frozen=True)
class GrowthSpan(Observed):
    baseline_bytes: float
    current_bytes: float
    bytes_per_request: float | None


@dataclass(frozen=True)
class CacheFilled(Observed):
    has_prompt_cache: bool


@dataclass(frozen=True)
class PromptCacheMayBeFilling(Observed):
    limit_bytes: float | None  # None if it has no limit


@dataclass(frozen=True)
class LikelyLeak(Observed):
    prompt_cache_bytes: float | None  # which the growth has exceeded


@dataclass(frozen=True)
class LeakOrCache(Observed):
    """The process may have a cache, whose size is unknown."""


@dataclass(frozen=True)
class ProcessEnded(Observed):
    ts: float


@dataclass(frozen=True)
class WallAhead(Observed):
    wall: Wall
    now: float
    has_time: bool  # enough for a schedule of restarts to be the remedy


@dataclass(frozen=True)
class PastRestarts(Observed):
    of: Literal["memory", "ttft"]
    effect: RestartEffect


@dataclass(frozen=True)
class SpeedHeldUntilRestarts(Observed):
    """No past restart had any lost speed to restore."""


@dataclass(frozen=True)
class RoseInOneStep(Observed):
    ts: float
    is_other_model: bool


@dataclass(frozen=True)
class CapPromptCache(Observed):
    name: str
    fitting_bytes: float | None  # None if the room is not known
    is_urgent: bool


@dataclass(frozen=True)
class RebaselineIfRetired(Observed):
    """The process that leaked is gone, and nothing shows that the next will not."""

    name: str
