"""One tier's investigations: when one starts, whether it wants another round, and how it ends.

It does no I/O and reads no clock. All that it knows follows from stored rows, so a restart loses nothing.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace

from soakd.common.units import HOUR, MINUTE
from soakd.daemon.runtime.investigations import answers
from soakd.daemon.runtime.investigations.readings import (
    ControlReading,
    ControlSeries,
    CostAt,
    by_series,
    rounds_in,
)
from soakd.daemon.runtime.investigations.weighing import FEWEST_BEFORE, Weighed, first_outlier, weigh
from soakd.storage.event_kinds import EventKind
from soakd.storage.investigations import BASELINE, OUTLIERS, SHARES, add_change
from soakd.storage.records import Answer, Event, Investigation, Record

MOST_ROUNDS = 60  # that one burst may add
KEPT_READINGS = 600
KEPT_INVESTIGATIONS = 20
_FEWEST_ROUNDS = 6
_BASELINE_ROUNDS, _SLOW_BASELINE_ROUNDS, _BASELINE_S = 24, 12, 12 * MINUTE
_NO_BASELINE_UNDER_S = 2  # at such an interval, the long series has a verdict within minutes
_REFERENCE_ROUNDS = 100
_LATEST_ROUNDS = 10  # looked at for outliers
_LASTING_S = 11 * MINUTE  # longer than a passing neighbour, such as a build or a backup
_LASTING_INTERVALS = 50  # enough after a recorded change, where the schedule is that fast
_LONGEST_S, _LONGEST_INTERVALS = 3 * HOUR, 30
_SAME_CHANGE_S, _SAME_CHANGE_INTERVALS = 5 * MINUTE, 10  # one upgrade is noticed in several ways
_TIGHT_BOUND, _WIDEST_BOUND = 0.10, 0.30
_UNEXPLAINED = (OUTLIERS, EventKind.RESTARTED, EventKind.REBOOTED)
_RATION_S, _MOST_IN_VAIN, _MOST_BURSTS = 6 * HOUR, 3, 12


@dataclass(frozen=True, slots=True)
class Control:
    tier: str
    schedule: str
    interval_s: float
    has_bursts: bool


class Investigator:
    def __init__(
        self,
        control: Control,
        next_id: Callable[[], int],
        store: Callable[[Record], None],
        *,
        baseline_start: float = -math.inf,
        readings: Iterable[ControlReading] = (),
        past: Iterable[Investigation] = (),
    ) -> None:
        self.control, self._next_id, self._store = control, next_id, store
        self._baseline_start = baseline_start
        self._readings = deque(readings, KEPT_READINGS)
        self._past = deque(past, KEPT_INVESTIGATIONS)
        self._confirm_at = -math.inf

    @property
    def running(self) -> Investigation | None:
        return self._past[-1] if self._past and not self._past[-1].answer else None

    @property
    def rounds_left(self) -> int:
        """That the burst may still add. Those that failed count too."""
        if not (running := self.running) or not running.burst or not self.control.has_bursts:
            return 0
        spent = sum(each.investigation == running.id and not each.is_cache_hit for each in self._readings)
        return max(0, MOST_ROUNDS - spent)

    def wants_round(self, now: float) -> bool:
        """Not after a failure, until a scheduled round gets through, nor while only time can tell more."""
        if not (running := self.running) or not self.rounds_left:
            return False
        last = self._last_try()
        has_failed = last is not None and not last.costs and last.ts >= running.started_ts
        return not has_failed and not now < self._confirm_at <= now + _LASTING_S

    def read(self, reading: ControlReading) -> None:
        if not self._readings or reading.task_id > self._readings[-1].task_id:
            self._readings.append(reading)

    def rebaseline(self, ts: float) -> None:
        if ts > self._baseline_start:
            self._baseline_start = ts
            self.give_up(ts, answers.REBASELINED)

    def changed(self, event: Event) -> None:
        running = self.running
        if running and running.reason != BASELINE and self._is_part_of(running, event):
            if add_change(running, event):
                self._store(replace(running))
        elif rounds_in(self._reference(event.ts)) >= FEWEST_BEFORE:
            if running and running.reason == BASELINE:
                self._end(running, event.ts, "baseline")
            self.give_up(event.ts, answers.OVERTAKEN)
            self._start(event.kind, event.ts, event.ts, event)

    def review(self, now: float) -> None:
        """Ends the running investigation if its answer is clear, or starts one if there is cause."""
        if running := self.running:
            is_late = now - running.started_ts > max(_LONGEST_S, _LONGEST_INTERVALS * self.control.interval_s)
            if running.reason == BASELINE:
                self._review_baseline(running, now, is_late)
            else:
                self._review_change(running, now, is_late)
        elif (last := self._last_try()) and last.costs:
            if self._needs_baseline(now):
                self._start(BASELINE, now, max(self._baseline_start, self._readings[0].ts))
            elif (since := self._first_outlier()) is not None:
                self._start(OUTLIERS, now, since)

    def give_up(self, now: float, why: str) -> None:
        if running := self.running:
            self._end(running, now, "cannot_tell", why=why)

    def _is_part_of(self, running: Investigation, event: Event) -> bool:
        """A restart loop, or a fleet that changes from call to call, must not start one after another."""
        grace_s = min(_SAME_CHANGE_S, _SAME_CHANGE_INTERVALS * self.control.interval_s)
        return (
            event.ts - running.started_ts < grace_s
            or event.kind in (EventKind.RESTARTED, EventKind.FINGERPRINT_CHANGED)
            or not self._is_within_ration(event.kind, event.ts)
        )

    def _is_within_ration(self, reason: str, now: float) -> bool:
        lately = [each for each in self._past if now - each.started_ts < _RATION_S]
        in_vain = sum(
            each.reason == reason and each.answer in ("no_change", "cannot_tell") for each in lately
        )
        return in_vain < _MOST_IN_VAIN and sum(each.burst for each in lately) < _MOST_BURSTS

    def _needs_baseline(self, now: float) -> bool:
        if self.control.interval_s < _NO_BASELINE_UNDER_S:
            return False
        if any(
            each.answer != "cannot_tell" and each.started_ts >= self._baseline_start for each in self._past
        ):
            return False
        is_new = len(self._readings) < KEPT_READINGS or self._readings[0].ts < self._baseline_start
        enough = rounds_in(self._since(self._baseline_start)) >= _BASELINE_ROUNDS
        return is_new and not enough and self._is_within_ration(BASELINE, now)

    def _last_try(self) -> ControlReading | None:
        return next((reading for reading in reversed(self._readings) if not reading.is_cache_hit), None)

    def _since(self, ts: float) -> list[ControlReading]:
        return [reading for reading in self._readings if reading.ts >= ts]

    def _reference(self, before: float) -> list[ControlReading]:
        """How the tier was just before: its scheduled rounds since it last moved.

        While those are few, the burst that measured that level is added. Others may have run in a spell.
        """
        levels = [e for e in self._past if e.answer in ("worse", "better") and e.since < before]
        start = max(self._baseline_start, levels[-1].since if levels else -math.inf)
        known = {None, *(e.id for e in levels[-1:]), *(e.id for e in self._past if e.reason == BASELINE)}
        usable = [each for each in self._since(start) if each.ts < before and each.investigation in known]
        scheduled = [each for each in usable if each.investigation is None]
        return scheduled if rounds_in(scheduled) >= 2 * _BASELINE_ROUNDS else usable

    def _tracks_before(self, ts: float) -> dict[ControlSeries, list[CostAt]]:
        tracks = by_series(self._reference(ts)).items()
        return {
            track: points[-_REFERENCE_ROUNDS:] for track, points in tracks if len(points) >= FEWEST_BEFORE
        }

    def _first_outlier(self) -> float | None:
        answered = self._past[-1].ended_ts if self._past else None
        fresh = self._since(max(self._baseline_start, answered or -math.inf))
        if not (rounds := [each.ts for each in fresh if each.is_round][-_LATEST_ROUNDS:]):
            return None
        before, latest = self._tracks_before(rounds[0]), by_series(self._since(rounds[0]))
        onsets = (first_outlier(track, before[track], latest[track]) for track in before.keys() & latest)
        return min((ts for ts in onsets if ts is not None), default=None)

    def _start(self, reason: str, now: float, since: float, event: Event | None = None) -> None:
        started = Investigation(
            id=self._next_id(),
            started_ts=now,
            tier=self.control.tier,
            schedule=self.control.schedule,
            reason=str(reason),
            since=since,
            burst=self.control.has_bursts and self._is_within_ration(reason, now),
            detail={},
        )
        if event:
            add_change(started, event)
        self._past.append(started)
        self._confirm_at = -math.inf
        self._store(replace(started))

    def _review_baseline(self, running: Investigation, now: float, is_late: bool) -> None:
        tracks = by_series(self._since(running.since)).items()
        timed = max((len(points) for track, points in tracks if track.signal not in SHARES), default=0)
        is_over = is_late or (running.burst and not self.rounds_left)
        is_slow = is_over or now - running.started_ts >= _BASELINE_S
        if timed >= (_SLOW_BASELINE_ROUNDS if is_slow else _BASELINE_ROUNDS):
            self._end(running, now, "baseline")
        elif is_over:
            self.give_up(now, answers.TOO_FEW)

    def _review_change(self, running: Investigation, now: float, is_late: bool) -> None:
        readings = self._since(running.started_ts)
        rounds, weighed = rounds_in(readings), self._weigh(running, by_series(readings))
        waits = [each.confirm_at for each in weighed if each.confirm_at]
        self._confirm_at = min(waits, default=-math.inf)
        # The scheduled rounds alone can finish a confirmation.
        is_over = is_late or (rounds >= MOST_ROUNDS and not waits)
        moved = {each.contrast.moved for each in weighed}
        speeds = [e for e in weighed if e.contrast.signal not in SHARES and not e.contrast.is_cache_hit]
        bound = max((math.inf if each.bound is None else each.bound for each in speeds), default=math.inf)
        has_shifted = any(each.has_shifted for each in speeds)
        is_cleared = bool(weighed) and all(each.is_cleared for each in weighed)
        if rounds < _FEWEST_ROUNDS:
            if is_over:
                self.give_up(now, answers.TOO_FEW)
        elif "worse" in moved:
            self._end(running, now, "worse", weighed)
        elif is_cleared and "better" in moved:
            self._end(running, now, "better", weighed)
        elif is_cleared and bound <= (_WIDEST_BOUND if is_over and not has_shifted else _TIGHT_BOUND):
            running.bound = max(1, math.ceil(100 * bound)) / 100
            self._end(running, now, "no_change", weighed)
        elif is_over:
            why = answers.TOO_SLIGHT if has_shifted else answers.TOO_NOISY if speeds else answers.TOO_FEW
            self._end(running, now, "cannot_tell", weighed, why)

    def _weigh(self, running: Investigation, after: dict[ControlSeries, list[CostAt]]) -> list[Weighed]:
        is_explained = running.reason not in _UNEXPLAINED
        lasting_s = (
            min(_LASTING_S, _LASTING_INTERVALS * self.control.interval_s) if is_explained else _LASTING_S
        )
        since = running.since if running.since < running.started_ts else math.inf
        return [
            weigh(track, before, after[track], is_explained=is_explained, since=since, lasting_s=lasting_s)
            for track, before in self._tracks_before(running.since).items()
            if track in after
        ]

    def _end(
        self,
        running: Investigation,
        now: float,
        answer: Answer,
        weighed: Iterable[Weighed] = (),
        why: str = "",
    ) -> None:
        running.rounds = rounds_in(self._since(running.since if answer == "baseline" else running.started_ts))
        running.detail = running.detail | {"contrasts": [asdict(each.contrast) for each in weighed]}
        for record in concluded(running, now, answer, why):
            self._store(record)


def concluded(investigation: Investigation, now: float, answer: Answer, why: str = "") -> list[Record]:
    """Gives it its answer, and returns what to store."""
    investigation.ended_ts, investigation.answer = now, answer
    investigation.explanation = message = answers.sentence(investigation, why)
    detail = {"investigation": investigation.id, "answer": answer}
    told = Event(
        ts=now, kind=EventKind.INVESTIGATED, subject=investigation.tier, message=message, detail=detail
    )
    return [replace(investigation), told]
