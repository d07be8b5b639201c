"""Groups the findings that share a cause, and says whether the evidence is enough for an incident."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from soakd.analysis.observations.cause import Swapping
from soakd.analysis.signals import judge_history
from soakd.analysis.signals.finding import Finding
from soakd.analysis.stats.drift.samples import PROVISIONAL_S
from soakd.analysis.stats.drift.verdict import Drift
from soakd.common.units import DAY, HOUR, MIB
from soakd.storage.history import History
from soakd.storage.scope import schedule_of

# Each for most findings, and then for one that is alone in a long run: an install has dozens of those.
SECOND_LOOK_S, _SECOND_LOOK_ALONE_S = 12 * HOUR, 36 * HOUR
_BEYOND_DOUBT, _BEYOND_DOUBT_ALONE = 0.25, 0.75  # the near end of a change's interval
_NOTABLE_LEAK_BYTES = 256 * MIB

_SPEED = {"ttft", "decode", "prefill", "duration", "context", "tail", "slow_hours", "uptime", "neighbour"}
_GROWTH = {"memory", "descriptors", "threads", "processes", "orphans"}
_LIFE = {"running", "restarts"}
_GPU = {"gpu_growth", "gpu_memory", "gpu_share"}
_FOLDER = {"folder_size", "folder_files", "folder_scan"}
_TRAFFIC_SPEED = ("traffic_ttft", "traffic_decode", "traffic_duration")
_SEEN_IN_TRAFFIC = dict.fromkeys(_SPEED, _TRAFFIC_SPEED) | {
    "cache_reuse": ("traffic_cache", "traffic_ttft"),
    "availability": ("traffic_errors",),
}
_TRAFFIC = ({*_TRAFFIC_SPEED}, {"traffic_context", "traffic_truncation"})
_FAMILIES = (
    _GROWTH,
    _LIFE,
    _FOLDER,
    *_TRAFFIC,
    {"recall", "recall_time"},
    {"pass_rate", "streak"},
    {"probe"},
)
_SEEN_DIRECTLY = {"streak", "orphans", "reloads", "truncation", "gpu_share", "gpu_memory"}
# The nearer to a root cause, the earlier.
_LEADS = (
    "running restarts memory gpu_growth folder_size folder_files orphans processes descriptors threads disk "
    "pressure neighbour availability agent served_model truncation gpu_memory gpu_share recall uptime "
    "cache_reuse streak"
).split()


@dataclass(frozen=True, slots=True)
class FindingGroup:
    lead: Finding
    related: list[Finding]

    @property
    def findings(self) -> list[Finding]:
        return [self.lead, *self.related]


def is_seen_directly(finding: Finding) -> bool:
    is_outage = finding.signal == "availability" and finding.drift.baseline is None
    return finding.is_confirmed or finding.signal in _SEEN_DIRECTLY or is_outage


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


def confirmation(history: History) -> Callable[[Iterable[Finding]], bool]:
    """The test of a group. It judges the history again, but only if it has to."""
    start, end = history.span or (0, 0)

    @cache
    def earlier(ago_s: float) -> set[tuple[str, str, str | None]]:
        found = judge_history(history.until(end - ago_s)).findings
        return {(f.subject, f.signal, f.series) for f in found if f.state == "degrading"}

    def is_confirmed(findings: Iterable[Finding]) -> bool:
        findings = [finding for finding in findings if not finding.may_be_spell]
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
        return _LEADS.index(finding.signal) if finding.signal in _LEADS else len(_LEADS), place[id(finding)]

    ranked = sorted((sorted(each, key=rank) for each in groups), key=lambda each: rank(each[0]))
    return [FindingGroup(lead, related) for lead, *related in ranked]


@dataclass(frozen=True)
class _Rules:
    history: History

    def explains(self, a: Finding, b: Finding) -> bool:
        """Whether `b` is another sign of the trouble that `a` shows."""
        if a.subject == b.subject and self._on_one_subject(a, b):
            return True
        if a.subject == b.control_tier and b.signal in _SEEN_IN_TRAFFIC.get(a.signal, ()):
            return True
        return self._through_the_host(a, b) or self._through_a_server(a, b) or _through_a_store(a, b)

    def _on_one_subject(self, a: Finding, b: Finding) -> bool:
        if any({a.signal, b.signal} <= family for family in _FAMILIES):
            return True
        particular = [f.cause in ("workload", "context", "agent", "reader") for f in (a, b)]
        if {a.signal, b.signal} <= _SPEED and particular[0] == particular[1]:
            return True
        if any(particular) and schedule_of(a.series) != schedule_of(b.series):
            return False
        return a.subject != "host" and self._began_together(a, b)

    def _through_the_host(self, a: Finding, b: Finding) -> bool:
        is_swapping = b.cause == "swap" or any(isinstance(note, Swapping) for note in b.notes)
        match a.signal:
            case "memory" if b.signal == "pressure":
                return (a.drift.current or 0) - (a.drift.baseline or 0) >= _NOTABLE_LEAK_BYTES
            case "pressure":
                return is_swapping
            case "probe":
                return b.cause in ("host", "neighbour")
            case "folder_size":
                return b.signal == "disk"
        if {a.signal, b.signal} <= _GPU:
            return "gpu_growth" in (a.signal, b.signal) or self._began_together(a, b)
        return a.cause == b.cause and a.cause in ("neighbour", "swap", "host")

    def _through_a_server(self, a: Finding, b: Finding) -> bool:
        server = self._server(b)
        if server and server == a.subject:
            if a.signal in _LIFE:
                return b.signal in ("availability", "reloads")
            return a.signal in _GROWTH and (b.signal == "uptime" or self._began_together(a, b))
        shares_server = server and server == self._server(a) and a.subject != b.subject
        return bool(shares_server) and a.signal == b.signal and self._began_together(a, b)

    def _server(self, finding: Finding) -> str | None:
        watch: str | None = self.history.tiers.get(finding.subject, {}).get("watch")
        return watch

    def _began_together(self, a: Finding, b: Finding) -> bool:
        start, end = self.history.span or (0, 0)
        slack_s = min(DAY / 4, max((end - start) / 10, min(HOUR / 2, (end - start) / 3)))
        (a_from, a_to), (b_from, b_to) = _onset(a.drift), _onset(b.drift)
        return a_from - slack_s <= b_to and b_from - slack_s <= a_to


def _through_a_store(a: Finding, b: Finding) -> bool:
    return (
        a.signal == "recall"
        and b.signal == "pass_rate"
        and schedule_of(b.series) == a.subject
        and b.cause != "reader"
    )


def _onset(drift: Drift) -> tuple[float, float]:
    if drift.since is None:
        return math.inf, -math.inf
    return max(drift.since_earliest or drift.since, drift.since - DAY), min(
        drift.since_latest or drift.since, drift.since + DAY
    )
