"""What a replay means for each kind of the owner's calls: the step to take, and what it would save."""

from collections.abc import Iterator
from dataclasses import dataclass

from soakd.analysis.studies.replay import KindFinding, ReplayResult, is_in_doubt
from soakd.common.formatting import (
    capitalised,
    count,
    dollars,
    format_size,
    listing,
    long_duration,
    multiple,
    percent,
    sentences,
)
from soakd.storage.tier_advice import KINDS, RecentUse, Step

_MONTH_DAYS, _ANY_LOSS = 30, 0.6
_NOTABLE_SHARE = 0.02  # of the wait


@dataclass(frozen=True, kw_only=True)
class ReplaySetting:
    old: str
    new: str
    use: RecentUse | None  # None if this database has none of the owner's calls
    is_one_model: bool = False  # and so one cache
    together_bytes: float | None = None
    is_weights_only: bool = False


@dataclass(frozen=True, kw_only=True)
class Move:
    kind: str
    step: Step
    text: str
    share_of_calls: float | None
    share_of_wait: float | None  # that side calls cause, or that the others take
    saved_s_a_month: float | None
    saved_usd_a_month: float | None


def moves(result: ReplayResult, around: ReplaySetting) -> list[Move]:
    return [_move(found, around) for found in result.kinds]


def _move(found: KindFinding, around: ReplaySetting) -> Move:
    kind, use = found.kind or "", around.use
    own = use.kinds.get(kind) if use else None
    share_of_calls = own.calls / sum(each.calls for each in use.kinds.values()) if use and own else None
    share_of_wait = None
    if use and own and use.waited_s and own.old_calls:
        caused_s = use.displaced_s + use.queued_s if kind == "side" else own.old_s
        share_of_wait = min(1, caused_s / use.waited_s)
    frees_the_cache = kind == "side" and not around.is_one_model and _displaced_share(use) >= _NOTABLE_SHARE
    step: Step = "keep" if found.is_worse else "cannot_tell"
    if found.is_clear:
        step = "move" if found.gains or frees_the_cache else "either"
    saved_s, saved_usd = _saved_s(found, around), _saved_usd(found, around)
    is_promising = step == "move" or (found.quality == "open" and step != "keep" and not is_in_doubt(found))
    text = sentences(
        _standing(kind, share_of_calls, share_of_wait, use),
        _verdict(found, step, around, "them" if share_of_calls else f"your {KINDS[kind]}"),
        _saving(saved_s, saved_usd, step) if is_promising else None,
    )
    return Move(
        kind=kind,
        step=step,
        text=text,
        share_of_calls=share_of_calls,
        share_of_wait=share_of_wait,
        saved_s_a_month=saved_s,
        saved_usd_a_month=saved_usd,
    )


def _displaced_share(use: RecentUse | None) -> float:
    return use.displaced_s / use.waited_s if use and use.waited_s else 0


def _saved_s(found: KindFinding, around: ReplaySetting) -> float | None:
    """The replay gives the ratio, and the owner's own calls the size, since their caches fare differently."""
    use, ratio = around.use, found.time_ratio
    if not use or ratio is None or not (own := use.kinds.get(found.kind or "")) or not own.old_calls:
        return None
    gain = 0 if found.time == "same" else 1 - ratio
    if found.kind == "side":  # nobody waits for one, unless it is in the way
        return (use.queued_s * gain + use.displaced_s * (not around.is_one_model)) * _MONTH_DAYS / use.days
    return own.old_s * gain * _MONTH_DAYS / use.days


def _saved_usd(found: KindFinding, around: ReplaySetting) -> float | None:
    use, old, new = around.use, found.old.cost_usd, found.new.cost_usd
    if (
        not use
        or old is None
        or new is None
        or not (own := use.kinds.get(found.kind or ""))
        or not own.old_calls
    ):
        return None
    usd = own.old_usd * (1 - new / old) if own.old_usd and old else own.old_calls * (old - new)
    return usd * _MONTH_DAYS / use.days


