"""How a study's findings are put into words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from soakd.analysis.studies.estimates import Contrast, Estimate
from soakd.analysis.studies.figures import formatter, title
from soakd.common import formatting

NO_FIGURE = "–"
_HOLDS = {True: "Confirmed here", False: "Not so here", None: "Not settled here"}


@dataclass(frozen=True)
class StudyTable:
    title: str
    heads: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass
class StudyText:
    decision: str | None = None  # None when too little was measured
    conclusions: list[str] = field(default_factory=list)  # what stands behind it
    hypotheses: list[str] = field(default_factory=list)
    tables: list[StudyTable] = field(default_factory=list)

    def add_hypothesis(self, reported: str, here: str, holds: bool | None) -> None:
        """The outcome comes first, so that the claim is not read as a finding."""
        self.hypotheses.append(f"{_HOLDS[holds]}: the claim “{reported.rstrip('.')}”. Measured: {here}.")


def format_estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return NO_FIGURE
    say = formatter(estimate.figure.name)
    if estimate.low is None or estimate.high is None or say(estimate.low) == say(estimate.high):
        return say(estimate.value)
    return f"{say(estimate.value)} ({say(estimate.low)} to {say(estimate.high)})"


def format_contrast(contrast: Contrast | None) -> str:
    if contrast is None:
        return NO_FIGURE
    numbers = (contrast.value, contrast.low, contrast.high)
    if contrast.is_ratio:
        value, low, high = (f"{formatting.figure(max(0, x), 3 if 0.995 <= x < 2 else 2)}×" for x in numbers)
    elif contrast.figure.scale == "share":
        value, low, high = (f"{round(100 * x):+d}" if round(100 * x) else "0" for x in numbers)
        value += " points"
    else:
        say = formatter(contrast.figure.name)
        value, low, high = (f"{'+-'[x < 0]}{say(abs(x))}" for x in numbers)
    return value if low == high else f"{value} ({low} to {high})"


def list_contrasts(contrasts: Iterable[Contrast]) -> str:
    return formatting.listing([f"{title(each.figure.name)} {format_contrast(each)}" for each in contrasts])


def list_titles(contrasts: Iterable[Contrast], joint: str = "and") -> str:
    return formatting.listing(list(dict.fromkeys(title(each.figure.name) for each in contrasts)), joint)
