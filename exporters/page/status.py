"""What the page opens with. The range narrows its lists and totals, and never moves a baseline."""

from dataclasses import asdict, replace
from datetime import timedelta

from tzlocal import get_localzone_name

from soakd.common.formatting import local
from soakd.exporters.page.exchange import BadPageRequest
from soakd.exporters.page.query import TimeRange
from soakd.health import restart_wording
from soakd.health.agent_figures import AgentNow, Agents
from soakd.health.first_days import is_young
from soakd.health.snapshot import Snapshot, TierNow, under_way
from soakd.health.state import CLEAR, INCIDENT, HealthNow, ending, incident_state, next_step
from soakd.health.tracker import evidence_key
from soakd.storage import queries
from soakd.storage.connection import Connection
from soakd.storage.event_kinds import EventKind
from soakd.storage.listings import WorkTotals, first_ts, work_totals
from soakd.storage.records import OUTCOMES, Event, Incident, Json, Restart

_MOST_PAST = 50


def status(connection: Connection, now: Snapshot, span: TimeRange) -> Json:
    health, totals = now.health, work_totals(connection, span.since, span.until)
    past = [
        each
        for each in reversed(health.past)
        if (each.closed_ts or 0) >= span.since and (each.since or each.opened_ts) <= span.until
    ]
    return {
        "headline": health.headline,
        "state": {CLEAR: "clear", INCIDENT: "incident"}.get(health.exit_status, "unknown"),
        "simulated": now.simulated,
        "now_ts": now.ts,
        "began_ts": (began_ts := first_ts(connection)),
        "is_young": is_young(began_ts, now.ts),
        "zone": _zone(),
        "utc_offset_s": (local(now.ts).utcoffset() or timedelta()).total_seconds(),
        "last_measured_ts": now.last_measured_ts,
        "last_sampled_ts": now.host and now.host.ts,
        "has_traffic": bool(now.traffic),
        "gateways": [each.gateway for each in now.gateways],
        "arrivals": [each.text for each in now.arrivals],
        "next_step": now.next_step,
        "agents": _agents(now.agents),
        "suggestions": [asdict(each) for each in now.suggestions],
        "range": asdict(span),
        "incident_records": [_record(each) for each in (*health.open, *past[:_MOST_PAST])],
        "unknown": [asdict(gap) for gap in health.gaps],
        "warnings": [
            *(f"Unknown: {text}" for text in health.unknowns),
            *(f"Not yet confirmed: {v.explanation.partition('. ')[0]}." for v in health.suspected[:3]),
            *under_way(now.investigations),
            *replace(now.caveats, config_refused_ts=None).lines,
        ],
        **asdict(now.caveats),
        "refusal": now.caveats.refusal,
        "tiers": [_tier(tier, health, totals) for tier in sorted(now.tiers, key=lambda each: each.tier)],
        "work": [asdict(row) for row in totals],
    }


def _zone() -> str | None:
    """The times in soakd's sentences are in it."""
    try:
        return get_localzone_name()
    except (LookupError, ValueError):
        return None


def _agents(agents: Agents) -> Json:
    def shown(agent: AgentNow) -> Json:
        return asdict(agent) | {"name": agent.name}

    return asdict(agents) | {
        "each": list(map(shown, agents.each)),
        "total": agents.total and shown(agents.total),
    }


def _record(incident: Incident) -> Json:
    record = asdict(incident) | {"state": incident_state(incident)}
    if incident.closed_ts is not None:
        return record | {"ending": ending(incident)}
    return record | {"ending": None, "next_step": next_step(incident)}


def _tier(tier: TierNow, health: HealthNow, totals: list[WorkTotals]) -> Json:
    own = [row.outcomes for row in totals if row.tier == tier.tier]
    return {
        "tier": tier.tier,
        "model": tier.model,
        "state": health.state_of(tier.tier),
        "last_ts": tier.last_ts,
        "ttft_s": tier.ttft_s.present,
        "baseline_ttft_s": tier.ttft_s.baseline,
        "decode_tps": tier.decode_tps.present,
        "baseline_decode_tps": tier.decode_tps.baseline,
        "outcomes": {outcome: sum(each[outcome] for each in own) for outcome in OUTCOMES},
    }


def incident(connection: Connection, health: HealthNow, number: int) -> Json:
    """With the verdicts that it rests on, and the restarts that were tried."""
    found = find_incident(health, number)
    verdicts = [v for v in health.verdicts if evidence_key(v.subject, v.signal, v.series) in found.evidence]
    made = queries.read(connection, Restart, incident_id=number)
    return _record(found) | {
        "verdicts": [asdict(verdict) for verdict in verdicts if found.closed_ts is None],
        "restarts": [asdict(each) | {"text": restart_wording.account(each)} for each in made],
    }


def find_incident(health: HealthNow, number: int) -> Incident:
    if found := next((each for each in health.incidents if each.id == number), None):
        return found
    raise BadPageRequest(404, f"There is no incident {number}.")


def refusal(connection: Connection) -> Json:
    """Why the last config that was refused is wrong. That may quote it, so it counts as private text."""
    if not (refused := list(queries.read(connection, Event, kind=EventKind.CONFIG_REJECTED))):
        raise BadPageRequest(404, "No config has been refused.")
    return {"ts": refused[-1].ts, "message": refused[-1].message}
