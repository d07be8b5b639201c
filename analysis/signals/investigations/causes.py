"""Why an investigation found a tier worse, going by the controls and by the change that set it off."""

import math

from soakd.analysis.judging import cause, remedies, time_spent
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.signals import probe, server
from soakd.analysis.stats.arrays import median
from soakd.common.units import HOUR
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import Attempts, History
from soakd.storage.investigations import SHARES, BeforeAfter, changes_of, contrasts_of
from soakd.storage.records import Event, Investigation

_OF_MODEL = (EventKind.DIGEST_CHANGED, EventKind.SERVED_MODEL_CHANGED, EventKind.FINGERPRINT_CHANGED)
_OF_SERVER = (
    EventKind.SERVER_VERSION_CHANGED,
    EventKind.FLAGS_CHANGED,
    EventKind.CONTEXT_CHANGED,
    EventKind.GPU_SHARE_CHANGED,
)
_ACCEPT = "or accept it with `soakd decide {subject} --rebaseline`"
_WITH_NOTHING_TO_UNDO: dict[str | None, str] = {
    "host": probe.PROBE.advice,
    "server": f"Restart {{server}}; if that does not help, undo its last change, {_ACCEPT}",
    "context": server.TRUNCATION.advice,
}
_UNEXPLAINED = f"Look for what changed then among the report's events and undo it, {_ACCEPT}"
_RESTART_FIRST = "Restart {server} now. If that does not help, restore its weights and its chat template"
_PROBES_BEFORE_S = 6 * HOUR
_FEWEST_PROBES = 2
_PROBE_EXPLAINS, _PROBE_UNCHANGED = 1 / 2, 1 / 4  # of the slowdown


def explain(
    finding: Finding,
    history: History,
    tier: TierHistory,
    investigation: Investigation,
    contrast: BeforeAfter,
    rows: tuple[Attempts, Attempts],
) -> None:
    """Sets its cause and advice. `rows` are the control's, before the change and during the investigation."""
    changes = changes_of(investigation)
    if others := changes[1:3]:  # the investigation's own answer names the first
        finding.note(cause.coincides(others, "Also coincides"))
    is_speed = contrast.signal not in SHARES
    spent = time_spent.explain(*rows) if is_speed else time_spent.TimeSpent()
    if spent.cause not in (None, "server"):
        finding.cause, finding.advice = spent.cause, spent.advice
        spent.tell(finding)
        return
    culprit = _culprit(changes, contrast)
    kinds = {change.kind for change in changes}
    finding.advice = remedies.undo(culprit) if culprit else None
    if contrast.signal == "truncation":
        finding.cause = "context"
    elif _is_only_the_cache(investigation, contrast):
        finding.cause = "cache"
        finding.note(cause.CACHE_LOST)
        finding.summary = f"the prompt cache no longer helps: {finding.summary}"
        if not kinds.intersection((*_OF_SERVER, *_OF_MODEL)):
            finding.advice = finding.worded(remedies.CHECK_THE_CACHE)
    elif (culprit and culprit.kind in _OF_MODEL) or (not is_speed and kinds.intersection(_OF_MODEL)):
        finding.cause = "model"
        is_garbage = not is_speed and len(rows[1]) and rows[1].has("reason", "degenerate").mean() > 0.5
        if culprit and is_garbage and kinds == {EventKind.FINGERPRINT_CHANGED}:
            # A runner that has gone wrong moves the fingerprint too.
            finding.summary += ", and its replies are degenerate"
            finding.advice = finding.worded(_RESTART_FIRST, tier.watch)
    elif culprit and culprit.kind in _OF_SERVER:
        finding.cause = "server"
    elif is_speed and not tier.local:
        finding.cause = "server"
        finding.note(cause.REMOTE_TIER)
    elif is_speed:
        finding.cause = spent.cause
        _consult_probe(finding, history, investigation, contrast)
    if finding.cause != "host":
        spent.tell(finding)


def with_nothing_to_undo(finding: Finding) -> str:
    return finding.worded(_WITH_NOTHING_TO_UNDO.get(finding.cause, _UNEXPLAINED))


def _culprit(changes: list[Event], contrast: BeforeAfter) -> Event | None:
    windows = [change for change in changes if change.kind == EventKind.CONTEXT_CHANGED]
    return next(iter(windows + changes if contrast.signal == "truncation" else changes), None)


def _is_only_the_cache(investigation: Investigation, contrast: BeforeAfter) -> bool:
    """A hit now takes most of the time of a miss, which it did not before."""
    misses = [c for c in contrasts_of(investigation) if c.signal == "ttft" and not c.is_cache_hit]
    return contrast.is_cache_hit and any(
        contrast.after / miss.after > 0.5 > contrast.before / miss.before for miss in misses
    )


def _consult_probe(
    finding: Finding, history: History, investigation: Investigation, contrast: BeforeAfter
) -> None:
    since = investigation.since
    before = history.probes.between(since - _PROBES_BEFORE_S, since)
    after = history.probes.between(since, investigation.ended_ts or math.inf)
    if min(len(before), len(after)) < _FEWEST_PROBES:
        return
    pairs = ((before.cpu_s, after.cpu_s), (before.memory_s, after.memory_s))
    slower = max((median(new) or 1) / (median(old) or 1) for old, new in pairs)
    share = math.log(slower) / abs(math.log(contrast.after / contrast.before))
    if share >= _PROBE_EXPLAINS:
        finding.cause = "host"
        finding.note(cause.probe_slowed(slower - 1))
    elif share < _PROBE_UNCHANGED:
        finding.cause = "server"
        finding.note(cause.PROBE_UNCHANGED)
