"""OpenAI's Responses API, which its newest models need for tools. Nothing is stored on its side."""

from soakd.daemon.providers.chat import Message, Request, ToolCall
from soakd.daemon.providers.dialect import Count, Draft, Target, Wire, bearer, present
from soakd.daemon.providers.errors import classify
from soakd.storage.records import Json

FEWEST_OUTPUT_TOKENS = 16  # a lower cap is refused
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class _ResponseDetails(Wire):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    reason: str | None = None


class _ResponseUsage(Wire):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    input_tokens_details: _ResponseDetails | None = None
    output_tokens_details: _ResponseDetails | None = None


class _OutputPart(Wire):
    text: str | None = None
    refusal: str | None = None


class _OutputItem(Wire):
    type: str = ""
    call_id: str | None = None
    name: str | None = None
    arguments: object = None
    content: list[_OutputPart] | None = None


class _Response(Wire):
    model: str | None = None
    status: str | None = None
    error: Json | None = None
    incomplete_details: _ResponseDetails | None = None
    output: list[_OutputItem] | None = None
    usage: _ResponseUsage | None = None


class _ResponseEvent(Wire):
    type: str = ""
    output_index: int | None = None
    delta: object = None
    item: _OutputItem | None = None


def _items(message: Message) -> list[Json]:
    if message.answers:
        return [{"type": "function_call_output", "call_id": message.answers.id, "output": message.content}]
    calls = {
        c.id: {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments or "{}"}
        for c in message.tool_calls
    }
    if message.thoughts:
        return [item | calls.get(item.get("call_id", ""), {}) for item in message.thoughts]
    said = [{"role": message.role, "content": message.content}] if message.content or not calls else []
    return [*said, *calls.values()]


def _read_whole(response: _Response, draft: Draft) -> None:
    reply, draft.ended = draft.reply, True
    reply.served_model = response.model
    cut = response.incomplete_details
    reply.finish_reason = (cut and cut.reason) or response.status
    reply.error = classify(200, response.error or {}, {}) if response.status == "failed" else None
    if usage := response.usage:
        # Some servers fill the fields that they do not count with zeros.
        reply.prompt_tokens, reply.output_tokens = usage.input_tokens or None, usage.output_tokens or None
        of_input = usage.input_tokens_details or _ResponseDetails()
        reply.cached_tokens, reply.cache_written_tokens = of_input.cached_tokens, of_input.cache_write_tokens
        reply.reasoning_tokens = (usage.output_tokens_details or _ResponseDetails()).reasoning_tokens


def _read_output(output: list[_OutputItem], draft: Draft) -> None:
    """A reply that was not streamed has its text and its calls only here."""
    parts = [part for item in output if item.type == "message" for part in item.content or ()]
    if not draft.has_text and (text := "".join(part.text or part.refusal or "" for part in parts)):
        draft.streamed = False
        draft.add_text(text)
    calls = [
        ToolCall(x.call_id or x.type, x.name or "", x.arguments if isinstance(x.arguments, str) else "")
        for x in output
        if x.type.endswith("_call")
    ]
    draft.settle_tool_calls(calls)


class Responses:
    path = "/responses"

    def headers(self, target: Target) -> dict[str, str]:
        return bearer(target)

    def body(self, target: Target, request: Request) -> Json:
        shape = {"type": "json_schema", "name": "answer", "schema": request.schema, "strict": False}
        return present(
            model=target.model,
            input=[item for message in request.messages for item in _items(message)],
            stream=True,
            store=False,
            include=["reasoning.encrypted_content"] if request.tools else None,
            max_output_tokens=request.max_tokens,
            temperature=target.temperature,
            user=request.user,
            tools=[{"type": "function", "strict": False, **vars(tool)} for tool in request.tools] or None,
            text={"format": shape} if request.schema else None,
        )

    def read(self, frame: Json, draft: Draft) -> None:
        event = _ResponseEvent.model_validate(frame)
        kind, index, item = event.type, event.output_index, event.item
        if kind.endswith(".delta") and isinstance(delta := event.delta, str):
            if "arguments" not in kind:
                (draft.add_reasoning if "reasoning" in kind else draft.add_text)(delta)
                return
            draft.add_tool_call(index or 0, None, None, delta)
            if delta.startswith("{") and delta.endswith("}"):
                draft.streamed = False  # it was held back until it was whole
        elif kind == "response.output_item.added" and item and item.type.endswith("_call"):
            draft.add_tool_call(index or 0, item.call_id or item.type, item.name, None)
        elif kind == "response.output_item.done" and item:
            draft.keep_thought(object(), frame["item"])
        elif kind in _ENDINGS or frame.get("object") == "response":
            response = _Response.model_validate(frame.get("response") if kind in _ENDINGS else frame)
            _read_whole(response, draft)
            _read_output(response.output or [], draft)
