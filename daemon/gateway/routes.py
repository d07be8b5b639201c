"""The routes that are model calls, and how each words its limits and its replies."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from soakd.daemon.providers.anthropic import Anthropic
from soakd.daemon.providers.dialect import Draft
from soakd.daemon.providers.ollama import Ollama
from soakd.daemon.providers.openai import OpenAI
from soakd.daemon.providers.responses import Responses
from soakd.storage.records import Json

_OLLAMA, _OPENAI, _ANTHROPIC = Ollama(), OpenAI(), Anthropic()


@dataclass(frozen=True)
class Route:
    name: str
    read: Callable[[Json, Draft], None] | None = None  # a frame or a whole reply, where one is generated
    cap_keys: tuple[str, ...] = ()  # that limit the output; every server reads the first
    settings_key: str | None = None  # the table that holds them, if not the request itself
    streams_unasked: bool = False
    is_chat: bool = True  # its next prompt is likely to begin with this one

    def settings(self, request: Json) -> Json:
        """Which can be changed in place."""
        if not self.settings_key:
            return request
        if not isinstance(request.get(self.settings_key), dict):
            request[self.settings_key] = {}
        table: Json = request[self.settings_key]
        return table

    def cap(self, request: Json, tokens: int, key: str | None = None) -> None:
        settings = self.settings(request)
        settings |= dict.fromkeys([key or self.cap_keys[0], *(settings.keys() & self.cap_keys)], tokens)


def _read_generate(frame: Json, draft: Draft) -> None:
    message = {
        "content": frame.get("response"),
        "thinking": frame.get("thinking"),
        "tool_calls": frame.get("tool_calls"),
    }
    _OLLAMA.read(frame | {"message": message}, draft)


def _read_completion(frame: Json, draft: Draft) -> None:
    """OpenAI's older form, or llama-server's own."""
    choices = frame.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
    own_ending = "length" if frame.get("stop_type") == "limit" else "stop"
    ending = choice.get("finish_reason") or (own_ending if frame.get("stop") is True else None)
    as_chat = {"delta": {"content": choice.get("text", frame.get("content"))}, "finish_reason": ending}
    _OPENAI.read(frame | {"choices": [as_chat]}, draft)


def _read_messages(frame: Json, draft: Draft) -> None:
    if frame.get("type") != "message":
        _ANTHROPIC.read(frame, draft)
        return
    _ANTHROPIC.read({"message": frame}, draft)
    blocks = frame.get("content")
    for index, block in enumerate(blocks if isinstance(blocks, list) else ()):
        _ANTHROPIC.read({"index": index, "content_block": block}, draft)
    ending = {"stop_reason": frame.get("stop_reason")}
    _ANTHROPIC.read({"type": "message_stop", "delta": ending, "usage": frame.get("usage")}, draft)


_COMPLETION = Route("completions", _read_completion, ("max_tokens", "n_predict"), is_chat=False)
_EMBEDDINGS, _RERANK = Route("embeddings", is_chat=False), Route("rerank", is_chat=False)
# By the end of the path. The first that fits is taken.
ROUTES = {
    b"/api/chat": Route("chat", _OLLAMA.read, ("num_predict",), "options", streams_unasked=True),
    b"/api/generate": Route("generate", _read_generate, ("num_predict",), "options", streams_unasked=True),
    b"/chat/completions": Route(
        "chat_completions", _OPENAI.read, ("max_tokens", "max_completion_tokens", "n_predict")
    ),
    b"/responses": Route("responses", Responses().read, ("max_output_tokens",)),
    b"/v1/messages": Route("messages", _read_messages, ("max_tokens",)),
    b"/completions": _COMPLETION,
    b"/completion": _COMPLETION,
    b"/infill": replace(_COMPLETION, name="infill"),
    b"/embed": _EMBEDDINGS,
    b"/embedding": _EMBEDDINGS,
    b"/embeddings": _EMBEDDINGS,
    b"/rerank": _RERANK,
    b"/reranking": _RERANK,
}


def path_of(target: bytes) -> bytes:
    return target.partition(b"?")[0].rstrip(b"/")


def route_of(method: bytes, target: bytes) -> Route | None:
    path = path_of(target) if method == b"POST" else b""
    return next((route for ending, route in ROUTES.items() if path.endswith(ending)), None)


def prepare_readers() -> None:
    """Builds their validators now, and not between two tokens."""
    for route in ROUTES.values():
        if route.read:
            route.read({"object": "response"}, Draft())
