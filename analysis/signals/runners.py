"""Model processes that should not be there: a second copy of a model, or one that its server forgot."""

from collections.abc import Iterator

import numpy as np

from soakd.analysis.judging import cause, lifetimes
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.lifetimes import MemorySeries
from soakd.analysis.judging.like_for_like import baseline_start
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.arrays import trailing
from soakd.common import formatting as say
from soakd.common.units import HOUR, MINUTE
from soakd.storage import series as sources
from soakd.storage.history import Trees

_GRACE_SAMPLES = 5
_EXPIRY_S = 10 * MINUTE  # after a pull, the old weights stay loaded until they expire

Running = dict[str | None, list[MemorySeries]]  # by model


def _crowds_out(copy: Finding, other: Finding) -> bool:
    """What follows from the memory that a second copy takes."""
    began, follows = copy.drift.since, other.drift.since
    is_of_memory = other.kind.group == "gpu" or other.signal == "pressure"
    is_of_memory |= other.signal == "agent_slow" and other.cause in ("server", "reloads")
    return bool(is_of_memory and began and follows and abs(follows - began) < HOUR)


PROCESSES_CHART = Chart(
    title="processes", unit="count", source=sources.TREES, lines={"processes": "processes"}
)
LOADED_TWICE = Signal(
    name="loaded_twice",
    subject="watched name",
    degrading_when="for 10 minutes, the server has listed one model twice, or a second process has held it",
    columns="process_samples.runners",
    noun="a second copy of a model",
    advice="Restart {subject}, and have every client ask for the model by one name and with one window",
    group="growth",
    explains=_crowds_out,
    rank=25,
    is_seen_directly=True,
    charts=(PROCESSES_CHART,),
)
ORPHANS = Signal(
    name="orphans",
    subject="watched name",
    degrading_when="there have been more model processes than loaded models for 5 samples",
    columns="process_samples.runners process_samples.loaded_models",
    noun="orphaned runners",
    advice="End the runners that {subject} has left behind",
    group="growth",
    rank=70,
    is_seen_directly=True,
    charts=(PROCESSES_CHART,),
)
SIGNALS: tuple[Signal, ...] = (LOADED_TWICE, ORPHANS)


def findings(look: Look) -> Iterator[Finding]:
    history = look.history
    for name, every in history.trees.by("name"):
        if not len(tree := every.between(baseline_start(history, name))):
            continue
        running = {
            model: [life for life in lives if life.runner and life.times[-1] >= tree.ts[-1]]
            for model, lives in lifetimes.lives(history, name, every).items()
        }
        orphans = _orphans(name, tree, running)
        # soakd's own engines are one for each tier, and two tiers may have one model.
        copies = None if name == "soakd" else _loaded_twice(look, name, tree, running)
        if copies and orphans and copies.state == orphans.state == "degrading":
            copies.advice = f"End the runner that {name} has left behind, which is usually the older one"
        yield from filter(None, (copies, orphans))


def _loaded_twice(look: Look, name: str, tree: Trees, running: Running) -> Finding | None:
    now, found = float(tree.ts[-1]), _listed_twice(tree) or _held_twice(tree, running)
    lasting = found and len(tree.between(found[1])) >= _GRACE_SAMPLES
    is_compared = found and look.history.calls.between(found[1]).in_study.any()  # two builds, on purpose
    if not found or not lasting or is_compared or now - found[1] < min(_EXPIRY_S, (now - tree.ts[0]) / 6):
        if not np.isfinite(tree.spare_runners).any() and not any(running.values()):
            return None
        drift = without_baseline(False, len(tree))
        summary = "no second copy of a model has been loaded and stayed"
        return Finding(subject=name, kind=LOADED_TWICE, drift=drift, summary=summary)
    model, since = found
    finding = Finding(
        subject=name,
        kind=LOADED_TWICE,
        drift=without_baseline(True, len(tree), since),
        summary=f"{model} has been loaded twice{say.since(since)}",
        cause="server",
        is_confirmed=True,
    )
    if len(holders := running.get(model, [])) > 1:
        finding.note(f"It is held by {say.listing(_described(holders, now))}")
    subjects: set[str | None] = {name, *(tier.name for tier in look.tiers if tier.watch == name)}
    cause.note_coincidences(finding, look.history, subjects, tree.ts)
    return finding


def _listed_twice(tree: Trees) -> tuple[str, float] | None:
    """The model, and since when."""
    samples = trailing(~tree.has("doubled_model", ""))
    return (tree[-1:].doubled_model[0], float(tree.ts[-samples])) if samples else None


def _held_twice(tree: Trees, running: Running) -> tuple[str, float] | None:
    """Copies that were there from the start, or that start together, are meant: one for each GPU, say."""
    for model, lives in running.items():
        starts = sorted(max(float(life.times[0]), float(tree.ts[0])) for life in lives)
        if model and len(starts) > 1 and len(tree.between(starts[0], starts[-1])) >= _GRACE_SAMPLES:
            return model, starts[-1]
    return None


def _described(lives: list[MemorySeries], now: float) -> list[str]:
    return [
        f"PID {life.runner.pid} ({say.format_duration(now - life.runner.ts)} old, "
        f"holding {say.format_size(life.held_bytes[-1])})"
        for life in lives
        if life.runner
    ]


def _orphans(name: str, tree: Trees, running: Running) -> Finding | None:
    rows = tree[np.isfinite(tree.spare_runners)]
    if not len(rows):
        return None
    samples = trailing(rows.spare_runners > 0)
    if samples < _GRACE_SAMPLES or rows.ts[-1] < tree[-_GRACE_SAMPLES:].ts[0]:
        return Finding(
            subject=name,
            kind=ORPHANS,
            drift=without_baseline(False, len(rows)),
            summary="no runner has outlived its model",
        )
    since, now, spare = float(rows.ts[-samples]), float(rows.ts[-1]), int(rows.spare_runners[-1])
    finding = Finding(
        subject=name,
        kind=ORPHANS,
        drift=without_baseline(True, len(rows), since),
        summary=f"{say.count(spare, 'orphaned runner')} with no loaded model{say.since(since)}",
        cause="server",
        is_confirmed=True,
    )
    if listed := _described([life for lives in running.values() for life in lives], now):
        finding.note(f"{'Left behind' if len(listed) == spare else 'The runners are'}: {say.listing(listed)}")
    finding.note("soakd never stops your processes")
    return finding
