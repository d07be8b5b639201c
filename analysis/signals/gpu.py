"""The GPU's memory: when it creeps up, and when a model that the server claims is there is not."""

from collections.abc import Iterator

import numpy as np

from soakd.analysis.judging import accumulation, cause
from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.accumulation import Room, Rule
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.like_for_like import HOST, baseline_start
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.arrays import latest, median, trailing
from soakd.analysis.stats.drift.samples import read_finite
from soakd.common import formatting as say
from soakd.common.units import MIB
from soakd.storage import series as sources
from soakd.storage.columns import Floats
from soakd.storage.history import History, HostSamples, Trees

GPU_CHART = Chart(
    title="GPU memory used", unit="bytes", source=sources.HOST, lines={"used": "gpu_bytes"}, is_routine=True
)
GPU_GROWTH = Signal(
    name="gpu_growth",
    subject="host",
    degrading_when="GPU memory creeps up",
    columns="host_samples.gpu_used_bytes host_samples.gpu_total_bytes host_samples.gpu_shared_bytes",
    noun="GPU memory",
    unit=say.format_size,
    advice="Restart the model server now",
    group="gpu",
    explains=lambda _, other: other.kind.group == "gpu",
    rank=40,
    charts=(GPU_CHART,),
)

GPU_CLAIM_CHART = Chart(
    title="GPU memory that the server claims",
    unit="bytes",
    source=sources.TREES,
    lines={"claimed": "claimed_vram_bytes"},
)
GPU_MEMORY = Signal(
    name="gpu_memory",
    subject="watched name",
    degrading_when="for 5 samples, the driver has shown under half of what the server claims on the GPU; "
    "or its figure fell by the model's size as decoding slowed",
    columns="process_samples.server_vram_bytes",
    noun="the GPU memory that the server claims",
    unit=say.format_size,
    advice="Restart {subject} now",
    group="gpu",
    rank=180,
    is_seen_directly=True,
    charts=(GPU_CHART, GPU_CLAIM_CHART),
)

SIGNALS: tuple[Signal, ...] = (GPU_GROWTH, GPU_MEMORY)

# A larger model may have been loaded before, so a leak need not set a record.
GROWTH = Rule(
    kind=GPU_GROWTH,
    smallest=128 * MIB,
    amount=512 * MIB,
    share=0.1,
    needs_record=False,
    follows_load=True,
)
_UNLOADED = 0.8  # a fall to this share, from one sample to the next, is an unload or a restart

_GRACE_SAMPLES = 5
_VRAM_SHARE = 0.5  # of what the server claims, that the driver must show
_FALLEN_SHARE = 0.7  # of that claim, by which the driver's figure falls when the model leaves
_SLOWED = 0.7  # of its earlier speed, at most, once it has left
_CALLS_BEFORE, _SLOW_CALLS, _MOST_FALLS = 9, 3, 50
_LEAST_VRAM_BYTES = 256 * MIB


def findings(look: Look) -> Iterator[Finding]:
    for name, every in look.history.trees.by("name"):
        if claim := _vram_claim(look.history, name, every.between(baseline_start(look.history, name))):
            yield claim
    yield from look.of(growth)


def growth(look: Look) -> list[Finding]:
    history = look.history
    rows = history.host.between(baseline_start(history, HOST))
    rows = rows[np.isfinite(rows.gpu_bytes)]
    if not len(rows):
        return []
    samples = read_finite(rows.ts, rows.gpu_bytes)
    unloads = (np.flatnonzero(samples.values[1:] < _UNLOADED * samples.values[:-1]) + 1).tolist()
    lifetimes = [samples[start:end] for start, end in zip([0, *unloads], [*unloads, len(rows)], strict=True)]
    found = accumulation.finding(GROWTH, HOST, lifetimes, _room(rows[-len(lifetimes[-1]) :]))
    if found.state == "degrading":
        wall, server = found.wall, _only_server(history) or "the model server"
        found.advice = f"Restart {server} now"
        if wall and wall.earliest - samples.times[-1] >= accumulation.URGENT_S:
            found.advice = accumulation.restart_regularly(server, wall)
    return [found]


