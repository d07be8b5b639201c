"""Whether a watched process is there, and whether it stays."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soakd.analysis.judging.finding import Finding, PastEpisode, without_baseline
from soakd.analysis.judging.like_for_like import baseline_start
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import REST_OF_TREE, Signal
from soakd.analysis.signals import handles
from soakd.analysis.signals.memory import MEMORY_CHART
from soakd.analysis.signals.runners import PROCESSES_CHART
from soakd.analysis.stats.arrays import median, runs, trailing
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.storage.columns import Flags, Floats
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import History, Trees

RUNNING = Signal(
    name="running",
    subject="watched name",
    degrading_when="its process is gone",
    noun="the process",
    label="being gone",
    advice="Start {subject} again, and read its log for why it ended",
    group="life",
    rank=10,
    charts=(MEMORY_CHART, PROCESSES_CHART),
)

RESTARTS = Signal(
    name="restarts",
    subject="watched name",
    degrading_when="its process restarts in a loop",
    columns="process_samples.restarts",
    noun="restarts",
    advice="Read {subject}'s log for why it keeps exiting",
    group="life",
    rank=20,
    charts=(MEMORY_CHART,),
)

SIGNALS: tuple[Signal, ...] = (RUNNING, RESTARTS, *handles.SIGNALS)

OWN_TREE = "soakd"
_GRACE_SAMPLES = 5
_GRACE_S = 5 * MINUTE
_HABIT = 3  # so many long absences that ended show a process that is started on demand
_OLLAMA_RUNNER = re.compile(r"\S*(ollama runner|ollama/llama-server)")

_LOOP_RESTARTS = 5  # in a row, each after a short life
_SHORT_LIFE_S = HOUR
_RESTARTS_IN_A_BAD_DAY = 10
_CLOCKWORK = 0.1  # lifetimes that differ by less than this share are ended by a timer
_SHORT_RUN_GAP_S = 5.0  # sampled more often than this, a run is short, and lifetimes count in samples
_SHORT_LIFE_SAMPLES = 25


@dataclass(frozen=True)
class _Loop:
    start: float
    end: float
    restarts: int
    lifetime_s: float

    @property
    def summary(self) -> str:
        restarts, every = say.count(self.restarts, "restart"), say.format_duration(self.lifetime_s)
        return f"a restart loop{say.since(self.start)}: {restarts}, about one every {every}"


def findings(look: Look) -> Iterator[Finding]:
    history = look.history
    with_servers = {each.subject for each in look.findings if each.series == REST_OF_TREE}
    for name, every in history.trees.by("name"):
        tree = every.between(baseline_start(history, name))
        is_there = running(history, name, tree, has_server=name in with_servers)
        yield from filter(None, [is_there, restarts(history, name, tree)])
        yield from handles.findings(history, name, tree)


def running(history: History, name: str, tree: Trees, *, has_server: bool) -> Finding | None:
    """`has_server` says that the tree is known to hold more than runners."""
    rows = tree[np.isfinite(tree.processes)]
    times, is_gone = rows.ts, rows.processes == 0
    # One that was there before a rebaseline, and not since, has been let go.
    if name == OWN_TREE or is_gone.all() or (not has_server and _is_runner(history, name)):
        return None
    absent = trailing(is_gone)
    since = float(times[-absent])
    past = [times[end] - times[start] for start, end in runs(is_gone) if start and end < len(rows)]
    long = [length_s for length_s in past if length_s > min(2 * MINUTE, (times[-1] - times[0]) / 20)]
    grace_s = 2 * max(long) if len(long) >= _HABIT else min(_GRACE_S, (times[-1] - times[0]) / 10)
    is_lost = absent >= _GRACE_SAMPLES and bool(times[-1] - since >= grace_s)
    summary = "the process is running"
    if is_lost:
        summary = f"the process has been gone{say.since(since)}"
    elif absent:
        summary = f"the process has been away{say.since(since)}, too briefly to call it gone"
    return Finding(
        kind=RUNNING,
        subject=name,
        drift=without_baseline(is_lost, len(rows), since),
        summary=summary,
        is_confirmed=is_lost,
    )


def _is_runner(history: History, name: str) -> bool:
    """Ollama ends its runners whenever their keep-alive is over."""
    commands = [runner.command or "" for runner in history.runners if runner.name == name]
    return bool(commands) and all(map(_OLLAMA_RUNNER.match, commands))


def restarts(history: History, name: str, tree: Trees) -> Finding | None:
    if not len(tree) or (tree.processes == 0).all():
        return None
    times, now = _restart_times(history, name, tree), float(tree.ts[-1])
    loops = _loops(times, _weights(history, name, times), tree.ts)
    looping = loops.pop() if loops and _goes_on(loops[-1], now) else None
    noun = "unclean stop" if name == OWN_TREE else "restart"
    so_far = (
        f"{say.count(len(times), noun)}, the last on {say.moment(times[-1])}" if len(times) else f"no {noun}s"
    )
    found = Finding(
        kind=RESTARTS,
        subject=name,
        drift=without_baseline(looping is not None, len(tree), looping.start if looping else None),
        summary=looping.summary if looping else so_far,
        is_confirmed=looping is not None,
        episodes=[PastEpisode(loop.start, loop.end, loop.summary) for loop in loops],
    )
    found.detail["restarts"] = len(times)
    return found


def _events(history: History, kind: EventKind, subject: str) -> Floats:
    return np.array([e.ts for e in history.events if e.kind == kind and e.subject == subject], np.float64)


def _any_between(times: Floats, starts: Floats, ends: Floats) -> Flags:
    return np.searchsorted(times, ends, side="right") > np.searchsorted(times, starts, side="right")


def _restart_times(history: History, name: str, tree: Trees) -> Floats:
    """Those that nobody asked for, as far as can be told."""
    sampled = tree.ts
    if name == OWN_TREE:
        crashes = _events(history, EventKind.UNCLEAN_STOP, name)
        return crashes.compress(crashes >= sampled[0])
    counted = sampled[(tree.restarts > 0) & (tree.processes != 0)]
    told = _events(history, EventKind.RESTARTED, name)
    times = max(counted, told[told >= sampled[0]], key=len)
    before = np.maximum(np.searchsorted(sampled, times) - 1, 0)
    # An embedded engine starts anew with soakd, and everything does after a reboot.
    is_new_run = _any_between(_events(history, EventKind.STARTED, OWN_TREE), sampled[before], times)
    loads = history.calls.ts[history.calls.cold]
    is_on_demand = (tree.processes[before] == 0) & _any_between(loads, 2 * sampled[before] - times, times)
    unasked: Floats = times[~is_new_run & ~is_on_demand]
    return unasked


def _weights(history: History, name: str, times: Floats) -> Floats:
    """A restart with other flags is more likely someone trying them out."""
    return np.where(np.isin(times, _events(history, EventKind.FLAGS_CHANGED, name)), 0.5, 1.0)


def _loops(times: Floats, weights: Floats, sampled: Floats) -> list[_Loop]:
    if len(times) < _LOOP_RESTARTS:
        return []
    lives, gap_s = np.diff(times), median(np.diff(sampled[-100:])) or 0.0
    short_s = np.full(len(lives), float(_SHORT_LIFE_S))
    if gap_s < _SHORT_RUN_GAP_S:
        longest = np.maximum.accumulate(np.diff(times, prepend=sampled[0]))[:-1]
        short_s = np.minimum(short_s, np.maximum(_SHORT_LIFE_SAMPLES * gap_s, longest / 3))
    in_loop = np.zeros(len(lives), np.bool_)
    for start, end in runs(lives < short_s):
        in_loop[start:end] = weights[start : end + 1].sum() >= _LOOP_RESTARTS
    count = _RESTARTS_IN_A_BAD_DAY - 1
    for start in np.flatnonzero(times[count:] - times[: max(0, len(times) - count)] <= DAY).tolist():
        day = lives[start : start + count]
        if not in_loop[start : start + count].all() and day.sum() > count * _SHORT_LIFE_S / 2:
            is_enough = weights[start : start + count + 1].sum() >= _RESTARTS_IN_A_BAD_DAY
            in_loop[start : start + count] |= is_enough and not _is_on_a_timer(day)
    return [
        _Loop(float(times[start]), float(times[end]), end - start + 1, median(lives[start:end]) or 0.0)
        for start, end in runs(in_loop)
    ]


def _is_on_a_timer(lives: Floats) -> bool:
    usual = float(np.median(lives))
    return float(np.median(np.abs(lives - usual))) < _CLOCKWORK * usual


def _goes_on(loop: _Loop, now: float) -> bool:
    return now - loop.end <= max(4 * loop.lifetime_s, min(HOUR, loop.end - loop.start))
