"""The life of incidents: they open on confirmed evidence, and close on lasting recovery."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from soakd.common.units import DAY, HOUR, MINUTE
from soakd.storage.records import Incident, Json, Verdict
from soakd.storage.scope import Scope

FACT, VERDICT = "fact", "verdict"  # who vouches for a piece of evidence: the daemon, or the analysis
DIRECT_HOLD_S = 10 * MINUTE  # that a recovery must last, where the problem was seen directly
_SHORTEST_HOLD_S = 5
_RELAPSE_S = HOUR  # a problem that is back this soon is the same incident
_STILL_OFF = 0.1  # a verdict that is this far from its baseline has lost its significance, and not recovered


def evidence_key(subject: str, signal: str, series: str | None = None) -> str:
    return f"{subject}/{signal}/{series or ''}"


def _parts(key: str) -> tuple[str, str | None]:
    subject, _, series = key.split("/", 2)
    return subject, series or None


@dataclass(kw_only=True)
class Problem:
    """What one look found, in words."""

    subject: str
    title: str
    advice: str
    explanation: str
    # By `evidence_key`: its `hold_s`, and where they apply its `change` and the keys that it `joins`.
    evidence: dict[str, Json] = field(default_factory=dict)
    # Signals that are the same trouble if it began before they recovered, each as a key with no series.
    kin: list[str] = field(default_factory=list)
    is_confirmed: bool = True
    cause: str | None = None
    since: float | None = None
    ended: float | None = None  # found only after it was over
    change: float | None = None
    wall_ts: float | None = None


def _reach(evidence: Json) -> set[str]:
    return {*evidence, *(key for piece in evidence.values() for key in piece.get("joins", ()))}


def _is_kin(problem: Problem, incident: Incident) -> bool:
    """One sign of a trouble may be found only when another has faded."""
    return incident.closed_ts is None and any(
        key.startswith(tuple(problem.kin)) and (problem.since or math.inf) < piece.get("ok_since", -math.inf)
        for key, piece in incident.evidence.items()
    )


def active(incident: Incident, source: str | None = None) -> list[str]:
    """The evidence that has not begun to recover."""
    pieces = incident.evidence.items()
    return [key for key, piece in pieces if "ok_since" not in piece and source in (None, piece["source"])]


class IncidentTracker:
    def __init__(self, incidents: Iterable[Incident]) -> None:
        self.incidents = list(incidents)
        self._saved = {incident.id: copy.deepcopy(incident) for incident in self.incidents}

    @property
    def open(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.closed_ts is None]

    def take_changed(self) -> list[Incident]:
        changed = [copy.deepcopy(each) for each in self.incidents if each != self._saved.get(each.id)]
        self._saved |= {incident.id: incident for incident in changed}
        return copy.deepcopy(changed)

    def observe_facts(self, now: float, facts: Sequence[Problem], is_known: Callable[[str], bool]) -> None:
        self._observe(now, FACT, facts, lambda key, _: is_known(key))

    def observe_verdicts(self, now: float, problems: Sequence[Problem], verdicts: Sequence[Verdict]) -> None:
        """`verdicts` have been through `with_unknowns`."""
        by_key = {evidence_key(v.subject, v.signal, v.series): v for v in verdicts}
        unmeasured = {verdict.subject for verdict in verdicts if verdict.state == "unknown"}

        def has_recovered(key: str, piece: Json) -> bool:
            if not (verdict := by_key.get(key)):
                return _parts(key)[0] not in unmeasured  # such as a model that is no longer run
            was, change = piece.get("change"), verdict.change or 0
            still_off = was and change / was > 0.5 and abs(change) >= _STILL_OFF
            return verdict.state in ("stable", "improving") and not still_off

        self._observe(now, VERDICT, [p for p in problems if p.ended is None], has_recovered)
        for problem in problems:
            if problem.ended is not None and not self._covers(problem):
                incident = self._new(now, problem)
                self._describe(incident, problem)
                incident.opened_ts, incident.closed_ts = problem.since or problem.ended, problem.ended
                incident.resolution = "recovered"

    def is_awaiting_analysis(self, now: float, judged_ts: float) -> bool:
        """Whether an incident has since then been well for so long that an analysis would close it."""
        ends = (
            max(piece["ok_since"] + _hold_s(piece) for piece in incident.evidence.values())
            for incident in self.open
            if incident.evidence and not active(incident)
        )
        return any(judged_ts < end <= now for end in ends)

    def retire(self, now: float, scope: Scope) -> None:
        """Lets go of evidence whose subject was removed from the config, or given a new baseline."""
        for incident in self.open:
            ended = {}
            for key, piece in incident.evidence.items():
                if not scope.has(*_parts(key)):
                    ended[key] = "removed"
                elif (
                    piece["source"] == VERDICT
                    and scope.baseline_start(*_parts(key), key.split("/")[1]) > piece["first_ts"]
                ):
                    ended[key] = "rebaselined"
            if ended.keys() == incident.evidence.keys():
                incident.closed_ts, incident.resolution = now, next(iter(ended.values()), "removed")
            else:
                incident.evidence = {key: x for key, x in incident.evidence.items() if key not in ended}

    def _observe(
        self, now: float, source: str, problems: Sequence[Problem], is_ok: Callable[[str, Json], bool]
    ) -> None:
        described: set[int] = set()
        for problem in problems:
            if incident := self._incident_for(now, problem):
                self._add_evidence(now, source, incident, problem)
                # A hard fact is the more urgent news, for as long as it holds.
                if incident.id not in described and (source == FACT or not active(incident, FACT)):
                    self._describe(incident, problem)
                    described.add(incident.id)
        seen = {key for problem in problems for key in problem.evidence}
        for incident in self.open:
            for key, piece in incident.evidence.items():
                if piece["source"] == source and key not in seen:
                    if is_ok(key, piece):
                        piece.setdefault("ok_since", now)
                    else:
                        piece.pop("ok_since", None)
                    if now - piece.get("ok_since", now) >= _hold_s(piece):
                        piece["recovered"] = True
                    else:
                        piece.pop("recovered", None)
            if all(piece.get("recovered") for piece in incident.evidence.values()):
                incident.closed_ts, incident.resolution = now, "recovered"

    def _incident_for(self, now: float, problem: Problem) -> Incident | None:
        reach = _reach(problem.evidence)
        related = [each for each in self.incidents if _reach(each.evidence) & reach or _is_kin(problem, each)]
        if still_open := [each for each in related if each.closed_ts is None]:
            oldest, *others = still_open
            for other in others:
                oldest.evidence |= copy.deepcopy(other.evidence)
                other.closed_ts, other.resolution = now, "merged"
            return oldest
        if not problem.is_confirmed:
            return None
        began = now if problem.since is None else min(now, problem.since)
        for each in reversed(related):
            if each.resolution == "recovered" and began < (each.closed_ts or 0) + _RELAPSE_S:
                each.closed_ts = each.resolution = None
                for piece in each.evidence.values():
                    piece["relapses"] = piece.get("relapses", 0) + 1
                return each
        return self._new(now, problem)

    def _new(self, now: float, problem: Problem) -> Incident:
        number = max((incident.id for incident in self.incidents), default=0) + 1
        self.incidents.append(
            Incident(
                id=number,
                opened_ts=now,
                subject=problem.subject,
                title="",
                advice="",
                explanation="",
                evidence={},
            )
        )
        return self.incidents[-1]

    def _add_evidence(self, now: float, source: str, incident: Incident, problem: Problem) -> None:
        facts = active(incident, FACT)
        for key, piece in problem.evidence.items():
            if source == FACT or key not in facts:
                known = incident.evidence.get(key, {})
                kept = {name: known[name] for name in ("first_ts", "relapses") if name in known}
                incident.evidence[key] = {"first_ts": now, **piece, **kept, "source": source}

    def _describe(self, incident: Incident, problem: Problem) -> None:
        for name in ("subject", "title", "cause", "advice", "explanation", "change", "wall_ts"):
            setattr(incident, name, getattr(problem, name))
        has_relapsed = any(piece.get("relapses") for piece in incident.evidence.values())
        if problem.since is not None and not (has_relapsed and incident.since):
            incident.since = problem.since

    def _covers(self, past: Problem) -> bool:
        """Whether it was an incident while it lasted."""
        return any(
            past.subject in {each.subject, *(_parts(key)[0] for key in each.evidence)}
            and min(each.since or each.opened_ts, each.opened_ts) <= (past.ended or 0)
            and (each.closed_ts is None or each.closed_ts >= (past.since or 0))
            and (
                each.title == past.title or not each.evidence or _reach(each.evidence) & past.evidence.keys()
            )
            for each in self.incidents
        )


def _hold_s(piece: Json) -> float:
    """What was seen directly must be well for as long as it was bad, up to a limit. Relapses add to it."""
    hold_s: float = piece["hold_s"]
    if hold_s == DIRECT_HOLD_S and not piece.get("relapses"):
        return max(_SHORTEST_HOLD_S, min(hold_s, piece.get("ok_since", 0) - piece["first_ts"]))
    return float(min(hold_s * 6 ** min(piece.get("relapses", 0), 4), 2 * DAY))
