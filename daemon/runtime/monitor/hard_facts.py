"""Problems that need no statistics. They are read from memory, so that they need no child and no disk."""

import time
from collections.abc import Iterator, Sequence

from soakd.common.units import HOUR, MIB
from soakd.daemon.config import Config
from soakd.daemon.execution.machine.host_state import HostState
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tiers.tier import Tier
from soakd.health import facts as wording
from soakd.health.tracker import Problem, evidence_key
from soakd.storage.event_kinds import EventKind
from soakd.storage.gaps import ANALYSIS_REASONS, Gap
from soakd.storage.records import Event, Record

_FULL_DISK_BYTES = 4 * MIB
_UNMEASURED_FOR_S = HOUR
# The owner's own doing, or already another incident.
_EXCUSED = (
    "paused",
    "giving_way",
    "gave_way",
    "contended",
    "budget",
    "not_yet",
    "not_escalated",
    "low_memory",
    "disk_full",
)


class HardFacts:
    def __init__(self, recorder: Recorder, host: HostState) -> None:
        self._recorder, self._host = recorder, host
        self._began: dict[str, float] = {}
        self._down_reasons: dict[str, str] = {}
        recorder.listen(self._note_outages)

    def _note_outages(self, records: Sequence[Record]) -> None:
        for event in records:
            if isinstance(event, Event) and event.kind == EventKind.TIER_DOWN and event.detail:
                self._down_reasons[event.subject] = event.detail["reason"]

    def now(self, config: Config, tiers: Sequence[Tier], gaps: Sequence[Gap]) -> list[Problem]:
        began, self._began = self._began, {}

        def since(key: str) -> float:
            return self._began.setdefault(key, began.get(key, time.time()))

        found = list(self._outages(tiers))
        if shortage := self._host.memory_shortage():
            start = since("memory")
            if "memory" in began:  # one reading may have caught a model as it loaded
                found.append(wording.low_memory(start, shortage))
        free = self._host.latest.disk_free_bytes if self._host.latest else None
        if (outage := self._recorder.outage) or (free is not None and free < _FULL_DISK_BYTES):
            cause = outage.cause if outage else None
            found.append(wording.unwritable(since("disk"), config.database, cause))
        if outage:  # what is measured meanwhile waits in memory, and the gaps are the database's
            return found
        down = {problem.subject for problem in found}
        for gap in {gap.subject: gap for gap in gaps if gap.schedule and gap.is_whole}.values():
            is_fault = gap.reason not in (*_EXCUSED, *ANALYSIS_REASONS) and gap.subject not in down
            if is_fault and time.time() - (start := since(f"gap {gap.subject}")) >= _UNMEASURED_FOR_S:
                found.append(wording.unmeasured(gap.last_ts or start, gap))
        return found

    def _outages(self, tiers: Sequence[Tier]) -> Iterator[Problem]:
        for tier in tiers:
            if (since := tier.health.down_since) is not None:
                url = None if tier.config.embedded else tier.config.base_url
                yield wording.outage(since, tier.name, url, self._down_reasons.get(tier.name))


def is_known(key: str, gaps: Sequence[Gap]) -> bool:
    """Whether the absence of a fact shows that it is over."""
    return not any(gap.is_whole and key == evidence_key(gap.subject, "coverage") for gap in gaps)
