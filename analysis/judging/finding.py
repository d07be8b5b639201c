"""What a rule finds: a verdict's figures, and its sentences."""

import math
from dataclasses import dataclass, field
from typing import Literal

from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.drift.verdict import Drift, State
from soakd.analysis.stats.memory.wall import Wall
from soakd.common import formatting as say
from soakd.storage.records import Event, Json, Verdict
from soakd.storage.scope import schedule_of

Cause = Literal[
    "host",
    "server",
    "workload",
    "context",
    "store",
    "reader",
    "cache",
    "agent",
    "embedder",
    "path",
    "model",
    "neighbour",
    "swap",
    "throttling",
    "heat",
    "prompt",
    "reloads",
    "queue",
]
Sign = Literal[
    "swapping",
    "slow_clock",
    "timed_on_server",  # the server's own time shows where the delay is
    "habitual",  # it has been so from the start
]
_DRIFT_DETAILS = ("slope_low", "slope_high", "since_earliest", "since_latest", "expected_by")


@dataclass(frozen=True, slots=True)
class PastEpisode:
    """A change for the worse that is over."""

    start: float
    end: float
    summary: str

    @property
    def note(self) -> str:
        return f"Earlier, and now over: {self.summary}"


@dataclass(frozen=True, slots=True, kw_only=True)
class FailureStreak:
    subject: str
    kind: str  # outage or streak
    start: float
    end: float | None  # None while it lasts
    task_id: int  # the first that failed
    summary: str
    notes: list[str]
    coincided: list[Event]


@dataclass(slots=True, kw_only=True)
class Finding:
    kind: Signal
    subject: str
    series: str | None = None
    drift: Drift
    summary: str  # follows the subject, as in "triage: first token 38% slower since 14 Jan 03:00"
    notes: list[str] = field(default_factory=list)  # sentences, without their stops
    signs: set[Sign] = field(default_factory=set)  # what the notes tell that other rules go by
    coincided: list[Event] = field(default_factory=list)  # the events that the notes name at its onset
    cause: Cause | None = None
    wall: Wall | None = None
    detail: Json = field(default_factory=dict)
    advice: str | None = None  # what to do now. `judge_history` gives some to each that is degrading
    is_confirmed: bool = False  # seen directly, or proved by a test, so an incident needs no second look
    may_be_spell: bool = False  # proved, but unexplained and still young, so it opens no incident yet
    is_alone: bool = False  # one of a tier's many lesser series, while its canary has not moved
    episodes: list[PastEpisode] = field(default_factory=list)
    control_tier: str | None = None  # for traffic: the tier whose canary uses the same server and model
    client: str | None = None  # for traffic: the agent that it is about
    # Signals of its subject, with their series, that are the same incident. The daemon may have opened it.
    joins: list[tuple[str, str | None]] = field(default_factory=list)
    is_stand_in: bool = False  # about a store that soakd brought along, and nothing of the user's

    @property
    def signal(self) -> str:
        return self.kind.name

    @property
    def title(self) -> str:
        return f"{self.subject}: {self.summary}"

    @property
    def state(self) -> State:
        return self.drift.state

    @property
    def moved(self) -> bool:
        return self.state in ("degrading", "improving")

    def note(self, *notes: str | None) -> None:
        self.notes += filter(None, notes)

    def retell(self, summary: str, *notes: str) -> None:
        """Takes back all that was said of it."""
        self.summary, self.notes, self.signs, self.coincided = summary, list(notes), set(), []

    def worded(self, advice: str, server: str | None = None) -> str:
        return advice.format(
            subject=self.subject,
            server=server or f"the server of {self.subject}",
            schedule=schedule_of(self.series),
            model=self.series or "the model",
        )

    def usual_advice(self) -> str:
        return self.worded(self.kind.advice)

    def verdict(self, ts: float) -> Verdict:
        judged, wall = self.drift, self.wall
        detail = self.detail | {name: getattr(judged, name) for name in _DRIFT_DETAILS}
        provisional = "Provisional until three days are in" if judged.provisional and self.moved else None
        return Verdict(
            ts=ts,
            subject=self.subject,
            signal=self.signal,
            series=self.series,
            state=judged.state,
            provisional=bool(judged.provisional),
            shape=judged.shape,
            since=None if judged.since is None else float(judged.since),
            change=_rounded(judged.change),
            change_low=_rounded(judged.change_low),
            change_high=_rounded(judged.change_high),
            slope_per_day=_rounded(judged.slope_per_day),
            detectable_change=_rounded(judged.detectable_change),
            baseline=_rounded(judged.baseline),
            current=_rounded(judged.current),
            samples=int(judged.samples),
            wall_earliest_ts=_rounded(wall.earliest) if wall else None,
            wall_latest_ts=_rounded(wall.latest) if wall else None,
            cause=self.cause,
            explanation=say.sentences(self.title, *self.notes, provisional),
            detail={name: _rounded(x) for name, x in detail.items() if _rounded(x) is not None} or None,
        )


def _rounded(value: float | None) -> float | None:
    """Without the digits that were never measured. JSON has no infinity."""
    if value is None or not math.isfinite(value):
        return None
    return float(round(value)) if abs(value) >= 1e5 else float(f"{value:.5g}")


def without_baseline(bad: bool, samples: int, since: float | None = None) -> Drift:
    """For what is simply seen, with no baseline to wait for."""
    state: State = "degrading" if bad else "stable"
    return Drift(state=state, samples=samples, provisional=False, since=since if bad else None)


def some_of(part: int, whole: int) -> str:
    return f"all {whole:,}" if part == whole else f"{part:,} of {whole:,}"
