"""Anthropic's Messages API."""

import json
from itertools import groupby

from soakd.daemon.providers.chat import Message, Reply, Request
from soakd.daemon.providers.dialect import Count, Draft, Target, Wire, present
from soakd.storage.records import Json

API_VERSION = "2023-06-01"
_THINKING = ("thinking", "redacted_thinking")
_GROWING = ("text", "thinking", "signature")


class _OutputDetails(Wire):
    thinking_tokens: Count | None = None


class _CacheWrites(Wire):
    ephemeral_1h_input_tokens: Count | None = None


class _AnthropicUsage(Wire):
    cache_creation: _CacheWrites | None = None
    input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    output_tokens: Count | None = None
    output_tokens_details: _OutputDetails | None = None


class _Start(Wire):
    model: str | None = None
    usage: _AnthropicUsage | None = None


class _Block(Wire):
    type: str | None = None
    id: str | None = None
    name: str | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None  # of redacted thinking
    partial_json: str | None = None
    input: object = None  # of a tool call that comes whole
    stop_reason: str | None = None


class _AnthropicFrame(Wire):
    type: str | None = None
    index: int | None = None
    message: _Start | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    usage: _AnthropicUsage | None = None


def _blocks(message: Message) -> list[Json]:
    if message.answers:
        return [{"type": "tool_result", "tool_use_id": message.answers.id, "content": message.content}]
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed_arguments() or {}}
        for call in message.tool_calls
    ]
    if any(block.get("type") in _THINKING for block in message.thoughts):
        by_id = {call["id"]: call for call in calls}
        kept = (by_id.get(block["id"]) if "id" in block else block for block in message.thoughts)
        return [block for block in kept if block and str(block.get("text", "none")).strip()]
    if message.content.strip():
        return [{"type": "text", "text": message.content}, *calls]
    return calls or [{"type": "text", "text": "(nothing)"}]  # empty text is refused


def _turns(request: Request) -> list[Json]:
    """Tool results count as the user's, and the results of one step go in one message."""
    spoken = [message for message in request.messages if message.role != "system"]
    turns = []
    for role, group in groupby(
        spoken, lambda message: "assistant" if message.role == "assistant" else "user"
    ):
        blocks = [block for message in group for block in _blocks(message)]
        plain = len(blocks) == 1 and blocks[0]["type"] == "text"
        turns.append({"role": role, "content": blocks[0]["text"] if plain else blocks})
    return turns


def _read_input(usage: _AnthropicUsage, reply: Reply) -> None:
    """Counts are cumulative, so later ones replace earlier ones. Unlike OpenAI's, they do not overlap."""
    if usage.cache_read_input_tokens is not None:
        reply.cached_tokens = usage.cache_read_input_tokens
    if usage.cache_creation_input_tokens is not None:
        reply.cache_written_tokens = usage.cache_creation_input_tokens
    if usage.cache_creation:
        reply.cache_written_1h_tokens = usage.cache_creation.ephemeral_1h_input_tokens
    if usage.input_tokens is not None:
        reply.prompt_tokens = (
            usage.input_tokens + (reply.cached_tokens or 0) + (reply.cache_written_tokens or 0)
        )


class Anthropic:
    path = "/messages"

    def headers(self, target: Target) -> dict[str, str]:
        return present(**{"x-api-key": target.key, "anthropic-version": API_VERSION})

    def body(self, target: Target, request: Request) -> Json:
        """No temperature, which newer models refuse, and no schema: the prompt states the shape too."""
        tools = [
            {"name": t.name, "description": t.description, "input_schema": t.parameters}
            for t in request.tools
        ]
        return present(
            model=target.model,
            system="\n\n".join(m.content for m in request.messages if m.role == "system") or None,
            messages=_turns(request),
            max_tokens=request.max_tokens,
            stream=True,
            tools=tools or None,
            metadata={"user_id": request.user} if request.user else None,
        )

    def read(self, frame: Json, draft: Draft) -> None:
        parsed, reply = _AnthropicFrame.model_validate(frame), draft.reply
        if start := parsed.message:
            reply.served_model = start.model
            if start.usage:
                _read_input(start.usage, reply)
        if block := parsed.content_block or parsed.delta:
            draft.add_reasoning(block.thinking)
            draft.add_text(block.text)
            if parsed.index is not None:  # thinking has to go back in its place among the other blocks
                fields = block.model_dump(include={"id", "data", *_GROWING})
                kind = block.type if parsed.content_block else None
                draft.keep_thought(parsed.index, {"type": kind, **fields}, growing=_GROWING)
            if block.type == "tool_use":
                whole = json.dumps(block.input) if block.input else None
                draft.add_tool_call(parsed.index, block.id, block.name, whole)
            elif block.type == "input_json_delta" and draft.has_tool_call(parsed.index):  # not the server's
                draft.add_tool_call(parsed.index, None, None, block.partial_json)
            reply.finish_reason = block.stop_reason or reply.finish_reason
        if usage := parsed.usage:
            _read_input(usage, reply)
            reply.output_tokens = usage.output_tokens or reply.output_tokens
            if usage.output_tokens_details:
                reply.reasoning_tokens = usage.output_tokens_details.thinking_tokens
        draft.ended = parsed.type == "message_stop"
