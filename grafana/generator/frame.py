"""What every dashboard shares: its time range, variables, annotations, links and the line about its data."""

from grafana_foundation_sdk.builders import dashboard as parts
from grafana_foundation_sdk.models import dashboard

from soakd.grafana.generator.panels import DATA_SOURCE, Panel, Query, tiles
from soakd.grafana.generator.promql import (
    NOT_KNOWN,
    as_last_written,
    latest,
    metric,
    or_not_known,
    while_measuring,
)

# A whole day cancels the daily cycle, which is larger than the drift that is looked for.
WINDOWS, DEFAULT_WINDOW = ("3h", "6h", "1d", "3d"), "1d"
NOTES = "note|decision"
TROUBLE = (
    "tier_down|unclean_stop|oom_kill|engine_failed|storage_failed|stalled|"
    "budget_spent|credit_exhausted|disturbed|traffic_lost"
)
ROUTINE = "giving_way|visited|pace_stretched|throttled|investigated|incident_opened|incident_closed"


def frame(
    uid: str, title: str, description: str, *panels: Panel, subjects: str | None = None
) -> parts.Dashboard:
    """Panels fill rows of 24 from left to right. The incidents of `subjects` and of the host are marked."""
    page = parts.Dashboard(f"soakd: {title}").uid(f"soakd-{uid}").description(description).tags(["soakd"])
    page.time("now-14d", "now").refresh("5m").tooltip(dashboard.DashboardCursorSync.CROSSHAIR).readonly()
    links = parts.DashboardLink("soakd").type(dashboard.DashboardLinkType.DASHBOARDS).tags(["soakd"])
    page.link(links.include_vars(True).keep_time(True))
    page.with_variable(
        parts.DatasourceVariable("datasource")
        .label("Data source")
        .type("prometheus")
        .current(_chosen("soakd"))
    )
    page.with_variable(_label_variable("instance", "soakd_simulated"))
    page.with_variable(_label_variable("tier", metric("tasks_total")))
    page.with_variable(
        parts.CustomVariable("window")
        .label("Window")
        .description("Each point of a median, a rate or a share covers this much time before it.")
        .values(",".join(WINDOWS))
        .current(_chosen(DEFAULT_WINDOW))
    )
    page.annotation(_incident_starts(subjects))
    page.annotation(_events("Notes", f'kind=~"{NOTES}"', "purple"))
    page.annotation(_events("Changes", f'kind!~"{NOTES}|{TROUBLE}|{ROUTINE}"', "blue"))
    page.annotation(_events("Trouble", f'kind=~"{TROUBLE}"', "red"))
    page.annotation(_events("Routine", f'kind=~"{ROUTINE}"', "gray").enable(False))
    for number, panel in enumerate([_origin(), *panels], start=1):
        page.with_panel(panel.id(number))
    return page


def _origin() -> Panel:
    banner = tiles(
        "Data",
        "Where the numbers come from. Bad: simulated, if you take it for your own machine. "
        "`soakd demo` made it up. Or not measuring: every tile then shows the past.",
        "none",
        Query(or_not_known(while_measuring(latest(metric("simulated")))), ""),
        width=24,
        words={
            0: ("soakd is measuring", "transparent"),
            1: ("Simulated data", "purple"),
            NOT_KNOWN: ("soakd is not measuring: all of this is the past", "red"),
        },
    )
    return banner.height(2).no_value("No data from soakd in this time range")


def _chosen(value: str, text: str | None = None) -> dashboard.VariableOption:
    return dashboard.VariableOption(text=text or value, value=value)


def _label_variable(label: str, selector: str) -> parts.QueryVariable:
    variable = parts.QueryVariable(label).label(label.capitalize()).datasource(DATA_SOURCE)
    variable.query(f"label_values({selector}, {label})").sort(dashboard.VariableSort.ALPHABETICAL_ASC)
    variable.refresh(dashboard.VariableRefresh.ON_TIME_RANGE_CHANGED)
    return variable.multi(True).include_all(True).all_value(".*").current(_chosen("$__all", "All"))


def _marks(name: str, times: str, colour: str, step: str) -> parts.AnnotationQuery:
    # The value is the time, so a mark does not move with the scrape or the zoom.
    annotation = parts.AnnotationQuery().name(name).datasource(DATA_SOURCE).icon_color(colour).enable(True)
    return annotation.expr(f"{times} * 1000").step(step).use_value_for_time(True).tag_keys("instance,subject")


def _incident_starts(subjects: str | None) -> parts.AnnotationQuery:
    """Its latest `since`, which an analysis may have moved. soakd opens it later, once it is sure."""
    starts = as_last_written(metric("incident_since_timestamp_seconds"), "id")
    if subjects:
        machines = f"last_over_time({metric('simulated')}[$__range] @ end())"
        host = f'label_replace({machines}, "subject", "host", "", "")'
        starts = f"({starts} and on (instance, subject) ({subjects} or {host}))"
    annotation = _marks("Incidents", starts, "orange", "5m")
    return annotation.title_format("Incident {{id}} began: {{subject}}").text_format("See `soakd status`.")


def _events(name: str, kinds: str, colour: str) -> parts.AnnotationQuery:
    times = f"last_over_time({metric('event_last_timestamp_seconds', kinds)}[2h])"
    annotation = _marks(name, times, colour, "1m")
    return annotation.title_format("{{kind}}: {{subject}}").text_format("Its text is in the `events` table.")
