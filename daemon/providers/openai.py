"""OpenAI's chat completions, as OpenAI, llama-server, vLLM, LM Studio and routers speak it."""

from soakd.daemon.providers.chat import Message, Reply, Request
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
from soakd.daemon.providers.ollama import mend_two_passes
from soakd.storage.records import Json

_LOADING_RULE = "━━━"
_REASONING_FIELDS = ("reasoning", "reasoning_content")
_THINKING_PART = "thinking_part"  # the key of thoughts that came as a part of `content`
_OLLAMAS_FINGERPRINT = "fp_ollama"


class _OpenAIFunction(Wire):
    name: str | None = None
    arguments: str | None = None


class _OpenAIToolCall(Wire):
    index: int | None = None
    id: str | None = None
    function: _OpenAIFunction | None = None
    extra_content: Json | None = None  # Gemini's thought signature


class _ContentPart(Wire):
    """Mistral's. Parts of other kinds, such as references, have neither field."""

    text: str | None = None
    thinking: "list[_ContentPart] | str | None" = None

    @property
    def thought(self) -> str:
        parts = self.thinking or ""
        return parts if isinstance(parts, str) else "".join(part.text or "" for part in parts)


class _Delta(Wire):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None  # OpenRouter's
    tool_calls: list[_OpenAIToolCall] | None = None


class _Logprobs(Wire):
    content: list[TokenChoice] | None = None


class _Choice(Wire):
    logprobs: _Logprobs | None = None
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that ignores `stream`
    finish_reason: str | None = None


class _TokenDetails(Wire):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None


class _OpenAIUsage(Wire):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    total_tokens: Count | None = None
    prompt_tokens_details: _TokenDetails | None = None
    completion_tokens_details: _TokenDetails | None = None


class _Timings(Wire):
    cache_n: Count | None = None
    prompt_n: Count | None = None
    prompt_ms: Measure | None = None
    predicted_n: Count | None = None
    predicted_ms: Measure | None = None


class _OpenAIFrame(Wire):
    id: object = None
    model: str | None = None
    system_fingerprint: str | None = None
    choices: list[_Choice] | None = None
    usage: _OpenAIUsage | None = None
    timings: _Timings | None = None


def _message(message: Message) -> Json:
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments or "{}"},
            **present(extra_content=call.signature),
        }
        for call in message.tool_calls
    ]
    details = [part for part in message.thoughts if "type" in part]
    plain = next((part for part in message.thoughts if "type" not in part), {})
    content: str | list[Json] = message.content
    if thought := plain.get(_THINKING_PART):
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
        plain, content = {}, [thinking, *[{"type": "text", "text": content}] * bool(content)]
    return plain | present(
        reasoning_details=details or None,
        role=message.role,
        content=content,
        tool_calls=calls or None,
        tool_call_id=message.answers and message.answers.id,
    )


def _read_usage(usage: _OpenAIUsage, reply: Reply) -> None:
    # Some servers fill the fields that they do not count with zeros.
    reply.prompt_tokens = usage.prompt_tokens or reply.prompt_tokens
    reply.output_tokens = usage.completion_tokens or reply.output_tokens
    if usage.prompt_tokens_details:
        reply.cached_tokens = usage.prompt_tokens_details.cached_tokens
        reply.cache_written_tokens = usage.prompt_tokens_details.cache_write_tokens
    if usage.completion_tokens_details:
        reply.reasoning_tokens = usage.completion_tokens_details.reasoning_tokens
    # Gemini and xAI bill for thoughts that they leave out of `completion_tokens`.
    shown, thought = usage.completion_tokens or 0, reply.reasoning_tokens or 0
    if usage.total_tokens and usage.prompt_tokens:
        hidden = usage.total_tokens - usage.prompt_tokens - shown
    else:
        hidden = thought if thought > shown else 0
    if hidden > 0:
        reply.output_tokens, reply.reasoning_tokens = shown + hidden, max(thought, hidden)


