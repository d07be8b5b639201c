"""Did past restarts give back the memory and speed that a lifetime had lost?"""

from collections.abc import Sequence
from dataclasses import dataclass

from soakd.analysis.drift.samples import Labels, Numbers
from soakd.analysis.drift.verdict import Direction
from soakd.analysis.memory.lifetime import Lifetime


@dataclass(frozen=True, slots=True, kw_only=True)
class RestartEffect:
    restarts: int  # those with enough data on both sides
    worn: int  # of these, how many ended a lifetime that had got worse
    restored: int  # of the worn, how many brought back the level of a fresh process
    before: float | None = None  # the typical level just before a worn lifetime ended
    after: float | None = None  # and just after its restart


def memory_after_restarts(lifetimes: Sequence[Lifetime]) -> RestartEffect:
    """`lifetimes` are those of one model on one server."""
    return RestartEffect(restarts=max(len(lifetimes) - 1, 0), worn=0, restored=0)


def speed_after_restarts(
    times: Numbers,
    values: Numbers,
    restart_times: Numbers,
    *,
    worse: Direction = "up",
    items: Labels | None = None,
) -> RestartEffect:
    return RestartEffect(restarts=len(restart_times), worn=0, restored=0)
