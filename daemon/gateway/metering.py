"""The most that a request can be billed for, and the requests for which that cannot be known."""

import re
from typing import Any

import h11

from soakd.daemon.execution.agent_calls import WorstCase
from soakd.daemon.gateway.request_reader import RequestFacts
from soakd.daemon.gateway.routes import Route, path_of
from soakd.storage.records import Json

_FREE_METHODS = (b"GET", b"HEAD", b"OPTIONS")
_FREE_POSTS = (b"/api/show", b"/count_tokens", b"/input_tokens", b"/tokenize", b"/detokenize")
_DOCUMENT = re.compile(rb'"type"\s*:\s*"(document|file|input_file|input_audio)"')
_KEPT_AN_HOUR = re.compile(rb'"ttl"\s*:\s*"1h"')
_REPLY_COUNTS = ("n", "best_of")


def unmetered_route(request: h11.Request) -> str | None:
    """For a request that is no model call that soakd reads. None if it costs nothing."""
    if b"upgrade" in dict(request.headers):
        return "a WebSocket or another protocol"
    if request.method in _FREE_METHODS or path_of(request.target).endswith(_FREE_POSTS):
        return None
    return "a request to a route other than chat, responses, messages, completions or embeddings"


def unmetered_part(request: Any, body: bytes | bytearray, asked: RequestFacts) -> str | None:
    if not isinstance(request, dict):
        return "a request that is not a JSON object"
    if asked.runs_tools:
        return "a tool that the provider runs, such as web search"
    if request.get("background") or request.get("conversation"):
        return "a response in the background or in a stored conversation"
    return "a document or a recording" if _DOCUMENT.search(body) else None


def worst_case(route: Route, request: Json, body: bytes | bytearray, asked: RequestFacts) -> WorstCase:
    counts = [count for key in _REPLY_COUNTS if type(count := request.get(key)) is int]
    prompt = request.get("prompt")  # a list holds several prompts, or the tokens of one
    prompts = sum(type(each) is not int for each in prompt) if isinstance(prompt, list) else 1
    caps = [route.settings(request).get(key) for key in route.cap_keys]
    return WorstCase(
        model=asked.model if route.read else None,
        prompt_tokens=asked.most_tokens,
        reply_tokens=max((cap for cap in caps if type(cap) is int and cap > 0), default=None)
        if route.read
        else 0,
        replies=max([1, *counts]) * max(1, prompts),
        is_cached_for_an_hour=bool(_KEPT_AN_HOUR.search(body)),
        continues=bool(request.get("previous_response_id")),
    )
