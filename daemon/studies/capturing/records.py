"""A call in any API that the gateway reads, as a line of a capture: in the form of OpenAI's chat."""

import base64
import json
from collections.abc import Iterator
from typing import Any

from soakd.daemon.gateway.request_reader import parsed
from soakd.daemon.providers.dialect import present
from soakd.daemon.providers.thoughts import split_thoughts
from soakd.storage.records import Json

# Only these are kept, since a request may also hold a key or a user's id.
_OPTIONS = (
    "temperature top_p top_k min_p seed stop stop_sequences tool_choice parallel_tool_calls "
    "presence_penalty frequency_penalty repeat_penalty reasoning_effort think"
).split()
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict", "n_predict")
_TEXT_PARTS = ("text", "input_text", "output_text")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")  # they belong to the model that had them


class NotReplayable(Exception):
    """Its argument is the reason."""


def record_of(handed: Json) -> Json:
    """Raises `NotReplayable`."""
    call, request = handed["call"], parsed(base64.b64decode(handed["request"]))
    try:
        if request.get("previous_response_id") or request.get("conversation"):
            raise NotReplayable("stored")
        messages, tools, options = list(_messages(request)), list(_tools(request)), _options(request)
    except (AttributeError, KeyError, TypeError):
        raise NotReplayable("unread") from None
    reply = {"content": split_thoughts(call["text"])[1]} | present(
        tool_calls=[_call(*each) for each in call["tool_calls"]] or None,
        **{key: call[key] for key in ("flaw", "prompt_tokens", "output_tokens")},
    )
    return {
        "id": f"call-{round(call['ts'] * 1e6)}",
        "captured": round(call["ts"], 3),
        **{key: call[key] for key in ("gateway", "client", "model", "kind", "conversation", "may_be_silent")},
        "options": options,
        "messages": messages,
        "tools": tools,
        "reply": reply,
    }


def _call(call_id: str | None, name: str, arguments: Any) -> Json:
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return {"id": call_id or "", "type": "function", "function": {"name": name, "arguments": written}}


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return content or ""
    parts = [part for part in content if part.get("type") not in (*_THOUGHTS, "tool_use", "tool_result")]
    if any(part.get("type", "text") not in _TEXT_PARTS for part in parts):
        raise NotReplayable("not_text")
    return "\n".join(part["text"] for part in parts)


def _messages(request: Json) -> Iterator[Json]:
    if system := _text(request.get("system") or request.get("instructions")):
        yield {"role": "system", "content": system}
    said = request.get("messages") or request.get("input") or request["prompt"]
    items = [{"role": "user", "content": said}] if isinstance(said, str) else said
    if any(each.get("images") for each in (request, *items)):
        raise NotReplayable("not_text")
    joined: list[Json] = []
    for item in items:
        if item.get("type") == "function_call":  # the Responses API lists a reply's calls after it
            if not joined or joined[-1]["role"] != "assistant":
                joined.append({"role": "assistant", "content": ""})
            call = _call(item.get("call_id"), item["name"], item.get("arguments"))
            joined[-1].setdefault("tool_calls", []).append(call)
        elif item.get("type") == "function_call_output":
            joined.append(_result(item.get("call_id"), item.get("output")))
        elif item.get("type") not in _THOUGHTS:
            joined += _of_message(item)
    yield from joined


def _result(call_id: str | None, content: Any) -> Json:
    return present(role="tool", content=_text(content), tool_call_id=call_id)


def _of_message(item: Json) -> Iterator[Json]:
    role, content = "system" if item["role"] == "developer" else item["role"], item.get("content")
    if role == "tool":
        yield _result(item.get("tool_call_id"), content)
        return
    blocks = content if isinstance(content, list) else []
    results = [block for block in blocks if block.get("type") == "tool_result"]
    yield from (_result(block.get("tool_use_id"), block.get("content")) for block in results)
    calls = [
        *(_call(x.get("id"), x["name"], x.get("input")) for x in blocks if x.get("type") == "tool_use"),
        *(
            _call(x.get("id"), x["function"]["name"], x["function"].get("arguments"))
            for x in item.get("tool_calls") or ()
        ),
    ]
    if (text := _text(content)) or not results:
        yield present(role=role, content=text, tool_calls=calls or None)


def _tools(request: Json) -> Iterator[Json]:
    for entry in request.get("tools") or ():
        tool = entry.get("function") or entry
        schema = tool.get("parameters") or tool.get("input_schema")
        if entry.get("type", "function") != "function" and not schema:
            raise NotReplayable("providers_tool")
        function = present(name=tool["name"], description=tool.get("description"), parameters=schema)
        yield {"type": "function", "function": function}


def _options(request: Json) -> Json:
    settings = request | (request.get("options") or {})
    caps = (cap for key in _CAPS if type(cap := settings.get(key)) is int and cap > 0)
    kept = {key: settings.get(key) for key in _OPTIONS}
    return present(max_tokens=next(caps, None), json_schema=_schema(request), **kept)


def _schema(request: Json) -> Json | None:
    """Of the answer, however the API asks for one."""
    holder = request.get("text") or request.get("output_config") or request
    shape = request.get("response_format") or holder.get("format") or {}
    if shape == "json" or shape.get("type") == "json_object":
        return {"type": "object"}
    if shape.get("type") == "json_schema":
        schema: Json | None = (shape.get("json_schema") or shape).get("schema")
        return schema
    return None if shape.get("type") == "text" else shape or None
