"""Whether the model that answers is still the one that was asked for."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from soakd.analysis import Drift
from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, PastEpisode, some_of, without_baseline
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.common import formatting as say
from soakd.storage import series as sources
from soakd.storage.columns import Indices
from soakd.storage.history import Calls

SERVED_MODEL_CHART = Chart(
    title="call time, by the model that answered",
    unit="s",
    source=sources.CALLS_BY_MODEL,
    lines={"median": "total_s"},
)
SERVED_MODEL = Signal(
    name="served_model",
    subject="tier",
    degrading_when="another model answers than the one that was asked for",
    noun="the model that answers",
    advice="Get {model} answering again, or turn off the fallback that replaces it",
    rank=160,
    charts=(SERVED_MODEL_CHART,),
)

SIGNALS: tuple[Signal, ...] = (SERVED_MODEL,)

_FIRST_CALLS = 20
_FEWEST_CALLS = 3
_CALLS_APART = 30  # stand-ins that are closer than this are one spell
_CALLS_TO_END = 10
_SAME_MODEL = re.compile(r"(\.gguf|[:-]latest|[-@]\d{4}-?\d\d-?\d\d|-\d{4})$")


@dataclass(frozen=True, kw_only=True)
class _StandIn:
    """A spell in which another model answered."""

    served: str
    calls: str  # how many of the spell's
    start: float
    last: float
    end: float | None


def findings(look: Look, tier: TierHistory) -> list[Finding]:
    history = look.history
    calls = history.calls[history.calls.has("tier", tier.name) & ~history.calls.has("served_model", "")]
    calls = calls.between(like.baseline_start(history, tier.name))
    if not len(calls):
        return []
    asked = calls[-1:].asked_model[0]
    calls = calls[calls.has("asked_model", asked)]
    asked = asked or history.tiers.get(tier.name, {}).get("model") or calls[:1].served_model[0]
    at = np.flatnonzero(~calls.has("served_model", *_usual_names(calls, asked)))
    latest = calls[-1:].served_model[0]
    found = Finding(
        kind=SERVED_MODEL,
        subject=tier.name,
        drift=without_baseline(False, len(calls)),
        summary=f"{asked} answers, as asked"
        if latest == asked
        else f"the latest reply to a request for {asked} names {latest}",
    )
    places = np.split(at, np.flatnonzero(np.diff(at) > _CALLS_APART) + 1)
    spells = [_stand_in(calls, spell) for spell in places if len(spell) >= _FEWEST_CALLS]
    for spell in spells:
        if spell.end is not None:
            when = f"from {say.moment(spell.start)} to {say.moment(spell.end)}"
            past = f"{spell.served} answered in place of {asked} {when}, in {spell.calls} calls"
            found.episodes.append(PastEpisode(spell.start, spell.end, past))
            found.notes = [found.episodes[-1].note]
        else:
            found.drift = without_baseline(True, len(calls), spell.start)
            when = say.since(spell.start)
            found.retell(f"{spell.served} has answered in place of {asked}{when}, in {spell.calls} calls")
            found.cause, found.is_confirmed = "model", True
            found.advice = SERVED_MODEL.advice.format(model=asked)
    for other in look.of_tier(tier):
        if "other_model" in other.kind.shares and other.moved:
            _explain(other, sorted(spells, key=lambda spell: spell.end is not None), found.advice)
    return [found]


def _explain(other: Finding, spells: list[_StandIn], advice: str | None) -> None:
    """What changed when another model took over is that model's doing, and is no improvement."""
    since = other.drift.since
    for spell in spells:
        slack_s = (spell.last - spell.start) / 4
        if since is None or spell.start - slack_s > max(since, other.drift.since_latest or since):
            continue
        note = f"The change came with another model, {spell.served}"
        if other.state == "improving" and since <= spell.last + slack_s:
            other.drift = Drift(state="too_early", samples=other.drift.samples, provisional=False)
            name = other.signal.replace("_", " ")
            other.retell(f"{name} on {other.series} cannot be compared with its baseline", note)
        elif spell.end is None and since <= spell.start + slack_s:
            other.cause, other.advice = "model", advice
            other.retell(other.summary, note)


def _plain(name: str) -> str:
    """Without its folder, provider, file type or snapshot's date."""
    return _SAME_MODEL.sub("", re.split(r"[/\\]", name.casefold())[-1])


def _usual_names(calls: Calls, asked: str) -> list[str]:
    """The first name, any that took turns with it from the start, and other spellings of these."""
    first = calls[:_FIRST_CALLS].served_model.tolist()
    first = first[: len(first) - first[::-1].index(first[0])]
    if _plain(first[0]) == _plain(asked):
        first = []  # then it needs no alias, and an early stand-in is still one
    usual = {_plain(name) for name in (asked, *first)}
    return [name for name in calls.labels["served_model"] if _plain(name) in usual]


def _stand_in(calls: Calls, spell: Indices) -> _StandIn:
    first, last = int(spell[0]), int(spell[-1])
    # A fallback that comes and goes is over only after a longer pause than any so far.
    is_over = len(calls) - 1 - last >= (_CALLS_TO_END if last - first < len(spell) else _CALLS_APART)
    times = calls.ts
    return _StandIn(
        served=Counter(calls[spell[-_CALLS_APART:]].served_model).most_common(1)[0][0],
        calls=some_of(len(spell), (last + 1 if is_over else len(calls)) - first),
        start=float(times[first]),
        last=float(times[last]),
        end=float(times[last + 1]) if is_over else None,
    )
