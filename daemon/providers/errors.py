"""Tells apart the ways in which servers say no."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from pydantic_core import from_json

from soakd.common.units import DAY
from soakd.daemon.providers.chat import CallError
from soakd.daemon.support.secrets import diagnosis
from soakd.storage.records import MODELS_MISTAKES

RAISE_THE_WINDOW = (
    'Raise its window: the tier\'s `context` with api = "ollama" or "embedded", '
    "else OLLAMA_CONTEXT_LENGTH, --ctx-size or --max-model-len."
)

# A server reports these as its own errors, but they end a generation, and are graded as the model's.
REPEAT_LIMIT, BAD_TOOL_CALL = MODELS_MISTAKES

_UNPARSED_CALL = re.compile(r"(error parsing|failed to parse( \w+ json)?|incomplete glm) tool call")
# From the parsers of Ollama and llama-server. With no tools on offer, these have other causes.
_UNPARSED_OUTPUT = re.compile(
    r"xml syntax error|failed to parse (json|xml|arguments|function call|value for|input at pos)"
    r"|mismatched arg_key|empty (\w+ )?(function|tool call|argument) name|invalid function call format"
    r"|(malformed|missing|unterminated) atem |(parse|undeclared) glimmer |glimmer recipient"
    r"|invalid tool call|does not match the expected [\w -]+ format"
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit.balance|(usage|spend)_limit_|specified api usage limit")
_OVERFLOW = re.compile(
    r"context.(size|length|window|limit|overflow)|(prompt|input)( \w+)? (is )?too long"
    r"|reduce the length of the messages"
    r"|max(imum)?.(model|prompt|input|allowed|sequence).len|max_(num|prompt|input)_tokens|model token limit"
    r"|(input|prompt) token count.{0,40} exceeds|range of input length|`inputs` (tokens \+|must have less)"
)
_BY_STATUS = {401: "unauthorized", 402: "no_credit", 403: "unauthorized", 429: "rate_limited"}
_NO_NATIVE_TOOLS = 'set protocol = "json" on a `tools` schedule.'
_HINTS_BY_SETTING = {
    "enable-auto-tool-choice": f"Start vLLM with those flags, or {_NO_NATIVE_TOOLS}",
    "--jinja": f"Start llama-server with --jinja, or {_NO_NATIVE_TOOLS}",
    "does not support tools": f"Choose a model that does, or {_NO_NATIVE_TOOLS}",
    "v1/responses": 'Set the tier\'s endpoint = "responses".',
    "reasoning_effort": 'Set the tier\'s extra_body = { reasoning_effort = "none" }, or remove it there.',
    "max_completion_tokens": 'Set the tier\'s max_tokens_field = "max_completion_tokens".',
    "temperature": 'Set the tier\'s temperature = "default".',
}
_HINTS_BY_REASON = {
    "unauthorized": "Check the key that the tier's `api_key_env` names.",
    "model_not_found": "Check the tier's `model`.",
    "context_overflow": RAISE_THE_WINDOW,
}


def error_in(frame: Mapping[str, Any], *, with_tools: bool = False) -> CallError | None:
    """An error that arrived under status 200."""
    if (
        frame.get("error")
        or frame.get("error_message")
        or "error" in (frame.get("type"), frame.get("object"))
    ):
        return classify(200, frame, {}, with_tools=with_tools)
    return None


def classify(status: int, body: Any, headers: Mapping[str, str], *, with_tools: bool = False) -> CallError:
    """`with_tools` says that the request offered some."""
    whole = (body if isinstance(body, str) else json.dumps(body)).lower()
    if status in (400, 402, 403, 429, 200) and _NO_CREDIT.search(whole):
        reason = "no_credit"
    elif status in _BY_STATUS:
        reason = _BY_STATUS[status]
    elif status in (200, 500) and (
        _UNPARSED_CALL.search(whole) or (with_tools and _UNPARSED_OUTPUT.search(whole))
    ):
        reason = BAD_TOOL_CALL
    elif status in (200, 500) and "token repeat limit" in whole:
        reason = REPEAT_LIMIT
    elif _OVERFLOW.search(whole):
        reason = "context_overflow"
    elif status == 200 and "rate_limit" in whole:
        reason = "rate_limited"
    elif status == 404 and "model" in whole:
        reason = "model_not_found"
    else:
        reason = "bad_request" if 300 <= status < 500 else "server_error"
    message = f"HTTP {status}: {diagnosis(_summary(body))} {_hint(status, reason, whole)}".strip()
    return CallError(reason, message, _retry_after(headers))


def _hint(status: int, reason: str, whole: str) -> str:
    if "unexpected endpoint" in whole:
        return "Check the tier's `api` and `url`: OpenAI-compatible servers answer under /v1."
    if reason != "bad_request":
        return _HINTS_BY_REASON.get(reason, "")
    if status not in (400, 422):
        return "Check the tier's `api` and `url`."
    return next((hint for setting, hint in _HINTS_BY_SETTING.items() if setting in whole), "")


def _summary(body: Any) -> str:
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if isinstance(error, str) and error.startswith("{"):  # Ollama passes on its runner's JSON as text
        with suppress(ValueError):
            return _summary(from_json(error))
    if not isinstance(error, dict):
        return str(error)
    parts = [error.get(key) for key in ("type", "error_type", "message", "error_message")]
    said = ": ".join(str(part) for part in parts if part)
    return said or str(error.get("detail") or error.get("code") or json.dumps(error))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif re.fullmatch(r"[\d.]+", headers["retry-after"]):
            seconds = float(headers["retry-after"])
        else:
            seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    except (KeyError, ValueError, OverflowError):
        return None
    return min(seconds, DAY) if seconds > 0 else None
