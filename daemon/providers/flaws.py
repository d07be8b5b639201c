"""What is wrong with a reply, as far as code can tell. The gateway and replay both go by this."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from soakd.daemon.providers.calls_as_text import has_call_as_text
from soakd.daemon.providers.chat import OUTPUT_CAP_ENDINGS, Reply, Tool, ToolCall
from soakd.daemon.providers.errors import BAD_TOOL_CALL, REPEAT_LIMIT
from soakd.daemon.providers.thoughts import split_thoughts
from soakd.daemon.providers.tool_schema import SchemaCheck
from soakd.storage.records import MODELS_MISTAKES

TEXT_END_CHARACTERS = 16 * 1024  # of a longer text, so many are read at each end
_ANY_TOOL = Tool("*", "Stands for tools that the request does not list.", {})
_UNLISTED_TOOLS = re.compile(r"mcp|tool_search|.*toolset")
_PROBE_TOKENS = 16  # a client that allows no more wants no whole answer
_CUT_ENDINGS = (*OUTPUT_CAP_ENDINGS, "model_context_window_exceeded")
_ENDINGS_WITHOUT_TEXT = ("content_filter", "refusal", "pause_turn", "function_call", "load", "unload")
_SILENT_TOKENS = 8  # with more, the server has swallowed what the model wrote
# The fewest repeats and characters. A reply that ended by itself may have been meant to repeat.
_ENDLESS_IF_CUT, _ENDLESS_IF_ENDED = (4, 300), (12, 2000)
_PROBE_CHARACTERS, _MOST_PERIODS = 48, 32
_MOST_EQUAL_CALLS = 8
_LIST_NUMBER = re.compile(r"(?m)^ {0,8}\d{1,5}[.)] ")
_WORD = re.compile(r"[^\W\d_]{2}")


def flaw_of(
    tools: Sequence[Tool] | None, reply: Reply, *, max_tokens: int | None = None, may_be_silent: bool = False
) -> str | None:
    """`tools` is None where they are unknown. A reply with an `error` is judged as far as it came."""
    error = reply.error.reason if reply.error else None
    if mistake := next((each for each in (error, reply.finish_reason) if each in MODELS_MISTAKES), None):
        return mistake
    thoughts, text = split_thoughts(_ends(reply.text))
    thoughts, is_cut = _ends(reply.reasoning) or thoughts, reply.finish_reason in _CUT_ENDINGS
    if _is_endless(reply.tool_calls, text, thoughts, has_ended=not (error or is_cut)):
        return REPEAT_LIMIT
    if error or (max_tokens and max_tokens <= _PROBE_TOKENS):
        return None
    if is_cut:
        return "token_limit"
    if reply.tool_calls:
        check, by_name = SchemaCheck(), None if tools is None else {tool.name: tool for tool in tools}
        return next(filter(None, (_flaw_of_call(by_name, call, check) for call in reply.tool_calls)), None)
    if tools and has_call_as_text(text.strip() or thoughts, {tool.name for tool in tools}):
        return "tool_as_text"
    if text.strip() or reply.finish_reason in _ENDINGS_WITHOUT_TEXT:
        return None
    unseen_tokens = 0 if thoughts else (reply.output_tokens or 0) - (reply.reasoning_tokens or 0)
    return None if may_be_silent and unseen_tokens <= _SILENT_TOKENS else "empty"


def offered_tools(listed: Any) -> list[Tool]:
    """From the `tools` of a request in any API."""
    tools = list(_tools_in(listed))
    # Two namespaces may have a tool of one name, and a call is then held to neither.
    names = Counter(tool.name for tool in tools)
    return [replace(tool, parameters={}) if names[tool.name] > 1 else tool for tool in tools]


def _tools_in(listed: Any) -> Iterator[Tool]:
    for entry in listed if isinstance(listed, list) else ():
        if not isinstance(entry, dict):
            continue
        yield from _tools_in(entry.get("tools"))  # of a namespace
        if _UNLISTED_TOOLS.match(str(entry.get("type"))[:80]):
            yield _ANY_TOOL
        tool = entry.get("function") or entry.get("custom") or entry
        if isinstance(tool, dict) and isinstance(name := tool.get("name"), str):
            schema = tool.get("parameters") or tool.get("input_schema")
            yield Tool(name, str(tool.get("description") or ""), schema if isinstance(schema, dict) else {})


def _flaw_of_call(tools: dict[str, Tool] | None, call: ToolCall, check: SchemaCheck) -> str | None:
    if not call.name:  # a provider's own tools have neither a name nor arguments
        return BAD_TOOL_CALL if call.arguments else None
    try:
        arguments = from_json(call.arguments.strip() or "{}", allow_inf_nan=False)
    except ValueError:
        return BAD_TOOL_CALL
    if tools is None:
        return None
    if not (tool := tools.get(call.name)):
        return None if _ANY_TOOL.name in tools else "unknown_tool"
    arguments = {} if arguments is None else arguments
    is_wrong = not isinstance(arguments, dict) or check.breaks(arguments, tool.parameters)
    return "bad_arguments" if is_wrong else None


def _ends(text: str) -> str:
    is_long = len(text) > 2 * TEXT_END_CHARACTERS
    return text[:TEXT_END_CHARACTERS] + text[-TEXT_END_CHARACTERS:] if is_long else text


def _is_endless(calls: Sequence[ToolCall], text: str, thoughts: str, *, has_ended: bool) -> bool:
    equal_calls = Counter((call.name, call.arguments) for call in calls if call.name)
    if max(equal_calls.values(), default=0) > _MOST_EQUAL_CALLS:
        return True
    if has_ended:
        return bool(_WORD.search(_repeated_ending(text, *_ENDLESS_IF_ENDED)))
    last = calls[-1].arguments if calls else text or thoughts
    return bool(_repeated_ending(last, *_ENDLESS_IF_CUT))


def _repeated_ending(text: str, times: int, characters: int) -> str:
    """The piece that the text ends with over and over, if there is one."""
    text = _LIST_NUMBER.sub("", text[-TEXT_END_CHARACTERS:])[:-8]  # the end may be half a list number
    probe, found = text[-_PROBE_CHARACTERS:], len(text) - _PROBE_CHARACTERS
    for _ in range(_MOST_PERIODS if len(text) >= characters else 0):
        if (found := text.rfind(probe, 0, found + _PROBE_CHARACTERS - 1)) < 0:
            break
        period = len(text) - _PROBE_CHARACTERS - found
        length = max(characters, times * period)
        if length <= len(text) and text[-length:-period] == text[period - length :]:
            return text[-period:] * 2
    return ""
