"""The order in which captured calls are replayed, so that a server reads each shared start only once."""

import bisect
import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from soakd.daemon.workloads.task_files.captured import CapturedCall, FiledCall

_CHARACTERS_A_TOKEN = 3.7


@dataclass(frozen=True)
class PlannedCall:
    line: int
    call: CapturedCall
    text: str  # its prompt, in the order in which most templates lay one out

    @property
    def conversation(self) -> Hashable:
        return self.call.id if self.call.conversation is None else self.call.conversation

    @property
    def prompt_tokens(self) -> float:
        """A server that drops tools, or leaves out what was cached, counts far too few."""
        return max(self.call.reply.prompt_tokens or 0, len(self.text) / _CHARACTERS_A_TOKEN / 1.2)

    @property
    def output_tokens(self) -> float:
        reply = self.call.reply
        return reply.output_tokens or len(reply.as_message().as_text()) / _CHARACTERS_A_TOKEN

    def fresh_tokens(self, earlier: "PlannedCall | None") -> float:
        """Those that a server must read, if that was its last prompt."""
        shared = _shared_length(earlier.text, self.text) if earlier else 0
        return self.prompt_tokens * (1 - shared / max(1, len(self.text)))


def _shared_length(one: str, other: str) -> int:
    return bisect.bisect(
        range(1, len(other) + 1), False, key=lambda length: not one.startswith(other[:length])
    )


def _planned(filed: FiledCall) -> PlannedCall:
    request = (call := filed.load()).request()
    first, *rest = (f"{message.role}: {message.as_text()}" for message in request.messages)
    has_system = request.messages[0].role == "system"
    start = [first, request.tools_text()] if has_system else [request.tools_text(), first]
    return PlannedCall(filed.line, call, "\n".join([*start, *rest]))


def in_threads(calls: Iterable[FiledCall]) -> list[list[PlannedCall]]:
    """A thread is one growing history, oldest first. Threads that start alike are neighbours.

    Those without tools are mostly quick, and go first, so that a run that ends early has met them.
    """
    threads = defaultdict[Hashable, list[PlannedCall]](list)
    for each in sorted(map(_planned, calls), key=lambda each: each.call.captured):
        tools = json.dumps([tool.name for tool in each.call.tools])
        threads[each.call.id if each.call.kind == "side" else (each.conversation, tools)].append(each)
    return sorted(threads.values(), key=lambda thread: (bool(thread[0].call.tools), thread[0].text))


def shortened(threads: Sequence[Sequence[PlannedCall]], length: int) -> list[PlannedCall]:
    """The first calls of each. A short run then still meets every conversation."""
    return [call for thread in threads for call in thread[:length]]
