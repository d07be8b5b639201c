"""The owner's decisions, held in memory, so that a mute holds while the database cannot be read."""

import time
from collections.abc import Sequence
from pathlib import Path

from soakd.daemon.execution.recorder import Recorder
from soakd.health.caveats import muted_until
from soakd.storage import queries
from soakd.storage.connection import reading
from soakd.storage.records import Decision, Record


class Decisions:
    def __init__(self, database: Path, recorder: Recorder) -> None:
        with reading(database) as connection:
            self.all = list(queries.read(connection, Decision))
        recorder.listen(self._notice)

    def _notice(self, records: Sequence[Record]) -> None:
        self.all += [record for record in records if isinstance(record, Decision)]

    @property
    def muted(self) -> set[str]:
        return set(muted_until(self.all, time.time()))
