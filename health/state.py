"""Health at one moment, with its headline and its exit status."""

import math
import time
from copy import deepcopy
from dataclasses import dataclass, field

from soakd.common.formatting import capitalised, listing, moment
from soakd.health import gap_wording as wording
from soakd.health.signal_traits import AWAITED_FIRST, AWAITED_OTHERWISE, OF_THE_AGENT
from soakd.health.tracker import FACT, IncidentTracker, Problem, active, evidence_key
from soakd.health.unknown import UNKNOWN, with_unknowns
from soakd.storage import queries
from soakd.storage.connection import Connection
from soakd.storage.gaps import ANALYSIS_REASONS, Gap, GapFinder
from soakd.storage.records import HostSample, Incident, Json, Verdict
from soakd.storage.scope import Scope, read_scope
from soakd.storage.tier_advice import WorkAdvice

CLEAR, INCIDENT, NOT_KNOWN = 0, 1, 3  # exit statuses
_ENDINGS = {
    "recovered": "recovered",
    "rebaselined": "given a new baseline",
    "removed": "removed from the config",
    "merged": "part of another incident",
}


@dataclass(frozen=True)
class HealthNow:
    incidents: list[Incident]  # the closed ones too, oldest first
    gaps: list[Gap]
    verdicts: list[Verdict]  # with their unknowns

    @property
    def open(self) -> list[Incident]:
        """The most urgent first."""
        still_open = [incident for incident in self.incidents if incident.closed_ts is None]
        return sorted(still_open, key=_urgency)

    @property
    def told(self) -> set[str]:
        """The evidence of the open incidents."""
        return {key for incident in self.open for key in incident.evidence}

    @property
    def suspected(self) -> list[Verdict]:
        """Degrading, and not yet confirmed."""
        told = self.told
        degrading = (verdict for verdict in self.verdicts if verdict.state == "degrading")
        return [v for v in degrading if evidence_key(v.subject, v.signal, v.series) not in told]

    @property
    def past(self) -> list[Incident]:
        """Oldest first. One that was merged goes on as another."""
        return [each for each in self.incidents if each.closed_ts is not None and each.resolution != "merged"]

    @property
    def unknowns(self) -> list[str]:
        """What is not being measured, why, and what to do: one for each reason."""
        return [wording.explanation(each) for each in wording.by_reason(self.gaps)]

    @property
    def exit_status(self) -> int:
        if self.open:
            return INCIDENT
        is_unknown = self.gaps or self.suspected or any(v.state == UNKNOWN for v in self.verdicts)
        return NOT_KNOWN if is_unknown else CLEAR

    @property
    def subjects(self) -> set[str]:
        return {each.subject for each in self.verdicts} | {each.subject for each in self.open}

    def state_of(self, subject: str) -> str:
        own = [verdict for verdict in self.verdicts if verdict.subject == subject]
        states = {verdict.state for verdict in own}
        affected = {key.partition("/")[0] for key in self.told}
        if subject in affected or "degrading" in states:
            return "degrading"
        if UNKNOWN in states:
            return UNKNOWN
        if _awaits_baseline(own):
            return "too_early"
        return "improving" if "improving" in states else "stable"

    @property
    def headline(self) -> str:
        if incidents := self.open:
            return _incidents_headline(incidents)
        gaps = [gap for gap in self.gaps if not wording.is_pending(gap)]
        if gaps and all(verdict.state in (UNKNOWN, "degrading") for verdict in self.verdicts):
            return capitalised(wording.summary(wording.by_reason(gaps)[0]))
        if subjects := [verdict.subject for verdict in self.suspected]:
            return f"{listing(list(dict.fromkeys(subjects)))} may be degrading"
        if gaps:
            return f"The health of {listing(list(dict.fromkeys(gap.subject for gap in gaps)))} is unknown"
        if self.exit_status != CLEAR or _awaits_baseline(self.verdicts):
            return (
                "Too early to tell"
                if any(v.state != UNKNOWN for v in self.verdicts)
                else "Nothing has been judged yet"
            )
        is_young = all(verdict.provisional for verdict in self.verdicts if verdict.signal in AWAITED_FIRST)
        return "Nothing is degrading" + " so far" * is_young

    def judged_afresh(
        self, now: float, scope: Scope, verdicts: list[Verdict], problems: list[Problem] | None
    ) -> "HealthNow":
        """As the daemon will have it after its next analysis. Without `problems`, the incidents stand."""
        gaps = [gap for gap in self.gaps if gap.reason not in ANALYSIS_REASONS]
        shown, tracker = with_unknowns(verdicts, gaps, scope, now), IncidentTracker(deepcopy(self.incidents))
        if problems is not None:
            tracker.observe_verdicts(now, problems, shown)
        return HealthNow(tracker.incidents, gaps, shown)


