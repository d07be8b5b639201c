"""The daemon's chores: fresh verdicts, pruned text, checkpoints, and word of a stretched pace."""

import json
import subprocess
import time
from functools import partial
from pathlib import Path

import anyio

from soakd.daemon.children import python_command
from soakd.daemon.chores import Guard, every
from soakd.daemon.config import Config
from soakd.daemon.ledger import RUN_KEY
from soakd.daemon.scheduling.machine import Shift
from soakd.daemon.secrets import environment_without_secrets
from soakd.daemon.slim import return_free_memory
from soakd.daemon.tiers.config import THIS_MACHINE
from soakd.daemon.tiers.courtesy import Surroundings, memory_shortage
from soakd.daemon.units import HOUR, MINUTE, format_duration, format_size
from soakd.storage.connection import WAL_LIMIT_BYTES
from soakd.storage.errors import SoakdError
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Verdict
from soakd.storage.writer import beside

PAGE_SUFFIX = ".html"
FIRST_ANALYSIS_S = 15
_ANALYSIS_LIMIT_S = 10 * MINUTE
_CHECK_EVERY_S = 10
_SAVE_METRICS_EVERY_S = 5 * MINUTE
_PRUNE_EVERY_S = 10 * MINUTE
_STRETCH_WORTH_SAYING = 1.5


class Analysis:
    """In a child, which takes NumPy's memory with it when it ends."""

    def __init__(self, database: Path, around: Surroundings) -> None:
        self._database, self._around = database, around
        self._guard = Guard(around.recorder)

    async def run(self) -> None:
        """Hourly, and more often while the run is young."""
        wait_s = float(FIRST_ANALYSIS_S)
        while True:
            await anyio.sleep(wait_s)
            await self.refresh()
            age_s = time.time() - self._around.recorder.state(RUN_KEY)["first_ts"]
            wait_s = min(max(age_s, 2 * wait_s), HOUR)

    async def refresh(self) -> None:
        around = self._around
        with self._guard:
            async with Shift("analysis", paced=False, urgent=True).turn(around.machines[THIS_MACHINE]):
                lines = [] if memory_shortage(around.host) else await self._run_child()
            await around.recorder.commit(*(Verdict(**json.loads(line)) for line in lines))

    async def _run_child(self) -> list[bytes]:
        page = beside(self._database, PAGE_SUFFIX)
        command = python_command("soakd.exporters.refresh", self._database, page)
        environment = environment_without_secrets() | {"OPENBLAS_NUM_THREADS": "1"}
        with anyio.move_on_after(_ANALYSIS_LIMIT_S):
            done = await anyio.run_process(command, env=environment, stdin=subprocess.DEVNULL, check=False)
            if not done.returncode:
                return done.stdout.splitlines()
            errors = done.stderr.decode(errors="replace").strip().splitlines()
            raise SoakdError(f"The analysis failed: {errors[-1] if errors else f'status {done.returncode}'}")
        raise SoakdError(f"The analysis was stopped after {format_duration(_ANALYSIS_LIMIT_S)}.")


class Upkeep:
    def __init__(self, config: Config, around: Surroundings) -> None:
        self._config, self._around = config, around
        self._blocked = False
        self._stretch = 1.0

    async def run(self) -> None:
        recorder = self._around.recorder
        await anyio.sleep(_CHECK_EVERY_S)
        async with anyio.create_task_group() as group:
            group.start_soon(every, _CHECK_EVERY_S, self._check, recorder)
            group.start_soon(every, _SAVE_METRICS_EVERY_S, recorder.save_metrics, recorder)
            group.start_soon(every, _PRUNE_EVERY_S, partial(recorder.maintain, self._prune), recorder)

    def _prune(self) -> None:
        self._around.recorder.writer.prune_text(self._config.max_text)
        return_free_memory()

    async def _check(self) -> None:
        self._note_stretch()
        await self._checkpoint()

    async def _checkpoint(self) -> None:
        """SQLite checkpoints by itself, so a WAL past its limit means that a reader is in the way."""
        recorder, wal = self._around.recorder, beside(self._config.database, "-wal")
        size = wal.stat().st_size if wal.exists() else 0
        blocked = size > WAL_LIMIT_BYTES and await recorder.maintain(recorder.writer.checkpoint) is False
        if blocked and not self._blocked:
            message = (
                f"A reader's open transaction blocks checkpoints. The WAL is {format_size(size)}, and grows."
            )
            recorder.event(EventKind.CHECKPOINT_BLOCKED, "soakd", message)
        self._blocked = blocked

    def _note_stretch(self) -> None:
        stretch = max(machine.pace.stretch for machine in self._around.machines.values())
        if stretch > _STRETCH_WORTH_SAYING * self._stretch:
            self._stretch = stretch
            message = f"Intervals are {stretch:.1f}× as long as the config says, to stay within max_busy."
            self._around.recorder.event(EventKind.PACE_STRETCHED, "soakd", message, factor=round(stretch, 2))
