"""What a server does without an error: reloading the model, and cutting prompts."""

from dataclasses import replace

import numpy as np

from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals import spill
from soakd.analysis.signals.failures import OUTCOMES_CHART
from soakd.analysis.stats.arrays import median
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR
from soakd.storage import series as sources
from soakd.storage.columns import Floats
from soakd.storage.history import Calls, History

RELOADS_CHART = Chart(
    title="calls that waited for a load", unit="ratio", source=sources.CALLS, lines={"cold": "cold"}
)
RELOADS = Signal(
    name="reloads",
    subject="tier",
    degrading_when="5 or more, and a fifth, of the latest calls loaded the model "
    "before its keep-alive was over",
    noun="reloads an hour",
    unit=say.figure,
    advice="Make room for {subject} to stay loaded, or load fewer models on this server",
    shares=("server_exit",),
    is_seen_directly=True,
    charts=(RELOADS_CHART,),
)

TRUNCATION = Signal(
    name="truncation",
    subject="tier",
    degrading_when="a prompt did not fit in the last day, and none as long has fitted since",
    noun="prompts that did not fit",
    advice="Raise the context window of {subject}",
    rank=170,
    is_seen_directly=True,
    charts=(OUTCOMES_CHART,),
)

SIGNALS: tuple[Signal, ...] = (RELOADS, TRUNCATION)

_WIDEN: dict[str | None, str] = {
    "ollama": "Raise the tier's `context`, or the server's OLLAMA_CONTEXT_LENGTH",
    "embedded": "Raise the tier's `context`",
}
_WIDEN_ANY = "Start the server with a larger context (llama-server: -c)"
_USUAL_KEEP_ALIVE_S = 300  # Ollama's default, for a server that does not say
_NEARLY = 0.9
_NO_PAUSE_S = 0.5
_FIRST_PAUSES = 20
_THRASH_LOADS, _THRASH_SHARE = 5, 0.2
_RECENT_CALLS = 200


def findings(look: Look, tier: TierHistory) -> list[Finding]:
    history = look.history
    calls = history.calls[history.calls.has("tier", tier.name) & ~history.calls.in_study].between(
        like.baseline_start(history, tier.name)
    )
    found = (_reloads(history, tier, calls), _truncation(history, tier), spill.of_tier(look, tier, calls))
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
        kind=RELOADS,
        drift=replace(without_baseline(thrashing, len(calls), since), current=per_hour),
        summary=f"the model was not reloaded in the last {say.format_duration(span_s)}",
    )
    if len(loads):
        finding.summary = (
            f"{'reload thrash: ' if thrashing else ''}the model was reloaded for {len(loads):,} "
            f"of the last {len(calls):,} calls, {say.figure(per_hour)} times an hour"
        )
        causes = {
            "idle expiry": expired,
            "soakd's own switch of tier": switched,
            "a pause, with a keep-alive that the server does not report": unsure,
            "a change of context window": resized,
            "something else, before the model was due to expire": evicted & ~switched & ~resized,
        }
        finding.note(say.listing([f"{x.sum():,} followed {what}" for what, x in causes.items() if x.any()]))
        if load_s := median(calls.load_s[loads]):
            finding.note(f"A load takes {say.seconds(load_s)}, which is kept out of the first-token verdicts")
    if thrashing:
        finding.is_confirmed, finding.advice = True, finding.usual_advice()
        if 2 * resized.sum() > evictions:
            finding.advice = f"Give every client of {tier.name} the same context size"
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
        kind=TRUNCATION,
        drift=without_baseline(is_ongoing, len(rows), first),
        summary=prompts_cut(len(cut), first),
        advice=_WIDEN.get(tier.api, _WIDEN_ANY) if is_ongoing else None,
        is_confirmed=is_ongoing,
    )
    sent, read = float(last.sent_tokens[0]), float(last.prompt_tokens[0])
    if sent > read:
        finding.note(
            f"The last was truncated: soakd sent about {sent:,.0f} tokens, and the server read {read:,.0f}"
        )
    finding.note(
        "These tasks count as errors, and not toward pass rates or recall",
        finding.advice or f"There has been none since {say.moment(float(last.ts[0]))}",
    )
    return finding


def prompts_cut(count: int, since: float) -> str:
    return f"{say.count(count, 'prompt')} did not fit the context{say.since(since)}"
