"""Runs the analysis now and then, in a child that takes NumPy's memory with it when it ends."""

import json
import subprocess
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import anyio

from soakd.common.errors import SoakdError
from soakd.common.formatting import format_duration
from soakd.common.terminal import one_line
from soakd.common.units import HOUR, MINUTE
from soakd.daemon.execution.machine.host_state import HostState
from soakd.daemon.execution.machine.leases import Machine, lease_for_a_child
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.runtime.monitor.tripwire import Tripwire
from soakd.daemon.runtime.periodic import ErrorGuard
from soakd.daemon.support.children import python_command
from soakd.daemon.support.secrets import environment_without_secrets
from soakd.health.state import Assessment
from soakd.health.tracker import Problem
from soakd.storage.event_kinds import EventKind
from soakd.storage.gaps import ANALYSIS_KEY, RUN_KEY
from soakd.storage.records import Decision, Event, ProcessSample, Record, State, Traffic, Verdict
from soakd.storage.tier_advice import WorkAdvice, tasks_advice_record

FIRST_ANALYSIS_S = 15
LONGEST_TURN_S, _ANALYSIS_LIMIT_S = MINUTE, 10 * MINUTE
_RETRY_S = 5 * MINUTE
# Requests in a row wait ever longer, so that a restart loop cannot keep the analysis running.
_FIRST_DELAY_S, _LONGEST_DELAY_S = 5, 10 * MINUTE
_WORTH_A_LOOK = (
    EventKind.RESTARTED,
    EventKind.SERVED_MODEL_CHANGED,
    EventKind.GPU_SHARE_CHANGED,
    EventKind.OOM_KILL,
    EventKind.TIER_DOWN,
    EventKind.TIER_UP,
    EventKind.CONFIG_CHANGED,
)


class AnalysisJob:
    def __init__(
        self,
        database: Path,
        recorder: Recorder,
        machine: Machine,
        host: HostState,
        deliver: Callable[[Assessment], Awaitable[None]],
    ) -> None:
        self._database, self._recorder, self._machine, self._host = database, recorder, machine, host
        self._deliver = deliver
        self._guard = ErrorGuard(recorder)
        self._requested = anyio.Event()
        self._running_trees: set[str] = set()
        self._tripwire = Tripwire()
        recorder.listen(self._notice)

    def request(self) -> None:
        """Something has happened that should not wait for the hour."""
        self._requested.set()

    def _notice(self, records: Sequence[Record]) -> None:
        for record in records:
            is_worth_a_look = isinstance(record, Event) and record.kind in _WORTH_A_LOOK
            is_worth_a_look |= isinstance(record, Traffic) and self._tripwire.is_tripped_by(record)
            if is_worth_a_look or isinstance(record, Decision):
                self.request()
            elif isinstance(record, ProcessSample) and record.processes:
                self._running_trees.add(record.name)
            elif isinstance(record, ProcessSample) and record.name in self._running_trees:
                self._running_trees.remove(record.name)
                self.request()

    async def run(self) -> None:
        """Hourly, and more often while the run is young or something has happened."""
        wait_s = float(FIRST_ANALYSIS_S)
        await anyio.sleep(wait_s)
        delay_s = float(_FIRST_DELAY_S)
        while True:
            was_requested, self._requested = self._requested.is_set(), anyio.Event()
            is_done = await self.refresh()
            age_s = time.time() - self._recorder.state(RUN_KEY)["first_ts"]
            wait_s = min(max(age_s, 2 * wait_s), HOUR)
            # What was asked about takes a few more samples to show, so a second look follows.
            with anyio.move_on_after(
                wait_s if is_done and not was_requested else min(wait_s, _RETRY_S)
            ) as scope:
                await self._requested.wait()
                await anyio.sleep(delay_s)
            is_quiet = scope.cancelled_caught and not was_requested
            delay_s = _FIRST_DELAY_S if is_quiet else min(2 * delay_s, _LONGEST_DELAY_S)

    async def refresh(self) -> bool:
        """Whether it ended well."""
        if shortage := self._host.memory_shortage():
            self._note_problem(f"It is skipped for lack of memory. {shortage}")
            return False
        with self._guard:
            try:
                async with lease_for_a_child("analysis", self._machine, LONGEST_TURN_S):
                    assessment = await self._run_child()
            except Exception as error:
                self._note_problem(one_line(str(error), 300))
                raise
            self._recorder.add(State(key=ANALYSIS_KEY, value={"ts": assessment.ts}))
            self._recorder.add(tasks_advice_record(assessment.advice))
            await self._deliver(assessment)
            return True
        return False

    def _note_problem(self, problem: str) -> None:
        self._recorder.add(
            State(key=ANALYSIS_KEY, value=self._recorder.state(ANALYSIS_KEY) | {"problem": problem})
        )

    async def _run_child(self) -> Assessment:
        command = python_command("soakd.daemon.runtime.monitor.analysis_child", self._database)
        environment = environment_without_secrets() | {"OPENBLAS_NUM_THREADS": "1"}
        with anyio.move_on_after(_ANALYSIS_LIMIT_S):
            done = await anyio.run_process(command, env=environment, stdin=subprocess.DEVNULL, check=False)
            if not done.returncode:
                found = json.loads(done.stdout)
                found["verdicts"] = [Verdict(**verdict) for verdict in found["verdicts"]]
                found["problems"] = [Problem(**problem) for problem in found["problems"]]
                found["advice"] = [WorkAdvice(**advice) for advice in found["advice"]]
                return Assessment(**found)
            errors = done.stderr.decode(errors="replace").strip().splitlines()
            raise SoakdError(f"The analysis failed: {errors[-1] if errors else f'status {done.returncode}'}")
        raise SoakdError(f"The analysis was stopped after {format_duration(_ANALYSIS_LIMIT_S)}.")
