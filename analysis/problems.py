"""Groups the findings that share a cause, and says whether the evidence is enough for an incident."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.like_for_like import HOST
from soakd.analysis.signals import judge_history
from soakd.analysis.stats.drift.samples import PROVISIONAL_S
from soakd.analysis.stats.drift.verdict import Drift
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR
from soakd.storage.history import History
from soakd.storage.scope import schedule_of

# Each for most findings, and then for one that is alone in a long run: an install has dozens of those.
SECOND_LOOK_S, _SECOND_LOOK_ALONE_S = 12 * HOUR, 36 * HOUR
_BEYOND_DOUBT, _BEYOND_DOUBT_ALONE = 0.25, 0.75  # the near end of a change's interval
_MOST_SERIES_NAMED = 2
_PARTICULAR = ("workload", "context", "agent", "reader")  # causes that lie in one schedule


@dataclass(frozen=True, slots=True)
class FindingGroup:
    lead: Finding
    related: list[Finding]

    @property
    def findings(self) -> list[Finding]:
        return [self.lead, *self.related]

    @property
    def explanation(self) -> str:
        return say.sentences(*self.lead.notes, self.also)

    @property
    def also(self) -> str | None:
        by_signal = defaultdict[tuple[str, str], list[Finding]](list)
        for finding in self.related:
            by_signal[finding.subject, finding.kind.label or finding.signal.replace("_", " ")].append(finding)
        parts = [
            f"{name}{'' if subject == self.lead.subject else f' of {subject}'}{_where(own)}{_range(own)}"
            for (subject, name), own in by_signal.items()
        ]
        return f"It also shows in {'; in '.join(parts)}." if parts else None


def _where(findings: list[Finding]) -> str:
    names = [finding.series for finding in findings if finding.series]
    # A tier's series are its schedules' arms. Any other may be a model, whose name has slashes of its own.
    if len(names) > _MOST_SERIES_NAMED and findings[0].kind.subject == "tier":
        names = list(dict.fromkeys(map(schedule_of, names)))
    return f" on {say.listing(names)}" if names else ""


def _range(findings: list[Finding]) -> str:
    sizes = sorted(abs(f.drift.change) for f in findings if f.drift.change is not None and f.drift.change_low)
    return (
        f" ({' to '.join(dict.fromkeys([say.percent(sizes[0]), say.percent(sizes[-1])]))})" if sizes else ""
    )


def is_seen_directly(finding: Finding) -> bool:
    return finding.is_confirmed or finding.kind.is_seen_directly


def is_beyond_doubt(drift: Drift, *, is_alone: bool = False) -> bool:
    low, high = drift.change_low, drift.change_high
    if low is None or high is None:
        return False
    if is_alone and not drift.provisional:
        return low >= _BEYOND_DOUBT_ALONE or high <= 1 / (1 + _BEYOND_DOUBT_ALONE) - 1
    return low >= _BEYOND_DOUBT or high <= -_BEYOND_DOUBT


def second_look_s(run_s: float, *, is_alone: bool = False) -> float:
    """How long a lesser change must have been reported, to be more than a bad day."""
    if is_alone and run_s >= PROVISIONAL_S:
        return min(_SECOND_LOOK_ALONE_S, run_s / 4)
    return min(SECOND_LOOK_S, run_s / 8)


def _lacks_support(history: History, findings: list[Finding]) -> bool:
    """One of soakd's own lesser schedules supports an incident, and opens none alone."""
    schedules = {schedule_of(finding.series) for finding in findings}
    is_synthetic = all(history.schedules.get(name, {}).get("is_synthetic") for name in schedules)
    return is_synthetic and len(schedules) == 1 and all(finding.is_alone for finding in findings)


