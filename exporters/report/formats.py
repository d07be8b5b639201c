"""A report as an HTML page, as Markdown and as JSON."""

import json
import re
from dataclasses import asdict, fields
from importlib.metadata import version
from typing import Any

from soakd.analysis.judging.finding import FailureStreak
from soakd.analysis.retrieval import AgeBand, SizeBand
from soakd.common import formatting
from soakd.exporters import templating
from soakd.exporters.report import agent_tables, tables
from soakd.exporters.report.charts import ReportCharts
from soakd.exporters.report.contents import MOST_EVENTS, Report
from soakd.health.state import ending, next_step


def as_html(report: Report, *, is_served: bool = False) -> str:
    """One that is served beside the live page links to it."""
    charts = ReportCharts(report)
    return _render("page.html", report, chart=charts.of, charts=charts, is_served=is_served)


def as_markdown(report: Report) -> str:
    return re.sub(r"\n{3,}", "\n\n", _render("report.md", report))


def as_json(report: Report) -> str:
    document = {
        "generated_ts": report.now.ts,
        "simulated": report.now.simulated,
        "first_ts": report.span and report.span[0],
        "last_ts": report.span and report.span[1],
        "sample": None if report.days.is_whole else {"days": report.days.read, "of": report.days.stored},
        "headline": report.now.health.headline,
        "story": {part.name: part.lines for part in report.story},
        "agents": report.now.agents,
        "agents_of_the_run": report.whole_run,
        "wait": report.wait,
        "suggestions": report.now.suggestions,
        "verdicts": report.now.health.verdicts,
        "incidents": report.judgement.incidents,
        "incident_records": report.now.health.incidents,
        "unknown": report.now.health.gaps,
        "tiers": report.cards,
        "workloads": report.comparisons,
        "tier_advice": report.advice,
        "stores": report.judgement.stores,
        "decisions": [
            asdict(decision) | {"overdue": report.is_overdue(decision)} for decision in report.decisions
        ],
        "events": report.events,
        "traffic": report.now.traffic,
        "owner_costs": list(report.owner_costs.values()),
    }
    return json.dumps(document, indent=2, default=_json_object) + "\n"


def _json_object(value: Any) -> dict[str, object]:
    """A dataclass's fields, or those of them that a reader needs."""
    if isinstance(value, AgeBand | SizeBand):
        return {"name": value.name, "share": value.share}
    members = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, FailureStreak):
        del members["summary"], members["notes"], members["coincided"]
        members |= {"headline": value.summary, "notes": value.notes}
    return members


def _render(template: str, report: Report, **extras: object) -> str:
    environment = templating.environment(__package__, is_html=template.endswith(".html"))
    environment.globals.update(
        say=formatting,
        ending=ending,
        next_step=next_step,
        tables=tables,
        agent_tables=agent_tables,
        report=report,
        **extras,
    )
    return environment.get_template(template).render(
        verdicts=report.now.health.verdicts,
        events=report.events[-MOST_EVENTS:][::-1],
        zone=f"{formatting.local(report.now.ts):%Z}",
        version=version("soakd"),
    )
