"""Prunes old text and traffic, checkpoints, saves the metrics, and says when the pace is stretched."""

from functools import partial

import anyio

from soakd.common.formatting import format_size
from soakd.common.units import MINUTE
from soakd.daemon.config import Config
from soakd.daemon.execution.machine.leases import Machines
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.runtime.periodic import every
from soakd.daemon.support.memory_use import return_free_memory
from soakd.storage.connection import WAL_LIMIT_BYTES
from soakd.storage.event_kinds import EventKind
from soakd.storage.files import beside
from soakd.storage.writer import Writer

_FIRST_AFTER_S, _CHECK_EVERY_S = 10, MINUTE
_SAVE_METRICS_EVERY_S = 5 * MINUTE
_PRUNE_EVERY_S = 10 * MINUTE
_STRETCH_WORTH_SAYING = 1.5


class Maintenance:
    def __init__(self, config: Config, recorder: Recorder, machines: Machines) -> None:
        self._config, self._recorder, self._machines = config, recorder, machines
        self._blocked = False
        self._stretch = 1.0

    async def run(self) -> None:
        recorder = self._recorder
        await anyio.sleep(_FIRST_AFTER_S)
        async with anyio.create_task_group() as group:
            group.start_soon(every, _CHECK_EVERY_S, self._check, recorder)
            group.start_soon(every, _SAVE_METRICS_EVERY_S, recorder.save_metrics, recorder)
            group.start_soon(every, _PRUNE_EVERY_S, partial(recorder.maintain, self._prune), recorder)

    def _prune(self, writer: Writer) -> None:
        writer.prune_text(self._config.max_text)
        if not self._recorder.is_counting_history:  # which would miss the rows that move, or count them twice
            writer.age_traffic()
        return_free_memory()

    async def _check(self) -> None:
        self._note_stretch()
        await self._checkpoint()

    async def _checkpoint(self) -> None:
        """SQLite checkpoints by itself, so a WAL past its limit means that a reader is in the way."""
        recorder, wal = self._recorder, beside(self._config.database, "-wal")
        size = wal.stat().st_size if wal.exists() else 0
        is_due = size > WAL_LIMIT_BYTES or self._blocked
        blocked = is_due and await recorder.maintain(Writer.checkpoint) is False
        if blocked and not self._blocked:
            message = (
                f"A reader's open transaction blocks checkpoints. The WAL is {format_size(size)}, and grows."
            )
            recorder.event(EventKind.CHECKPOINT_BLOCKED, "soakd", message)
        self._blocked = blocked

    def _note_stretch(self) -> None:
        stretch = max(machine.pace.stretch for machine in self._machines.values())
        if stretch > _STRETCH_WORTH_SAYING * self._stretch:
            self._stretch = stretch
            message = f"Intervals are {stretch:.1f}× as long as the config says, to stay within max_busy."
            self._recorder.event(EventKind.PACE_STRETCHED, "soakd", message, factor=round(stretch, 2))
