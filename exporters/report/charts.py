"""Where a curve's marks go, in percentages, so that a chart fits any width and its text keeps its size."""

import math
from dataclasses import dataclass

from soakd.analysis.curves import Curve, Point
from soakd.common import formatting
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.exporters.wording.quantities import QUANTITIES, curve_title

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
class Chart:
    title: str
    description: str
    line: str
    band: str
    levels: list[Tick]
    times: list[Tick]
    onset: float | None


def draw(curve: Curve, span: tuple[float, float], onset: float | None = None) -> Chart:
    """Every chart of a report has the same time axis, and starts from zero."""
    points = [point for stretch in curve.stretches for point in stretch]
    start, end = span
    title, unit = curve_title(curve), QUANTITIES[curve.quantity].unit
    highest = min(max(p.high for p in points), _BAND_REACH * max(p.middle for p in points))
    levels = [0.0, 0.5, 1.0] if curve.is_share else _levels(highest, binary=unit is formatting.format_size)

    def across(ts: float) -> float:
        return round(100 * (ts - start) / max(end - start, 1e-9), 2)

    def down(value: float) -> float:
        return round(100 - 100 * min(max(value / levels[-1], 0), 1), 1)

    def path(stretch: list[Point], edge: str) -> str:
        return " ".join(f"{across(point.ts)},{down(getattr(point, edge))}" for point in stretch)

    bands = [f"M{path(s, 'high')} {path(s[::-1], 'low')}z" for s in curve.stretches if not curve.is_share]
    return Chart(
        title=title,
        description=f"{title}: from {unit(points[0].middle)} to {unit(points[-1].middle)}",
        line="".join(f"M{path(stretch, 'middle')}h0" for stretch in curve.stretches),
        band="".join(bands),
        levels=[Tick(down(level), unit(level) if level else "0") for level in levels],
        times=[
            Tick(across(ts), label) for ts, label in _times(start, end) if _EDGE <= across(ts) <= 100 - _EDGE
        ],
        onset=None if onset is None else across(onset),
    )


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
