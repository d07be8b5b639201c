"""APScheduler, set up so that lateness never drops a job and a jump in time never floods it."""
# mypy: allow-untyped-calls

import logging
from collections.abc import Callable, Iterable
from datetime import UTC
from typing import Protocol

from apscheduler.schedulers.asyncio import AsyncIOScheduler


class Timed(Protocol):
    def schedule_on(self, scheduler: AsyncIOScheduler) -> None: ...


class Scheduler(AsyncIOScheduler):
    """Build it inside the event loop: it runs from then on."""

    def __init__(self, before_waking: Callable[[], object]) -> None:
        super().__init__(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        self._before_waking = before_waking
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self.start()

    def replace_all(self, parts: Iterable[Timed]) -> None:
        self.remove_all_jobs()
        for part in parts:
            part.schedule_on(self)

    def _process_jobs(self) -> object:
        # After a step forward it would list every missed run, millions of them for a short interval.
        self._before_waking()
        return super()._process_jobs()
