"""One analysis under way: the history, and what has been found in it so far."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.finding import FailureStreak, Finding
from soakd.analysis.retrieval import StoreSummary
from soakd.storage.history import History

Rule = Callable[["Look"], Iterable[Finding]]


@dataclass
class Look:
    history: History
    findings: list[Finding] = field(default_factory=list)
    streaks: list[FailureStreak] = field(default_factory=list)
    stores: list[StoreSummary] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.tiers = like.tiers(self.history)
        self.series = {tier.name: list(like.series_of(self.history, tier)) for tier in self.tiers}
        self._judged: dict[Rule, list[Finding]] = {}

    def of(self, rule: Rule) -> list[Finding]:
        """A family's findings. Another family may need them early, and they are judged once."""
        if rule not in self._judged:
            self._judged[rule] = list(rule(self))
        return self._judged[rule]

    def of_tier(self, tier: like.TierHistory) -> list[Finding]:
        return [f for f in self.findings if f.subject == tier.name and f.kind.subject == "tier"]
