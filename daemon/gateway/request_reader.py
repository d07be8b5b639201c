"""What a request says of itself: its model, its limits and its length. No text is kept."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from soakd.common.terminal import printable
from soakd.daemon.gateway.routes import Route

_LONGEST_NAME = 200
_TEXT_KEYS = ("system", "instructions", "prompt", "input", "content", "text", "output")
_THOUGHT_KEYS = frozenset(("thinking", "reasoning", "reasoning_content"))
_OF_WORDS = (string.ascii_letters + string.digits + "_'").encode()
_WORD_BYTES = bytes(ord("a" if byte in _OF_WORDS or byte > 127 else " ") for byte in range(256))
_MOST_MESSAGES = 64
_CHUNK_CHARACTERS = 64
_LARGEST_COUNT = 10**9
_OF_BASE64 = (string.ascii_letters + string.digits + "+/").encode()
_BASE64_BYTES = bytes(ord("a" if byte in _OF_BASE64 else " ") for byte in range(256))
_SHORTEST_FILE, _TOKENS_A_FILE = b"a" * 4096, 4096
_PROVIDERS_TOOLS = re.compile(r"web_|file_search|code_(interpreter|execution)|image_generation|mcp$")


@dataclass
class RequestFacts:
    model: str | None = None
    streamed: bool | None = None
    max_tokens: int | None = None
    window: int | None = None
    has_tools: bool = False
    runs_tools: bool = False  # the server does, and reads their results within the same call
    has_format: bool = False
    words: int | None = None  # no tokenizer makes fewer tokens
    most_tokens: int = 0  # nor more
    # A hash of the conversation up to each of its last messages, the whole first.
    beginnings: list[int] = field(default_factory=list)
    chunks: bytes = b""  # a byte of hash for each piece of the prompt's text


def model_name(name: str) -> str:
    return printable(name[:_LONGEST_NAME])


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 < value < _LARGEST_COUNT else None


def _texts(value: Any) -> Iterator[str]:
    """Without images, tools and past thoughts, which servers count in their own ways, or drop."""
    if isinstance(value, str):
        yield value.rpartition("</think>")[2]
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict) and value.get("type") not in ("reasoning", "tool_use"):
        for key in _TEXT_KEYS:
            if key in value:
                yield from _texts(value[key])


def _words(text: str) -> int:
    # A regular expression would hold up other streams for 20 ms on a long prompt.
    return f" {text}".encode().translate(_WORD_BYTES).count(b" a")


def _has_thoughts(message: Any) -> bool:
    if not isinstance(message, dict):
        return False
    content = message.get("content")
    if isinstance(content, list):
        return any(isinstance(block, dict) and _THOUGHT_KEYS & block.keys() for block in content)
    return any(map(message.get, _THOUGHT_KEYS)) or "</think>" in str(content)


def parsed(body: bytes | bytearray, *, whole: bool = True) -> Any:
    try:
        return from_json(body, allow_partial=not whole, cache_strings="keys")
    except ValueError:
        return None


def read_request(route: Route, body: bytes | bytearray, *, whole: bool = True) -> RequestFacts:
    request = parsed(body, whole=whole)
    if not isinstance(request, dict):
        return RequestFacts()
    model, stream = request.get("model"), request.get("stream")
    settings, tools = route.settings(request), request.get("tools")
    kinds = (
        [str(tool.get("type")) for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) else []
    )
    asked = RequestFacts(
        model=model_name(model) if isinstance(model, str) else None,
        streamed=stream if isinstance(stream, bool) else route.streams_unasked if whole else None,
        max_tokens=next(filter(None, (_count(settings.get(key)) for key in route.cap_keys)), None),
        window=_count(settings.get("num_ctx")) if route.settings_key else None,
        has_tools=bool(tools),
        runs_tools=any(map(_PROVIDERS_TOOLS.match, kinds)) or "web_search_options" in request,
        has_format=bool(request.get("format") or request.get("response_format")),
        most_tokens=_most_tokens(body),
    )
    if whole and route.read:
        _measure(request, asked)
    return asked


def _measure(request: dict[str, Any], asked: RequestFacts) -> None:
    messages = request.get("messages")
    messages = messages if isinstance(messages, list) else []
    beside = "\n".join(_texts(request))
    words, beginning = _words(beside), hash((asked.model, beside, repr(request.get("tools"))))
    beginnings, texts = [], [repr(request.get("tools") or ""), beside]
    for message in messages:
        texts.append(text := "\n".join(_texts(message)))
        words += _words(text)
        rest = [message.get(key) for key in ("images", "tool_calls")] if isinstance(message, dict) else []
        blocks = message.get("content") if isinstance(message, dict) else None
        shape = [len(each) if isinstance(each, list) else 0 for each in (*rest, blocks)]
        beginnings.append(beginning := hash((beginning, text, *shape)))
    asked.words, whole = words, "\n".join(texts)
    starts = range(0, len(whole), _CHUNK_CHARACTERS)
    asked.chunks = bytes(hash(whole[start : start + _CHUNK_CHARACTERS]) & 0xFF for start in starts)
    # Templates keep thoughts only in the last turn, so such a conversation can shrink without being cut.
    asked.beginnings = [] if any(map(_has_thoughts, messages)) else beginnings[: -_MOST_MESSAGES - 1 : -1]


def _most_tokens(body: bytes | bytearray) -> int:
    """No tokenizer makes more than a token of a byte. An encoded image is not read as text."""
    if _SHORTEST_FILE not in (runs := body.translate(_BASE64_BYTES)):
        return len(body)
    files = [len(run) for run in runs.split() if len(run) >= len(_SHORTEST_FILE)]
    return len(body) - sum(files) + _TOKENS_A_FILE * len(files)
