"""The lifetimes of a watched tree's processes, within which their growth is judged."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from soakd.analysis.judging.signal import REST_OF_TREE
from soakd.analysis.stats.arrays import median
from soakd.common.units import MIB
from soakd.storage.columns import Floats, Indices
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import History, Trees
from soakd.storage.records import Runner

_RESTART_DROP = 0.7  # where restarts were not recorded, a fall to this share of the memory is taken for one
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
