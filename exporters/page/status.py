"""What the page opens with. The range narrows its lists and totals, and never moves a baseline."""

from dataclasses import asdict

from tzlocal import get_localzone_name

from soakd.exporters.page.exchange import BadPageRequest
from soakd.exporters.page.query import TimeRange
from soakd.health import restart_wording
from soakd.health.snapshot import Snapshot, TierNow, under_way
from soakd.health.state import CLEAR, INCIDENT, HealthNow, ending, incident_state, next_step
from soakd.health.tracker import evidence_key
from soakd.storage import queries
from soakd.storage.connection import Connection
from soakd.storage.listings import WorkTotals
from soakd.storage.records import OUTCOMES, Incident, Json, Restart

_MOST_PAST = 50


def status(now: Snapshot, span: TimeRange, totals: list[WorkTotals]) -> Json:
    health = now.health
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
        "zone": _zone(),
        "last_measured_ts": now.last_measured_ts,
        "last_sampled_ts": now.host and now.host.ts,
        "has_traffic": bool(now.traffic),
        "arrivals": [each.text for each in now.arrivals],
        "next_step": now.next_step,
        "range": asdict(span),
        "incident_records": [_record(each) for each in (*health.open, *past[:_MOST_PAST])],
        "unknown": [asdict(gap) for gap in health.gaps],
        "warnings": [
            *(f"Unknown: {text}" for text in health.unknowns),
            *(f"Not yet confirmed: {v.explanation.partition('. ')[0]}." for v in health.suspected[:3]),
            *under_way(now.investigations),
            *now.caveats.lines,
        ],
        **asdict(now.caveats),
        "tiers": [_tier(tier, health, totals) for tier in sorted(now.tiers, key=lambda each: each.tier)],
        "work": [asdict(row) for row in totals],
    }


def _zone() -> str | None:
    """The times in an incident's words are in it, so the page shows all others in it too."""
    try:
        return get_localzone_name()
    except (LookupError, ValueError):
        return None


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
