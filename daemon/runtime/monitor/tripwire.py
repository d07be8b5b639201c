"""Brings the analysis forward when the owner's calls get worse, and when they are well again."""

import math
from dataclasses import dataclass

from soakd.storage.records import Traffic

_QUICK, _SLOW = 0.15, 0.01  # how much of each average one call makes up
_WORSE_BY = 0.15  # in the share of troubled calls
_TO_SEE_IT_MENDED = (2, 5)
_SLOWER_BY = math.log(1.7)
_TURNS_APART, _MOST_IN_A_ROW = 5, 8
_WORK = ("reading", "writing", "tools")
_READ_TO_WRITTEN = 8  # tokens in the same time, roughly
_LOOP = 6
_MOST_CLIENTS = 32


@dataclass
class _Average:
    quick: float
    slow: float

    def add(self, value: float, calls: float) -> float:
        """Returns how far the latest values are above the usual ones."""
        self.quick += max(_QUICK, 1 / calls) * (value - self.quick)
        self.slow += max(_SLOW, 1 / calls) * (value - self.slow)
        return self.quick - self.slow


@dataclass
class _Client:
    trouble: _Average
    slowness: _Average
    calls: int = 0
    turns_since_look: float = 0
    is_suspect: bool = False
    looks: int = 0  # in a row
    calm_spells: float = math.inf  # of `_TURNS_APART`, since it was last suspect


class Tripwire:
    def __init__(self) -> None:
        self._clients: dict[tuple[str | None, str | None], _Client] = {}

    def is_tripped_by(self, call: Traffic) -> bool:
        if call.turn is None:
            return False
        key = call.client, call.model
        own = self._clients[key] = self._clients.pop(key, _Client(_Average(0, 0), _Average(0, 0)))
        if len(self._clients) > _MOST_CLIENTS:
            del self._clients[next(iter(self._clients))]
        own.calls += 1
        is_repeat = max(call.repeats or 0, call.resent or 0) >= _LOOP
        # A loop is one turn without end, and so may be one whose prompts are cut.
        own.turns_since_look += 1 if call.step == 1 or call.truncated else is_repeat / _TURNS_APART
        is_broken = bool(call.error or call.flaw or call.truncated or is_repeat)
        seconds = {cause: entry[0] for cause, entry in (call.waits or {}).items() if cause != "tools"}
        wasted_s = sum(part for cause, part in seconds.items() if cause not in _WORK)
        # Trouble is held against none at first, or what began around a restart would pass for the usual.
        is_troubled = is_broken or 2 * wasted_s > sum(seconds.values())
        own.is_suspect |= own.trouble.add(is_troubled, math.inf) > _WORSE_BY
        if tokens := (call.output_tokens or 0) + (call.new_tokens or 0) / _READ_TO_WRITTEN:
            pace = math.log(max(sum(seconds.values()), 1e-3) / tokens)
            own.is_suspect |= own.slowness.add(pace, own.calls) > _SLOWER_BY
        is_first_news = own.calls == 1 and is_broken
        if own.turns_since_look < _TURNS_APART and not is_first_news:
            return False
        is_due = (own.is_suspect or is_first_news) and own.looks < _MOST_IN_A_ROW
        own.looks = own.looks + 1 if own.is_suspect else 0
        own.calm_spells = 0 if own.is_suspect else own.calm_spells + 1
        is_due |= own.calm_spells in _TO_SEE_IT_MENDED
        own.turns_since_look, own.is_suspect = 0, False
        return is_due
