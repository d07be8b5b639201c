"""What earlier prompts say about this one: its fewest tokens, and how much of it a server may have cached."""

from collections import OrderedDict, deque
from dataclasses import dataclass
from os.path import commonprefix

from soakd.daemon.gateway.request_reader import RequestFacts

_MOST_CONVERSATIONS = 256
_DROPPED_SHARE, _FEWEST_DROPPED = 0.05, 32
_TEMPLATE_TOKENS = 64  # around the messages that one call adds
_PROMPTS_KEPT = 16
_NEGLIGIBLE = 0.1


@dataclass(frozen=True)
class _Known:
    """Of a conversation's latest call. The first three are tokens beyond its words."""

    floor: int
    earlier_floor: int  # before the count that last raised it
    counted: int
    most_tokens: int


def was_cut(sent: int, read: int) -> bool:
    return sent - read > max(_FEWEST_DROPPED, _DROPPED_SHARE * sent)


class Conversations:
    def __init__(self) -> None:
        self._known: OrderedDict[int, _Known] = OrderedDict()

    def fewest_tokens(self, asked: RequestFacts, prompt_tokens: int | None) -> int | None:
        """It learns from the server's count, if one is given."""
        if asked.words is None:
            return None
        known = next(filter(None, map(self._known.get, asked.beginnings)), None)
        floor, earlier_floor = (known.floor, known.earlier_floor) if known else (0, 0)
        if not prompt_tokens:
            return asked.words + floor
        counted = prompt_tokens - asked.words
        if known and known.counted < floor and known.counted <= counted:
            floor = earlier_floor  # the counts grow with the prompt, so the one that set it was too high
        fewest = asked.words + floor
        most_added = asked.most_tokens - known.most_tokens + _TEMPLATE_TOKENS if known else counted
        if asked.beginnings and counted - floor <= most_added:
            floors = (counted, floor) if counted > floor else (floor, earlier_floor)
            self._known[asked.beginnings[0]] = _Known(*floors, counted, asked.most_tokens)
            self._known.move_to_end(asked.beginnings[0])
            if len(self._known) > _MOST_CONVERSATIONS:
                self._known.popitem(last=False)
        return fewest


class RecentPrompts:
    def __init__(self) -> None:
        self._recent = deque[tuple[str | None, bytes]](maxlen=_PROMPTS_KEPT)

    def repeated_share(self, model: str | None, chunks: bytes) -> float | None:
        """Of the model's last prompt. None if an older one matches better, which some servers also keep."""
        if not chunks:
            return None
        earlier = [old for name, old in self._recent if name == model]
        self._recent.append((model, chunks))
        shares = [_common_length(old, chunks) / len(chunks) for old in earlier]
        return shares[-1] if shares and max(shares) - shares[-1] <= _NEGLIGIBLE else None


def _common_length(old: bytes, new: bytes) -> int:
    return len(old) if new.startswith(old) else len(commonprefix([old, new]))  # noqa: RUF071 - of hashes