def _is_loading_notice(frame: _OpenAIFrame, draft: Draft) -> bool:
    """llama-swap streams its progress as reasoning, in bare frames, while it loads a model."""
    delta = frame.choices[0].delta if frame.choices else None
    if draft.pieces or frame.id or frame.model or not delta or not delta.reasoning_content:
        return False
    return draft.reply.load_s is not None or delta.reasoning_content.startswith(_LOADING_RULE)


def _read_timings(timings: _Timings, reply: Reply) -> None:
    if timings.cache_n is not None:
        reply.cached_tokens = timings.cache_n
        if reply.prompt_tokens is None and timings.prompt_n is not None:
            reply.prompt_tokens = timings.cache_n + timings.prompt_n
    reply.output_tokens = reply.output_tokens or timings.predicted_n
    reply.server_prefill_s = timings.prompt_ms and timings.prompt_ms / 1000
    reply.server_decode_s = timings.predicted_ms and timings.predicted_ms / 1000


def _read_parts(parts: list[_ContentPart], draft: Draft) -> None:
    for part in parts:
        if thought := part.thought:
            draft.add_reasoning(thought)
            draft.keep_thought(_THINKING_PART, {_THINKING_PART: thought}, growing=(_THINKING_PART,))
        draft.add_text(part.text)


def vectors(reply: Json) -> list[list[float]]:
    return [row["embedding"] for row in sorted(reply["data"], key=lambda row: row.get("index", 0))]


class OpenAI:
    path = "/chat/completions"

    def headers(self, target: Target) -> dict[str, str]:
        return bearer(target)

    def body(self, target: Target, request: Request) -> Json:
        shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": request.schema}}
        return present(
            model=target.model,
            messages=[_message(message) for message in request.messages],
            stream=True,
            stream_options={"include_usage": True},
            logprobs=True if request.top_logprobs else None,
            top_logprobs=request.top_logprobs,
            user=request.user,
            temperature=target.temperature,
            tools=function_tools(request),
            response_format=shape if request.schema else None,
            **{target.max_tokens_field: request.max_tokens},
        )

    def read(self, frame: Json, draft: Draft) -> None:
        parsed, reply = _OpenAIFrame.model_validate(frame), draft.reply
        if _is_loading_notice(parsed, draft):
            reply.load_s = draft.now
            return
        reply.served_model = parsed.model or reply.served_model
        reply.fingerprint = parsed.system_fingerprint or reply.fingerprint
        for choice in (parsed.choices or [])[:1]:
            reply.finish_reason = choice.finish_reason or reply.finish_reason
            draft.add_logprobs(choice.logprobs.content if choice.logprobs else None)
            if choice.message and not choice.delta and not draft.pieces:
                draft.streamed = False
                self._read_delta(choice.message, draft)
            elif choice.delta:
                self._read_delta(choice.delta, draft)
        if parsed.usage:
            _read_usage(parsed.usage, reply)
            if reply.fingerprint == _OLLAMAS_FINGERPRINT:
                mend_two_passes(draft)
        if parsed.timings:
            _read_timings(parsed.timings, reply)

    def _read_delta(self, delta: _Delta, draft: Draft) -> None:
        draft.add_reasoning(delta.reasoning or delta.reasoning_content)
        if delta.reasoning or delta.reasoning_content:
            draft.thought_pieces = draft.pieces
            named = {name: getattr(delta, name) for name in _REASONING_FIELDS}
            draft.keep_thought("plain", named, growing=_REASONING_FIELDS)
        for detail in delta.reasoning_details or ():
            key = repr([detail.get(name) for name in ("type", "index", "data")])
            draft.keep_thought(key, {"type": ""} | detail, growing=("text", "summary", "signature"))
        content = delta.content or delta.refusal
        if isinstance(content, list):
            _read_parts(content, draft)
        else:
            draft.add_text(content)
        for call in delta.tool_calls or ():
            function = call.function or _OpenAIFunction()
            draft.add_tool_call(call.index, call.id, function.name, function.arguments)
            if call.extra_content:
                draft.sign_tool_call(call.index, call.extra_content)
            if function.name and (function.arguments or "").rstrip().endswith("}"):
                draft.streamed = False  # it was held back until it was whole
