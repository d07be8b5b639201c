"""How a prompt differs from the one that it follows. Of each, only hashes and lengths are kept."""

import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from soakd.daemon.gateway.prompt import AgentPrompt

_PIECE_CHARACTERS = 64
_AROUND = 24  # characters, in which a clock or an id that a piece cuts through is still found
_START_OF_A_MESSAGE = 400
_LOOKS = {
    "clock": re.compile(
        r"(?<!\d)(\d\d?:\d\d|20\d\d[-/]\d\d[-/]\d\d|1[6-9]\d{8}(\d{3})?(?!\d)|\d\d?,? 20\d\d)"
    ),
    "id": re.compile(
        r"(?i)\b[\da-f]{8}-[\da-f]{4}|\b(?=[a-z_-]{0,24}\d)(?=[\d_-]{0,24}[a-z])[\w-]{8,}|\d{6}"
    ),
}


@dataclass(frozen=True, slots=True)
class Pieces:
    keys: Sequence[int]
    lengths: Sequence[int]

    @classmethod
    def of(cls, pairs: Iterable[tuple[int, int]]) -> Self:
        listed = list(pairs)
        return cls(array("q", [key for key, _ in listed]), array("I", [length for _, length in listed]))

    @property
    def length(self) -> int:
        return sum(self.lengths)

    def common(self, other: "Pieces") -> int:
        """How many pieces they start with alike."""
        pairs = enumerate(zip(self.keys, other.keys, strict=False))
        return next((place for place, (a, b) in pairs if a != b), min(len(self.keys), len(other.keys)))

    def length_in(self, other: "Pieces") -> int:
        known = set(other.keys)
        return sum(length for key, length in zip(self.keys, self.lengths, strict=True) if key in known)

    def length_replacing(self, old: "Pieces") -> int:
        """Of pieces that stand where one has gone, as far as that was as long."""
        was, now = set(old.keys), set(self.keys)
        places = zip(old.keys, self.keys, map(min, old.lengths, self.lengths), strict=False)
        return sum(length for gone, new, length in places if gone not in now and new not in was)


@dataclass(frozen=True, slots=True)
class Outline:
    system_key: int
    system_ending: int
    system: Pieces
    tools: Pieces
    history: Pieces

    @classmethod
    def of(cls, prompt: AgentPrompt, others: Iterable["Outline"]) -> Self:
        """It shares the pieces of its system prompt with any of the `others` that has the same."""
        text, key = prompt.system, hash(prompt.system)
        cut = (
            line[start : start + _PIECE_CHARACTERS]
            for line in text.splitlines(keepends=True)
            for start in range(0, len(line), _PIECE_CHARACTERS)
        )
        shared = next((other.system for other in others if other.system_key == key), None)
        return cls(
            key,
            hash(text[-2 * _PIECE_CHARACTERS :]),
            shared or Pieces.of((hash(piece), len(piece)) for piece in cut),
            Pieces.of((hash(tool), len(tool)) for tool in prompt.tools),
            Pieces.of((message.key, len(message)) for message in prompt.history),
        )

    @property
    def length(self) -> int:
        return self.system.length + self.tools.length + self.history.length

    def has_the_setup_of(self, other: "Outline") -> bool:
        """Whether they are of one agent, which a server could serve from one cache."""
        if self.tools.keys or other.tools.keys:
            return 2 * self.tools.length_in(other.tools) > max(self.tools.length, other.tools.length)
        if self.system_ending == other.system_ending:
            return True
        return 2 * self.system.length_in(other.system) > max(self.system.length, other.system.length)


@dataclass(frozen=True)
class PromptChange:
    """In characters of the new prompt."""

    kept: int = 0  # that it starts with, as the old one did
    seen: int = 0  # that the old one had too, in any place or before an edit
    cause: str | None = None
    position: int | None = None  # within the part that changed
    looks_like: str | None = None


def compare(old: Outline, new: Outline, prompt: AgentPrompt, *, continues: bool) -> PromptChange:
    """Unless it `continues` the old one, it is a new conversation of the same agent."""
    system, tools = new.system.length, new.tools.length
    seen = min(system, old.system.length) + min(tools, old.tools.length)
    seen += new.history.length_in(old.history) if continues else 0
    if old.system_key != new.system_key:
        position, looks_like = _in_system(old.system, new.system, prompt.system)
        return PromptChange(min(position, seen), seen, "system_changed", position, looks_like)
    if old.tools.keys != new.tools.keys:
        position = sum(new.tools.lengths[: new.tools.common(old.tools)])
        looks_like = _by_shape(old.tools, new.tools) or "edit"
        return PromptChange(system + position, seen, "tools_changed", position, looks_like)
    common = new.history.common(old.history) if continues else 0
    position = sum(new.history.lengths[:common])
    if not continues or common in (len(old.history.keys), len(new.history.keys)):
        return PromptChange(system + tools + position, seen)
    looks_like = _in_history(old.history, new.history, common, prompt.history[common].text)
    seen += new.history.length_replacing(old.history)
    return PromptChange(system + tools + position, seen, "history_changed", position, looks_like)


def _by_shape(old: Pieces, new: Pieces) -> str | None:
    if sorted(old.keys) == sorted(new.keys):
        return "reordering"
    return (
        "addition" if set(old.keys) < set(new.keys) else "removal" if set(new.keys) < set(old.keys) else None
    )


def _by_text(text: str, start: int, end: int) -> tuple[int, str] | None:
    for name, pattern in _LOOKS.items():
        for found in pattern.finditer(text, max(0, start - _AROUND), end + _AROUND):
            if found.end() > start and found.start() < end:
                return found.start(), name
    return None


def _in_system(old: Pieces, new: Pieces, text: str) -> tuple[int, str]:
    common = new.common(old)
    start, end = [0, *accumulate(new.lengths), len(text)][common : common + 2]
    if (shape := _by_shape(old, new)) == "reordering":
        return start, "reordering"
    return _by_text(text, start, end) or (start, shape or "edit")


def _in_history(old: Pieces, new: Pieces, common: int, text: str) -> str:
    was, now = old.keys[common:], new.keys[common:]
    if now[0] in was:
        return "reordering" if was[0] in now else "trim"
    if len(was) == 1 or was[0] in now:
        return "move"
    _, looks_like = _by_text(text, 0, _START_OF_A_MESSAGE) or (0, "edit")
    return looks_like if len(text) >= old.lengths[common] / 2 else "trim"
