"""The daemon's chores: fresh verdicts, pruned text, checkpoints, and word of a stretched pace."""

import json
import subprocess
import time
from functools import partial

import anyio

from soakd.daemon.children import python_command
from soakd.daemon.config import Config
from soakd.daemon.ledger import RUN_KEY
from soakd.daemon.sampling import every
from soakd.daemon.scheduling.machine import Shift
from soakd.daemon.secrets import environment_without_secrets
from soakd.daemon.terminal import one_line
from soakd.daemon.tiers.config import THIS_MACHINE
from soakd.daemon.tiers.courtesy import Surroundings, memory_shortage
from soakd.daemon.units import HOUR, MINUTE, format_size
from soakd.exporters.metrics import LiveMetrics
from soakd.storage.connection import WAL_LIMIT_BYTES
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Verdict
from soakd.storage.writer import beside

PAGE_SUFFIX = ".html"
FIRST_ANALYSIS_S = 15
_ANALYSIS_LIMIT_S = 10 * MINUTE
_CHORES_EVERY_S = 10
_CHORES_PER_SNAPSHOT, _CHORES_PER_PRUNE = 30, 60
_STRETCH_WORTH_SAYING = 1.5


class Upkeep:
    def __init__(self, config: Config, around: Surroundings, metrics: LiveMetrics) -> None:
        self._config, self._around, self._metrics = config, around, metrics
        self._chores = 0
        self._blocked = False
        self._stretch = 1.0
        self._analysis_failure = ""

    async def run(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(every, 1, self._around.recorder.commit)
            group.start_soon(every, _CHORES_EVERY_S, self._do_chores)
            await anyio.sleep(FIRST_ANALYSIS_S)
            while True:
                await self.analyse()
                age_s = time.time() - self._around.recorder.state(RUN_KEY)["first_ts"]
                await anyio.sleep(min(max(age_s / 2, FIRST_ANALYSIS_S), HOUR))

    async def analyse(self) -> None:
        """In a child, which takes NumPy's memory with it when it ends."""
        database, around = self._config.database, self._around
        command = python_command("soakd.exporters.refresh", database, beside(database, PAGE_SUFFIX))
        environment = environment_without_secrets() | {"OPENBLAS_NUM_THREADS": "1"}
        async with Shift("analysis", paced=False, urgent=True).turn(around.machines[THIS_MACHINE]):
            if memory_shortage(around.host):
                return
            try:
                with anyio.fail_after(_ANALYSIS_LIMIT_S):
                    done = await anyio.run_process(command, env=environment, stdin=subprocess.DEVNULL)
            except (subprocess.CalledProcessError, OSError) as error:
                errors = getattr(error, "stderr", b"").decode(errors="replace").strip().splitlines()
                self._report_failure(errors[-1] if errors else repr(error))
                return
        await around.recorder.commit(*(Verdict(**json.loads(line)) for line in done.stdout.splitlines()))

    def _report_failure(self, cause: str) -> None:
        if cause != self._analysis_failure:
            self._around.recorder.event(
                EventKind.INTERNAL_ERROR, "soakd", f"The analysis failed: {one_line(cause)}"
            )
        self._analysis_failure = cause

    async def _do_chores(self) -> None:
        recorder = self._around.recorder
        self._chores += 1
        await self._checkpoint()
        self._note_stretch()
        if self._chores % _CHORES_PER_SNAPSHOT == 0 and (
            snapshot := await recorder.maintain(self._metrics.snapshot)
        ):
            recorder.add(snapshot)
        if self._chores % _CHORES_PER_PRUNE == 2:
            await recorder.maintain(partial(recorder.writer.prune_text, self._config.max_text))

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
