"""APScheduler, set up so that lateness never drops a job and a jump in time never floods it."""

import logging
from collections.abc import Callable
from datetime import UTC

from apscheduler.schedulers.asyncio import AsyncIOScheduler


class Scheduler(AsyncIOScheduler):
    def __init__(self, before_waking: Callable[[], object]) -> None:
        super().__init__(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        self._before_waking = before_waking
        logging.getLogger("apscheduler").setLevel(logging.ERROR)

    def _process_jobs(self) -> object:
        # After a step forward it would list every missed run, millions of them for a short interval.
        self._before_waking()
        return super()._process_jobs()
