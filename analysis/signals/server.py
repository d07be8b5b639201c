"""What a server does without an error: reloading the model, cutting prompts, leaving the GPU."""

from dataclasses import replace

import numpy as np

from soakd.analysis.curves import curve
from soakd.analysis.observations.cause import Coincidence
from soakd.analysis.observations.remedies import TierRemedy
from soakd.analysis.observations.server import (
    ContextTooSmall,
    CutTasksExcluded,
    GpuShare,
    LastPromptCut,
    LoadTime,
    NoCutsSince,
    PromptsCut,
    ReloadCauses,
    Reloads,
)
from soakd.analysis.signals import like_for_like as like
from soakd.analysis.signals.cause import events_between, last_wake, subjects_of
from soakd.analysis.signals.finding import Finding, without_baseline
from soakd.analysis.signals.like_for_like import TierHistory
from soakd.analysis.stats.arrays import median, trailing
from soakd.common.units import DAY, HOUR
from soakd.storage.columns import Floats
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import Calls, History

_USUAL_KEEP_ALIVE_S = 300  # Ollama's default, for a server that does not say
_NEARLY = 0.9
_NO_PAUSE_S = 0.5
_FIRST_PAUSES = 20
_THRASH_LOADS, _THRASH_SHARE = 5, 0.2
_RECENT_CALLS = 200
_LOST_GPU_SHARE = 0.1
_CALLS_TO_CONFIRM = 3


def findings(history: History, tier: TierHistory) -> list[Finding]:
    calls = history.calls[history.calls.has("tier", tier.name) & ~history.calls.in_study].between(
        like.baseline_start(history, tier.name)
    )
    found = (_reloads(history, tier, calls), _truncation(history, tier), _gpu_share(history, tier, calls))
    return [finding for finding in found if finding]


def _reloads(history: History, tier: TierHistory, every: Calls) -> Finding | None:
    """A model that expires between sparse calls is working as configured. One that is evicted is not."""
    if every.cold.sum() < 2:
        return None
    calls = every.between(every.ts[-1] - DAY)[-_RECENT_CALLS:]
    studied = np.searchsorted(history.calls.ts[history.calls.in_study], calls.ts)
    loads = (
        np.flatnonzero(calls.cold[1:] & (np.diff(studied) == 0)) + 1
    )  # a comparison swaps models on purpose
    previous, loaded = calls.ts[loads - 1], calls.ts[loads]
    neighbours = [other.name for other in like.tiers(history) if other.local and other.watch == tier.watch]
    others = history.calls[history.calls.has("tier", *set(neighbours) - {tier.name})].ts
    idle_s = _idle_s(calls)[loads - 1]
    keep_alive_s = _keep_alive_s(every)[-len(calls) :][loads - 1]
    is_unread = np.isnan(keep_alive_s)
    expired = np.where(is_unread, idle_s >= _USUAL_KEEP_ALIVE_S, idle_s >= _NEARLY * keep_alive_s)
    switched = ~expired & (np.searchsorted(others, loaded) > np.searchsorted(others, previous))
    resized = ~expired & ~switched & (np.abs(np.diff(calls.context_tokens))[loads - 1] > 0)
    # With no keep-alive to read, only a pause that the model used to outlast rules out a short one.
    unsure = is_unread & ~expired & ~switched & ~resized & (idle_s > _outlasted_s(every))
    evicted = ~expired & ~unsure
    evictions = int(evicted.sum())
    thrashing = evictions >= max(_THRASH_LOADS, _THRASH_SHARE * len(calls))
    since = float(loaded[evicted][0]) if thrashing else None
    span_s = max(float(calls.ts[-1] - calls.ts[0]), 1e-3)
    per_hour = len(loads) / span_s * HOUR
    finding = Finding(
        subject=tier.name,
        signal="reloads",
        drift=replace(without_baseline(thrashing, len(calls), since), current=per_hour),
        summary=Reloads(len(loads), len(calls), span_s, per_hour, is_thrashing=thrashing),
        curve=curve("cold_calls", None, every.ts, every.cold.astype(float), is_share=True),
    )
    if len(loads):
        other = evicted & ~switched & ~resized
        finding.note(ReloadCauses(*(int(each.sum()) for each in (expired, unsure, switched, resized, other))))
        if load_s := median(calls.load_s[loads]):
            finding.note(LoadTime(load_s))
    if thrashing:
        finding.is_confirmed = True
        finding.advice = TierRemedy(
            "share_context" if 2 * resized.sum() > evictions else "make_room", tier.name
        )
    return finding