@dataclass(frozen=True)
class Assessment:
    """What the analysis child hands to the daemon."""

    ts: float
    verdicts: list[Verdict]
    problems: list[Problem]
    advice: list[WorkAdvice] = field(default_factory=list)  # on tiers, from soakd's tasks


def _urgency(incident: Incident) -> tuple[bool, bool, float, bool]:
    is_of_the_agent = any(key.split("/")[1] in OF_THE_AGENT for key in incident.evidence)
    return not active(incident, FACT), not active(incident), incident.wall_ts or math.inf, not is_of_the_agent


def _awaits_baseline(verdicts: list[Verdict]) -> bool:
    """Until speed is judged, steady lesser signals are no all-clear."""
    weighty = [v for v in verdicts if v.signal in AWAITED_FIRST] or [
        v for v in verdicts if v.signal in AWAITED_OTHERWISE
    ]
    return all(verdict.state == "too_early" for verdict in weighty or verdicts)


def _incidents_headline(incidents: list[Incident]) -> str:
    if len(incidents) == 1 and active(incidents[0], FACT):
        return incidents[0].title
    if all(piece.get("stand_in") for incident in incidents for piece in incident.evidence.values()):
        return "Only soakd's built-in memory store is degrading"
    worsening = [incident for incident in incidents if active(incident)]
    subjects = list(dict.fromkeys(incident.subject for incident in worsening or incidents))
    verb = "is" if len(subjects) == 1 else "are"
    return f"{listing(subjects)} {verb} {'degrading' if worsening else 'recovering'}"


def present_time(connection: Connection) -> float:
    """A simulation is looked at as of its end."""
    if queries.is_simulated(connection):
        return next((sample.ts for sample in queries.newest(connection, HostSample)), time.time())
    return time.time()


def stored_health(connection: Connection, running: bool | None, unsaved: Json | None = None) -> HealthNow:
    """From the last analysis, brought up to now. `unsaved` has the `incidents` that a daemon holds."""
    now, scope = present_time(connection), read_scope(connection)
    verdicts = queries.latest_verdicts(connection)
    judged_ts = verdicts[0].ts if verdicts else None
    gaps = GapFinder(connection, scope, now, running).with_analysis(judged_ts)
    newer = (Incident(**each) for each in (unsaved or {}).get("incidents", ()))
    tracker = IncidentTracker(
        {each.id: each for each in (*queries.read(connection, Incident), *newer)}.values()
    )
    tracker.retire(now, scope)
    return HealthNow(tracker.incidents, gaps, with_unknowns(verdicts, gaps, scope, judged_ts or now))


def incident_state(incident: Incident) -> str:
    return "over" if incident.closed_ts is not None else "degrading" if active(incident) else "recovering"


def ending(incident: Incident) -> str:
    return f"Closed on {moment(incident.closed_ts or 0)}, as {_ENDINGS[incident.resolution or 'recovered']}"


def next_step(incident: Incident) -> str:
    """Of one that is open."""
    is_well = all("ok_since" in piece for piece in incident.evidence.values())
    return (
        "Nothing needs doing now: it is well again, and closes if that lasts." if is_well else incident.advice
    )
