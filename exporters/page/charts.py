"""The charts of a range, or those that are an incident's evidence, and the events that they mark."""

from dataclasses import asdict, replace
from itertools import islice

from soakd.exporters.charting import Plotter
from soakd.exporters.page.query import TimeRange
from soakd.health.state import HealthNow
from soakd.storage import series
from soakd.storage.connection import Connection
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Incident, Json

_MOST_MARKS, _MOST_EVIDENCE = 200, 8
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


def _section(source: series.Source) -> str:
    if source.subject == series.TRAFFIC.subject:
        return "agent"
    if source.table in (series.RECALLS.table, series.NOTES.table):
        return "retrieval"
    return "tiers" if source.table in (series.TASKS.table, series.CALLS.table) else "machine"


SECTIONS = tuple(dict.fromkeys(map(_section, series.SOURCES)))


def charts(
    connection: Connection, health: HealthNow, span: TimeRange, incident: Incident | None, section: str | None
) -> Json:
    sources = [source for source in series.SOURCES if section in (None, _section(source))]
    plotter = Plotter(connection, (span.since, span.until), health.verdicts, span.is_live)
    plots = (
        list(islice(plotter.evidence(_signs(incident)), _MOST_EVIDENCE))
        if incident
        else plotter.routine(sources)
    )
    shown = [
        asdict(replace(plot, lines=[]))
        | {"lines": [{"name": x.name, "points": x.points} for x in plot.lines]}
        for plot in plots
    ]
    return {"range": asdict(span), "charts": shown, "marks": _marks(connection, span)}


def _signs(incident: Incident) -> list[tuple[str, str, str]]:
    if not incident.evidence:  # it was over when it was found
        return [(incident.subject, signal, "") for signal in ("availability", "ttft", "memory")]
    return [
        (subject, signal, name) for subject, signal, name in (key.split("/", 2) for key in incident.evidence)
    ]


def _marks(connection: Connection, span: TimeRange) -> list[Json]:
    """Of each sort the latest, so that a restart loop cannot crowd out an upgrade."""
    marks = [
        mark | {"sort": sort}
        for sort, kinds in _MARKED.items()
        for mark in series.latest_events(connection, kinds, (span.since, span.until), _MOST_MARKS)
    ]
    return sorted(marks, key=lambda mark: mark["ts"])
