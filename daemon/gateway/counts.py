"""What earlier prompts say about this one: its fewest tokens, and how much of it a server may have cached."""

from collections import deque
from dataclasses import dataclass
from os.path import commonprefix

_DROPPED_SHARE, _FEWEST_DROPPED = 0.05, 32
_TEMPLATE_TOKENS = 64  # around the messages that one call adds
_CHUNK_CHARACTERS = 64
_PROMPTS_KEPT = 16
_NEGLIGIBLE = 0.1
_USUAL_WINDOWS = [2**power for power in range(11, 19)]
_KEPT_AT_THE_START = (4, 5, 24, 25)  # Ollama's usual `num_keep`, with or without a first special token
_NEARLY_FULL = 0.75


def was_cut(sent: int, read: int) -> bool:
    return sent - read > max(_FEWEST_DROPPED, _DROPPED_SHARE * sent)


def _left_of_a_cut(window: int) -> set[int]:
    """Ollama cuts a prompt to its window, and newer releases to half of it."""
    return {window, *(window - (window - kept) // 2 for kept in _KEPT_AT_THE_START)}


_LEFT_OF_USUAL_CUTS = {tokens for window in _USUAL_WINDOWS for tokens in _left_of_a_cut(window)}


def is_cut_to_a_usual_window(sent: int, read: int) -> bool:
    """For a server whose window is unknown, such as Ollama behind a proxy."""
    return read in _LEFT_OF_USUAL_CUTS and sent > read


def was_cut_by_ollama(sent: int, read: int | None, window: int) -> bool:
    """It drops old messages until the rest fits, and cuts what is still too long. It never drops tools."""
    if not read:
        return sent > window
    if read > window:  # that call had another window
        return False
    if read == window or sent > window:
        return True
    return (read in _left_of_a_cut(window) and sent > read) or (
        sent > _NEARLY_FULL * window and was_cut(sent, read)
    )


@dataclass(slots=True)
class TokenFloor:
    """A prompt that continues an earlier one has at least its tokens, so a dropped message shows early.

    The first three are tokens beyond a prompt's words.
    """

    _floor: int = 0
    _earlier_floor: int = 0  # before the count that last raised it
    _counted: int | None = None
    _most_tokens: int = 0
    _beyond_estimate: int = 0

    def lower(self, tokens: int) -> None:
        """By the most that the agent itself has taken out."""
        self._floor, self._earlier_floor = max(0, self._floor - tokens), max(0, self._earlier_floor - tokens)
        self._most_tokens -= tokens
        self._beyond_estimate = max(0, self._beyond_estimate - tokens)

    def close_estimate(self, low_tokens: int, prompt_tokens: int | None) -> int:
        """Closer than `fewest_tokens`, but a rare tokenizer may make fewer. It learns from the count too."""
        estimate = low_tokens + self._beyond_estimate
        self._beyond_estimate = max(self._beyond_estimate, (prompt_tokens or 0) - low_tokens)
        return estimate

    def fewest_tokens(self, words: int, most_tokens: int, prompt_tokens: int | None) -> int:
        """It learns from the server's count, if one is given."""
        if not prompt_tokens:
            return words + self._floor
        counted = prompt_tokens - words
        if self._counted is not None and self._counted < self._floor and self._counted <= counted:
            self._floor = (
                self._earlier_floor
            )  # counts grow with the prompt, so the one that set it was too high
        floor = self._floor
        if self._counted is None or counted - floor <= most_tokens - self._most_tokens + _TEMPLATE_TOKENS:
            if counted > floor:
                self._floor, self._earlier_floor = counted, floor
            self._counted, self._most_tokens = counted, most_tokens
        return words + floor


def chunks_of(text: str) -> bytes:
    """A byte of hash for each piece."""
    starts = range(0, len(text), _CHUNK_CHARACTERS)
    return bytes(hash(text[start : start + _CHUNK_CHARACTERS]) & 0xFF for start in starts)


class RecentPrompts:
    def __init__(self) -> None:
        self._recent = deque[tuple[str | None, bytes]](maxlen=_PROMPTS_KEPT)

    def repeated_share(self, model: str | None, chunks: bytes) -> tuple[float | None, bool]:
        """Of the model's last prompt; and whether an older one, which some servers keep, matches better."""
        earlier = [old for name, old in self._recent if name == model]
        self._recent.append((model, chunks))
        if not chunks or not earlier:
            return None, False
        shares = [_common_length(old, chunks) / len(chunks) for old in earlier]
        return shares[-1], max(shares) - shares[-1] > _NEGLIGIBLE


def _common_length(old: bytes, new: bytes) -> int:
    return len(old) if new.startswith(old) else len(commonprefix([old, new]))  # noqa: RUF071 - of hashes
