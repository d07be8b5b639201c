"""The owner's own calls before and after a change. Work varies, so each call is set beside one like it."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from soakd.analysis.studies.estimates import Contrast, Sample
from soakd.analysis.studies.figures import figure
from soakd.common.units import MINUTE
from soakd.storage.records import MODELS_MISTAKES, Traffic

_MOST_CLIENTS = 4
_FEWEST_TURNS = 8
_LIKE_WORK, _LIKE_PAUSE = 1.25, 3  # the most by which the calls of a pair may differ
_FEW_NEW_TOKENS, _FEW_OUTPUT_TOKENS = 64, 8
_OVERHEAD_TOKENS = 16
_BLOCKS_OF_WAITS, _BLOCKS_OF_SHARES = 10, 40
_WANDER = 0.06  # of a healthy server's speed, from one day to the next
_NOTABLE_SHARE = 0.05  # of the wait

Pairs = list[tuple[Traffic, Traffic]]  # the earlier call first


@dataclass(frozen=True)
class ClientChange:
    client: str
    turns: tuple[int, int]
    contrasts: dict[str, Contrast | None]  # by the name of the figure
    # The causes that moved most, each with its seconds in a call before and after.
    causes: dict[str, tuple[float, float]] = field(default_factory=dict)


def client_changes(before: Sequence[Traffic], after: Sequence[Traffic]) -> list[ClientChange]:
    """Of the busiest clients. Both sides are the calls of turns, in the order of time."""
    busiest = Counter(call.client for call in after).most_common(_MOST_CLIENTS)
    return [
        _change(client, *([call for call in side if call.client == client] for side in (before, after)))
        for client, _ in busiest
    ]


def _change(client: str | None, old: list[Traffic], new: list[Traffic]) -> ClientChange:
    pairs, ends = _like_calls(old, new), (_last_calls(old), _last_calls(new))
    replies = [[x for x in side if x.flaw or x.error is None] for side in (old, new)]
    contrasts = {
        "wait_s": _wait(pairs),
        "finished_ratio": _share("finished_ratio", list(_in_order(*ends)), _has_finished),
        "flawed_ratio": _share("flawed_ratio", list(_in_order(*replies)), lambda call: bool(call.flaw)),
    }
    turns = len({call.turn for call in old}), len({call.turn for call in new})
    return ClientChange(client or "your agent", turns, contrasts, _moved_causes(pairs) if pairs else {})


def _blocks(pairs: Pairs, most: int) -> list[int]:
    """For each pair, its run of neighbouring turns, which tend to be alike. Empty if there are too few."""
    turns = {turn: n for n, turn in enumerate(sorted({later.turn or 0 for _, later in pairs}))}
    if len(turns) < _FEWEST_TURNS:
        return []
    return [turns[later.turn or 0] * min(len(turns), most) // len(turns) for _, later in pairs]


def _wait(pairs: Pairs) -> Contrast | None:
    by_block = defaultdict[int, Pairs](list)
    for block, pair in zip(_blocks(pairs, _BLOCKS_OF_WAITS), pairs, strict=False):
        by_block[block].append(pair)
    old, new = (
        Sample(
            figure("wait_s"),
            enumerate(fmean(_causes(x[side]).total() for x in own) for own in by_block.values()),
        )
        for side in (0, 1)
    )
    return new.against(old, wander=_WANDER)


def _causes(call: Traffic) -> Counter[str]:
    """Without its tools, and the waits for its own other conversations: those go with the work."""
    own = f"client:{call.client or ''}"
    parts = (call.waits or {}).items()
    return Counter({cause: part[0] for cause, part in parts if cause != "tools" and own not in part[1:2]})


def _at_equal_work(old: Traffic, new: Traffic) -> Traffic:
    """The earlier call, with its reading and writing scaled for what little the two differ."""
    (old_read, old_written), (read, written) = _sizes(old), _sizes(new)
    scales = {"reading": read / old_read, "writing": written / old_written}
    waits = {cause: [part[0] * scales.get(cause, 1), *part[1:]] for cause, part in (old.waits or {}).items()}
    return replace(old, waits=waits)


def _sizes(call: Traffic) -> tuple[int, int]:
    return (call.new_tokens or 0) + _OVERHEAD_TOKENS, call.output_tokens or 1


def _like_calls(old: list[Traffic], new: list[Traffic]) -> Pairs:
    """Each later call with the nearest earlier one that is left, in tokens and in the pause before it."""
    old, new = ([x for x in side if _work(x) and _causes(x).total() > 0] for side in (old, new))
    if not old:
        return []
    works, pairs = np.array([_work(call) for call in old]), []
    for call in new:
        distances = np.abs(works - _work(call)).max(axis=1)
        if distances[nearest := int(distances.argmin())] <= 1:
            pairs.append((_at_equal_work(old[nearest], call), call))
            works[nearest] = np.inf
    return pairs


def _work(call: Traffic) -> list[float]:
    """In steps of what still counts as alike. Empty where it is unknown."""
    if call.error or call.new_tokens is None or not call.prompt_tokens or not call.output_tokens:
        return []
    sizes = call.new_tokens + _FEW_NEW_TOKENS, call.output_tokens + _FEW_OUTPUT_TOKENS, call.prompt_tokens
    pause = math.log((call.idle_s or 0) + MINUTE, _LIKE_PAUSE)
    return [*(math.log(size, _LIKE_WORK) for size in sizes), pause]


def _moved_causes(pairs: Pairs) -> dict[str, tuple[float, float]]:
    old, new = (sum((_causes(pair[side]) for pair in pairs), Counter[str]()) for side in (0, 1))
    moves = {cause: abs(new[cause] - old[cause]) for cause in old | new}
    least = _NOTABLE_SHARE * max(old.total(), new.total())
    moved = sorted((cause for cause in moves if moves[cause] > least), key=lambda cause: -moves[cause])
    return {cause: (old[cause] / len(pairs), new[cause] / len(pairs)) for cause in moved}


def _last_calls(calls: list[Traffic]) -> list[Traffic]:
    """Of the turns whose outcome is known: one whose last call asked for a tool may not be over."""
    last = {call.turn: call for call in calls}
    return [call for call in last.values() if call.error or not call.tool_calls]


def _has_finished(call: Traffic) -> bool:
    return call.error in (None, *MODELS_MISTAKES)


def _in_order(old: list[Traffic], new: list[Traffic]) -> Iterator[tuple[Traffic, Traffic]]:
    """As many of each kind on both sides, spread evenly over the side that has more."""
    for kind in ("turn", "tool"):
        sides = [[call for call in side if call.kind == kind] for side in (old, new)]
        count = min(map(len, sides))
        yield from zip(*([side[n * len(side) // count] for n in range(count)] for side in sides), strict=True)


def _share(name: str, pairs: Pairs, counts: Callable[[Traffic], bool]) -> Contrast | None:
    if not (blocks := _blocks(pairs, _BLOCKS_OF_SHARES)):
        return None
    old, new = (
        Sample(figure(name), zip(blocks, (float(counts(pair[side])) for pair in pairs), strict=True))
        for side in (0, 1)
    )
    return new.against(old)
