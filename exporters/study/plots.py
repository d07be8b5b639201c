"""Interval plots: a row for each arm, with a dot at its estimate. Places are percentages of the width."""

import math
from dataclasses import dataclass

from soakd.analysis.studies.envelope import misses
from soakd.analysis.studies.estimates import Estimate
from soakd.analysis.studies.figures import figure, formatter, title
from soakd.analysis.studies.results import Results
from soakd.common.formatting import capitalised
from soakd.exporters.study.tables import measured

_TEXT_WIDTH = 40
_MOST_HEADROOM = 3
_WIDE_RANGE = 20  # beyond this, a linear axis would squeeze the small values into one spot


@dataclass(frozen=True)
class Mark:
    label: str
    said: str
    at: float
    low: float
    high: float
    threshold: float | None = None
    tone: str = ""  # a class of the style sheet

    @property
    def bar(self) -> str:
        at, low, high = (round(x * (_TEXT_WIDTH - 1) / 100) for x in (self.at, self.low, self.high))
        cells = ["─" if low <= n <= high else "·" for n in range(_TEXT_WIDTH)]
        if self.threshold is not None:
            cells[round(self.threshold * (_TEXT_WIDTH - 1) / 100)] = "┃"
        cells[at] = "●"
        return "".join(cells)


@dataclass(frozen=True)
class StudyPlot:
    title: str
    marks: list[Mark]


def plots(results: Results) -> list[StudyPlot]:
    drawn = []
    for name in results.design.figures:
        if known := {label: e for label, _, _, own in measured(results) if (e := own.estimate(name))}:
            drawn.append(_plot(name, known, results.design.bars.get(name)))
    return drawn


def _plot(name: str, estimates: dict[str, Estimate], bar: float | None) -> StudyPlot:
    is_share, say, heading = figure(name).scale == "share", formatter(name), title(name)
    values = [estimate.value for estimate in estimates.values()] + ([] if bar is None else [bar])
    is_log = not is_share and min(values) > 0 and max(values) > _WIDE_RANGE * min(values)
    start = min(values) / 2 if is_log else min(0, 1.25 * min(values))
    # The axis covers the intervals, unless one is so wide that it would flatten the rest.
    highest = min(max(e.high or e.value for e in estimates.values()), _MOST_HEADROOM * max(values))
    end = 1 if is_share else 1.05 * max(0, highest, *values)
    scale = math.log if is_log else float

    def place(value: float | None, otherwise: float) -> float:
        value = min(max(otherwise if value is None else value, start), end)
        return round(100 * (scale(value) - scale(start)) / ((scale(end) - scale(start)) or 1), 1)

    def mark(label: str, estimate: Estimate) -> Mark:
        at, low, high = (place(x, estimate.value) for x in (estimate.value, estimate.low, estimate.high))
        if bar is None:
            return Mark(label, say(estimate.value), at, low, high)
        tone = "degrading" if misses(estimate.value, name, bar) else ""
        return Mark(label, say(estimate.value), at, low, high, place(bar, bar), tone)

    marks = [mark(label, estimate) for label, estimate in estimates.items()]
    axis = f"{say(start)} to {say(end)}{', on a log scale' if is_log else ''}"
    line = "" if bar is None else f". The upright line is the bar, {say(bar)}"
    return StudyPlot(f"{capitalised(heading)}: {axis}{line}", marks)
