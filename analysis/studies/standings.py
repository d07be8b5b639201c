"""Where each figure stands when many are compared at once. Studies, baselines and comparisons all use it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from soakd.analysis.stats.means import RISK
from soakd.analysis.studies.estimates import Contrast

# `changed` is for a figure with no better direction, and `open` is neither a difference nor a tie.
Standing = Literal["worse", "better", "changed", "tie", "open"]
MOVED: tuple[Standing, ...] = ("worse", "better", "changed")
FLOOR = 0.10  # a pass rate with no room left to fall

_PASS_RATES_PART = 0.7  # of the risk: outcomes are coarse, so they need more of it than timings do


@dataclass(frozen=True)
class SharedRisk:
    """Contrasts that share one risk of a false difference, by Bonferroni's rule."""

    among_pass_rates: float
    among_others: float

    @classmethod
    def of(cls, contrasts: Iterable[Contrast | None], looks: float = 1) -> "SharedRisk":
        """Outcomes with too few flips ever to count use none of the risk (Tarone's rule)."""
        able = [c for c in contrasts if c and (c.flips is None or 2 * 0.5**c.flips < RISK)]
        rates = sum(contrast.figure.name == "pass_rate" for contrast in able)
        others = len(able) - rates
        part = _PASS_RATES_PART if rates else 0
        # Looks cost the other figures less: chance seldom moves one of those by enough to matter.
        among_others = math.sqrt(looks) * others / (1 - part)
        return cls(looks * max(1, rates) / (part if rates and others else 1), among_others)

    def standing(self, contrast: Contrast | None) -> Standing:
        if contrast is None:
            return "open"
        if contrast.found(
            self.among_pass_rates if contrast.figure.name == "pass_rate" else self.among_others
        ):
            return "better" if contrast.gain > 0 else "worse" if contrast.gain < 0 else "changed"
        return "tie" if contrast.is_tie else "open"

    def sort(self, contrasts: Sequence[Contrast | None]) -> "Standings":
        known = [(contrast, self.standing(contrast)) for contrast in contrasts if contrast]
        return Standings(
            *([c for c, standing in known if standing == each] for each in (*MOVED, "tie", "open"))
        )


@dataclass(frozen=True)
class Standings:
    """The figures of one thing beside another."""

    worse: list[Contrast]
    better: list[Contrast]
    changed: list[Contrast]
    tied: list[Contrast]
    open: list[Contrast]

    @property
    def moved(self) -> list[Contrast]:
        return [*self.worse, *self.better, *self.changed]

    @property
    def pairs(self) -> int:
        return max((contrast.pairs for contrast in [*self.moved, *self.tied, *self.open]), default=0)

    @property
    def doubts(self) -> list[Contrast]:
        """Those that look worse, but are not shown to be."""
        return [contrast for contrast in self.open if contrast.looks_worse]