def _standing(kind: str, of_calls: float | None, of_wait: float | None, use: RecentUse | None) -> str | None:
    if of_calls is None or not use:
        return None
    opening = f"{capitalised(KINDS[kind])} are {percent(of_calls)} of your calls"
    if not of_wait or of_wait < _NOTABLE_SHARE:
        return opening
    if kind != "side":
        return f"{opening}, and take {percent(of_wait)} of your wait"
    ways = {"pushing your prompt out of the cache": use.displaced_s, "holding up your turns": use.queued_s}
    how = listing([way for way, seconds in ways.items() if seconds > of_wait * use.waited_s / 10])
    return f"{opening}, and by {how} they cause {percent(of_wait)} of your wait"


def lapses(found: KindFinding, old: str, new: str, them: str) -> str:
    """What the new tier does wrong more often."""
    fails = (
        "refuses" if found.new.flaws.keys() == {"bad_request"} else "breaks"
    )  # as a model with no tools does
    parts = []
    for verb, before, after in (
        (fails + " {} of " + them, found.old.flawed, found.new.flawed),
        (
            "only talks in {} of " + them + " where the recorded reply called a tool",
            found.old.idle,
            found.new.idle,
        ),
    ):
        if after > before:
            control = f"`{old}`: {percent(before / found.calls) if before else 'none'}"
            parts.append(f"{verb.format(percent(after / found.calls))} ({control})")
    return f"`{new}` {listing(parts)}"


def gains(found: KindFinding) -> list[str]:
    ratio, old, new = found.time_ratio, found.old.cost_usd, found.new.cost_usd
    faster = [f"{multiple(1 / ratio)} faster"] if ratio and found.time == "less" else []
    cheaper = (
        [f"{percent(1 - new / old)} cheaper"] if old and new is not None and found.cost == "less" else []
    )
    return [*faster, *cheaper]


def losses(found: KindFinding) -> str:
    ratio, old, new = found.time_ratio, found.old.cost_usd, found.new.cost_usd
    parts = [f"takes {multiple(ratio)} as long"] if ratio and found.time.endswith("more") else []
    if new and found.cost.endswith("more"):
        parts.append(f"costs {multiple(new / old)} as much" if old else f"costs {dollars(new)} a call")
    return listing(parts)


def _how_well(found: KindFinding, around: ReplaySetting, them: str) -> str:
    flawed, before = found.new.flawed, found.old.flawed
    how = "without flaws"
    if flawed:
        how = (
            f"with flaws in {percent(flawed / found.calls)} (`{around.old}`: {percent(before / found.calls)})"
        )
    return ", ".join([f"`{around.new}` does {them} {how}", *filter(None, [listing(gains(found))])])


def doubt(found: KindFinding, around: ReplaySetting, them: str) -> str:
    """Why it cannot tell."""
    old, new = f"`{around.old}`", f"`{around.new}`"
    sample = f"{count(found.calls, 'call')} of {count(found.conversations, 'conversation')}"
    if found.quality == "unanswered":
        return f"{percent(found.unanswered / (found.calls + found.unanswered))} of {them} were left out"
    if found.quality == "weak":
        return f"both tiers break over half of {them}, or only talk where the recorded reply called a tool"
    if found.quality == "differs":
        new_share, old_share = (percent(each.differing / found.comparable) for each in (found.new, found.old))
        return (
            f"where a tool is called, {new} differs from the recorded reply in {new_share} of {them}, and "
            f"{old} asked again in {old_share}. A different reply need not be a wrong one, so read the pairs"
        )
    if is_in_doubt(found):
        return f"{lapses(found, around.old, around.new, them)}, but {sample} are too few to be sure"
    if found.quality == "open":
        risk = f"{percent(found.worst_loss)} more" if found.worst_loss < _ANY_LOSS else "many"
        return (
            f"{_how_well(found, around, them)}, but after only {sample} it could still fail in {risk}. "
            "Capture more conversations"
        )
    return f"{_how_well(found, around, them)}, but so far it {losses(found)}, which may be chance"


