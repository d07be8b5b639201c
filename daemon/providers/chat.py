"""What is said to a model and what comes back, in no API's own terms."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from soakd.storage.records import Json

OUTPUT_CAP_ENDINGS = ("length", "max_tokens", "max_output_tokens")
_TOKEN_LIKE = re.compile(r"[^\W\d_]{1,9}|\d{1,3}|[^\w\s]{1,16}")


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json


@dataclass
class ToolCall:
    id: str = ""
    name: str = ""
    arguments: str = ""  # JSON text, as the model wrote it
    signature: Json | None = field(default=None, repr=False)  # of the thoughts behind it; it must go back

    def parsed_arguments(self) -> Json | None:
        try:
            arguments = json.loads(self.arguments or "{}")
        except (ValueError, RecursionError):
            return None
        return arguments if isinstance(arguments, dict) else None


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: Sequence[ToolCall] = ()
    answers: ToolCall | None = None  # the call that a `tool` message is the result of
    thoughts: Sequence[Json] = field(default=(), repr=False)  # see `Reply.thoughts`

    def as_text(self) -> str:
        calls = [f"{call.name}({call.arguments})" for call in self.tool_calls]
        return "\n".join(filter(None, [self.content, *calls]))


@dataclass(frozen=True)
class Captured:
    """Marks a request as one of the owner's own, whose text is never stored."""

    temperature: float | None  # as their agent asked for
    may_leave: bool  # for a remote tier


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    max_tokens: int
    tools: Sequence[Tool] = ()
    schema: Json | None = None  # constrains the answer to JSON of this shape
    uncached: bool = False  # it starts with text that no server has seen
    nonce: int | None = None  # that text, in its first message
    comes_again: bool = False  # a later task starts with this prompt, so a server does well to keep it
    user: str | None = None  # whose conversation it is, for a server that keeps memories by user
    top_logprobs: int | None = None  # asks for so many of the likeliest first tokens
    captured: Captured | None = None

    def tools_text(self) -> str:
        return "\n".join(
            f"{tool.name}: {tool.description} {json.dumps(tool.parameters)}" for tool in self.tools
        )

    def estimated_tokens(self) -> int:
        """Leaves out the tools, which some servers drop and every template words differently."""
        return sum(estimate_tokens(message.as_text()) for message in self.messages)


def estimate_tokens(text: str) -> int:
    """On the low side for any tokenizer: small vocabularies count up to half as many again."""
    return _TOKEN_LIKE.subn("", text)[1]


class CallError(Exception):
    """Why a call did not end in a finished generation."""

    def __init__(self, reason: str, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.retry_after_s = retry_after_s


@dataclass
class Reply:
    """Times are seconds from the moment the request was written."""

    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    # Its reasoning in the API's own form, which has to go back unchanged with the results of its tool calls.
    thoughts: list[Json] = field(default_factory=list)
    error: CallError | None = None
    accepted: bool = False  # the server may have started work, and so may bill for it
    finish_reason: str | None = None
    served_model: str | None = None
    fingerprint: str | None = None
    top_logprobs: dict[str, float] = field(default_factory=dict)  # of the first token, where asked for

    connect_s: float | None = None
    ttft_s: float | None = None
    first_answer_s: float | None = None
    last_token_s: float | None = None
    total_s: float | None = None
    pieces: int = 0  # as streamed; each holds at least one token
    first_pieces: int = 0  # those that came together with the first
    characters: int = 0

    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    cache_written_tokens: int | None = None
    cache_written_1h_tokens: int | None = None  # among those: kept for an hour, at a higher price
    output_tokens: int | None = None
    reasoning_tokens: int | None = None

    load_s: float | None = None
    server_prefill_s: float | None = None
    server_decode_s: float | None = None
    server_total_s: float | None = None
    in_two_passes: bool = False  # the server started again after its thoughts, and timed only the answer
    server_answer_tps: float | None = None  # of that second pass

    def as_message(self) -> Message:
        return Message(
            "assistant", self.text, self.tool_calls, thoughts=self.thoughts if self.tool_calls else ()
        )
