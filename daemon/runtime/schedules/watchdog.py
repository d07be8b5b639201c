"""Tells systemd's watchdog that work is moving, for as long as it is, and notices stalls."""

import time
from datetime import UTC

import anyio
from apscheduler.triggers.interval import IntervalTrigger

from soakd.common.formatting import format_duration
from soakd.daemon.execution.machine.leases import Progress
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.runtime.schedules.scheduler import Scheduler, Timer
from soakd.daemon.support.systemd import notify, watchdog_interval_s
from soakd.exporters.metrics import LiveMetrics
from soakd.storage.event_kinds import EventKind

_BEAT_S = 5  # waking is most of what an idle daemon costs
_STALL_S = 10
_TICK_S = 20  # it is also a job of the scheduler's, which shows that the scheduler still runs jobs
_MISSED_TICKS = 4


class Watchdog:
    def __init__(
        self, scheduler: Scheduler, progress: Progress, recorder: Recorder, metrics: LiveMetrics
    ) -> None:
        self._scheduler, self._progress, self._recorder, self._metrics = (
            scheduler,
            progress,
            recorder,
            metrics,
        )
        self._ticked = time.monotonic()

    def timer(self) -> Timer:
        return Timer(IntervalTrigger(seconds=_TICK_S, timezone=UTC))

    def tick(self) -> None:
        self._ticked = time.monotonic()

    def is_moving(self) -> bool:
        return not self._progress.stuck and time.monotonic() - self._ticked < _MISSED_TICKS * _TICK_S

    async def run(self) -> None:
        interval_s = min(_BEAT_S, (watchdog_interval_s() or float("inf")) / 4)
        while True:
            self._scheduler.follow_clock()
            if self.is_moving():
                notify("WATCHDOG=1")
                self._metrics.beat(time.time(), self._recorder.unsaved)
            before = time.monotonic()
            await anyio.sleep(interval_s)
            if (late_s := time.monotonic() - before - interval_s) > _STALL_S:
                self.tick()
                message = f"soakd got no time on the CPU for {format_duration(late_s)}."
                self._recorder.event(EventKind.STALLED, "host", message, seconds=late_s)
