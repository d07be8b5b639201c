"""Dozens of verdicts, gathered into the few things that a person needs to hear."""

from collections import defaultdict
from dataclasses import dataclass

from soakd.analysis.judging.finding import Finding
from soakd.analysis.problems import FindingGroup, group
from soakd.common.formatting import capitalised, count, moment, sentences
from soakd.health.problems import key_of
from soakd.health.state import HealthNow, incident_state
from soakd.storage.history import History
from soakd.storage.records import Incident


@dataclass(frozen=True, slots=True, kw_only=True)
class Conclusion:
    """An open incident, a change that is not yet confirmed, or an improvement."""

    label: str
    title: str
    explanation: str
    incident: Incident | None = None
    lead: Finding | None  # to be charted


@dataclass(frozen=True, slots=True, kw_only=True)
class QuietSubject:
    """A subject of which nothing has changed, or nothing is known yet."""

    subject: str
    state: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    headline: str
    conclusions: list[Conclusion]
    past: list[Incident]  # the newest first
    quiet: list[QuietSubject]
    current: list[Finding]  # those that are not stale


def summarise(history: History, findings: list[Finding], health: HealthNow) -> Summary:
    states = {(v.subject, v.signal, v.series): v.state for v in health.verdicts}
    findings = [f for f in findings if states.get((f.subject, f.signal, f.series)) == f.state]  # not stale
    by_key = {key_of(finding): finding for finding in findings}
    told = health.told
    suspected = [f for f in findings if f.state == "degrading" and key_of(f) not in told]
    conclusions = [
        *(_of_incident(incident, by_key) for incident in health.open),
        *(_of_group("unconfirmed", each) for each in group(history, suspected)),
        *(
            _of_group("improving", each)
            for each in group(history, [f for f in findings if f.state == "improving"])
        ),
    ]
    by_subject = defaultdict[str, list[Finding]](list)
    for finding in findings:
        by_subject[finding.subject].append(finding)
    return Summary(
        headline=health.headline,
        conclusions=conclusions,
        current=findings,
        past=sorted(health.past, key=lambda incident: -(incident.closed_ts or 0)),
        quiet=[
            _quiet(subject, state, own)
            for subject, own in by_subject.items()
            if (state := health.state_of(subject)) in ("stable", "too_early")
        ],
    )


def _of_incident(incident: Incident, findings: dict[str, Finding]) -> Conclusion:
    own = [findings[key] for key in incident.evidence if key in findings]
    return Conclusion(
        label=incident_state(incident),
        title=incident.title,
        explanation=incident.explanation,
        incident=incident,
        lead=min(own, key=lambda f: not incident.title.endswith(f.summary), default=None),
    )


def _of_group(label: str, changes: FindingGroup) -> Conclusion:
    lead = changes.lead
    return Conclusion(label=label, title=lead.title, explanation=changes.explanation, lead=lead)


def _quiet(subject: str, state: str, own: list[Finding]) -> QuietSubject:
    steady = [finding for finding in own if finding.state == "stable"]
    waiting = [finding for finding in own if finding.state == "too_early"]
    # A change that is no fault, such as longer prompts, is still the news.
    lead = min(own, key=lambda f: (f.state != state, f.drift.shape is None, not f.kind.is_telling))
    expected = [finding.drift.expected_by for finding in waiting if finding.drift.expected_by]
    parts = [capitalised(lead.summary), *lead.notes[:1]]
    if lead.state == "stable" and len(steady) > 1:
        parts.append(f"{count(len(steady) - 1, 'other measure shows', 'other measures show')} no trouble")
    if lead.state == "stable" and waiting:
        when = f", the next by {moment(min(expected))}" if expected else ""
        parts.append(f"{count(len(waiting), 'verdict is', 'verdicts are')} still to come{when}")
    return QuietSubject(subject=subject, state=state, text=sentences(*parts))
