"""Keeps a fingerprint of each tier that has a control."""

from soakd.daemon.config.plan import Plan
from soakd.daemon.execution.admission import Admission
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tasks.fingerprint import Fingerprinter
from soakd.daemon.execution.tiers.pool import TierPool
from soakd.daemon.providers.table import APIS
from soakd.daemon.runtime.periodic import ErrorGuard
from soakd.daemon.support.concurrency import task_group


async def keep_fingerprints(plan: Plan, tiers: TierPool, admission: Admission, recorder: Recorder) -> None:
    intervals: dict[str, float] = {}
    for name, schedule in plan.config.schedules.items():
        for tier in schedule.tiers if plan.workloads[name].traits.control else ():
            intervals[tier] = min(schedule.interval_s, intervals.get(tier, schedule.interval_s))
    async with task_group() as group:
        for name, interval_s in intervals.items():
            if APIS[plan.config.tiers[name].api].has_logprobs:
                fingerprinter = Fingerprinter(tiers.tier(name), interval_s, admission, recorder)
                group.start_soon(_keep, fingerprinter, ErrorGuard(recorder, name))


async def _keep(fingerprinter: Fingerprinter, guard: ErrorGuard) -> None:
    while True:
        with guard:
            await fingerprinter.after_next_call()
