"""Which calls a capture keeps: a spread of kinds and conversations, within a number and a size."""

import hashlib
import json
import random
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from soakd.daemon.workloads.task_files.captured import MAX_CALL_BYTES, CapturedCall, as_line
from soakd.storage.records import Json


@dataclass(frozen=True, eq=False)
class KeptCall:
    kind: str
    conversation: Hashable
    line: bytes
    lot: float  # drawn at random: within a conversation, the highest goes first


class Spread:
    def __init__(self, most_calls: int, most_bytes: int, chance: random.Random | None = None) -> None:
        self.kept: list[KeptCall] = []
        self.left_out = Counter[str]()  # by reason
        self._most_calls, self._most_bytes, self._chance = most_calls, most_bytes, chance or random.Random()
        self._seen: set[bytes] = set()
        self._lots: dict[Hashable, float] = {}  # of conversations

    @property
    def size_bytes(self) -> int:
        return sum(len(call.line) for call in self.kept)

    def offer(self, record: Json) -> None:
        line, asked = as_line(record), json.dumps([record["messages"], record["tools"]]).encode()
        if reason := self._objection(line, digest := hashlib.sha256(asked).digest()[:16]):
            self.left_out[reason] += 1
            return
        self._seen.add(digest)
        conversation = record["conversation"] or record["id"]
        self._lots.setdefault(conversation, self._chance.random())
        self.kept.append(KeptCall(record["kind"], conversation, line, self._chance.random()))
        while len(self.kept) > self._most_calls or self.size_bytes > self._most_bytes:
            self.kept.remove(self._least_needed())
            self.left_out["full"] += 1

    def _objection(self, line: bytes, digest: bytes) -> str | None:
        if digest in self._seen:
            return "repeat"
        if len(line) > min(MAX_CALL_BYTES, self._most_bytes):
            return "too_large"
        try:
            CapturedCall.model_validate_json(line)
        except ValueError:
            return "unread"
        return None

    def _least_needed(self) -> KeptCall:
        """Of the commonest kind, and of the conversation that has most of it."""
        ((kind, _),) = Counter(call.kind for call in reversed(self.kept)).most_common(1)
        by_conversation = defaultdict[Hashable, list[KeptCall]](list)
        for call in (each for each in self.kept if each.kind == kind):
            by_conversation[call.conversation].append(call)
        longest = max(by_conversation, key=lambda each: (len(by_conversation[each]), self._lots[each]))
        return max(by_conversation[longest], key=lambda call: call.lot)
