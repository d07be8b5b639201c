"""From a run's history to verdicts: is it degrading, since when, why, and how long until the wall?"""

import importlib
from dataclasses import dataclass, replace

from soakd.analysis import retrieval
from soakd.analysis.observations.cause import ServerMemoryGrowing
from soakd.analysis.observations.drift import LastMeasured, VerdictExpected
from soakd.analysis.signals import (
    agent,
    host,
    like_for_like,
    quality,
    remedies,
    resources,
    served_model,
    server,
    speed,
    stores,
    streaks,
    time_spent,
    traffic,
)
from soakd.analysis.signals.cause import Controls
from soakd.analysis.signals.finding import Finding
from soakd.analysis.signals.investigations import with_investigations
from soakd.analysis.signals.like_for_like import TierHistory
from soakd.analysis.signals.streaks import FailureStreak
from soakd.common.units import DAY
from soakd.storage.history import History
from soakd.storage.records import Verdict

SPEED_SIGNALS = ("ttft", "decode", "prefill", "duration", "context", "tail", "uptime")
_STATES = ("degrading", "improving", "stable", "too_early")
_SILENT_S = 2 * DAY


@dataclass(frozen=True, slots=True)
class Judgement:
    findings: list[Finding]  # the degrading ones first
    incidents: list[FailureStreak]
    stores: list[retrieval.StoreSummary]

    def verdicts(self, ts: float) -> list[Verdict]:
        """Worded rows, for callers of the first release. soakd itself calls the exporters' function."""
        # Found by name, because the words are in the layer above, which analysis may not import.
        wording = importlib.import_module("soakd.exporters.wording.findings")
        rows: list[Verdict] = wording.verdicts(self, ts)
        return rows


def judge_history(history: History) -> Judgement:
    controls = Controls(history, host.probes(history))
    tiers = like_for_like.tiers(history)
    found: list[Finding] = []
    failure_streaks: list[FailureStreak] = []
    for tier in tiers:
        own = streaks.failure_streaks(history, tier)
        found += _of_tier(controls, tier, own)
        failure_streaks += own
    found = with_investigations(history, tiers, found)
    found += [*resources.findings(history, tiers), *controls.probes, *traffic.findings(history, found)]
    _note_growing_servers(found, tiers)
    described = []
    for schedule, store, every in retrieval.stores(history.recalls):
        start = max(
            like_for_like.baseline_start(history, schedule), like_for_like.workload_start(history, schedule)
        )
        if len(rows := every.between(start)):
            described.append(retrieval.describe(schedule, store, rows))
            found += stores.findings(history, described[-1], rows)
    for finding in found:
        if finding.state == "too_early" and finding.signal != "memory":  # a process may end before then
            _note_when_expected(finding, history.end)
    found.sort(key=lambda finding: _STATES.index(finding.state))
    return Judgement(found, sorted(failure_streaks, key=lambda streak: streak.start), described)


def _note_when_expected(finding: Finding, now: float) -> None:
    """One burst of samples, or a series that has stopped, gives a pace that was not kept up."""
    if (finding.drift.expected_by or now) < now:
        finding.drift = replace(finding.drift, expected_by=None)
    if finding.drift.expected_by or not finding.notes:
        finding.notes.insert(0, VerdictExpected(finding.drift.expected_by))


def _note_growing_servers(found: list[Finding], tiers: list[TierHistory]) -> None:
    degrading = [finding for finding in found if finding.state == "degrading"]
    growing = {finding.subject for finding in degrading if finding.signal == "memory"}
    servers = {tier.name: tier.watch for tier in tiers if tier.watch and tier.watch in growing}
    for finding in degrading:
        if finding.subject in servers and finding.signal in SPEED_SIGNALS:
            finding.note(ServerMemoryGrowing(servers[finding.subject]))


def _of_tier(controls: Controls, tier: TierHistory, failures: list[FailureStreak]) -> list[Finding]:
    history = controls.history
    every = list(like_for_like.series_of(history, tier))
    speeds = speed.findings(controls, tier, every)
    canaries = {series.name for series in every if series.is_control and not series.is_cache_hit}
    canary = next((f for f in speeds if f.signal == "ttft" and f.series in canaries), None)
    found = [
        *speeds,
        *streaks.findings(history, tier, every, failures),
        *quality.findings(history, tier, every, canary),
        *server.findings(history, tier),
        *time_spent.findings(history, tier),
    ]
    for crashes in (agent.finding(tier, series, failures) for series in every if series.is_external):
        found.append(crashes)
        quality.leave_to_agent(found, crashes)
    if served := served_model.finding(history, tier):
        served_model.explain(served, found)
        found.append(served)
    last_seen = {series.name: float(series.rows.ts[-1]) for series in every if len(series.rows)}
    for finding in found:
        if finding.state == "degrading":
            remedies.advise(finding, tier)
        last = last_seen.get(finding.series or "", max(last_seen.values(), default=history.end))
        if history.end - last > _SILENT_S:
            finding.note(LastMeasured(last))
    return found
