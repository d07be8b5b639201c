"""The kinds of panel in use, all of them Grafana's own, with soakd's defaults."""

import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import dashboard as parts
from grafana_foundation_sdk.builders import prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.models import common, dashboard
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from soakd.exporters.metrics.catalog import VERDICT_STATES
from soakd.grafana.generator.promql import LOOPBACK, PROVISIONALLY_DEGRADING, SHOWN_UNKNOWN, while_sampled

DATA_SOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
GREY = "#808080"
UNKNOWN_WORD = ("Unknown", "yellow")
WINDOWED_POINTS = 240  # each reads a whole window, and Prometheus may share the machine under test
_LEAST_AXES = {"percentunit": 0.05, "short": 4, "currencyUSD": 0.05}  # a line of zeros gets an axis up to 100

Panel = timeseries.Panel | stat.Panel | table.Panel | statetimeline.Panel
P = TypeVar("P", timeseries.Panel, stat.Panel, table.Panel, statetimeline.Panel)
Words = Mapping[float, tuple[str, str]]  # a value's text and colour
Colours = Sequence[tuple[float | None, str]]  # from each value upwards

STATES: Words = {
    VERDICT_STATES.index("too_early"): ("Too early", GREY),
    VERDICT_STATES.index("improving"): ("Improving", "blue"),
    VERDICT_STATES.index("stable"): ("Stable", "green"),
    SHOWN_UNKNOWN: UNKNOWN_WORD,
    PROVISIONALLY_DEGRADING: ("Degrading?", "orange"),
    VERDICT_STATES.index("degrading"): ("Degrading", "red"),
}


@dataclass(frozen=True)
class Query:
    query: str
    legend: str
    is_reference: bool = False  # a dashed line, or a plain tile
    unit: str | None = None  # of a tile, if it is not the panel's


