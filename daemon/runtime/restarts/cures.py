"""Which incidents a restart can cure, whether one holds right now, and whether a restart did cure it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from soakd.common.units import DAY, HOUR
from soakd.health.state import HealthNow
from soakd.health.tracker import FACT, active, evidence_key
from soakd.storage import restarts
from soakd.storage.connection import Connection
from soakd.storage.gaps import ANALYSIS_REASONS
from soakd.storage.records import Call, Incident, Restart, RestartReason

NEAR_WALL_S, WALL_AT_HAND_S = DAY, HOUR
MISSED_DEADLINES = 2
IDLE_CORES = 0.02  # an idle server's timers use less
_LONGEST_REFUSAL_S = 5
_WORN = 1.15  # times as slow as when it was fresh
_HELPED_SPEED, _HELPED_HOLDING = 1.1, 0.9


@dataclass(frozen=True)
class Ailment:
    incident: Incident
    reason: RestartReason
    measure: str
    tier: str | None = None
    is_urgent: bool = False  # it does not wait for the owner


def ailments(health: HealthNow, watch: str, tiers: Sequence[str], now: float) -> Iterator[Ailment]:
    """Going by the incidents alone. A verdict counts only while its subject is being measured."""
    unknown = {gap.subject for gap in health.gaps if gap.is_whole}
    is_judged = not any(gap.reason in ANALYSIS_REASONS for gap in health.gaps)
    for incident in health.open:
        signs = {tuple(key.split("/")[:2]) for key in active(incident)}
        for tier in tiers:
            if evidence_key(tier, "availability") in active(incident, FACT):
                yield Ailment(incident, "hang", "finished_ratio", tier, is_urgent=True)
            if is_judged and tier not in unknown and (tier, "streak") in signs:
                yield Ailment(incident, "garbage", "pass_ratio", tier)
            if is_judged and tier not in unknown and (tier, "uptime") in signs:
                yield from (Ailment(incident, "uptime", each, tier) for each in ("ttft_s", "decode_tps"))
        # Once memory is short the analysis is skipped, and its last word on the leak stands.
        is_short = evidence_key("host", "low_memory") in active(incident, FACT)
        left_s = 0 if is_short else None if incident.wall_ts is None else incident.wall_ts - now
        if left_s is not None and left_s < NEAR_WALL_S and watch not in unknown and (is_judged or is_short):
            for measure, (signal, _) in restarts.HOLDINGS.items():
                if (watch, signal) in signs:
                    yield Ailment(incident, "wall", measure, next(iter(tiers), None), left_s < WALL_AT_HAND_S)


def present_figure(connection: Connection, ailment: Ailment, watch: str, judged_ts: float) -> float | None:
    """None unless the server has the ailment now: an incident outlasts the restart that relieves it."""
    started, measure = restarts.last_start(connection, watch), ailment.measure
    if ailment.reason == "wall":
        return restarts.holding(connection, measure, watch, started) if judged_ts > started else None
    assert ailment.tier
    if ailment.reason == "hang":
        return 0 if _is_silent(connection, ailment.tier, started) else None
    now = restarts.of_tasks(connection, measure, ailment.tier, started, latest=True)
    if ailment.reason == "garbage":
        return now if now == 0 else None
    fresh = restarts.of_tasks(connection, measure, ailment.tier, started, latest=False)
    return now if now and fresh and _times_slower(measure, now, fresh) >= _WORN else None


def _is_silent(connection: Connection, tier: str, started: float) -> bool:
    """It missed two deadlines in a row, did no work meanwhile, and gave tokens to nobody."""
    missed = restarts.latest_calls(connection, tier, started, MISSED_DEADLINES)
    if len(missed) < MISSED_DEADLINES or not all(_shows_no_work(*each) for each in missed):
        return False
    earliest, _ = missed[-1]
    return not restarts.has_served_its_owner(connection, tier, earliest.ts)


def _shows_no_work(call: Call, task_s: float | None) -> bool:
    waited_s = call.total_s or task_s or 0  # a call that was never sent has only its task's
    is_idle = (call.server_cpu_s or 0) <= IDLE_CORES * waited_s
    # A frozen server's queue of connections soon fills, and connecting then times out. A dead one refuses.
    is_frozen = call.server_cpu_s is not None and waited_s > _LONGEST_REFUSAL_S
    has_missed = call.error == "timeout" or (call.error == "unreachable" and is_frozen)
    return has_missed and call.ttft_s is None and is_idle


def _times_slower(measure: str, figure: float, other: float) -> float:
    return figure / other if measure == "ttft_s" else other / figure


def figure_after(connection: Connection, restart: Restart, up_ts: float) -> float | None:
    """Memory is read once tasks have run, so that the model is loaded again."""
    if restart.measure not in restarts.HOLDINGS:
        assert restart.tier
        return restarts.of_tasks(connection, restart.measure, restart.tier, up_ts, latest=False)
    since = restarts.first_answer_ts(connection, restart.tier, up_ts) if restart.tier else up_ts
    return None if since is None else restarts.holding(connection, restart.measure, restart.watch, since)


def has_helped(measure: str, before: float, after: float) -> bool:
    if measure in restarts.HOLDINGS:
        return after <= _HELPED_HOLDING * before
    if measure in ("ttft_s", "decode_tps"):
        return _times_slower(measure, before, after) >= _HELPED_SPEED
    return after > 0.5