def confirmation(history: History) -> Callable[[Iterable[Finding]], bool]:
    """The test of a group. It judges the history again, but only if it has to."""
    start, end = history.span or (0, 0)

    @cache
    def earlier(ago_s: float) -> set[tuple[str, str, str | None]]:
        found = judge_history(history.until(end - ago_s)).findings
        return {(f.subject, f.signal, f.series) for f in found if f.state == "degrading"}

    def is_confirmed(findings: Iterable[Finding]) -> bool:
        findings = [finding for finding in findings if not finding.may_be_spell]
        if _lacks_support(history, findings):
            return False
        return any(
            is_seen_directly(f) or is_beyond_doubt(f.drift, is_alone=f.is_alone) for f in findings
        ) or any(
            (f.subject, f.signal, f.series) in earlier(second_look_s(end - start, is_alone=f.is_alone))
            for f in findings
        )

    return is_confirmed


def group(history: History, findings: list[Finding]) -> list[FindingGroup]:
    """Of findings in one state. Among equals the earlier leads, which is a tier's canary."""
    rules, groups = _Rules(history), [[finding] for finding in findings]
    for a, b in itertools.permutations(findings, 2):
        if rules.explains(a, b):
            first, second = (next(g for g in groups if any(f is x for f in g)) for x in (a, b))
            if first is not second:
                first += second
                groups = [g for g in groups if g is not second]
    place = {id(finding): number for number, finding in enumerate(findings)}

    def rank(finding: Finding) -> tuple[int, int]:
        return finding.kind.rank, place[id(finding)]

    ranked = sorted((sorted(each, key=rank) for each in groups), key=lambda each: rank(each[0]))
    return [FindingGroup(lead, related) for lead, *related in ranked]


@dataclass(frozen=True)
class _Rules:
    history: History

    def explains(self, a: Finding, b: Finding) -> bool:
        """Whether `b` is another sign of the trouble that `a` shows."""
        if a.subject == b.subject and self._on_one_subject(a, b):
            return True
        if a.subject == b.control_tier and {a.signal, a.kind.group} & set(b.kind.echoes):
            return True
        if a.kind.explains and a.kind.explains(a, b):
            return True
        return self._through_the_host(a, b) or self._through_a_server(a, b)

    def _on_one_subject(self, a: Finding, b: Finding) -> bool:
        group = a.kind.group if a.kind.group == b.kind.group else None
        if a.kind.subject == b.kind.subject == "gateway":
            is_related = a.client == b.client or not (a.client and b.client) or a.cause == b.cause != "agent"
            return bool(group) or (is_related and self._began_together(a, b))
        particular = [f.cause in _PARTICULAR for f in (a, b)]
        if group and (group != "speed" or particular[0] == particular[1]):
            return True
        if any(particular) and schedule_of(a.series) != schedule_of(b.series):
            return False
        return a.subject != HOST and self._began_together(a, b)

    def _through_the_host(self, a: Finding, b: Finding) -> bool:
        if a.kind.group == b.kind.group == "gpu":
            return self._began_together(a, b)
        return a.cause == b.cause and a.cause in ("neighbour", "swap", "host")

    def _through_a_server(self, a: Finding, b: Finding) -> bool:
        server = self._server(b)
        if server and server == a.subject:
            if a.kind.group == "life":
                return "server_exit" in b.kind.shares
            return a.kind.group == "growth" and ("server_leak" in b.kind.shares or self._began_together(a, b))
        shares_server = server and server == self._server(a) and a.subject != b.subject
        return bool(shares_server) and a.signal == b.signal and self._began_together(a, b)

    def _server(self, finding: Finding) -> str | None:
        watch: str | None = self.history.tiers.get(finding.subject, {}).get("watch")
        return watch

    def _began_together(self, a: Finding, b: Finding) -> bool:
        if a.kind.stands_alone or b.kind.stands_alone:
            return False
        start, end = self.history.span or (0, 0)
        slack_s = min(DAY / 4, max((end - start) / 10, min(HOUR / 2, (end - start) / 3)))
        (a_from, a_to), (b_from, b_to) = _onset(a.drift), _onset(b.drift)
        return a_from - slack_s <= b_to and b_from - slack_s <= a_to


def _onset(drift: Drift) -> tuple[float, float]:
    if drift.since is None:
        return math.inf, -math.inf
    return max(drift.since_earliest or drift.since, drift.since - DAY), min(
        drift.since_latest or drift.since, drift.since + DAY
    )
