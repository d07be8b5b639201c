"""The agent has become slow: its wait has lastingly grown, for a reason other than more work."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.clients import consult_canary
from soakd.analysis.judging.finding import Cause, Finding
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals.turns.client import LATEST_TURNS, TURNS_TO_JUDGE, ClientTurns
from soakd.analysis.signals.turns.excess import (
    OWN_CACHE,
    SERVER,
    SETUP,
    ExcessWait,
    excess_wait,
    side_by_side_s,
)
from soakd.analysis.signals.turns.pace import is_timer
from soakd.analysis.stats.arrays import median
from soakd.analysis.stats.rise import FEWEST, Rise, lasting_rise
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR
from soakd.common.wait_causes import CAUSES, Circumstances
from soakd.storage import series as sources
from soakd.storage.columns import Floats

WAIT_CHART = Chart(
    title="your agent's wait for a turn",
    unit="s",
    source=sources.TURNS,
    lines={"median": "waited_s"},
    is_routine=True,
)
SLOW = Signal(
    name="agent_slow",
    subject="gateway",
    degrading_when="turns take 50% longer for the same work, by a slower server, a lost cache, "
    "reloads, a queue, or a system prompt and tools that have grown. Longer tasks are only described",
    columns="traffic.waited_s traffic.idle_s traffic.read_tokens traffic.new_tokens traffic.output_tokens "
    "traffic.system_chars traffic.tools_chars traffic.history_chars",
    noun="the wait",
    unit=say.long_duration,
    preposition="of",
    label="the wait",
    advice="Run `soakd why` to see where the wait goes",
    rank=1050,
    is_telling=True,
    all_clear="first",
    charts=(WAIT_CHART,),
    place_in_report=0,
)

# Each cause's name in an incident, and the signals of its canary that are the same trouble.
_BLAME: dict[str, tuple[Cause | None, tuple[str, ...]]] = {
    SERVER: ("server", ("speed", "gpu_share", "neighbour", "served_model")),
    SETUP: ("prompt", ()),
    OWN_CACHE: ("cache", ()),
    "system_changed": ("prompt", ()),
    "tools_changed": ("prompt", ()),
    "history_changed": ("prompt", ()),
    "compacted": ("context", ("truncation",)),
    "displaced": ("cache", ()),
    "not_reused": ("cache", ("cache_reuse",)),
    "load": ("reloads", ("reloads",)),
    "queue": ("queue", ()),
    "abandoned": (None, ("availability",)),
    "unexplained": (None, ("speed",)),
}
_WITH_THE_TASK = (
    OWN_CACHE,
    "history_changed",
    "compacted",
)  # one long task can bring them, and take them away
_FULL_SHARE = 0.5  # of a turn's wait, from which a cause counts as having hit it
_LEAST_RISE = 0.25
_SLOWER, _PLAINLY_SLOWER, _SLOWER_AS_A_RULE = 1.5, 2, 1.25
_FIRST_USUAL_TURNS, _FEWEST_SLOW_TURNS = 100, 12
_HABITUAL, _FAR_SLOWER = 0.05, 2.5
_LASTING_S, _LONGEST_TASK_S, _SHORT_RUN_S = 5 * DAY, 2 * DAY, 6 * HOUR
_A_FEW_TURNS = 4
_MORE_WORK = 1.5


@dataclass(frozen=True)
class _Slowdown:
    cause: str
    rise: Rise
    factor: float  # by which the wait has grown, at equal work
    may_pass: bool  # with the present tasks
    is_of_the_mean: bool  # else of a usual turn, for which it is larger


def slowness(turns: ClientTurns) -> Finding | None:
    calls = turns.calls
    waits = turns.total(calls.waited_s - sum(side_by_side_s(turns).values()))
    if not waits.any():
        return None
    if len(turns) < TURNS_TO_JUDGE:
        return turns.too_early(SLOW)
    waits = np.maximum(waits, 1e-3)
    excess = excess_wait(turns, slice(0, min(max(FEWEST, len(turns) // 3), _FIRST_USUAL_TURNS)))
    # The first turns show where to look, and all of those before the onset then say what is usual.
    if guess := _slowdown(waits, excess):
        excess = excess_wait(turns, guess.rise.usual)
    if found := guess and _slowdown(waits, excess):
        return _slower(turns, found)
    has_begun = _slowdown(waits, excess, fewest_turns=0) is not None
    return _unchanged(turns, turns.total(calls.waited_s), _times_as_long(waits, excess), has_begun=has_begun)


def _times_as_long(waits: Floats, excess: ExcessWait, more_s: Floats | int = 0) -> Floats:
    """As each turn's work needs, as a logarithm."""
    excess_s = np.sum(list(excess.by_cause.values()), axis=0) + more_s
    needed: Floats = np.maximum(waits - excess_s, waits / 100)
    return np.log(waits / needed)


