"""The charts of a range, or those that are an incident's evidence, and the events that they mark."""

from dataclasses import asdict

import sqlalchemy as sa

from soakd.exporters.page import task_charts
from soakd.exporters.page.chart import PageChart
from soakd.exporters.page.query import TimeRange
from soakd.exporters.page.resource_charts import resource_charts
from soakd.health.state import HealthNow
from soakd.storage import schema
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Incident, Json

_MOST_MARKS, _MOST_EVIDENCE = 200, 6
_MARKED = {
    "change": (
        EventKind.SERVER_VERSION_CHANGED,
        EventKind.DIGEST_CHANGED,
        EventKind.SERVED_MODEL_CHANGED,
        EventKind.GPU_SHARE_CHANGED,
        EventKind.CONTEXT_CHANGED,
        EventKind.FINGERPRINT_CHANGED,
        EventKind.FLAGS_CHANGED,
        EventKind.KERNEL_CHANGED,
        EventKind.WORKLOAD_CHANGED,
        EventKind.STATE_LOST,
    ),
    "restart": (EventKind.RESTARTED, EventKind.REBOOTED, EventKind.OOM_KILL, EventKind.RESTORED),
    "note": (EventKind.NOTE, EventKind.DECISION),
}
_SPEEDS = ("ttft", "decode", "duration", "prefill", "context")


def charts(connection: sa.Connection, health: HealthNow, span: TimeRange, incident: Incident | None) -> Json:
    series = task_charts.control_series(connection)
    signs = [tuple(key.split("/", 2)) for key in incident.evidence] if incident else []
    if incident and not signs:  # one that was over when it was found
        signs = [(incident.subject, signal, "") for signal in ("availability", "ttft", "memory")]
    # The first series of each tier that an incident names is the one that it was found on.
    series |= {tier: name for tier, signal, name in reversed(signs) if signal in _SPEEDS and name}
    found = [
        *(
            chart
            for tier, name in series.items()
            for chart in task_charts.speed_charts(connection, span, health.verdicts, tier, name)
        ),
        *task_charts.outcome_charts(connection, span),
        *task_charts.traffic_charts(connection, span),
        *resource_charts(connection, span, health.verdicts, routine_only=not incident),
        *task_charts.recall_charts(connection, span),
    ]
    found = [chart for chart in found if chart.has_points]
    if incident:
        shown = _evidence(found, signs)
    else:
        order = list(dict.fromkeys([*sorted(series), *(chart.subject for chart in found)]))
        shown = sorted((c for c in found if c.is_routine), key=lambda chart: order.index(chart.subject))
    return {"range": asdict(span), "charts": [asdict(c) for c in shown], "marks": _marks(connection, span)}


def _evidence(found: list[PageChart], signs: list[tuple[str, ...]]) -> list[PageChart]:
    matching = (
        c for subject, signal, _ in signs for c in found if c.subject == subject and signal in c.signals
    )
    return list({id(chart): chart for chart in matching}.values())[:_MOST_EVIDENCE]


def _marks(connection: sa.Connection, span: TimeRange) -> list[Json]:
    """Of each sort the latest, so that a restart loop cannot crowd out an upgrade."""
    events = schema.events.c
    within = sa.select(events.ts, events.kind, events.subject, events.message).where(
        events.ts.between(span.since, span.until)
    )
    marks = [
        dict(row) | {"sort": sort}
        for sort, kinds in _MARKED.items()
        for row in connection.execute(
            within.where(events.kind.in_(kinds)).order_by(events.ts.desc()).limit(_MOST_MARKS)
        ).mappings()
    ]
    return sorted(marks, key=lambda mark: mark["ts"])
