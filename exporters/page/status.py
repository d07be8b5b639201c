"""What the page opens with. The range narrows its lists and totals, and never moves a baseline."""

from dataclasses import asdict

import sqlalchemy as sa
from tzlocal import get_localzone_name

from soakd.exporters.caveats import caveats
from soakd.exporters.page.exchange import BadPageRequest, PageRequest
from soakd.exporters.page.query import TimeRange
from soakd.exporters.page.task_charts import control_series
from soakd.exporters.wording import restarts
from soakd.exporters.wording.answers import under_way
from soakd.health import gap_wording as gaps
from soakd.health.state import CLEAR, INCIDENT, HealthNow, ending, next_step, present_time, stored_health
from soakd.health.tracker import active, evidence_key
from soakd.storage import queries, schema
from soakd.storage.overview import TierOverview, open_investigations, tier_overviews
from soakd.storage.records import OUTCOMES, HostSample, Incident, Json, Restart

_MOST_PAST = 50
_LAST_MEASURED = "SELECT ts FROM tasks WHERE outcome != 'skipped' AND study IS NULL ORDER BY ts DESC LIMIT 1"
_TOTALS = """SELECT schedule, tier, outcome, count(*), sum(cost_usd), count(cost_usd), sum(duration_s)
    FROM tasks WHERE ts BETWEEN ? AND ? AND study IS NULL AND investigation IS NULL GROUP BY 1, 2, 3"""


def present_health(connection: sa.Connection, request: PageRequest) -> HealthNow:
    unsaved = [Incident(**each) for each in request.unsaved.get("incidents", ())]
    return stored_health(connection, request.running, unsaved)


def status(connection: sa.Connection, health: HealthNow, span: TimeRange) -> Json:
    now, totals = present_time(connection), _totals(connection, span)
    past = [
        each
        for each in reversed(health.incidents)
        if each.resolution != "merged"
        and (each.closed_ts or -1) >= span.since
        and (each.since or each.opened_ts) <= span.until
    ]
    held_back, tiers = caveats(connection, now), queries.states(connection, "tier/")
    traffic_ts = connection.scalar(sa.select(sa.func.max(schema.traffic.c.ts)))
    task_ts = connection.scalar(sa.text(_LAST_MEASURED))
    series = control_series(connection)
    return {
        "headline": health.headline,
        "state": {CLEAR: "clear", INCIDENT: "incident"}.get(health.exit_status, "unknown"),
        "simulated": bool(queries.state(connection, queries.SIMULATED_KEY)),
        "now_ts": now,
        "zone": _zone(),
        "last_measured_ts": max(filter(None, (traffic_ts, task_ts)), default=None),
        "last_sampled_ts": next((sample.ts for sample in queries.newest(connection, HostSample)), None),
        "has_traffic": traffic_ts is not None,
        "range": asdict(span),
        "incident_records": [_record(each) for each in (*health.open, *past[:_MOST_PAST])],
        "unknown": [asdict(gap) for gap in health.gaps],
        "warnings": [
            *(f"Unknown: {gaps.explanation(each)}" for each in gaps.by_reason(health.gaps)),
            *(f"Not yet confirmed: {v.explanation.partition('. ')[0]}." for v in health.suspected[:3]),
            *under_way(open_investigations(connection)),
            *held_back.lines,
        ],
        **asdict(held_back),
        "tiers": [
            _tier(tier, series.get(tier.tier), tiers.get(tier.tier, {}), health, totals)
            for tier in sorted(tier_overviews(connection), key=lambda each: each.tier)
        ],
        "work": totals,
    }


def _zone() -> str | None:
    """The times in an incident's words are in it, so the page shows all others in it too."""
    try:
        return get_localzone_name()
    except (LookupError, ValueError):
        return None


def _record(incident: Incident) -> Json:
    if incident.closed_ts is not None:
        return asdict(incident) | {"state": "over", "ending": ending(incident)}
    return asdict(incident) | {
        "state": "degrading" if active(incident) else "recovering",
        "ending": None,
        "next_step": next_step(incident),
    }


def _totals(connection: sa.Connection, span: TimeRange) -> list[Json]:
    """By schedule and tier. Failures and errors are paid for too."""
    rows: dict[tuple[str, str], Json] = {}
    for schedule, tier, outcome, tasks, cost, priced, busy_s in connection.exec_driver_sql(
        _TOTALS, (span.since, span.until)
    ):
        empty = {"outcomes": dict.fromkeys(OUTCOMES, 0), "cost_usd": None, "busy_s": 0}
        empty |= {"priced_tasks": 0, "priced_passes": 0}
        row = rows.setdefault((schedule, tier), {"schedule": schedule, "tier": tier, **empty})
        row["outcomes"][outcome] = tasks
        row["busy_s"] += busy_s or 0
        row["priced_tasks"] += priced
        row["priced_passes"] += priced if outcome == "pass" else 0
        row["cost_usd"] = row["cost_usd"] if cost is None else cost + (row["cost_usd"] or 0)
    for row in rows.values():
        priced, passes = row.pop("priced_passes"), row["outcomes"]["pass"]
        row["cost_per_pass_usd"] = row["cost_usd"] / priced if priced else None
        row["busy_per_pass_s"] = row["busy_s"] / passes if passes else None
    return list(rows.values())


def _tier(tier: TierOverview, series: str | None, facts: Json, health: HealthNow, totals: list[Json]) -> Json:
    baselines = {
        v.signal: v.baseline for v in health.verdicts if (v.subject, v.series) == (tier.tier, series)
    }
    own = [row["outcomes"] for row in totals if row["tier"] == tier.tier]
    return {
        "tier": tier.tier,
        "model": facts.get("model"),
        "state": health.state_of(tier.tier),
        "last_ts": tier.last_ts,
        "ttft_s": tier.present_ttft_s,
        "baseline_ttft_s": baselines.get("ttft"),
        "decode_tps": tier.present_decode_tps,
        "baseline_decode_tps": baselines.get("decode"),
        "outcomes": {outcome: sum(each[outcome] for each in own) for outcome in OUTCOMES},
    }


def incident(connection: sa.Connection, health: HealthNow, number: int) -> Json:
    """With the verdicts that it rests on, and the restarts that were tried."""
    found = find_incident(health, number)
    verdicts = [v for v in health.verdicts if evidence_key(v.subject, v.signal, v.series) in found.evidence]
    made = queries.read(connection, Restart, schema.restarts.c.incident_id == number)
    return _record(found) | {
        "verdicts": [asdict(verdict) for verdict in verdicts if found.closed_ts is None],
        "restarts": [asdict(each) | {"text": restarts.account(each)} for each in made],
    }


def find_incident(health: HealthNow, number: int) -> Incident:
    if found := next((each for each in health.incidents if each.id == number), None):
        return found
    raise BadPageRequest(404, f"There is no incident {number}.")
