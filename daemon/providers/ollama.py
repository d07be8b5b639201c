"""Ollama's native chat API."""

import json

from soakd.daemon.providers.chat import Message, Request
from soakd.daemon.providers.dialect import (
    Count,
    Draft,
    Measure,
    Target,
    TokenChoice,
    Wire,
    bearer,
    function_tools,
    present,
)
from soakd.storage.records import Json

_MOST_CHARACTERS_A_TOKEN = 10  # over a whole reply


class _OllamaFunction(Wire):
    name: str | None = None
    arguments: Json | str | None = None


class _OllamaToolCall(Wire):
    id: str | None = None
    function: _OllamaFunction


class _Message(Wire):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[_OllamaToolCall] | None = None


class _OllamaFrame(Wire):
    model: str | None = None
    message: _Message | None = None
    logprobs: list[TokenChoice] | None = None
    done: bool | None = None
    done_reason: str | None = None
    total_duration: Measure | None = None
    load_duration: Measure | None = None
    prompt_eval_duration: Measure | None = None
    eval_duration: Measure | None = None
    prompt_eval_count: Count | None = None
    prompt_eval_cached_count: Count | None = None
    eval_count: Count | None = None


def _seconds(nanoseconds: float | None) -> float | None:
    return None if nanoseconds is None else nanoseconds / 1e9


def _message(message: Message) -> Json:
    calls = [
        {"id": c.id, "function": {"name": c.name, "arguments": c.parsed_arguments() or {}}}
        for c in message.tool_calls
    ]
    return present(
        role=message.role,
        content=message.content,
        tool_calls=calls or None,
        thinking=next((part.get("thinking") for part in message.thoughts), None),
        tool_call_id=message.answers and message.answers.id,
        tool_name=message.answers and message.answers.name,
    )


def mend_two_passes(draft: Draft) -> None:
    """With thinking and a `format`, Ollama starts again after the thoughts, and reports the second pass only.

    That shows as too few tokens for what it sent. Its prompt then includes the thoughts, and the time of the
    first pass is in its total alone.
    """
    reply, answer_tokens = draft.reply, draft.reply.output_tokens
    if not answer_tokens or not 0 < draft.thought_pieces < draft.pieces:
        return
    if answer_tokens >= draft.pieces and draft.characters <= _MOST_CHARACTERS_A_TOKEN * answer_tokens:
        return
    reply.in_two_passes = True
    if reply.server_decode_s and answer_tokens > 1:
        reply.server_answer_tps = answer_tokens / reply.server_decode_s
    reply.prompt_tokens = reply.cached_tokens = reply.server_prefill_s = reply.server_decode_s = None
    # It streams a token at a time. Thoughts that came whole cannot be counted.
    reply.reasoning_tokens = draft.thought_pieces if draft.thought_pieces > 1 else None
    reply.output_tokens = reply.reasoning_tokens and reply.reasoning_tokens + answer_tokens


def vectors(reply: Json) -> list[list[float]]:
    return list(reply["embeddings"])


class Ollama:
    path = "/api/chat"

    def headers(self, target: Target) -> dict[str, str]:
        return bearer(target)

    def body(self, target: Target, request: Request) -> Json:
        return present(
            model=target.model,
            messages=[_message(message) for message in request.messages],
            stream=True,
            truncate=False,  # an error, where the default drops part of the prompt in silence
            tools=function_tools(request),
            format=request.schema,
            logprobs=True if request.top_logprobs else None,
            top_logprobs=request.top_logprobs,
            think=target.think,
            keep_alive=target.keep_alive,
            options=present(
                num_predict=request.max_tokens, temperature=target.temperature, num_ctx=target.context
            ),
        )

    def read(self, frame: Json, draft: Draft) -> None:
        parsed, reply = _OllamaFrame.model_validate(frame), draft.reply
        reply.served_model = parsed.model or reply.served_model
        draft.add_logprobs(parsed.logprobs)
        if message := parsed.message:
            draft.add_reasoning(message.thinking)
            if message.thinking:
                draft.thought_pieces = draft.pieces
                draft.keep_thought("thinking", {"thinking": message.thinking}, growing=("thinking",))
            draft.add_text(message.content)
            for call in message.tool_calls or ():
                arguments = call.function.arguments
                text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
                draft.add_tool_call(None, call.id, call.function.name, text)
                draft.streamed = False  # a tool call is held back until it is whole
        if parsed.done:
            draft.ended = True
            reply.finish_reason = parsed.done_reason
            reply.prompt_tokens = parsed.prompt_eval_count
            reply.cached_tokens = parsed.prompt_eval_cached_count
            reply.output_tokens = parsed.eval_count
            reply.load_s = _seconds(parsed.load_duration)
            reply.server_prefill_s = _seconds(parsed.prompt_eval_duration)
            reply.server_decode_s = _seconds(parsed.eval_duration)
            reply.server_total_s = _seconds(parsed.total_duration)
            mend_two_passes(draft)