def _verdict(found: KindFinding, step: Step, around: ReplaySetting, them: str) -> str:
    if step == "cannot_tell":
        return f"Cannot tell: {doubt(found, around, them)}"
    if step == "keep":
        is_flawed = found.quality == "worse"
        why = (
            lapses(found, around.old, around.new, "them") if is_flawed else f"`{around.new}` {losses(found)}"
        )
        return f"Keep {them} on `{around.old}`: {why}"
    if step == "move":
        return f"{_how_well(found, around, them)}: move them"
    gain = (
        "its time could not be compared"
        if found.time == "unknown"
        else "a move would gain nothing measurable"
    )
    return f"{_how_well(found, around, them)}, but {gain}"


def _saving(seconds: float | None, usd: float | None, step: Step) -> str | None:
    saved = [
        *([f"{long_duration(seconds)} of waiting"] if seconds and seconds > 0 else []),
        *([dollars(usd)] if usd and usd > 0 else []),
    ]
    return (
        f"{'That' if step == 'move' else 'A move'} would save about {listing(saved)} a month"
        if saved
        else None
    )


def decision(result: ReplayResult, around: ReplaySetting) -> str:
    overall, old, new = result.overall, around.old, around.new
    if result.answer == "dont" and not overall.calls:
        return f"Don't take it: `{new}` finishes no generation."
    if not overall.calls:
        return "Cannot tell: no call was answered by both tiers."
    if result.answer == "dont":
        worse = next((each for each in (overall, *result.kinds) if each.quality == "worse"), None)
        why = lapses(worse, old, new, f"your {KINDS.get(worse.kind or '', 'calls')}") if worse else None
        movable = listing([KINDS[each.kind] for each in moves(result, around) if each.step == "move"])
        return sentences(
            f"Don't take it for everything: {why or f'`{new}` {losses(overall)}'}"
            if movable
            else f"Don't take it: {why or f'`{new}` {losses(overall)}'}",
            f"It can do your {movable}" if movable else None,
        )
    if result.answer == "cannot_tell":
        unsure = next((each for each in (overall, *result.kinds) if is_in_doubt(each)), overall)
        them = f"your {KINDS.get(unsure.kind or '', 'calls')}"
        return f"Cannot tell: {doubt(unsure, around, them)}."
    opening = "Take it" if result.answer == "take" else "No difference"
    return f"{opening}: {_how_well(overall, around, 'your calls')}."


def conditions(result: ReplayResult, around: ReplaySetting) -> Iterator[str]:
    """What the advice rests on."""
    use, steps = around.use, {each.kind: each.step for each in moves(result, around)}
    if around.together_bytes is None:
        yield "The memory that both models need together could not be read."
    elif around.is_weights_only:
        yield f"Both models together need over {format_size(around.together_bytes)}: that is their weights."
    else:
        yield f"Both models together need {format_size(around.together_bytes)} here, and any GPU memory."
    if not use:
        yield "The database has no calls through that gateway, so your wait and any saving are unknown."
    elif not any(each.old_calls for each in use.kinds.values()):
        yield f"None of your recent calls went to `{around.old}`, so what a move would save is unknown."
    else:
        calls = count(sum(each.calls for each in use.kinds.values()), "call")
        yield f"Shares and savings take your last {calls} as the work of {count(round(use.days), 'day')}."
    if {"turn", "tool"} <= steps.keys() and (steps["turn"] == "move") != (steps["tool"] == "move"):
        yield "The calls of a turn share one history. If only some of them move, both tiers have to read it."
    if result.overall.calls and result.overall.time == "unknown":
        yield "No call could be timed on both tiers, so their speed is not compared."
    if result.overall.calls and result.overall.cost == "unknown":
        yield "Cost is compared only where both tiers have a `price`."
    yield "Free text is compared for flaws, length and time only. Whether it is right or good is not judged."
