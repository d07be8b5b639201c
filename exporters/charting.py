"""From the charts that signals declare to the points that the page and the report draw."""

import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from soakd.analysis.judging.chart import Chart
from soakd.analysis.signals.catalogue import charts_by_signal
from soakd.storage import queries, series
from soakd.storage.connection import Connection
from soakd.storage.overview import speed_series
from soakd.storage.records import Verdict
from soakd.storage.scope import schedule_of

_POINTS, _FEW_POINTS = 120, 30  # shares, and turns, which differ so widely, need more rows to each point
_GAP_SPACINGS = 3
_NOTABLE_SHARE = 0.05
_MOST_LINES = 4

Sample = tuple[float, float | None]


@dataclass(frozen=True)
class PlotLine:
    name: str
    points: list[Sample]  # Unix seconds and a value, which is None in a gap
    band: dict[float, tuple[float, float]] = field(default_factory=dict)  # by time: p5 and p95 of a median


@dataclass(frozen=True)
class WallForecast:
    earliest_ts: float  # that the last point may reach the limit
    latest_ts: float | None


@dataclass(kw_only=True)
class Plot:
    """A chart of one subject, with its figures."""

    subject: str
    title: str
    unit: str
    signals: list[str]  # the verdicts that it is evidence for
    lines: list[PlotLine]
    baseline: float | None = None
    limit: float | None = None
    forecast: WallForecast | None = None
    related: list[str] = field(default_factory=list)  # other subjects whose events it marks
    is_routine: bool


@dataclass
class Plotter:
    connection: Connection
    span: tuple[float, float]
    verdicts: Sequence[Verdict]
    is_live: bool = True  # the span ends now, so that the present limits belong in it

    def routine(self, sources: Iterable[series.Source] = series.SOURCES) -> list[Plot]:
        """Each subject's together, and the tiers first."""
        declared = dict.fromkeys(itertools.chain(*charts_by_signal().values()))
        found: list[Plot] = []
        for source, is_share in itertools.product(sources, (False, True)):
            if charts := [
                c for c in declared if c.is_routine and (c.source, _is_share(c)) == (source, is_share)
            ]:
                for scope in self._controls.items() if source.has_series else [(None, None)]:
                    found += (plot for plot in self._plots(charts, *scope) if plot.is_routine)
        order = list(dict.fromkeys([*sorted(self._controls), *(plot.subject for plot in found)]))
        return sorted(found, key=lambda plot: order.index(plot.subject))

    def evidence(self, signs: Iterable[tuple[str, str, str | None]]) -> Iterator[Plot]:
        """For each subject, signal and series. A subject has a chart once, on the first series named."""
        shown = set()
        for subject, signal, name in signs:
            for chart in charts_by_signal().get(signal, ()):
                of = "host" if chart.source is series.HOST else subject
                on = (name or self._controls.get(of)) if chart.source.has_series else name
                if (chart, of) not in shown and (on or not chart.source.has_series):
                    for plot in self._plots([chart], of, on):
                        shown.add((chart, of))
                        yield plot

    @cached_property
    def _controls(self) -> dict[str, str]:
        return speed_series(self.connection)

    def _plots(self, charts: list[Chart], subject: str | None, name: str | None) -> Iterator[Plot]:
        """Of charts that one read can serve, for one subject or for all. Those with no line are left out."""
        source, is_share = charts[0].source, _is_share(charts[0])
        step_s = (self.span[1] - self.span[0]) / (
            _FEW_POINTS if is_share or source is series.TURNS else _POINTS
        )
        mean_over_s = step_s if is_share or source.is_sampled else None
        figures = [f for chart in charts for f in (*chart.lines.values(), chart.limit) if isinstance(f, str)]
        found = series.read(
            self.connection, source, figures, self.span, subject=subject, series=name, mean_over_s=mean_over_s
        )
        for (of, parts), chart in itertools.product(sorted(found.items()), charts):
            reduce = _line if mean_over_s else _medians
            if lines := [reduce(label, known, step_s) for label, known in _samples(chart, parts, name)]:
                plot = Plot(
                    subject=of,
                    title=f"{chart.title} on {name}" if source.has_series else chart.title,
                    unit=chart.unit,
                    signals=sorted(signal for signal, own in charts_by_signal().items() if chart in own),
                    lines=lines,
                    is_routine=chart.is_routine and not (source is series.TREES and of == "soakd"),
                )
                if source.has_series:
                    watch = queries.state(self.connection, f"tier/{of}").get("watch")
                    plot.related = [schedule_of(name), *filter(None, [watch])]
                self._add_levels(plot, chart, name, next(iter(parts.values())))
                yield plot

    def _add_levels(self, plot: Plot, chart: Chart, name: str | None, values: series.Values) -> None:
        """Verdicts may be of a subject's parts, such as a tree's runners, and the chart of their sum."""
        own = [v for v in self.verdicts if (v.subject, v.signal) == (plot.subject, chart.baseline)]
        own = [verdict for verdict in own if not chart.source.has_series or verdict.series == name]
        baselines = [verdict.baseline for verdict in own if verdict.series not in chart.other_series]
        if baselines and None not in baselines:
            plot.baseline = sum(filter(None, baselines))
        if isinstance(chart.limit, str):
            plot.limit = next((value for _, value in reversed(values[chart.limit])), None)
        elif chart.limit and self.is_live:
            plot.limit = chart.limit(*series.latest_samples(self.connection, plot.subject))
        if plot.limit is not None and self.is_live:
            walls = [WallForecast(v.wall_earliest_ts, v.wall_latest_ts) for v in own if v.wall_earliest_ts]
            plot.forecast = min(walls, key=lambda wall: wall.earliest_ts, default=None)


