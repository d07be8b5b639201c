"""What the daemon does when a command reaches it over the control socket."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from soakd.common.errors import SoakdError
from soakd.common.units import MINUTE
from soakd.daemon.execution.admission import Admission
from soakd.daemon.execution.machine.leases import Shift
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.runtime.control import channel as control
from soakd.daemon.runtime.current_plan import CurrentPlan
from soakd.daemon.runtime.gateways.service import Gateways
from soakd.daemon.runtime.monitor.health_monitor import HealthMonitor
from soakd.daemon.support.concurrency import task_group
from soakd.storage.records import Json

_LONGEST_LOAN_S = 15 * MINUTE
_BRIEF_WAIT_S = 1


@dataclass(frozen=True)
class ControlRequests:
    current: CurrentPlan
    admission: Admission
    recorder: Recorder
    monitor: HealthMonitor
    gateways: Gateways

    async def handle(self, request: Json, trusted: bool, tell: control.Tell) -> None:
        if request["command"] == "health":
            await tell(self.monitor.from_memory() | {"captures": self.gateways.captures.running()})
        elif request["command"] == "capture":
            await self.gateways.capture(request["gateway"], request["for_s"], tell)
        elif request["command"] == "turn":
            await self._lend_lease(request["tier"], tell)
        elif request["command"] == "trial":
            await self._run_trial(request, trusted, tell)
        elif not await self.recorder.commit(*control.decode_records(request["records"]), insist=True):
            raise SoakdError("The daemon cannot write its database just now. It will store this when it can.")

    async def _lend_lease(self, name: str, tell: control.Tell) -> None:
        """Until the command hangs up."""
        tier = self.current.tiers.in_use.get(name) if self.current.tiers else None
        shift = Shift("lent", urgent=True, paced=False)
        async with _telling_waits(shift, tell), self.admission.lent_lease(tier, shift):
            await tell({"granted": True})
            await anyio.sleep(_LONGEST_LOAN_S)

    async def _run_trial(self, request: Json, trusted: bool, tell: control.Tell) -> None:
        if not trusted:
            raise SoakdError(
                "A study can run commands and spend money: run it as the daemon's user, or sudo."
            )
        from soakd.daemon.execution.tasks.study_trial import (  # most runs never need its memory
            Trial,
            run_trial,
        )

        trial = Trial(**request["trial"])
        shift = Shift(trial.schedule, paced=False)
        with self.current.until_replaced() as scope:
            while not (tiers := self.current.tiers):
                await anyio.sleep(0.1)
            async with _telling_waits(shift, tell):
                config = self.current.plan.config
                if told := await run_trial(trial, shift, tiers, config, self.admission, self.recorder):
                    await tell(told)
        if scope.cancelled_caught:
            raise SoakdError("The daemon's config was reloaded, which ended the study.")


@asynccontextmanager
async def _telling_waits(shift: Shift, tell: control.Tell) -> AsyncIterator[None]:
    async def watch() -> None:
        seen = told = None
        while True:
            await anyio.sleep(_BRIEF_WAIT_S)
            before, seen = seen, shift.waits_for
            if seen and seen == before and seen != told:
                await tell({"waiting": (told := seen)})

    async with task_group() as group:
        group.start_soon(watch)
        yield
        group.cancel_scope.cancel()