def _room(rows: HostSamples) -> Room | None:
    own, shared = rows.gpu_used_bytes, rows.gpu_bytes - rows.gpu_used_bytes
    # What an integrated GPU takes beyond its own small share comes out of the host's RAM.
    if shared[-1] > own[-1] or shared[-1] - shared[0] > max(own[-1] - own[0], GROWTH.smallest):
        available = latest(rows.available_bytes)
        return None if available is None else Room("host", available)
    return accumulation.room_under("gpu", own, rows.gpu_total_bytes)


def _only_server(history: History) -> str | None:
    servers = {facts.get("watch") for facts in history.tiers.values() if facts.get("local")}
    return servers.pop() if len(servers) == 1 else None


def _vram_claim(history: History, name: str, tree: Trees) -> Finding | None:
    """After a suspend, a server can list a model as on the GPU while the driver no longer shows it there."""
    rows = tree[tree.claimed_vram_bytes >= _LEAST_VRAM_BYTES]
    if not len(rows) or not len(history.host):
        return None
    nearest = np.maximum(np.searchsorted(history.host.ts, rows.ts, side="right") - 1, 0)
    shown, claimed = history.host.gpu_bytes[nearest], rows.claimed_vram_bytes
    if not np.isfinite(shown[-1]):
        return None
    samples = trailing(shown < _VRAM_SHARE * claimed)
    evidence = (
        f"The server claims {say.format_size(claimed[-1])} on the GPU; "
        f"the driver shows {say.format_size(shown[-1])} in use"
    )
    if samples < _GRACE_SAMPLES and (fall := _fall(history, name, rows, shown)):
        samples, evidence = fall
    since = float(rows.ts[-samples])
    drift = without_baseline(samples >= _GRACE_SAMPLES, len(rows), since)
    if samples and drift.state != "degrading":
        return None  # too briefly to say either way
    agree = "the server and the GPU driver agree on where the model is"
    finding = Finding(kind=GPU_MEMORY, subject=name, drift=drift, summary=agree)
    if finding.state == "degrading":
        finding.summary = f"the server and the GPU driver disagree{say.since(since)}"
        finding.note(evidence, cause.last_wake(history, since))
        finding.is_confirmed = True
    return finding


def _fall(history: History, name: str, rows: Trees, shown: Floats) -> tuple[int, str] | None:
    """Where other programs hold some of the card, only the change shows. Returns the samples since it too.

    One of those may have ended instead, so decoding must have slowed at that moment, and be slow still.
    """
    claimed, speeds = rows.claimed_vram_bytes, list(_decode_speeds(history, name))
    unclaimed = shown - claimed
    for at in (np.flatnonzero(-np.diff(unclaimed) > _FALLEN_SHARE * claimed[1:]) + 1)[-_MOST_FALLS:]:
        # A model that is loading is claimed a moment before the driver shows it.
        usual, lasting = median(unclaimed[:at][-_GRACE_SAMPLES:]), median(unclaimed[at:][:_GRACE_SAMPLES])
        if usual is None or lasting is None or usual - lasting <= _FALLEN_SHARE * claimed[at]:
            continue
        for times, tps in speeds:
            before, after = tps[times < rows.ts[at - 1]][-_CALLS_BEFORE:], tps[times >= rows.ts[at]]
            was, first, now = median(before), median(after[:_SLOW_CALLS]), median(after[-_SLOW_CALLS:])
            if was and first and now and len(after) >= _SLOW_CALLS and max(first, now) < _SLOWED * was:
                return len(rows) - int(at), (
                    f"The model has left the GPU: the server still claims {say.format_size(claimed[-1])} "
                    f"there, but the driver's figure fell by {say.format_size(usual - lasting)}, "
                    f"and decoding from {say.speed(was)} to {say.speed(now)}"
                )
    return None


def _decode_speeds(history: History, name: str) -> Iterator[tuple[Floats, Floats]]:
    """Of each tier that the server serves: of soakd's own calls, and of the owner's."""
    for tier in like.tiers(history):
        if tier.watch == name:
            own = tier.attempts[np.isfinite(tier.attempts.timed_decode_tps)]
            yield own.ts, own.timed_decode_tps
            calls = history.traffic[history.traffic.has("tier", tier.name) & history.traffic.timed]
            calls = calls[np.isfinite(calls.decode_tps)]
            yield calls.ts, calls.decode_tps