def _growth(waits: Floats, longer: Floats, rise: Rise) -> tuple[float, float]:
    """At equal work: of a usual turn, and of the mean."""
    needed = waits / np.exp(longer)
    before, now = (waits[part].sum() / needed[part].sum() for part in (rise.usual, rise.present))
    return float(np.exp(longer[rise.present].mean() - longer[rise.usual].mean())), float(now / before)


def _rise(shares: Floats, fewest_turns: int) -> Rise | None:
    rise = lasting_rise(np.clip(shares / _FULL_SHARE, 0, 1), _LEAST_RISE)
    return rise if rise and len(shares) - rise.onset >= min(fewest_turns, rise.onset // 2) else None


def _slowdown(waits: Floats, excess: ExcessWait, fewest_turns: int = _FEWEST_SLOW_TURNS) -> _Slowdown | None:
    shares = {cause: each / waits for cause, each in excess.by_cause.items()}
    rises = {cause: rise for cause, share in shares.items() if (rise := _rise(share, fewest_turns))}
    # One fault can have several effects, of which none is large.
    unrelated = np.sum([shares[c] for c in shares if c not in _WITH_THE_TASK], axis=0)
    together = None if rises else _rise(unrelated, fewest_turns)
    if together:
        rises = {cause: together for cause in shares if cause not in _WITH_THE_TASK}
    if not rises:
        return None
    cause = max(rises, key=lambda c: shares[c][rises[c].present].mean() - shares[c][rises[c].usual].mean())
    rise = rises[cause]
    # A new waste may only have replaced an old one, and more pauses are no slowdown, so the lesser counts.
    typical, mean = min(
        (_growth(waits, _times_as_long(waits, excess, more_s), rise) for more_s in (0, excess.as_ever)),
        key=max,
    )
    factor = max(typical, mean)
    # A waste that was always there comes and goes with the work, as do some kinds that were not.
    follows_work = together or cause in _WITH_THE_TASK or (cause != SERVER and rise.before >= _HABITUAL)
    if factor < (_PLAINLY_SLOWER if follows_work else _SLOWER) or typical < _SLOWER_AS_A_RULE:
        return None
    may_pass = bool(follows_work) and (factor < _FAR_SLOWER or cause in _WITH_THE_TASK)
    return _Slowdown(cause, rise, factor, may_pass, factor > typical)


def _slower(turns: ClientTurns, found: _Slowdown) -> Finding:
    rise, (cause, echoes) = found.rise, _BLAME[found.cause]
    waits = turns.total(turns.calls.waited_s)[rise.present]
    current = float(waits.mean() if found.is_of_the_mean else np.median(waits))
    drift = turns.drift(
        "degrading", rise.onset, baseline=current / found.factor, current=current, change=found.factor - 1
    )
    reason, advice = _explained(turns, found)
    slower = f"{say.multiple(found.factor)} as long for the same work{say.since(drift.since)}"
    finding = turns.finding(replace(SLOW, echoes=echoes), drift, f"{turns.series} waits {slower}, {reason}")
    finding.cause, finding.advice, finding.is_confirmed = cause, advice, True
    if found.cause in (SERVER, "unexplained") and found.factor < _PLAINLY_SLOWER:
        finding.is_confirmed = False  # a busy machine looks like this for some hours
    finding.note(
        f"{'The mean' if found.is_of_the_mean else 'A usual'} turn now waits {say.long_duration(current)}, "
        f"where the same work took {say.long_duration(current / found.factor)} "
        f"({rise.onset:,} turns before, {len(turns) - rise.onset:,} after)",
    )
    if found.cause == SERVER:
        consult_canary(finding, turns.look, turns.tier, turns.model, ("ttft", "decode"))
    elif turns.calls.ts[-1] - turns.first.ts[rise.onset] < _longest_spell_s(turns, found):
        finding.is_confirmed, finding.may_be_spell = False, True
        finding.note("It may end with the present tasks, and becomes an incident if it lasts")
    turns.note_changes(finding, rise.onset)
    return finding


def _longest_spell_s(turns: ClientTurns, found: _Slowdown) -> float:
    """For which it may only follow the present tasks. A timer waits for as long as a person works."""
    start, end = turns.history.span or (0, 0)
    if found.may_pass:
        return _LASTING_S if end - start > _SHORT_RUN_S else (end - start) / 3
    return _LONGEST_TASK_S if found.cause == "queue" and is_timer(turns.calls) else 0


def _explained(turns: ClientTurns, found: _Slowdown) -> tuple[str, str | None]:
    """The end of its title, and the advice."""
    calls = turns.calls[turns.calls_in(found.rise.present)]
    if found.cause == SERVER:
        return "because the server is slower", None
    if found.cause == SETUP:
        usual = turns.calls[turns.calls_in(found.rise.usual)]
        old, new = (say.whole(median(each.system_chars + each.tools_chars) or 0) for each in (usual, calls))
        grown = f"because its system prompt and tools have grown from {old} to {new} characters"
        return grown, f"Remove the tools, skills and notes that {turns.name} does not need from its prompt"
    if found.cause == "unexplained":
        reason = "because its calls wait before the server starts on them"
        return reason, "Look for a proxy in the path, and for clients that go around the gateway"
    name = "displaced" if found.cause == OWN_CACHE else found.cause
    is_own = calls.has(f"{name}_detail", f"client:{turns.client or ''}")
    hit = calls[(calls.seconds(name) > 0) & (is_own == (found.cause == OWN_CACHE))]
    details = hit.details(name)
    seen = Circumstances(
        detail=max(set(details), key=lambda each: hit.seconds(name)[details == each].sum(), default=None)
        or None,
        position=median(hit.changed_at),
        client=turns.client,
        model=turns.model,
        server=turns.history.servers.get(turns.gateway),
        calls=len(hit),
        of_calls=len(calls),
        output_tokens=None,
    )
    says, advises = CAUSES[name].says, CAUSES[name].advises
    text, _, looks = says(seen).partition(". It looks")
    reason = f"and loses the time to {text}" + f" (it looks{looks})" * bool(looks)
    return reason, advises(seen) if advises else None


def _unchanged(turns: ClientTurns, waits: Floats, longer: Floats, *, has_begun: bool) -> Finding:
    latest = min(LATEST_TURNS, len(turns) // 2)
    usual, current = median(waits[:-latest]) or 0, median(waits[-latest:]) or 0
    drift = turns.drift("stable", baseline=usual, current=current)
    change = float(np.expm1(np.median(longer[-latest:]) - np.median(longer[:-latest])))
    has_jumped = longer[-_A_FEW_TURNS:].min() > np.quantile(longer[:-latest], 0.9) + np.log(_PLAINLY_SLOWER)
    is_over = np.median(longer[-_FEWEST_SLOW_TURNS:]) - np.median(longer[:-latest]) < np.log(
        _SLOWER_AS_A_RULE
    )
    change = 0 if is_over else change
    if has_begun or has_jumped or 1 + change >= _SLOWER:
        summary = f"the latest turns of {turns.series} were slow; it is too early to say if that lasts"
        return turns.finding(SLOW, replace(drift, state="too_early"), summary)
    finding = turns.finding(
        SLOW, drift, f"{turns.series} waits {say.long_duration(current)} for a usual turn"
    )
    finding.note(
        f"It is {say.percent(change)} longer for the same work, which is too little to count"
        if change >= _SLOWER_AS_A_RULE - 1
        else "For the same work, it is about as quick as before"
    )
    if current >= _MORE_WORK * usual and (grown := list(_grown_work(turns, latest))):
        finding.note(
            f"It was {say.long_duration(usual)}. Its tasks are longer: a turn has {'; '.join(grown)}"
        )
    return finding


def _grown_work(turns: ClientTurns, latest: int) -> Iterator[str]:
    calls = turns.calls
    for name, values, unit in (
        ("calls", np.ones(len(calls)), say.whole),
        ("new tokens to read", calls.new_tokens, say.whole),
        ("tokens to write", calls.output_tokens, say.whole),
        ("in tools", calls.seconds("tools"), say.long_duration),
    ):
        old, new = (median(part) or 0 for part in np.split(turns.total(values), [-latest]))
        if new and new >= _MORE_WORK * old:
            yield f"{unit(new)} {name}, from {unit(old)}"
