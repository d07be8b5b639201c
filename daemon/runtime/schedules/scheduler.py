"""APScheduler, set up so that lateness never drops a job and a jump in time never floods it."""

# mypy: allow-untyped-calls

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Protocol

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from soakd.common import clock
from soakd.common.formatting import format_duration
from soakd.daemon.execution.recorder import Recorder
from soakd.storage.event_kinds import EventKind


@dataclass(frozen=True)
class Timer:
    trigger: BaseTrigger
    first: datetime | None = None  # in place of the trigger's own first time


class Job(Protocol):
    def timer(self) -> Timer:
        """Asked again whenever the clock has jumped."""

    def tick(self) -> None: ...


class _SkipMissed(BaseTrigger):
    """After a step forward APScheduler would list every missed run, millions of them for a short interval."""

    def __init__(self, trigger: BaseTrigger) -> None:
        self._trigger = trigger

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        following: datetime | None = self._trigger.get_next_fire_time(previous_fire_time, now)
        if previous_fire_time and following and following <= now:
            following = self._trigger.get_next_fire_time(None, now + timedelta(milliseconds=1))
        return following


class Scheduler:
    """Build it inside the event loop: it runs from then on."""

    def __init__(self, clock_jumped: Callable[[], bool]) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        defaults = {"misfire_grace_time": None, "coalesce": True}
        self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults=defaults)
        self._scheduler.start()
        self._clock_jumped = clock_jumped
        self._jobs: Sequence[Job] = ()
        self._generation = 0

    def replace_all(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._generation += 1
        self._scheduler.remove_all_jobs()
        for job in jobs:
            timer = job.timer()
            first = {"next_run_time": timer.first} if timer.first else {}
            self._scheduler.add_job(self._fire, _SkipMissed(timer.trigger), (job, self._generation), **first)

    def follow_clock(self) -> None:
        if self._clock_jumped():
            self.replace_all(self._jobs)

    async def _fire(self, job: Job, generation: int) -> None:
        self.follow_clock()
        if generation == self._generation:  # else it was the jump that made the job due
            job.tick()


class ClockWatch:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._asleep_s, self._offset_s = clock.time_asleep_s(), clock.wall_offset_s()

    def jumped(self) -> bool:
        """Since it was last asked. Each jump becomes an event."""
        asleep_s, offset_s = clock.time_asleep_s(), clock.wall_offset_s()
        slept_s, stepped_s = asleep_s - self._asleep_s, offset_s - self._offset_s
        self._asleep_s, self._offset_s = asleep_s, offset_s
        if slept := slept_s > clock.JUMP_S:
            message = f"The machine slept for {format_duration(slept_s)}."
            self._recorder.event(EventKind.SUSPENDED, "host", message, seconds=slept_s)
        if stepped := abs(stepped_s) > clock.JUMP_S:
            direction = "forward" if stepped_s > 0 else "back"
            message = f"The clock was set {format_duration(abs(stepped_s))} {direction}."
            self._recorder.event(EventKind.CLOCK_STEPPED, "host", message, seconds=stepped_s)
        return slept or stepped
