"""A model that has spilled from the GPU to the CPU, as after an upgrade or with a larger window."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from soakd.analysis.judging import remedies
from soakd.analysis.judging.cause import coincides, events_between, last_wake, subjects_of
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.like_for_like import TierHistory, baseline_start
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals.gpu import GPU_CHART
from soakd.analysis.stats.arrays import median, trailing
from soakd.common import formatting as say
from soakd.common.units import DAY, MIB, MINUTE
from soakd.storage import series as sources
from soakd.storage.columns import Floats
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import Calls, History
from soakd.storage.records import Event

GPU_SHARE_CHART = Chart(
    title="share of the model on the GPU",
    unit="ratio",
    source=sources.CALLS,
    lines={"on the GPU": "gpu_ratio"},
    baseline="gpu_share",
)
GPU_SHARE = Signal(
    name="gpu_share",
    subject="tier",
    degrading_when="the model's share on the GPU is 10 points below its best; or, where the server does not "
    "say, the GPU's memory in use fell by a fifth at a restart, and decoding slowed",
    columns="calls.gpu_ratio",
    noun="share of the model on the GPU",
    unit=say.percent,
    worse="down",
    advice="Free the GPU's memory and restart {server}, so that the model loads on the GPU again",
    group="gpu",
    rank=190,
    is_seen_directly=True,
    charts=(GPU_SHARE_CHART, GPU_CHART),
)
OWNERS_GPU_SHARE = replace(
    GPU_SHARE,
    name="traffic_gpu_share",
    subject="gateway",
    degrading_when="the share on the GPU of a model that is no tier is 10 points below its best",
    columns="traffic.gpu_ratio",
    advice="Free the GPU's memory and restart the server, so that {model} loads on the GPU again",
    charts=(GPU_CHART,),
)
SIGNALS: tuple[Signal, ...] = (GPU_SHARE, OWNERS_GPU_SHARE)

_LOST_SHARE = 0.1
_CALLS_TO_CONFIRM = 3
_NOTICED_WITHIN_S = 10 * MINUTE
_FREED_SHARE, _LEAST_FREED_BYTES = 0.2, 512 * MIB
_RESTARTS = (EventKind.SERVER_VERSION_CHANGED, EventKind.FLAGS_CHANGED, EventKind.RESTARTED)


def findings(look: Look) -> Iterator[Finding]:
    history = look.history
    # An embedder that makes room for a larger model costs little.
    listed = np.isfinite(history.traffic.gpu_ratio) & ~history.traffic.has("route", "embeddings", "rerank")
    for gateway, every in history.traffic[listed].by("gateway"):
        for model, calls in every.between(baseline_start(history, gateway)).by("model"):
            if not calls[-1:].has("tier", "").all():
                continue
            if finding := _share(OWNERS_GPU_SHARE, gateway, model, calls.ts, calls.gpu_ratio):
                if (since := finding.drift.since) is not None:
                    _note_changes(finding, history, {"host"}, calls.ts[calls.ts < since][-1], since)
                    _blame_window(
                        finding, calls.context_tokens[calls.ts < since][-1], calls.context_tokens[-1]
                    )
                yield finding


def of_tier(look: Look, tier: TierHistory, every: Calls) -> Finding | None:
    """The owner's calls count too: soakd seldom calls a server that is in use."""
    history = look.history
    owners = history.traffic[history.traffic.has("tier", tier.name)].between(
        baseline_start(history, tier.name)
    )
    times, shares = np.append(every.ts, owners.ts), np.append(every.gpu_ratio, owners.gpu_ratio)
    windows = np.append(every.context_tokens, owners.context_tokens)
    order = np.argsort(times, kind="stable")
    if not len(order := order[np.isfinite(shares[order])]):
        return _by_the_driver(look, tier)
    times, windows = times[order], windows[order]
    finding = _share(GPU_SHARE, tier.name, None, times, shares[order])
    if finding and (since := finding.drift.since) is not None:
        # A change of the server is recorded only once one of soakd's calls has met it.
        noticed = max([since, *every.between(since)[:1].ts]) + min(_NOTICED_WITHIN_S, (since - times[0]) / 10)
        _note_changes(finding, history, subjects_of(history, tier), times[times < since][-1], noticed)
        _blame_window(finding, windows[times < since][-1], windows[-1])
        finding.advice = finding.advice or _undo(finding, tier)
    return finding


def _share(kind: Signal, subject: str, model: str | None, times: Floats, shares: Floats) -> Finding | None:
    # The best it has had, so that a start on the CPU after a reboot never becomes the baseline.
    if not (best := float(shares.max())):
        return None
    lost_calls, now, name = trailing(shares < best - _LOST_SHARE), float(shares[-1]), model or "the model"
    since = float(times[-lost_calls]) if lost_calls else None
    fall = f"its GPU share fell from {say.percent(best)} to {say.percent(now)}"
    return Finding(
        subject=subject,
        series=model,
        kind=kind,
        drift=replace(without_baseline(bool(lost_calls), len(times), since), baseline=best, current=now),
        summary=f"{say.percent(now)} of {name} is on the GPU"
        if since is None
        else f"{name} has spilled from the GPU to the CPU: {fall} on {say.moment(since)}",
        is_confirmed=lost_calls >= _CALLS_TO_CONFIRM,
    )


def _note_changes(
    finding: Finding, history: History, subjects: set[str | None], start: float, end: float
) -> None:
    events = events_between(history, subjects, start, end)
    finding.coincided = [event for event in events if event.kind != EventKind.GPU_SHARE_CHANGED]
    finding.note(coincides(finding.coincided) or last_wake(history, end))


def _blame_window(finding: Finding, before: float, now: float) -> None:
    """An upgrade may raise the default window, whose cache then leaves no room for the weights."""
    if now > before:
        finding.note(
            f"Its window went from {say.whole(before)} to {say.whole(now)} tokens, which takes more memory"
        )
        finding.cause = "context"
        finding.advice = (
            f"Set the window back to {before:.0f} tokens (OLLAMA_CONTEXT_LENGTH, or the agent's num_ctx)"
        )


def _undo(finding: Finding, tier: TierHistory) -> str | None:
    advice = remedies.undo_what_coincided(finding, tier)
    finding.cause = "server" if advice else None
    return advice


def _by_the_driver(look: Look, tier: TierHistory) -> Finding | None:
    """For a server that does not say where its model is."""
    slowed = [f for f in look.of_tier(tier) if f.signal == "decode" and f.state == "degrading"]
    for restart in (event for finding in slowed for event in finding.coincided if event.kind in _RESTARTS):
        if tier.local and (used := _freed_at(look.history, restart)):
            finding = Finding(
                subject=tier.name,
                kind=GPU_SHARE,
                drift=without_baseline(True, slowed[0].drift.samples, restart.ts),
                summary=f"the model has likely spilled from the GPU to the CPU on {say.moment(restart.ts)}",
                coincided=slowed[0].coincided,
            )
            old, new = map(say.format_size, used)
            finding.note(
                f"The GPU's memory in use fell from {old} to {new}, and decoding slowed",
                coincides(finding.coincided),
            )
            finding.advice = _undo(finding, tier)
            return finding
    return None


def _freed_at(history: History, restart: Event) -> tuple[float, float] | None:
    """The GPU's memory in use before and since, if it has fallen."""
    old = median(history.host.between(restart.ts - DAY, restart.ts).gpu_bytes)
    new = median(history.host.between(restart.ts).gpu_bytes)
    if old is None or new is None or old - new < max(_LEAST_FREED_BYTES, _FREED_SHARE * old):
        return None
    return old, new
