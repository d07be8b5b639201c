"""Which charts a report shows, and where their marks go: in percentages, so that they fit any width."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

from soakd.analysis.cards import Card
from soakd.analysis.judging.finding import Finding
from soakd.common import formatting
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.exporters.charting import Plot, PlotLine, Plotter
from soakd.exporters.report.contents import Report
from soakd.storage.connection import reading

_UNITS: dict[str, formatting.Unit] = {
    "s": formatting.seconds,
    "tok/s": formatting.speed,
    "bytes": formatting.format_size,
    "ratio": formatting.percent,
    "count": formatting.whole,
}
_NEAR_LIMIT = 4  # times the highest point; a limit further off would flatten the line
_MOST_TICKS = 4
_TIME_STEPS_S = (1, 5, 15, 30, *(MINUTE * n for n in (1, 2, 5, 15, 30)), *(HOUR * n for n in (1, 3, 6, 12)))
_DAY_STEPS = (1, 2, 4, 7, 14, 28, 56, 91, 182, 364)
_BAND_REACH = 1.6  # the axis follows the medians: a few wild calls must not flatten them
_EDGE = 7  # a time label any nearer to an end would be cut off


@dataclass(frozen=True, slots=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Drawing:
    subject: str
    title: str
    description: str
    lines: dict[str, str]  # each one's name and path
    band: str
    levels: list[Tick]
    times: list[Tick]
    limit: Tick | None
    onset: float | None


class ReportCharts:
    """The findings that each section shows, and the drawing of each."""

    def __init__(self, report: Report) -> None:
        findings = report.judgement.findings
        leads = [conclusion.lead for conclusion in report.summary.conclusions if conclusion.lead]
        cards = {card.tier: _of_card(report, card) for card in report.cards}
        traffic, machine = _always_shown(findings, "gateway"), _always_shown(findings, "host", "watched name")
        self._drawings = _drawings(report, [*leads, *traffic, *machine, *itertools.chain(*cards.values())])
        self.cards = cards
        self.traffic, self.machine = self._distinct(traffic), self._distinct(machine, shown=leads)

    def of(self, finding: Finding) -> Drawing | None:
        return self._drawings.get(id(finding))

    def _distinct(self, findings: list[Finding], shown: Iterable[Finding] = ()) -> list[Finding]:
        """A tree's runners share one chart, as do a gateway's models."""
        first: dict[tuple[str, str], Finding | None] = {
            (drawn.subject, drawn.title): None for drawn in map(self.of, shown) if drawn
        }
        for finding in findings:
            if drawn := self.of(finding):
                first.setdefault((drawn.subject, drawn.title), finding)
        return list(filter(None, first.values()))


def _always_shown(findings: list[Finding], *subjects: str) -> list[Finding]:
    own = [f for f in findings if f.kind.subject in subjects and f.kind.place_in_report is not None]
    return sorted(own, key=lambda f: (f.kind.place_in_report or 0, not f.kind.is_telling))


def _of_card(report: Report, card: Card) -> list[Finding]:
    timed = {card.timed_on, *(name for name in report.control_series if name.startswith(f"{card.timed_on}/"))}
    own = [f for f in report.judgement.findings if f.subject == card.tier and f.series in timed]
    return _always_shown(own, "tier")


def _drawings(report: Report, findings: list[Finding]) -> dict[int, Drawing]:
    if not report.span or report.span[0] == report.span[1]:
        return {}
    drawings = {}
    with reading(report.database) as connection:
        plotter = Plotter(connection, report.span, report.now.health.verdicts)
        for key, finding in {id(finding): finding for finding in findings}.items():
            if plot := next(plotter.evidence([(finding.subject, finding.signal, finding.series)]), None):
                drawings[key] = draw(plot, report.span, finding.drift.since if finding.moved else None)
    return drawings


def draw(plot: Plot, span: tuple[float, float], onset: float | None = None) -> Drawing:
    """Every chart of a report has the same time axis, and starts from zero."""
    (start, end), main = span, plot.lines[0]
    title = formatting.capitalised(plot.title)
    unit = _UNITS.get(plot.unit, lambda value: f"{formatting.figure(value, 3)} {plot.unit}")
    reach = max(value or 0 for line in plot.lines for _, value in line.points)
    highest = max(reach, min(max((high for _, high in main.band.values()), default=0), _BAND_REACH * reach))
    limit = plot.limit if plot.limit and (plot.forecast or plot.limit < _NEAR_LIMIT * reach) else None
    levels = _levels(max(highest, limit or 0), binary=plot.unit == "bytes")
    if plot.unit == "ratio":
        levels = [0.0, 0.5, 1.0]

    def across(ts: float) -> float:
        return round(100 * (ts - start) / (end - start), 2)

    def down(value: float) -> float:
        return round(100 - 100 * min(max(value / levels[-1], 0), 1), 1)

    def path(points: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{across(ts)},{down(value)}" for ts, value in points)

    def band(stretch: list[tuple[float, float]]) -> str:
        highs, lows = ([(ts, main.band[ts][edge]) for ts, _ in stretch] for edge in (1, 0))
        return f"M{path([*highs, *reversed(lows)])}z"

    stretches = _stretches(main)
    return Drawing(
        subject=plot.subject,
        title=title,
        description=f"{title}: from {unit(stretches[0][0][1])} to {unit(stretches[-1][-1][1])}",
        lines={line.name: "".join(f"M{path(each)}h0" for each in _stretches(line)) for line in plot.lines},
        band="".join(map(band, stretches)) if main.band else "",
        levels=[Tick(down(level), unit(level) if level else "0") for level in levels],
        times=[
            Tick(across(ts), label) for ts, label in _times(start, end) if _EDGE <= across(ts) <= 100 - _EDGE
        ],
        limit=Tick(down(limit), unit(limit)) if limit else None,
        onset=None if onset is None else across(onset),
    )


def _stretches(line: PlotLine) -> list[list[tuple[float, float]]]:
    """The runs of points between gaps."""
    runs = itertools.groupby(line.points, lambda point: point[1] is None)
    return [[(ts, value or 0) for ts, value in run] for is_gap, run in runs if not is_gap]


def _levels(highest: float, *, binary: bool) -> list[float]:
    highest = highest if highest > 0 else 1.0
    unit = 1024 ** math.floor(math.log(highest, 1024)) if binary else 1
    power = 10 ** math.floor(math.log10(highest / unit / _MOST_TICKS)) * unit
    step = next(power * n for n in (1, 2, 5, 10, 20) if power * n * _MOST_TICKS >= highest)
    return [step * n for n in range(math.ceil(highest / step) + 1)]


def _times(start: float, end: float) -> list[tuple[float, str]]:
    steps = (*_TIME_STEPS_S, *(DAY * days for days in _DAY_STEPS))
    step = next(
        (step for step in steps if (end - start) / step <= _MOST_TICKS + 0.5), (end - start) / _MOST_TICKS
    )
    midnight = formatting.local(start).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    first = midnight + math.ceil((start - midnight) / step) * step
    ticks = [first + step * n for n in range(_MOST_TICKS + 1)]
    if step >= DAY:
        noons = [formatting.local(ts + DAY / 2) for ts in ticks]  # summer time moves midnight by an hour
        return [(ts, f"{noon.day} {noon:%b}") for ts, noon in zip(ticks, noons, strict=True)]
    return [(ts, f"{formatting.local(ts):{'%H:%M' if step >= MINUTE else '%H:%M:%S'}}") for ts in ticks]
