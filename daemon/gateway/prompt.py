"""A request's prompt in no API's own terms: its system prompt, its tools and its history."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from soakd.storage.records import Json

_TEXT_KEYS = ("content", "text", "output")
_THOUGHT_KEYS = ("thinking", "reasoning", "reasoning_content")
_SYSTEM_ROLES = ("system", "developer")
# Parts of a message that are no text. An id is left out, since some agents rewrite those.
_OTHER_KEYS = ("name", "arguments", "input", "function", "images", "image_url", "source")


@dataclass(frozen=True, slots=True)
class PromptMessage:
    role: str  # user, assistant or tool, or system after the start
    text: str
    other: str = ""  # its tool calls and the checksums of its images
    has_thoughts: bool = False

    def __len__(self) -> int:
        return len(self.text) + len(self.other)

    @property
    def key(self) -> int:
        return hash((self.role, self.text, self.other))


@dataclass(frozen=True)
class AgentPrompt:
    system: str = ""
    tools: list[str] = field(default_factory=list)
    history: list[PromptMessage] = field(default_factory=list)

    @property
    def tail(self) -> list[PromptMessage]:
        """What follows the model's last reply."""
        replies = [place for place, message in enumerate(self.history) if message.role == "assistant"]
        return self.history[replies[-1] + 1 :] if replies else self.history

    @property
    def has_replies(self) -> bool:
        return any(message.role == "assistant" for message in self.history)

    def as_text(self) -> str:
        return "\n".join([self.system, *self.tools, *(each.text + each.other for each in self.history)])


def _texts(value: Any) -> Iterator[str]:
    """Without past thoughts, which servers count in their own ways, or drop."""
    if isinstance(value, str):
        yield value.rpartition("</think>")[2]
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict) and value.get("type") != "reasoning":
        for key in _TEXT_KEYS:
            yield from _texts(value.get(key))


def _tables(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _message(item: Json) -> PromptMessage:
    kind, blocks = str(item.get("type") or ""), _tables(item.get("content"))
    if kind.endswith("_output") or any(block.get("type") == "tool_result" for block in blocks):
        role = "tool"
    else:
        role = "assistant" if kind.endswith("_call") or kind == "reasoning" else str(item.get("role"))
    parts = [*blocks, *_tables(item.get("tool_calls")), *([] if role == "tool" else [item])]
    other = [part[key] for part in parts for key in _OTHER_KEYS if part.get(key)]
    return PromptMessage(
        role,
        "\n".join(_texts(item)),
        to_json(other).decode() if other else "",
        kind == "reasoning"
        or any(part.get(key) for part in (item, *blocks) for key in _THOUGHT_KEYS)
        or (role == "assistant" and "</think>" in str(item.get("content"))),
    )


def read_prompt(request: Json) -> AgentPrompt:
    said = request.get("messages") or request.get("input") or request.get("prompt")
    if isinstance(said, str) or (isinstance(said, list) and said and isinstance(said[0], str)):
        said = [{"role": "user", "content": said, "images": request.get("images")}]
    history = [_message(item) for item in _tables(said)]
    start = next(
        (place for place, each in enumerate(history) if each.role not in _SYSTEM_ROLES), len(history)
    )
    system = _texts(
        [request.get("system"), request.get("instructions"), *(each.text for each in history[:start])]
    )
    # A cache mark moves from call to call, and a deferred tool is not shown to the model.
    tools = [
        to_json({key: value for key, value in tool.items() if key != "cache_control"}).decode()
        for tool in _tables(request.get("tools"))
        if not tool.get("defer_loading")
    ]
    return AgentPrompt("\n".join(system), tools, history[start:])
