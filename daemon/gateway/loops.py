"""Counts what an agent does over and over. Only hashes are kept, and only in memory."""

import json
import re
from collections import deque
from collections.abc import Hashable
from itertools import takewhile
from typing import Any

from soakd.daemon.gateway.prompt import AgentPrompt, PromptMessage
from soakd.daemon.gateway.purposes import is_agents_own
from soakd.daemon.gateway.request_reader import parsed

_LONGEST_CYCLE = 6
_MOST_CLIENTS = 64
_END = 1000  # characters at each end of a result, where agents put their own ids and remarks
_LONGEST_PARSED = 20_000
_ID = re.compile(
    r"\b(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=\d{0,31}[a-f])[\da-f]{16,32}|(?:call|toolu)_\w{1,64})\b"
)
# Hermes counts the repeats in the result itself, which would make each look new.
_WARNING, _REFUSAL = "\n\n[Tool loop ", "BLOCKED: You have "


class Cycles:
    """The steps of one turn."""

    def __init__(self) -> None:
        self._steps = deque[int](maxlen=_LONGEST_CYCLE)  # the latest first
        self._runs = [0] * _LONGEST_CYCLE  # by length of cycle, the latest steps that repeat one

    def repeats(self, step: int, *, is_retry: bool) -> int:
        """Of the cycle that has come round most often: 2 for A A, and for A B A B."""
        if not (is_retry and self._steps and self._steps[0] == step):
            for back, earlier in enumerate(self._steps):
                self._runs[back] = self._runs[back] + 1 if earlier == step else 0
            self._steps.appendleft(step)
        return 1 + max(run // length for length, run in enumerate(self._runs, 1))


class LastRequests:
    def __init__(self) -> None:
        self._of_clients: dict[Hashable, tuple[int, int]] = {}

    def resent(self, client: Hashable, request: int) -> int:
        last, times = self._of_clients.pop(client, (None, 0))
        self._of_clients[client] = request, (times := times + 1 if last == request else 0)
        if len(self._of_clients) > _MOST_CLIENTS:
            del self._of_clients[next(iter(self._of_clients))]
        return times


def last_step(prompt: AgentPrompt, last_calls: int | None) -> int | None:
    """A hash of the tool calls and results with which the prompt ends, if it does.

    `last_calls` stands in for calls that the server keeps, and the prompt leaves out.
    """
    tail = prompt.tail
    before = reversed(prompt.history[: -len(tail) or None])
    replies = list(takewhile(lambda message: message.role == "assistant", before))
    if results := [message for message in tail if message.role == "tool"]:
        calls = sorted(call for reply in replies for call in _calls(reply))
    else:  # an agent without native tool calls
        results = [] if prompt.tools else [message for message in tail if is_agents_own(message.text)]
        calls = [reply.text for reply in replies]
    return hash((tuple(calls) or last_calls, *sorted(map(_result, results)))) if results else None


def _calls(reply: PromptMessage) -> list[str]:
    """Whatever their spacing and the order of their keys."""
    parts = parsed(reply.other.encode()) if len(reply.other) <= _LONGEST_PARSED else None
    if not isinstance(parts, list):
        return [reply.other] if reply.other else []
    return [json.dumps(_plain(part), sort_keys=True) for part in parts]


def _plain(part: Any) -> Any:
    if isinstance(part, dict) and "arguments" in part:
        return [part.get("name"), _plain(part["arguments"])]
    return (parsed(part.encode()) or part) if isinstance(part, str) else part


def _result(message: PromptMessage) -> int:
    text = message.text.partition(_WARNING)[0]
    if _REFUSAL in text[:40]:
        return 0
    middle = text[_END:-_END]
    ends = text[:_END] + text[-_END:] if middle else text
    return hash((_ID.sub("", ends), middle, message.other))
