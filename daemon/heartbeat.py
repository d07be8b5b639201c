"""Notices clock steps, suspends and stalls, and tells the watchdog for as long as work is moving."""

import time
from collections.abc import Callable
from datetime import UTC

import anyio
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from soakd.daemon import clock
from soakd.daemon.notify import notify, watchdog_interval_s
from soakd.daemon.tiers.courtesy import Surroundings
from soakd.daemon.units import format_duration
from soakd.exporters.metrics import LiveMetrics
from soakd.storage.event_kinds import EventKind

_BEAT_S = 2  # waking is most of what an idle daemon costs
_STALL_S = 10
_PULSE_S = 20  # a job of the scheduler's own, which shows that it still runs jobs
_MISSED_PULSES = 4


class Heartbeat:
    def __init__(self, around: Surroundings, metrics: LiveMetrics, reschedule: Callable[[], None]) -> None:
        self._around, self._metrics, self._reschedule = around, metrics, reschedule
        self._asleep_s, self._offset_s = clock.time_asleep_s(), clock.wall_offset_s()
        self._pulsed = time.monotonic()

    def schedule_on(self, scheduler: AsyncIOScheduler) -> None:
        scheduler.add_job(
            self._pulse, "interval", seconds=_PULSE_S, timezone=UTC, id="pulse", replace_existing=True
        )

    async def _pulse(self) -> None:
        self._pulsed = time.monotonic()

    def notice_jumps(self) -> bool:
        recorder = self._around.recorder
        asleep_s, offset_s = clock.time_asleep_s(), clock.wall_offset_s()
        slept_s, stepped_s = asleep_s - self._asleep_s, offset_s - self._offset_s
        self._asleep_s, self._offset_s = asleep_s, offset_s
        if slept := slept_s > clock.JUMP_S:
            recorder.event(
                EventKind.SUSPENDED,
                "host",
                f"The machine slept for {format_duration(slept_s)}.",
                seconds=slept_s,
            )
        if stepped := abs(stepped_s) > clock.JUMP_S:
            direction = "forward" if stepped_s > 0 else "back"
            message = f"The clock was set {format_duration(abs(stepped_s))} {direction}."
            recorder.event(EventKind.CLOCK_STEPPED, "host", message, seconds=stepped_s)
        if slept or stepped:
            self._reschedule()
        return slept or stepped

    async def run(self) -> None:
        recorder = self._around.recorder
        interval_s = min(_BEAT_S, (watchdog_interval_s() or float("inf")) / 4)
        while True:
            self.notice_jumps()
            if (
                not self._around.progress.stuck
                and time.monotonic() - self._pulsed < _MISSED_PULSES * _PULSE_S
            ):
                notify("WATCHDOG=1")
                self._metrics.beat(time.time(), recorder.unsaved)
            before = time.monotonic()
            await anyio.sleep(interval_s)
            if (late_s := time.monotonic() - before - interval_s) > _STALL_S:
                self._pulsed = time.monotonic()
                message = f"soakd got no time on the CPU for {format_duration(late_s)}."
                recorder.event(EventKind.STALLED, "host", message, seconds=late_s)
