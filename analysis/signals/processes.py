"""The lifetimes of a watched tree's processes, and those that should not be there."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soakd.analysis.observations.accumulation import RestartAdvice
from soakd.analysis.observations.memory import REST_OF_TREE
from soakd.analysis.observations.processes import (
    EndOrphans,
    Orphans,
    OrphansLeftRunning,
    Runners,
    RunningProcess,
    VramAgreement,
    VramClaim,
    VramFall,
)
from soakd.analysis.signals import like_for_like as like
from soakd.analysis.signals.cause import last_wake
from soakd.analysis.signals.finding import Finding, without_baseline
from soakd.analysis.stats.arrays import median, trailing
from soakd.common.units import MIB
from soakd.storage.columns import Floats, Indices
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import History, Trees
from soakd.storage.records import Runner

_GRACE_SAMPLES = 5
_RESTART_DROP = 0.7  # where restarts were not recorded, a fall to this share of the memory is taken for one
_VRAM_SHARE = 0.5  # of what the server claims, that the driver must show
_FALLEN_SHARE = 0.7  # of that claim, by which the driver's figure falls when the model leaves
_SLOWED = 0.7  # of its earlier speed, at most, once it has left
_CALLS_BEFORE, _SLOW_CALLS, _MOST_FALLS = 9, 3, 50
_LEAST_VRAM_BYTES = 256 * MIB
_BLOB = re.compile(r"sha256-([0-9a-f]{0,12})")  # Ollama names weights by their hash


@dataclass(frozen=True, slots=True)
class MemorySeries:
    times: Floats
    held_bytes: Floats
    runner: Runner | None = None


def lives(history: History, name: str, tree: Trees) -> dict[str | None, list[MemorySeries]]:
    """By model, oldest first: a model swap is no leak."""
    runners = {runner.id: runner for runner in history.runners if runner.name == name}
    samples = history.runner_samples
    samples = samples[np.isin(samples.runner_id, list(runners)) & np.isfinite(samples.held_bytes)]
    if not len(samples):
        return {None: _between_restarts(history, name, tree, tree.held_bytes)}
    by_model: defaultdict[str | None, list[MemorySeries]] = defaultdict(list)
    names = model_names(list(runners.values()))
    for runner_id, rows in samples.by("runner_id"):
        runner = runners[int(runner_id)]
        by_model[names[runner.id]].append(MemorySeries(rows.ts, rows.held_bytes, runner))
    # The server itself can leak too, while its runners come and go.
    sample = np.minimum(np.searchsorted(tree.ts, samples.ts), len(tree) - 1)
    if (tree.ts[sample] == samples.ts).all():
        rest = tree.held_bytes - np.bincount(sample, samples.held_bytes, len(tree))
        if (median(rest) or 0) > MIB:
            by_model[REST_OF_TREE] = _between_restarts(history, name, tree, rest)
    return by_model


def model_names(runners: list[Runner]) -> dict[int, str | None]:
    """By id. A runner that the server could not name takes the name of another with the same weights."""
    blobs = {r.id: _BLOB.match(r.model or "") or _BLOB.search(r.command or "") for r in runners}
    named = {
        blob[1]: r.model for r in runners if (blob := blobs[r.id]) and r.model and not _BLOB.match(r.model)
    }
    return {
        r.id: named.get(blob[1], f"another model ({blob[1][:8]})")
        if (blob := _BLOB.match(r.model or ""))
        else r.model
        for r in runners
    }


def lifetime_numbers(history: History, name: str, tree: Trees) -> Indices:
    """For each sample, a number that goes up at every restart."""
    starts = (EventKind.RESTARTED, EventKind.STARTED)
    restarts = [e.ts for e in history.events if e.kind in starts and e.subject == name]
    return np.cumsum(tree.restarts > 0) + np.searchsorted(restarts, tree.ts, side="right")


def _between_restarts(history: History, name: str, tree: Trees, held: Floats) -> list[MemorySeries]:
    times, number = tree.ts, lifetime_numbers(history, name, tree)
    number[1:] += np.cumsum(np.isnan(tree.restarts[1:]) & (held[1:] < _RESTART_DROP * held[:-1]))
    known = np.isfinite(held)
    edges = np.flatnonzero(np.diff(number[known])) + 1
    pieces = zip(np.split(times[known], edges), np.split(held[known], edges), strict=True)
    return [MemorySeries(times, held) for times, held in pieces if len(times)]


def orphans(name: str, tree: Trees, by_model: dict[str | None, list[MemorySeries]]) -> Finding | None:
    rows = tree[np.isfinite(tree.spare_runners)]
    if not len(rows):
        return None
    samples = trailing(rows.spare_runners > 0)
    if samples < _GRACE_SAMPLES or rows.ts[-1] < tree[-_GRACE_SAMPLES:].ts[0]:
        return Finding(
            subject=name, signal="orphans", drift=without_baseline(False, len(rows)), summary=Orphans(0, None)
        )
    since, now, spare = float(rows.ts[-samples]), float(rows.ts[-1]), int(rows.spare_runners[-1])
    finding = Finding(
        subject=name,
        signal="orphans",
        drift=without_baseline(True, len(rows), since),
        summary=Orphans(spare, since),
        cause="server",
        advice=EndOrphans(name),
        is_confirmed=True,
    )
    running = tuple(
        RunningProcess(life.runner.pid, now - life.runner.ts, float(life.held_bytes[-1]))
        for every in by_model.values()
        for life in every
        if life.runner and life.times[-1] >= now
    )
    if running:
        finding.note(Runners(running, all_orphaned=len(running) == spare))
    finding.note(OrphansLeftRunning())
    return finding


def vram_claim(history: History, name: str, tree: Trees) -> Finding | None:
    """After a suspend, a server can list a model as on the GPU while the driver no longer shows it there."""
    rows = tree[tree.claimed_vram_bytes >= _LEAST_VRAM_BYTES]
    if not len(rows) or not len(history.host):
        return None
    nearest = np.maximum(np.searchsorted(history.host.ts, rows.ts, side="right") - 1, 0)
    shown, claimed = history.host.gpu_bytes[nearest], rows.claimed_vram_bytes
    if not np.isfinite(shown[-1]):
        return None
    samples = trailing(shown < _VRAM_SHARE * claimed)
    evidence: VramClaim | VramFall = VramClaim(float(claimed[-1]), float(shown[-1]))
    if samples < _GRACE_SAMPLES and (fall := _fall(history, name, rows, shown)):
        samples, evidence = fall
    since = float(rows.ts[-samples])
    drift = without_baseline(samples >= _GRACE_SAMPLES, len(rows), since)
    if samples and drift.state != "degrading":
        return None  # too briefly to say either way
    finding = Finding(subject=name, signal="gpu_memory", drift=drift, summary=VramAgreement(drift.since))
    if finding.state == "degrading":
        finding.note(evidence, last_wake(history, since))
        finding.advice, finding.is_confirmed = RestartAdvice(name, None), True
    return finding


def _fall(history: History, name: str, rows: Trees, shown: Floats) -> tuple[int, VramFall] | None:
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
                return len(rows) - int(at), VramFall(float(claimed[-1]), usual - lasting, was, now)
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
