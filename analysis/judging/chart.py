"""How a signal declares a chart. The page and the report both draw it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from soakd.storage.history import HostSamples, Trees
from soakd.storage.series import Source


@dataclass(frozen=True, eq=False, kw_only=True)
class Chart:
    """Signals that name the same object share one chart."""

    title: str
    unit: str  # `s`, `tok/s`, `bytes`, `ratio` or `count`; any other is written after the number
    source: Source
    lines: Mapping[str, str]  # each line's name, and the figure of the source that it shows
    # A figure of the source, or a function of the latest samples of the host and of the subject's tree.
    limit: str | Callable[[HostSamples, Trees], float | None] | None = None
    baseline: str | None = None  # the signal whose verdicts give the baseline and the forecast
    other_series: tuple[str, ...] = ()  # of that signal, whose baselines are of another figure
    is_routine: bool = False  # else it is shown only as evidence