def _is_share(chart: Chart) -> bool:
    return chart.unit == "ratio" and not chart.source.is_sampled


def _samples(
    chart: Chart, parts: dict[str, series.Values], first: str | None
) -> Iterator[tuple[str, list[tuple[float, float]]]]:
    """Each line's name and values. Of a source that is split, the part named and the busiest others."""
    busiest = sorted(parts, key=lambda part: (part != first, -max(map(len, parts[part].values()))))
    for part in busiest[:_MOST_LINES]:
        shown = 0
        for label, figure in chart.lines.items():
            # Beside the main line, a few stray calls would be only clutter.
            if len(known := parts[part][figure]) > _NOTABLE_SHARE * shown:
                shown = shown or len(known)
                yield part if chart.source.split else label, known


def _line(name: str, samples: Iterable[tuple[float, float]], step_s: float) -> PlotLine:
    """A silence much longer than the usual spacing stays a gap."""
    known = [(round(ts, 1), float(f"{value:.5g}")) for ts, value in samples]
    spacings = [after[0] - before[0] for before, after in itertools.pairwise(known)]
    longest_s = _GAP_SPACINGS * max(step_s * 0.7, statistics.median(spacings) if spacings else 0)
    points: list[Sample] = []
    for ts, value in known:
        if points and ts - points[-1][0] > longest_s:
            points.append(((ts + points[-1][0]) / 2, None))
        points.append((ts, value))
    return PlotLine(name, points)


def _medians(name: str, samples: Iterable[tuple[float, float]], step_s: float) -> PlotLine:
    bins = (list(each) for _, each in itertools.groupby(samples, lambda sample: sample[0] // step_s))
    ordered = {round(each[len(each) // 2][0], 1): sorted(value for _, value in each) for each in bins}
    line = _line(name, ((ts, statistics.median(values)) for ts, values in ordered.items()), step_s)
    line.band.update({ts: (v[int(0.05 * len(v))], v[int(0.95 * len(v))]) for ts, v in ordered.items()})
    return line
