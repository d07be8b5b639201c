"""A verdict as data, before it is put into words."""

from dataclasses import dataclass, field
from typing import Literal

from soakd.analysis.curves import Curve
from soakd.analysis.observations import Observed
from soakd.analysis.stats.drift.verdict import Drift, State
from soakd.analysis.stats.memory.wall import Wall
from soakd.storage.records import Json

Cause = Literal[
    "host",
    "server",
    "workload",
    "context",
    "store",
    "reader",
    "cache",
    "agent",
    "embedder",
    "path",
    "model",
    "neighbour",
    "swap",
    "throttling",
]


@dataclass(frozen=True, slots=True)
class PastEpisode:
    """A change for the worse that is over."""

    start: float
    end: float
    summary: Observed


@dataclass(slots=True, kw_only=True)
class Finding:
    subject: str
    signal: str
    series: str | None = None
    drift: Drift
    summary: Observed  # becomes the headline
    notes: list[Observed] = field(default_factory=list)
    cause: Cause | None = None
    wall: Wall | None = None
    detail: Json = field(default_factory=dict)
    curve: Curve | None = None
    advice: Observed | None = None  # what to do now; without it, the advice goes by signal and cause
    is_confirmed: bool = False  # seen directly, or proved by a test, so an incident needs no second look
    may_be_spell: bool = False  # proved, but unexplained and still young, so it opens no incident yet
    is_alone: bool = False  # one of a tier's many lesser series, while its canary has not moved
    episodes: list[PastEpisode] = field(default_factory=list)
    control_tier: str | None = None  # for traffic: the tier whose canary uses the same server and model
    is_stand_in: bool = False  # about a store that soakd brought along, and nothing of the user's

    @property
    def state(self) -> State:
        return self.drift.state

    @property
    def moved(self) -> bool:
        return self.state in ("degrading", "improving")

    def note(self, *notes: Observed | None) -> None:
        self.notes += filter(None, notes)


def without_baseline(bad: bool, samples: int, since: float | None = None) -> Drift:
    """For what is simply seen, with no baseline to wait for."""
    state: State = "degrading" if bad else "stable"
    return Drift(state=state, samples=samples, provisional=False, since=since if bad else None)
