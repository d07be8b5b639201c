"""What a request says of itself: its model, its limits and its length."""

import re
import string
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

from soakd.common.terminal import printable
from soakd.common.units import MIB
from soakd.daemon.gateway.prompt import AgentPrompt, read_prompt
from soakd.daemon.gateway.purposes import may_be_silent
from soakd.daemon.gateway.routes import Route

_LONGEST_NAME = 200
_OF_WORDS = (string.ascii_letters + string.digits + "_'").encode()
_WORD_BYTES = bytes(ord("a" if byte in _OF_WORDS or byte > 127 else " ") for byte in range(256))
# A letter, a digit, the first byte of an East Asian character, a blank, a line end, or else a mark.
_KINDS = {
    "d": string.digits.encode(),
    "c": range(0xE3, 0xEE),
    "a": [*_OF_WORDS, *range(128, 256)],
    " ": b" \t\r",
    "n": b"\n",
}
_KIND_BYTES = bytes(
    ord(next((kind for kind, of in _KINDS.items() if byte in of), "m")) for byte in range(256)
)
_OWN_TOKENS = (b"m ", b"mn", b"md", b"mma", b"an", b"dn", b"dddd", b"caacaa")
_LARGEST_COUNT = 10**9
_TOKENS_A_FILE = 4096
_MOST_TOOLS_BYTES = MIB // 2
_DESCRIPTION = re.compile(r'"description":"([^"]*)')
_PROVIDERS_TOOLS = re.compile(r"web_|file_search|code_(interpreter|execution)|image_generation|mcp$")


@dataclass
class RequestFacts:
    model: str | None = None
    streamed: bool | None = None
    max_tokens: int | None = None
    window: int | None = None
    has_tools: bool = False
    tools_json: bytes | None = None  # to check the reply against; None if they are unknown
    may_be_silent: bool = False
    runs_tools: bool = False  # the server does, and reads their results within the same call
    has_format: bool = False
    words: int | None = None  # no tokenizer makes fewer tokens
    low_tokens: int = 0  # a closer estimate, with marks and past tool calls, but without the tools
    tool_words: int = 0
    most_tokens: int = 0  # nor more than one of a byte
    follows_response: int | None = None  # a hash of its id
    is_understood: bool = False


def model_name(name: str) -> str:
    return printable(name[:_LONGEST_NAME])


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 < value < _LARGEST_COUNT else None


def _words(text: str) -> int:
    # A regular expression would hold up other streams for 20 ms on a long prompt.
    return f" {text}".encode().translate(_WORD_BYTES).count(b" a")


def _tokens_between_words(text: str) -> int:
    """Those that tokenizers do not join to a word."""
    kinds = text.encode().translate(_KIND_BYTES)
    return sum(map(kinds.count, _OWN_TOKENS))


def parsed(body: bytes | bytearray, *, whole: bool = True) -> Any:
    try:
        return from_json(body, allow_partial=not whole, cache_strings="keys")
    except ValueError:
        return None


def read_request(
    route: Route, body: bytes | bytearray, *, whole: bool = True, files: int = 0
) -> tuple[RequestFacts, AgentPrompt]:
    """The prompt is empty unless the request asks for a generation, and is whole."""
    request = parsed(body, whole=whole)
    if not isinstance(request, dict):
        return RequestFacts(), AgentPrompt()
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
        most_tokens=len(body) + files * _TOKENS_A_FILE,
        follows_response=hash(earlier)
        if isinstance(earlier := request.get("previous_response_id"), str)
        else None,
        is_understood=whole,
    )
    if not whole or not route.read:
        return asked, AgentPrompt()
    prompt = read_prompt(request)
    asked.words = _words(prompt.system) + sum(_words(message.text) for message in prompt.history)
    calls = " ".join(message.other for message in prompt.history if message.role == "assistant")
    texts = " ".join([prompt.system, *(message.text for message in prompt.history)])
    asked.low_tokens = asked.words + _tokens_between_words(texts) + _words(calls)
    asked.tool_words = _words(" ".join(_DESCRIPTION.findall("".join(prompt.tools))))
    # A stored prompt or conversation may bring tools of its own.
    is_stored = (
        asked.follows_response or request.get("conversation") or isinstance(request.get("prompt"), dict)
    )
    if len(tools_json := to_json(tools)) <= _MOST_TOOLS_BYTES and (tools or not is_stored):
        asked.tools_json = tools_json
    is_not_chat = not route.is_chat or any(request.get(key) for key in ("suffix", "raw", "modalities"))
    asked.may_be_silent = is_not_chat or may_be_silent(prompt)
    return asked, prompt
