"""The findings of one analysis as problems, in words, ready to become incidents.

It loads NumPy, as nothing else in `health` does, so the daemon never imports it.
"""

from collections.abc import Collection, Iterator

from soakd.analysis import problems as grouping
from soakd.analysis.judging.finding import Finding
from soakd.analysis.signals import Judgement
from soakd.analysis.signals.catalogue import SIGNALS
from soakd.common.formatting import sentences
from soakd.common.units import DAY
from soakd.health.tracker import DIRECT_HOLD_S, Problem, evidence_key
from soakd.storage.history import History
from soakd.storage.records import Json
from soakd.storage.scope import Scope

_OVER = "Nothing needs doing: it is over."


def key_of(finding: Finding) -> str:
    return evidence_key(finding.subject, finding.signal, finding.series)


def problems(history: History, judgement: Judgement, scope: Scope, told: Collection[str]) -> list[Problem]:
    """`told` is the evidence of the open incidents, which needs no confirming again."""
    kept = [finding for finding in judgement.findings if scope.has(finding.subject, finding.series)]
    is_confirmed, (start, end) = grouping.confirmation(history), history.span or (0, 0)
    found = []
    for group in grouping.group(history, [finding for finding in kept if finding.state == "degrading"]):
        lead, walls = (
            group.lead,
            [f.wall.earliest for f in group.findings if f.wall and not f.wall.cache_fills_first],
        )
        onsets = [float(f.drift.since) for f in group.findings if f.drift.since is not None]
        found.append(
            Problem(
                subject=lead.subject,
                title=lead.title,
                advice=sentences(lead.advice),
                explanation=group.explanation,
                evidence={key_of(f): _evidence(f, min(DAY, (end - start) / 4)) for f in group.findings},
                kin=sorted({key for finding in group.findings for key in _kin(finding)}),
                is_confirmed=any(key_of(f) in told for f in group.findings) or is_confirmed(group.findings),
                cause=next((f.cause for f in group.findings if f.cause and f.subject == lead.subject), None),
                since=min(onsets, default=None) if lead.drift.since is None else float(lead.drift.since),
                change=_number(lead.drift.change),
                wall_ts=_number(min(walls, default=None)),
            )
        )
    return [*found, *_past(judgement, kept)]


def _kin(finding: Finding) -> Iterator[str]:
    for name, other in SIGNALS.items():
        if other.group and other.group == finding.kind.group:
            yield evidence_key(finding.subject, name)
        if finding.control_tier and {name, other.group} & set(finding.kind.echoes):
            yield evidence_key(finding.control_tier, name)


def _number(value: float | None) -> float | None:
    return None if value is None or abs(value) == float("inf") or value != value else float(value)


def _evidence(finding: Finding, hold_s: float) -> Json:
    if grouping.is_seen_directly(finding):
        piece: Json = {"hold_s": DIRECT_HOLD_S}
    else:
        piece = {
            "hold_s": hold_s,
            "change": _number(finding.drift.change) if finding.drift.change_low else None,
        }
    if finding.joins:
        piece["joins"] = [evidence_key(finding.subject, *each) for each in finding.joins]
    return piece | ({"stand_in": True} if finding.is_stand_in else {})


def _past(judgement: Judgement, findings: list[Finding]) -> Iterator[Problem]:
    for streak in judgement.incidents:
        if streak.end is not None:
            yield Problem(
                subject=streak.subject,
                title=f"{streak.subject}: {streak.summary}",
                advice=_OVER,
                explanation=sentences(*streak.notes, f"`soakd trace {streak.task_id}` shows the first"),
                evidence={
                    evidence_key(streak.subject, "availability" if streak.kind == "outage" else "streak"): {}
                },
                since=streak.start,
                ended=streak.end,
            )
    for finding in findings:
        for episode in finding.episodes:
            yield Problem(
                subject=finding.subject,
                title=f"{finding.subject}: {episode.summary}",
                advice=_OVER,
                explanation="It was found after it had ended.",
                evidence={key_of(finding): {}},
                since=float(episode.start),
                ended=float(episode.end),
            )