def chart(
    title: str,
    description: str,
    unit: str,
    *lines: Query,
    width: int = 12,
    from_zero: bool = True,
    marks: Colours = (),
) -> timeseries.Panel:
    panel = _common(timeseries.Panel(), title, description, unit, lines, instant=False).span(width).height(8)
    legend = options.VizLegendOptions().show_legend(True).calcs(["lastNotNull"])
    if width >= 12 and lines[0].legend and "{{model}}" not in lines[0].legend:  # a model's name is long
        legend.display_mode(common.LegendDisplayMode.TABLE).placement(common.LegendPlacement.RIGHT)
    else:
        legend.display_mode(common.LegendDisplayMode.LIST).placement(common.LegendPlacement.BOTTOM)
    panel.legend(legend)
    if unit in _LEAST_AXES:
        panel.axis_soft_max(_LEAST_AXES[unit])
    if unit == "currencyUSD":
        panel.decimals(2)
    panel.tooltip(options.VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI))
    panel.color_scheme(parts.FieldColor().mode(dashboard.FieldColorModeId.PALETTE_CLASSIC)).line_width(2)
    if any("$window" in line.query for line in lines):
        panel.max_data_points(WINDOWED_POINTS)
    if from_zero:
        panel.axis_soft_min(0)
    if marks:
        style = options.GraphThresholdsStyleConfig().mode(common.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(_thresholds(marks)).thresholds_style(style)
    for letter, line in zip(string.ascii_uppercase, lines, strict=False):
        if line.is_reference:
            style_of_line = [("custom.lineStyle", {"fill": "dash", "dash": [8, 8]}), ("custom.lineWidth", 1)]
            panel.override_by_query(letter, _settings(*style_of_line))
    return panel


def stack(panel: timeseries.Panel, colours: Mapping[str, str]) -> timeseries.Panel:
    """`colours` are by the first word of a legend."""
    panel.stacking(options.StackingConfig().mode(common.StackingMode.NORMAL).group("A"))
    for name, colour in colours.items():
        panel.override_by_regexp(f"/^{name}( .*)?$/", _settings(_fixed(colour)))
    return panel.fill_opacity(80).line_width(0).show_points(common.VisibilityMode.NEVER)


def tiles(
    title: str,
    description: str,
    unit: str,
    *lines: Query,
    width: int = 6,
    colours: Colours = ((None, "blue"),),
    words: Words | None = None,
) -> stat.Panel:
    panel = _common(stat.Panel(), title, description, unit, lines, instant=True).span(width).height(4)
    # AUTO names a tile only when there are several, which is when the machine's name matters.
    is_named = any(line.legend for line in lines)
    panel.text_mode(common.BigValueTextMode.VALUE_AND_NAME if is_named else common.BigValueTextMode.AUTO)
    panel.reduce_options(options.ReduceDataOptions().calcs(["lastNotNull"]))
    panel.color_mode(common.BigValueColorMode.BACKGROUND_SOLID).graph_mode(common.BigValueGraphMode.NONE)
    panel.text(options.VizTextDisplayOptions().title_size(14).value_size(18 if is_named else 26)).wide_layout(
        False
    )
    panel.justify_mode(common.BigValueJustifyMode.CENTER)
    for letter, line in zip(string.ascii_uppercase, lines, strict=False):
        settings = [_fixed("transparent")] * line.is_reference
        if line.unit:
            settings += [("unit", line.unit), ("decimals", 1), ("mappings", [])]
        if settings:
            panel.override_by_query(letter, _settings(*settings))
    return _with_meanings(panel, unit, colours, words)


def bars(
    title: str,
    description: str,
    unit: str,
    *lines: Query,
    width: int = 12,
    colours: Colours = ((None, "blue"),),
) -> table.Panel:
    """A table, since Grafana's bar gauge drops the name of a lone series and blows up those of two."""
    panel = _common(table.Panel(), title, description, unit, lines, instant=True).span(width).height(8)
    panel.with_transformation(_step("reduce", mode="seriesToRows", reducers=["lastNotNull"]))
    gauge = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
    panel.override_by_field_type("number", _settings(("custom.cellOptions", gauge)))
    return _with_meanings(panel.show_header(False).min(0), unit, colours)


def by_schedule_and_tier(
    title: str, description: str, unit: str, query: str, *, colours: Colours | None = None
) -> table.Panel:
    """A row for each schedule, and a column for each tier."""
    named = f'label_join({query}, "column", " on ", "tier", "instance")'
    panel = _table(
        title, description, unit, f'label_replace({named}, "column", "$1", "column", "(.*) on {LOOPBACK}")'
    )
    panel.with_transformation(
        _step(
            "groupingToMatrix",
            rowField="schedule",
            columnField="column",
            valueField="Value",
            emptyValue="null",
        )
    )
    panel.override_by_name("schedule\\column", _settings(("displayName", "Schedule")))
    if colours:
        panel.override_by_field_type("number", _settings(("custom.cellOptions", {"type": "color-text"})))
    return _with_meanings(
        panel.span(8).height(8).min_width(70), unit, colours or ((None, "text"),), blank="–"
    )


def listing(
    title: str, description: str, unit: str, query: str, columns: Mapping[str, tuple[str, int | None]]
) -> table.Panel:
    """A row for each series. `columns` gives the heading and width of each label, and of `Value`."""
    panel = _table(title, description, "string", query)
    panel.override_by_field_type("string", _settings(("noValue", "–")))
    panel.override_by_name(columns["Value"][0], _settings(("unit", unit)))
    panel.with_transformation(
        _step(
            "organize",
            includeByName=dict.fromkeys(columns, True),
            indexByName={name: place for place, name in enumerate(columns)},
            renameByName={name: heading for name, (heading, _) in columns.items()},
        )
    )
    for heading, width in columns.values():
        setting = ("custom.width", width) if width else ("custom.wrapText", True)
        panel.override_by_name(heading, _settings(setting))
    return panel


def timeline(title: str, description: str, line: Query, *, words: Words) -> statetimeline.Panel:
    panel = (
        _common(statetimeline.Panel(), title, description, "none", [line], instant=False).span(12).height(8)
    )
    # With colour by thresholds, which is its default, this panel would ignore the words.
    panel.color_scheme(parts.FieldColor().mode(dashboard.FieldColorModeId.FIXED).fixed_color("text"))
    return panel.mappings(_mappings(words)).merge_values(True).fill_opacity(80).line_width(0)


def _common(panel: P, title: str, description: str, unit: str, lines: Sequence[Query], *, instant: bool) -> P:
    for letter, line in zip(string.ascii_uppercase, lines, strict=False):
        legend = f"{line.legend} ({{{{instance}}}})" if line.legend else "{{instance}}"
        target = prometheus.Dataquery().datasource(DATA_SOURCE).ref_id(letter).legend_format(legend)
        panel.with_target(
            target.expr(line.query).instant() if instant else target.expr(while_sampled(line.query)).range()
        )
    panel.with_transformation(_step("renameByRegex", regex=rf"/^(.*) \({LOOPBACK}\)$/", renamePattern="$1"))
    panel.with_transformation(_step("renameByRegex", regex=f"/^{LOOPBACK}$/", renamePattern="this machine"))
    return panel.title(title).description(description).unit(unit).datasource(DATA_SOURCE)


def _table(title: str, description: str, unit: str, query: str) -> table.Panel:
    target = prometheus.Dataquery().datasource(DATA_SOURCE).ref_id("A").expr(query).instant()
    panel = table.Panel().with_target(target.format(PromQueryFormat.TABLE))
    return panel.title(title).description(description).unit(unit).datasource(DATA_SOURCE)


def _step(name: str, **settings: Any) -> dashboard.DataTransformerConfig:
    return dashboard.DataTransformerConfig(id_val=name, options=settings)


def _with_meanings(
    panel: P, unit: str, colours: Colours, words: Words | None = None, blank: str | None = None
) -> P:
    # An empty value would take the colour of the lowest threshold.
    empty = dashboard.DashboardSpecialValueMapOptions(
        match=dashboard.SpecialValueMatch.NULL, result=dashboard.ValueMappingResult(text=blank, color=GREY)
    )
    mappings = [*_mappings(words), dashboard.SpecialValueMap(options=empty)]
    if unit == "currencyUSD":
        little = dashboard.ValueMappingResult(text="< $0.01")
        mappings.append(dashboard.RangeMap(options=dashboard.DashboardRangeMapOptions(1e-12, 0.01, little)))
        panel.decimals(2)
    return panel.thresholds(_thresholds(colours)).mappings(mappings)


def _thresholds(colours: Colours) -> parts.ThresholdsConfig:
    steps = [dashboard.Threshold(value=value, color=colour) for value, colour in colours]
    return parts.ThresholdsConfig().mode(dashboard.ThresholdsMode.ABSOLUTE).steps(steps)


def _mappings(words: Words | None) -> list[dashboard.ValueMapping]:
    results = {
        f"{value:.10g}": dashboard.ValueMappingResult(text=text, color=colour)
        for value, (text, colour) in (words or {}).items()
    }
    return [dashboard.ValueMap(options=results)] if results else []


def _fixed(colour: str) -> tuple[str, Any]:
    return "color", {"mode": "fixed", "fixedColor": colour}


def _settings(*pairs: tuple[str, Any]) -> list[dashboard.DynamicConfigValue]:
    return [dashboard.DynamicConfigValue(id_val=name, value=value) for name, value in pairs]
