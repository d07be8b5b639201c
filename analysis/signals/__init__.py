"""From a run's history to verdicts: is it degrading, since when, why, and how long until the wall?"""

from dataclasses import dataclass, replace

from soakd.analysis.judging import drifting, remedies
from soakd.analysis.judging.finding import FailureStreak, Finding
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.judging.look import Look
from soakd.analysis.retrieval import StoreSummary
from soakd.analysis.signals import catalogue, failures, memory
from soakd.analysis.signals.investigations.answers import with_investigations
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR
from soakd.storage.history import History
from soakd.storage.sampled_days import SampledDays

_STATES = ("degrading", "improving", "stable", "too_early")
_SILENT_S = 2 * DAY


@dataclass(frozen=True, slots=True)
class Judgement:
    findings: list[Finding]  # the degrading ones first
    incidents: list[FailureStreak]
    stores: list[StoreSummary]


def judge_history(history: History) -> Judgement:
    look = Look(history)
    for tier in look.tiers:
        for tier_family in catalogue.OF_EACH_TIER:
            look.findings += list(tier_family.findings(look, tier))
        _conclude_tier(look, tier)
    look.findings = with_investigations(history, look.tiers, look.findings)
    for family in catalogue.OF_THE_RUN:
        look.findings += look.of(family.findings)
    memory.note_growing_servers(look)
    for finding in look.findings:
        _allow_for_unread_days(finding, history.days)
        if finding.state == "degrading":
            finding.advice = finding.advice or finding.usual_advice()
        elif finding.state == "too_early" and not finding.kind.may_end_first:
            _note_when_expected(finding, history.end)
    return Judgement(
        sorted(look.findings, key=lambda finding: _STATES.index(finding.state)),
        sorted(failures.seen_whole(history, look.streaks), key=lambda streak: streak.start),
        look.stores,
    )


def _conclude_tier(look: Look, tier: TierHistory) -> None:
    now = look.history.end
    last_seen = {each.name: float(each.rows.ts[-1]) for each in look.series[tier.name] if len(each.rows)}
    for finding in look.of_tier(tier):
        if finding.state == "degrading":
            finding.advice = finding.advice or remedies.for_tier(finding, tier)
        last = last_seen.get(finding.series or "", max(last_seen.values(), default=now))
        if now - last > _SILENT_S:
            finding.note(drifting.last_measured(last))


def _allow_for_unread_days(finding: Finding, days: SampledDays) -> None:
    """An episode that runs into them has no known length. It became an incident while its days were read."""
    for episode in [each for each in finding.episodes if not days.has_all_of(each.start, each.end)]:
        finding.episodes.remove(episode)
        finding.notes = [note for note in finding.notes if note != episode.note]
    drift = finding.drift
    if finding.moved and (drift.since or days.whole_from) < days.whole_from:
        earliest, latest = drift.since_earliest, drift.since_latest
        if earliest and latest and not days.has_all_of(earliest + HOUR, latest):
            finding.note(f"It began between {say.moment(earliest)} and {say.moment(latest)}")
        finding.note(f"This is judged and counted on a sample of the run's {days.stored:,} days")


def _note_when_expected(finding: Finding, now: float) -> None:
    """One burst of samples, or a series that has stopped, gives a pace that was not kept up."""
    if (finding.drift.expected_by or now) < now:
        finding.drift = replace(finding.drift, expected_by=None)
    if finding.drift.expected_by or not finding.notes:
        finding.notes.insert(0, drifting.verdict_expected(finding.drift.expected_by))
