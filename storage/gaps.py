"""What has not been measured lately, at its own pace, and why. It reads only the newest rows."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from soakd.common.units import DAY, HOUR, MINUTE
from soakd.storage import queries, speed
from soakd.storage.records import GRADED, HostSample, Json
from soakd.storage.schema import IS_OF_A_LANE
from soakd.storage.scope import Scope

RUN_KEY, PAUSE_KEY = "run", "pause"
WAITS_KEY = "waits"  # by tier: its `stretch`, and the `reason` for which its work is waiting
GAVE_WAY_PREFIX = "gave_way/"  # by tier: the `ts` at which it last waited for its server's owner
ANALYSIS_KEY = "analysis"  # `ts` of the last one that ended well, and `problem` if a later one did not
ANALYSIS_REASONS = ("analysis_failed", "analysis_late", "not_analysed")

_MISSED_ROUNDS = 3
# The least silence that counts: with a known reason, just after a stop, and with work that may be queueing.
_EXPLAINED_S, _STOPPED_S, _UNEXPLAINED_S = 10, MINUTE, 15 * MINUTE
_SET_ASIDE_S = 7 * DAY  # how long a schedule may give way while other calls show that its tier works
_ANALYSIS_LATE_S = 3 * HOUR
_USUAL_SAMPLING_S = 30
_RECENT_TASKS, _LATEST_TASKS = 20, 200  # of a lane, and of a tier
_SAYS_NOTHING = ("interrupted", "overlap", "suspended", "gave_way")
_SCAN_PACE = 11  # a folder is left alone for ten times as long as its scan took

_OF_A_FOLDER, _OF_A_TREE = ("folder_samples", "files, scan_s"), ("process_samples", "processes, anon_bytes")
_IS_GRADED = f"t.outcome IN {GRADED}"
_HAS_GENERATED = "error IS NULL AND (output_tokens > 0 OR ttft_s IS NOT NULL OR finish_reason IS NOT NULL)"
_IS_CACHE_HIT = (
    "EXISTS (SELECT 1 FROM workload_traits w WHERE (w.workload, w.cache_hit_arm) = (t.workload, t.arm))"
)
_OF_LANE = f"""FROM tasks t LEFT JOIN calls c ON c.task_id = t.id AND {speed.IS_FIRST_CALL}
    WHERE t.schedule = ? AND t.tier = ? AND {IS_OF_A_LANE}"""
_WHY_NOT = f"""CASE WHEN t.outcome = 'skipped' THEN t.reason WHEN t.outcome = 'error' THEN 'errors'
    WHEN c.contended THEN 'contended' WHEN c.cold THEN 'cold' WHEN NOT {speed.TIMED} THEN 'errors' END"""


@dataclass(frozen=True, kw_only=True)
class Gap:
    subject: str
    schedule: str | None = None  # on a tier
    is_whole: bool = True  # nothing else of the subject was measured either
    reason: str  # a skipped task's reason, or one that `health.gap_wording` lists
    last_ts: float | None = None  # of the last measurement
    detail: str | None = None
    task_id: int | None = None  # the newest task, if that shows the reason
    has_gateway: bool = False  # in front of its tier's server


@dataclass(frozen=True)
class _ScheduledLane:
    schedule: str
    tier: str
    interval_s: float | None  # None where only its own past tells
    is_escalation: bool = False


@dataclass(frozen=True)
class GapFinder:
    connection: sa.Connection
    scope: Scope
    now: float
    running: bool | None = None  # if unknown, as the database has it
    _states: dict[str, Json] = field(default_factory=dict, init=False)

    def measurements(self) -> list[Gap]:
        lanes = list(self._lanes())
        tiers = dict.fromkeys(lane.tier for lane in lanes)
        of_tiers = (gap for tier in tiers for gap in self._of_tier([x for x in lanes if x.tier == tier]))
        return [*of_tiers, *self._of_searches(), *self._of_samplers()]

    def with_analysis(self, newest_verdict_ts: float | None) -> list[Gap]:
        """For whoever shows stored verdicts, and not fresh ones."""
        return [*self.measurements(), *self._of_analysis(newest_verdict_ts)]

    def _of_analysis(self, newest_verdict_ts: float | None) -> list[Gap]:
        state = self._state(ANALYSIS_KEY)
        last_ts = state.get("ts") or newest_verdict_ts
        if state.get("problem"):
            return [Gap(subject="soakd", reason="analysis_failed", last_ts=last_ts, detail=state["problem"])]
        if last_ts is None:
            return [Gap(subject="soakd", reason="not_analysed")]
        if self.now - last_ts > _ANALYSIS_LATE_S:
            return [Gap(subject="soakd", reason="analysis_late", last_ts=last_ts)]
        return []

    def _state(self, key: str) -> Json:
        if key not in self._states:
            self._states[key] = queries.state(self.connection, key)
        return self._states[key]

    def _rows(self, query: str, *values: object) -> list[Any]:
        return list(self.connection.exec_driver_sql(query, values))

    def _is_stopped(self) -> bool:
        return not (self._state(RUN_KEY).get("running") if self.running is None else self.running)

    def _lanes(self) -> Iterator[_ScheduledLane]:
        if not self.scope.schedules:  # a database that no daemon wrote
            recent = "SELECT schedule, tier FROM tasks WHERE study IS NULL ORDER BY id DESC LIMIT 5000"
            for schedule, tier in self._rows(f"SELECT DISTINCT * FROM ({recent})"):
                if self.scope.has(tier):
                    yield _ScheduledLane(schedule, tier, None)
        for name, facts in self.scope.schedules.items():
            for place, tier in enumerate(facts.get("tiers", ()) if facts.get("calls_models", True) else ()):
                if place and facts.get("route") == "escalate":
                    yield _ScheduledLane(name, tier, None, is_escalation=True)
                else:
                    yield _ScheduledLane(name, tier, facts.get("every_s") or facts.get("longest_wait_s"))

    def _of_searches(self) -> Iterator[Gap]:
        """Of the schedules that only search a store, and so have no tasks."""
        newest = "SELECT ts, error FROM recalls WHERE schedule = ? {} ORDER BY rowid DESC LIMIT 1"
        for name, facts in self.scope.schedules.items():
            if facts.get("calls_models", True):
                continue
            lane = _ScheduledLane(
                name, facts["tiers"][0], facts.get("every_s") or facts.get("longest_wait_s")
            )
            waits, found = (
                self._state(WAITS_KEY).get(lane.tier, {}),
                self._rows(newest.format("AND error IS NULL"), name),
            )
            errors = [error for _, error in self._rows(newest.format(""), name) if error]
            reason, patience_s = self._why(lane, waits.get("reason"), errors, bool(found))
            pace_s = (lane.interval_s or DAY) * waits.get("stretch", 1)
            if not found or self.now - found[0][0] > max(_MISSED_ROUNDS * pace_s, patience_s):
                yield Gap(subject=name, reason=reason, last_ts=found[0][0] if found else None)

    def _of_tier(self, lanes: list[_ScheduledLane]) -> list[Gap]:
        # A tier that has work of its own need not be called on by another's failures.
        lanes = [lane for lane in lanes if not lane.is_escalation] or lanes
        controls = {name for (name,) in self._rows("SELECT workload FROM workload_traits WHERE control")}
        timing = [x for x in lanes if self.scope.schedules.get(x.schedule, {}).get("workload") in controls]
        found = [self._of_lane(lane, must_time=lane in (timing or lanes)) for lane in lanes]
        return [Gap(**gap, is_whole=all(found)) for gap in found if gap]

    def _of_lane(self, lane: _ScheduledLane, *, must_time: bool) -> Json | None:
        """Where it `must_time`, the tier has no better source of speeds, so a contended call won't do.

        Nor will a cache hit, which is so short that it slips between a neighbour's bursts.
        """
        counts = (
            f"{_IS_GRADED} AND c.contended IS NOT TRUE AND NOT {_IS_CACHE_HIT}" if must_time else _IS_GRADED
        )
        newest = "ORDER BY t.id DESC LIMIT ?"
        ends = f"SELECT t.id, t.ts + coalesce(t.duration_s, 0), t.duration_s {_OF_LANE} AND {counts} {newest}"
        measured = self._rows(ends, lane.schedule, lane.tier, 1 if lane.interval_s else _RECENT_TASKS)
        last_id, last_ts, took_s = measured[0] if measured else (0, None, None)
        if lane.is_escalation and not measured:
            return None
        waits = self._state(WAITS_KEY).get(lane.tier, {})
        if lane.interval_s:
            pace_s = max(lane.interval_s, took_s or 0) * waits.get("stretch", 1)
        else:
            spaces = (later[1] - earlier[1] for later, earlier in itertools.pairwise(measured))
            pace_s = max(max(spaces, default=DAY), DAY * lane.is_escalation)
        silence_s = None if last_ts is None else self.now - last_ts
        if silence_s is not None and silence_s <= max(_MISSED_ROUNDS * pace_s, _EXPLAINED_S):
            return None
        since = f"SELECT t.id, {_WHY_NOT} {_OF_LANE} AND t.id > ? {newest}"
        tried = [row for row in self._rows(since, lane.schedule, lane.tier, last_id, _RECENT_TASKS) if row[1]]
        gave_way_s = self.now - self._state(f"{GAVE_WAY_PREFIX}{lane.tier}").get("ts", 0)
        is_catching_up = gave_way_s < max(_UNEXPLAINED_S, pace_s)
        waiting = "giving_way" if is_catching_up else waits.get("reason")
        reason, patience_s = self._why(lane, waiting, [why for _, why in tried], bool(measured))
        if reason == "giving_way" and self._has_fresh_evidence(lane.tier, _MISSED_ROUNDS * pace_s):
            patience_s = _SET_ASIDE_S
        if silence_s is not None and silence_s <= patience_s:
            return None
        if reason == "giving_way" and waits.get("reason") == "max_busy":
            reason = "max_busy"  # which is what keeps it from catching up
        task_id = next((task_id for task_id, why in tried if why == reason), None)
        return {
            "subject": lane.tier,
            "schedule": lane.schedule,
            "reason": reason,
            "last_ts": last_ts,
            "task_id": task_id,
            "has_gateway": any(lane.tier in facts.get("tiers", ()) for facts in self.scope.gateways.values()),
        }

    def _why(
        self, lane: _ScheduledLane, waiting: str | None, tried: list[str], has_run: bool
    ) -> tuple[str, float]:
        """The reason, and how long a silence is let pass with it. `tried` has the newest first."""
        telling = [reason for reason in tried if reason not in _SAYS_NOTHING]
        if not has_run and len(telling) < _MISSED_ROUNDS and set(telling) <= {"contended", "cold"}:
            telling = []  # a first call or two often are, and need no advice
        commonest = Counter(telling[:5]).most_common(1)[0][0] if telling else None
        if self._is_stopped():
            # Just after a stop, what kept it from measuring until then is the news.
            lately = any(
                self.now - sample.ts < _STOPPED_S for sample in queries.newest(self.connection, HostSample)
            )
            return (commonest, _EXPLAINED_S) if commonest and lately else ("stopped", _STOPPED_S)
        if self._state(PAUSE_KEY).get("until", 0) > self.now:
            return "paused", _EXPLAINED_S
        if waiting == "max_busy":
            return waiting, _EXPLAINED_S
        if waiting == "giving_way" and (commonest in (None, "contended", "cold") or telling == ["errors"]):
            return waiting, _EXPLAINED_S
        if commonest:
            return commonest, _EXPLAINED_S
        return waiting or (
            "not_escalated" if lane.is_escalation else "silent" if has_run else "not_yet"
        ), _UNEXPLAINED_S

    def _has_fresh_evidence(self, tier: str, within_s: float) -> bool:
        """A task that was timed, or a generation of the owner's that finished. A busy server shows neither.

        Their very last call counts for longer, since soakd then waits for the server to be idle.
        """
        latest = (
            f"(SELECT * FROM tasks WHERE tier = ? AND study IS NULL ORDER BY id DESC LIMIT {_LATEST_TASKS})"
        )
        visit = f"""SELECT 1 FROM {latest} t LEFT JOIN calls c ON c.task_id = t.id AND {speed.IS_FIRST_CALL}
            WHERE t.ts > ? AND {_IS_GRADED} AND c.contended IS NOT TRUE LIMIT 1"""
        traffic = f"""SELECT ts + coalesce(total_s, 0), {_HAS_GENERATED} FROM traffic
            WHERE tier = ? AND ts > ? ORDER BY ts DESC LIMIT {_LATEST_TASKS}"""
        calls = self._rows(traffic, tier, self.now - within_s - HOUR)
        return bool(self._rows(visit, tier, self.now - within_s)) or any(
            finished and self.now - ended <= (within_s if place else max(within_s, _UNEXPLAINED_S))
            for place, (ended, finished) in enumerate(calls)
        )

    def _newest(self, table: str, columns: str, name: str) -> Any:
        query = f"SELECT ts, {columns} FROM {table} WHERE name = ? ORDER BY rowid DESC LIMIT 1"
        return next(iter(self._rows(query, name)), None)

    def _of_samplers(self) -> Iterator[Gap]:
        hosts = self._rows("SELECT ts, mem_available_bytes FROM host_samples ORDER BY rowid DESC LIMIT 2")
        spacing_s = hosts[0].ts - hosts[1].ts if len(hosts) == 2 else 0
        every_s = self._state(RUN_KEY).get("sampling_s") or max(spacing_s, _USUAL_SAMPLING_S)
        for host in hosts[:1]:
            yield from self._of_sample(
                "host", host.ts, every_s, "unreadable" * (host.mem_available_bytes is None)
            )
        names = self._rows("SELECT name FROM process_samples ORDER BY rowid DESC LIMIT 50")
        recent: dict[str, Json] = {name: {} for (name,) in names}
        for name, watch in (recent | self.scope.watches).items():
            # A store's process runs only while its schedule needs it.
            if not self.scope.has(name) or (name in self.scope.schedules and not watch):
                continue
            if not (sample := self._newest(*(_OF_A_FOLDER if watch.get("folder") else _OF_A_TREE), name)):
                yield Gap(subject=name, reason="stopped" if self._is_stopped() else "not_yet")
            elif watch.get("folder"):
                pace_s = max(every_s, _SCAN_PACE * (sample.scan_s or 0))
                yield from self._of_sample(name, sample.ts, pace_s, "unreadable" * (sample.files is None))
            else:
                fault = "no_process" if sample.processes == 0 else "unreadable" * (sample.anon_bytes is None)
                yield from self._of_sample(name, sample.ts, every_s, fault)

    def _of_sample(self, subject: str, ts: float, pace_s: float, fault: str) -> Iterator[Gap]:
        if self.now - ts > max(_MISSED_ROUNDS * pace_s, _STOPPED_S):
            yield Gap(subject=subject, reason="stopped" if self._is_stopped() else "silent", last_ts=ts)
        elif fault:
            yield Gap(subject=subject, reason=fault)


def paused_for_s(state: Json) -> float:
    return max(0.0, float(state.get("until", 0)) - time.time())
