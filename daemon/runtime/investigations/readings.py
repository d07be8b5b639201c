"""A control's tasks, as the few numbers that an investigation compares."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from soakd.storage.investigations import OVERFLOWS, Signal
from soakd.storage.records import GRADED, Call, Task
from soakd.storage.speed import speed_of
from soakd.storage.traits import Traits


class ControlSeries(NamedTuple):
    signal: Signal
    arm: str | None
    is_cache_hit: bool


class CostAt(NamedTuple):
    ts: float
    cost: float  # more is worse: seconds, seconds a token, or 1 for a failure


@dataclass(frozen=True, slots=True)
class ControlReading:
    task_id: int
    ts: float
    investigation: int | None
    is_cache_hit: bool
    costs: dict[ControlSeries, CostAt]  # empty if the task was skipped, or the server failed

    @property
    def is_round(self) -> bool:
        return bool(self.costs) and not self.is_cache_hit


def reading_of(task: Task, first_call: Call | None, traits: Traits) -> ControlReading:
    is_hit = traits.is_cache_hit(task.arm)
    costs: dict[Signal, float] = {}
    if first_call and first_call.neighbour:  # the long series sets such a call aside, but it is cause to look
        first_call = replace(first_call, contended=False)
    if speed := first_call and speed_of(replace(task, investigation=None), first_call):
        if speed.ttft_s:
            costs["ttft"] = speed.ttft_s
        if speed.decode_tps and not is_hit and not (first_call and first_call.buffered):
            costs["decode"] = 1 / speed.decode_tps
    if not is_hit and task.outcome in GRADED:
        costs |= {"pass_rate": float(task.outcome != "pass"), "truncation": 0}
    elif not is_hit and task.reason in OVERFLOWS:
        costs["truncation"] = 1
    tracked = {
        ControlSeries(signal, task.arm, is_hit): CostAt(task.ts, cost) for signal, cost in costs.items()
    }
    return ControlReading(task.id, task.ts, task.investigation, is_hit, tracked)


def by_series(readings: Iterable[ControlReading]) -> dict[ControlSeries, list[CostAt]]:
    tracks = defaultdict[ControlSeries, list[CostAt]](list)
    for reading in readings:
        for track, point in reading.costs.items():
            tracks[track].append(point)
    return dict(tracks)


def rounds_in(readings: Iterable[ControlReading]) -> int:
    return sum(reading.is_round for reading in readings)
