"""Hands trials to the daemon, and reads back what they measured."""

import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.daemon.execution.tasks.study_trial import Trial, scratch_folder
from soakd.daemon.runtime.control import channel as control
from soakd.storage.connection import reading
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Event, Json, Record
from soakd.storage.studies import Observation, observations

WARM_UP = "warm-up"  # an arm, so that no other pays for loading the model
NOT_STARTED = ("interrupted", "suspended", "budget", "no_credit", "low_memory", "would_evict")  # reasons
GIVE_UP_AFTER = 3  # trials in a row that did not count


class TrialLog:
    """Use it while a daemon listens."""

    def __init__(
        self, database: Path, study: str, run: str, for_s: float, *, is_strict: bool = False
    ) -> None:
        """With `is_strict`, only the timings of calls that count toward speed are kept."""
        self.rows: list[Observation] = []
        self.told: Json = {}  # by the daemon, of the last trial
        self._database, self._study, self._run, self._is_strict = database, study, run, is_strict
        self.limit_to(for_s)

    def limit_to(self, for_s: float) -> None:
        self._ends = time.monotonic() + for_s

    def left_s(self) -> float:
        return self._ends - time.monotonic()

    def send(self, trial: Trial) -> None:
        """Raises `TimeoutError` when the time has run out."""
        if (left_s := self.left_s()) <= 0:
            raise TimeoutError
        if not (connection := control.connect(self._database)):
            raise SoakdError("The daemon has stopped.")
        connection.settimeout(left_s if left_s < math.inf else None)  # hanging up cancels the trial
        # A daemon that was started before an upgrade knows only the older fields.
        fields = {key: value for key, value in asdict(trial).items() if value is not None}
        *_, self.told = {}, *control.exchange(connection, {"command": "trial", "trial": fields})

    def read_new(self) -> list[Observation]:
        after = self.rows[-1].task_id if self.rows else 0
        with reading(self._database) as connection:
            rows = observations(connection, self._study, self._run, after, is_strict=self._is_strict)
        self.rows += rows
        return rows

    def note(self, message: str, records: Sequence[Record] = ()) -> None:
        note = Event(
            ts=time.time(), kind=EventKind.NOTE, subject="soakd", message=message, detail={"run": self._run}
        )
        control.submit(self._database, [note, *records])

    def clear_scratch(self) -> None:
        shutil.rmtree(scratch_folder(self._database, self._study), ignore_errors=True)


def last_reason(rows: Sequence[Observation]) -> str:
    return f" ({rows[-1].reason}: see `soakd trace {rows[-1].task_id}`)" if rows else ""
