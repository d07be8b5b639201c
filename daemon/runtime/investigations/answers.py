"""An investigation's answer in one sentence."""

import re

from soakd.common.formatting import count, listing, multiple, percent, seconds, speed
from soakd.storage.event_kinds import EventKind
from soakd.storage.investigations import BASELINE, BeforeAfter, changes_of, contrasts_of
from soakd.storage.records import Event, Investigation

# Why it cannot tell.
TOO_FEW = "too few calls could be measured"
TOO_NOISY = "the results vary too much"
TOO_SLIGHT = "its speed has moved, but too little to be sure of"
OVERTAKEN = "another change came first"
REBASELINED = "a new baseline was started"
UNSCHEDULED = "this tier is no longer investigated"

_LONGEST_TOPIC = 200


def sentence(investigation: Investigation, why: str = "") -> str:
    rounds = count(investigation.rounds or 0, "round")
    match investigation.answer:
        case "baseline":
            return f"Took a baseline of {rounds}."
        case "no_change":
            answer = f"no change beyond ±{percent(investigation.bound or 0)}"
        case "worse" | "better" as moved:
            moves = [_move(each) for each in contrasts_of(investigation) if each.moved == moved]
            answer = f"{moved}, with {listing(moves)}"
        case _:
            answer = f"cannot tell, as {why}"
    return f"{_topic(investigation)}: {answer}."


def _topic(investigation: Investigation) -> str:
    if not (changes := changes_of(investigation)):
        return "Taking a baseline" if investigation.reason == BASELINE else "After a few unusual canaries"
    message = " ".join((_flags_that_differ(changes[0]) or changes[0].message).split()).rstrip(".")
    return message if len(message) <= _LONGEST_TOPIC else f"{message[:_LONGEST_TOPIC]}…"


def _flags_that_differ(change: Event) -> str | None:
    """Two whole command lines would be cut before the place where they part."""
    if change.kind != EventKind.FLAGS_CHANGED or not change.detail:
        return None
    old, new = (re.split(r"\s+(?=-)", str(change.detail.get(side, ""))) for side in ("before", "after"))
    sides = {"with": [f for f in new if f not in old], "without": [f for f in old if f not in new]}
    parts = [f"{word} {' '.join(flags)}" for word, flags in sides.items() if flags]
    return f"{change.subject} restarted {listing(parts)}" if parts else None


def _move(contrast: BeforeAfter) -> str:
    before, after = contrast.before, contrast.after
    if contrast.signal == "pass_rate":
        return f"the pass rate at {percent(after)}, from {percent(before)}"
    if contrast.signal == "truncation":
        return f"{percent(after)} of prompts overflowing, from {percent(before)}"
    noun, unit = ("decoding", speed) if contrast.signal == "decode" else ("the first token", seconds)
    noun = "a cache hit's first token" if contrast.is_cache_hit else noun
    change = abs(contrast.change or 0)
    size = percent(change) if change < 2 else multiple(1 + change)
    direction = "slower" if contrast.moved == "worse" else "faster"
    return f"{noun} {size} {direction} ({unit(before)} → {unit(after)})"