def _idle_s(calls: Calls) -> Floats:
    """After each call but the last."""
    return np.diff(calls.ts) - np.nan_to_num(calls.total_s[:-1])


def _keep_alive_s(calls: Calls) -> Floats:
    """After each call, as last read."""
    read = np.isfinite(calls.keep_alive_s) | (calls.keep_alive_s > 0)
    return calls.keep_alive_s[np.maximum.accumulate(np.where(read, np.arange(len(calls)), 0))]


def _outlasted_s(calls: Calls) -> float:
    """A pause that the model stayed loaded through, nearly every time, early in the run."""
    idle_s, cold = _idle_s(calls), calls.cold[1:]
    typical_s = median(idle_s[cold]) or 0
    first = cold[idle_s >= _NEARLY * typical_s][:_FIRST_PAUSES]
    is_outlasted = len(first) == _FIRST_PAUSES and first.mean() <= 0.1
    return max(_NO_PAUSE_S, typical_s / _NEARLY if is_outlasted else 0)


def _truncation(history: History, tier: TierHistory) -> Finding | None:
    rows = tier.attempts.between(like.baseline_start(history, tier.name))
    cut = rows[rows.has("reason", "truncated", "context_overflow")]
    if not len(cut):
        return None
    first, last = float(cut.ts[0]), cut[-1:]
    later = rows.between(last.ts[0])[1:]
    # It is over once a prompt of that size has got through, or a day has gone by.
    fits_now = (later.graded & (later.sent_tokens >= last.sent_tokens[0])).any()
    is_ongoing = not fits_now and history.end - last.ts[0] < DAY
    finding = Finding(
        subject=tier.name,
        signal="truncation",
        drift=without_baseline(is_ongoing, len(rows), first),
        summary=PromptsCut(len(cut), first),
        advice=ContextTooSmall(tier.api) if is_ongoing else None,
        is_confirmed=is_ongoing,
    )
    sent, read = float(last.sent_tokens[0]), float(last.prompt_tokens[0])
    if sent > read:
        finding.note(LastPromptCut(sent, read))
    finding.note(
        CutTasksExcluded(), ContextTooSmall(tier.api) if is_ongoing else NoCutsSince(float(last.ts[0]))
    )
    return finding


def _gpu_share(history: History, tier: TierHistory, every: Calls) -> Finding | None:
    calls = every[np.isfinite(every.gpu_ratio)]
    shares = calls.gpu_ratio
    if not len(calls) or not shares.max():
        return None
    # The best it has had, so that a start on the CPU after a reboot never becomes the baseline.
    best, now = float(shares.max()), float(shares[-1])
    lost_calls = trailing(shares < best - _LOST_GPU_SHARE)
    since = float(calls.ts[-lost_calls]) if lost_calls else None
    finding = Finding(
        subject=tier.name,
        signal="gpu_share",
        drift=replace(without_baseline(bool(lost_calls), len(calls), since), baseline=best, current=now),
        summary=GpuShare(best, now, fell_at=since),
        is_confirmed=lost_calls >= _CALLS_TO_CONFIRM,
        curve=curve("gpu_share", None, calls.ts, shares, is_share=True),
    )
    if since is not None:
        events = events_between(history, subjects_of(history, tier), calls.ts[-lost_calls - 1], since)
        events = [event for event in events if event.kind != EventKind.GPU_SHARE_CHANGED]
        finding.note(Coincidence(tuple(events)) if events else last_wake(history, since))
    return finding
