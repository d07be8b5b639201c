"""Whether the model that answers is still the one that was asked for."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from soakd.analysis import Drift
from soakd.analysis.observations.remedies import TierRemedy
from soakd.analysis.observations.served_model import NotComparable, ServedAsAsked, StandIn, StandInAnswers
from soakd.analysis.observations.shapes import NowOver
from soakd.analysis.signals import like_for_like as like
from soakd.analysis.signals.finding import Finding, PastEpisode, without_baseline
from soakd.analysis.signals.like_for_like import TierHistory
from soakd.storage.columns import Indices
from soakd.storage.history import Calls, History

_FIRST_CALLS = 20
_FEWEST_CALLS = 3
_CALLS_APART = 30  # stand-ins that are closer than this are one spell
_CALLS_TO_END = 10
_SAME_MODEL = re.compile(r"(\.gguf|[:-]latest|[-@]\d{4}-?\d\d-?\d\d|-\d{4})$")
_ABOUT_THE_MODEL = ("ttft", "decode", "prefill", "duration", "context", "pass_rate", "cache_reuse")


def finding(history: History, tier: TierHistory) -> Finding | None:
    calls = history.calls[history.calls.has("tier", tier.name) & ~history.calls.has("served_model", "")]
    calls = calls.between(like.baseline_start(history, tier.name))
    if not len(calls):
        return None
    asked = calls[-1:].asked_model[0]
    calls = calls[calls.has("asked_model", asked)]
    asked = asked or history.tiers.get(tier.name, {}).get("model") or calls[:1].served_model[0]
    at = np.flatnonzero(~calls.has("served_model", *_usual_names(calls, asked)))
    found = Finding(
        subject=tier.name,
        signal="served_model",
        drift=without_baseline(False, len(calls)),
        summary=ServedAsAsked(asked, calls[-1:].served_model[0]),
    )
    for spell in np.split(at, np.flatnonzero(np.diff(at) > _CALLS_APART) + 1):
        if len(spell) < _FEWEST_CALLS:
            continue
        summary = _stand_in(calls, spell, asked)
        if summary.end is not None:
            found.episodes.append(PastEpisode(summary.start, summary.end, summary))
            found.notes = [NowOver(summary)]
        else:
            found.drift = without_baseline(True, len(calls), summary.start)
            found.summary, found.notes, found.cause, found.is_confirmed = summary, [], "model", True
            found.advice = TierRemedy("end_fallback", asked)
    return found


def explain(served: Finding, others: list[Finding]) -> None:
    """What changed when another model took over is that model's doing, and is no improvement."""
    spells = [served.summary, *(episode.summary for episode in served.episodes)]
    for other in others:
        since = other.drift.since
        if other.signal not in _ABOUT_THE_MODEL or not other.moved or since is None:
            continue
        for spell in spells:
            if not isinstance(spell, StandIn):
                continue
            slack_s = (spell.last - spell.start) / 4
            if not spell.start - slack_s <= max(since, other.drift.since_latest or since):
                continue
            if other.state == "improving" and since <= spell.last + slack_s:
                other.drift = replace(
                    Drift(state="too_early", samples=other.drift.samples), provisional=False
                )
                other.summary, other.notes = NotComparable(other.signal, other.series), []
                other.note(StandInAnswers(spell.served))
            elif spell.end is None and since <= spell.start + slack_s:
                other.cause, other.advice = "model", served.advice
                other.notes = [StandInAnswers(spell.served)]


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


def _stand_in(calls: Calls, spell: Indices, asked: str) -> StandIn:
    first, last = int(spell[0]), int(spell[-1])
    # A fallback that comes and goes is over only after a longer pause than any so far.
    is_over = len(calls) - 1 - last >= (_CALLS_TO_END if last - first < len(spell) else _CALLS_APART)
    times = calls.ts
    return StandIn(
        asked=asked,
        served=Counter(calls[spell[-_CALLS_APART:]].served_model).most_common(1)[0][0],
        calls=len(spell),
        of_calls=(last + 1 if is_over else len(calls)) - first,
        start=float(times[first]),
        last=float(times[last]),
        end=float(times[last + 1]) if is_over else None,
    )
