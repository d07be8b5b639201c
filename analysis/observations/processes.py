"""Observations of a watched tree's processes."""

from dataclasses import dataclass

from soakd.analysis.observations import Observed


@dataclass(frozen=True)
class Orphans(Observed):
    count: int
    since: float | None


@dataclass(frozen=True)
class RunningProcess:
    pid: int | None
    age_s: float
    held_bytes: float


@dataclass(frozen=True)
class Runners(Observed):
    running: tuple[RunningProcess, ...]
    all_orphaned: bool


@dataclass(frozen=True)
class OrphansLeftRunning(Observed):
    """Orphans are reported, and never ended."""


@dataclass(frozen=True)
class VramAgreement(Observed):
    disagree_since: float | None


@dataclass(frozen=True)
class VramClaim(Observed):
    claimed_bytes: float
    shown_bytes: float


@dataclass(frozen=True)
class VramFall(Observed):
    claimed_bytes: float
    fallen_bytes: float
    tps_before: float
    tps_now: float


@dataclass(frozen=True)
class StillRunning(Observed):
    absent_since: float | None
    is_lost: bool  # for longer than a restart takes, or than it is usually away


@dataclass(frozen=True)
class Restarts(Observed):
    count: int
    last_ts: float | None
    only_crashes: bool


@dataclass(frozen=True)
class RestartLoop(Observed):
    start: float
    end: float
    restarts: int
    lifetime_s: float


@dataclass(frozen=True)
class ReadTheLog(Observed):
    name: str
    is_gone: bool


@dataclass(frozen=True)
class EndOrphans(Observed):
    name: str
