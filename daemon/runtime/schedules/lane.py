"""One schedule on one tier (or one ladder). Lanes never wait for each other, except for a lease."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import anyio
from apscheduler.triggers.interval import IntervalTrigger

from soakd.common.units import HOUR
from soakd.daemon.config.cron import cron_trigger
from soakd.daemon.config.model import ScheduleConfig
from soakd.daemon.config.plan import Plan
from soakd.daemon.execution.admission import Admission
from soakd.daemon.execution.machine import waiting
from soakd.daemon.execution.machine.leases import Machine, Machines, Shift
from soakd.daemon.execution.machine.pace import Demand
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tasks.full_disk import DISK_FULL, is_full_disk
from soakd.daemon.execution.tasks.round import Labels, LadderRound
from soakd.daemon.execution.tiers.pool import TierPool
from soakd.daemon.execution.tiers.speed import guess_speed
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.runtime.periodic import ErrorGuard
from soakd.daemon.runtime.schedules.scheduler import Timer
from soakd.daemon.workloads.base import Ungraded, Workload
from soakd.health.activity import LaneActivity
from soakd.storage.records import GRADED, State, Task

LANE_PREFIX = "lane/"
_SMOOTHING = 0.25
_SHORTEST_MISSED_S = 10  # a shorter interval asks for rounds back to back, and nothing is missed
_RECHECK_S = 60  # the stretch changes as other lanes learn what their rounds take


def ladders(schedule: ScheduleConfig) -> list[list[str]]:
    return [schedule.tiers] if schedule.route == "escalate" else [[tier] for tier in schedule.tiers]


def lane_key(schedule: str, ladder: Sequence[str]) -> str:
    return f"{LANE_PREFIX}{schedule}/{'+'.join(ladder)}"


class Lane:
    def __init__(
        self,
        name: str,
        schedule: ScheduleConfig,
        workload: Workload[Any],
        ladder: list[Tier],
        *,
        admission: Admission,
        machines: Machines,
        recorder: Recorder,
    ) -> None:
        self.key = lane_key(name, [tier.name for tier in ladder])
        self.name, self.tier, self.traits = name, ladder[0], workload.traits
        self.interval_s = schedule.interval_s
        self.is_control = workload.traits.control and len(ladder) == 1
        self._schedule, self._workload, self._ladder = schedule, workload, ladder
        self._admission, self._machines, self._recorder = admission, machines, recorder
        self._labels = Labels(name, schedule.workload, workload.version, schedule.route)
        saved = recorder.state(self.key)
        self._number: int = saved.get("number", 0)
        self._started = time.monotonic() - max(0, time.time() - saved["ts"]) if saved else None
        self._busy_s: dict[str, float] = dict(saved.get("busy_s", {}))
        self._due = anyio.Event()
        self._missed = 0
        self._shift: Shift | None = None  # of the round under way
        self._ended = time.monotonic()
        self._guard = ErrorGuard(recorder, name)
        self._declare_demand()

    def timer(self) -> Timer:
        """Whatever was missed becomes one round at most."""
        if self._schedule.cron:
            return Timer(cron_trigger(self._schedule.cron))
        every = self._schedule.interval_s
        wait_s = 0 if self._started is None else max(0, self._started + every - time.monotonic())
        first = datetime.fromtimestamp(time.time() + wait_s, UTC)
        return Timer(IntervalTrigger(seconds=every, start_date=first, timezone=UTC), first)

    def tick(self) -> None:
        repeated_hour = datetime.fromtimestamp(time.time()).fold  # noqa: DTZ006 - cron lines are in local time
        if repeated_hour and self._schedule.cron and self._schedule.interval_s > HOUR:
            return  # as daylight saving ends, a nightly line's time comes twice
        self._missed += 1
        self._due.set()

    async def run(self) -> None:
        await self._ladder[0].wait_until_started()
        while True:
            await self._due.wait()
            while (wait_s := self._stretched_wait_s()) > 0:
                await anyio.sleep(min(wait_s, _RECHECK_S))
            await self._admission.wait_out_pause()
            await self._play()
            self._due = anyio.Event()  # a tick that came during the round is let go, not queued

    def _stretched_wait_s(self) -> float:
        if self._started is None or self._schedule.cron:
            return 0
        paces = {name: self._machines[name].pace for name in self._busy_s}
        every = self._schedule.interval_s
        factors = {
            name: pace.control_stretch if self.is_control else pace.stretch for name, pace in paces.items()
        }
        periods = [max(every, self._busy_s[name]) * factor for name, factor in factors.items() if factor > 1]
        return self._started + max(periods, default=0) - time.monotonic()

    async def _play(self) -> None:
        self._started, ts, self._missed = time.monotonic(), time.time(), 0
        shift = self._shift = Shift(
            self.key,
            urgent=self._workload.urgent,
            rank="control" if self.is_control else "ordinary",
        )
        round = LadderRound(
            self._number,
            self._ladder,
            self._labels,
            shift,
            self._admission,
            self._recorder,
            self._schedule.interval_s,
        )
        over = False
        try:
            # One broken workload must not cost the month. `Ungraded` is a preparation that was skipped.
            with self._guard, suppress(Ungraded):
                shift.expected_s = self.round_s or self._guess_round_s()
                await self._play_unless_full(round)
            over = True
            with self._guard:
                await self._admission.wind_up(self._ladder, shift)
        finally:
            shift.leave()
            self._ended, self._shift = time.monotonic(), None
            # A round that was cut short before it did anything is not spent.
            if over or any(task.reason != "interrupted" for task in round.tasks):
                self._number += 1
                self._learn(shift.busy_s, round.tasks)
                value = {"number": self._number, "ts": ts, "busy_s": dict(self._busy_s)}
                self._recorder.add(State(key=self.key, value=value))
        if self._missed and self._schedule.interval_s >= _SHORTEST_MISSED_S and self._stretched_wait_s() <= 0:
            self._recorder.add(*round.overlap(self._missed))
        await self._recorder.commit()

    async def _play_unless_full(self, round: LadderRound) -> None:
        try:
            await self._workload.play(round)
        except Exception as error:
            if not is_full_disk(error):
                raise
            await round.record(*round.skip("disk_full", DISK_FULL.explanation))

    def _guess_round_s(self) -> float:
        load, speed = self._workload.load(), self.tier.speed.or_else(guess_speed(self.tier.config))
        return speed.seconds(load.prompt_tokens, load.output_tokens) + load.other_s

    @property
    def round_s(self) -> float:
        return sum(self._busy_s.values())

    @property
    def rested_s(self) -> float:
        return time.monotonic() - self._ended

    def due_in_s(self) -> float | None:
        """Until its next round. None for a cron line."""
        if self._started is None or self._schedule.cron:
            return None
        return max(self._started + self.interval_s - time.monotonic(), self._stretched_wait_s())

    def activity(self) -> LaneActivity:
        doing = partial(LaneActivity, schedule=self.name, tiers=[tier.name for tier in self._ladder])
        if self.tier.engine and not self.tier.engine.settled.is_set():
            return doing(waits_for=waiting.engine(self.tier.name))
        if shift := self._shift:
            is_at_work = not shift.waits_for or any(map(shift.holds, self._machines.values()))
            return doing(is_running=True) if is_at_work else doing(waits_for=shift.waits_for)
        if self._schedule.cron:
            due = cron_trigger(self._schedule.cron).get_next_fire_time(None, datetime.now(UTC))
            return doing(next_ts=due and due.timestamp())
        due_in_s = self.due_in_s() or 0
        if due_in_s < 0:  # a tick that came during the last round was let go
            due_in_s = 0 if self._due.is_set() else due_in_s % self.interval_s
        return doing(next_ts=time.time() + due_in_s)

    async def play_extra(self, investigation: int, number: int, is_wanted: Callable[[], bool]) -> None:
        """A round of a burst. It leaves the lane's own numbers and times as they were."""
        shift = Shift(self.key, urgent=True, rank="burst")
        labels = replace(self._labels, investigation=investigation)
        round = LadderRound(
            number, self._ladder, labels, shift, self._admission, self._recorder, self.interval_s
        )
        with self._guard, suppress(Ungraded):
            async with round.back_to_back():
                if not is_wanted():  # much may have happened while it waited for its lease
                    return
                await self._workload.play(round)
        with self._guard:
            await self._admission.wind_up(self._ladder, shift)
        self._ended = time.monotonic()

    def _learn(self, spent: dict[Machine, float], tasks: list[Task]) -> None:
        if tasks and not any(task.outcome in GRADED for task in tasks):
            return  # how long a dead tier takes to fail says nothing about a round
        for name, machine in self._machines.items():
            if machine in spent or name in self._busy_s:
                latest = spent.get(machine, 0)
                self._busy_s[name] = (1 - _SMOOTHING) * self._busy_s.get(name, latest) + _SMOOTHING * latest
        self._declare_demand()

    def _declare_demand(self) -> None:
        for name, busy_s in self._busy_s.items():
            demand = Demand(
                busy_s, self._schedule.interval_s, elastic=not self._schedule.cron, control=self.is_control
            )
            self._machines[name].pace.demands[self.key] = demand


def build_lanes(
    plan: Plan, tiers: TierPool, admission: Admission, machines: Machines, recorder: Recorder
) -> list[Lane]:
    for name in plan.scheduled_tiers:
        tiers.tier(name)  # in the config's order, which is the order of downloads
    return [
        Lane(
            name,
            schedule,
            plan.workloads[name],
            [tiers.tier(tier) for tier in ladder],
            admission=admission,
            machines=machines,
            recorder=recorder,
        )
        for name, schedule in plan.config.schedules.items()
        for ladder in ladders(schedule)
    ]
