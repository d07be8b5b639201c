"""What one API must provide: how to word a request, and how to read a frame of its stream."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol

from pydantic import BaseModel, ConfigDict, Field

from soakd.daemon.providers.chat import Reply, Request, ToolCall
from soakd.daemon.providers.thoughts import split_thoughts
from soakd.storage.records import Json

Count = Annotated[int, Field(ge=0, le=10**15)]
Measure = Annotated[float, Field(ge=0, le=1e18)]

TOGETHER_S = 0.001  # pieces this close came in one packet
_LOOP_PIECES = 30  # after so many equal tokens, Ollama ends the stream with no end marker
_MOST_CANDIDATES, _TOKEN_CHARACTERS = 20, 40
_LEAST_LOGPROB = -30  # servers have their own stand-ins for "never"


class Wire(BaseModel):
    """Part of a server's reply. Every field is optional, and unknown ones are ignored."""

    model_config = ConfigDict(defer_build=True, protected_namespaces=())


class _Candidate(Wire):
    token: str | None = None
    logprob: float | None = None  # null stands for minus infinity


class TokenChoice(Wire):
    top_logprobs: list[_Candidate] | None = None


@dataclass(frozen=True)
class Target:
    """Where a call goes, and the settings that go with each one."""

    url: str
    model: str
    key: str | None = field(default=None, repr=False)
    private: bool = True
    temperature: float | None = 0
    context: int | None = None
    keep_alive: str | int | None = None
    think: bool | str | None = None
    max_tokens_field: str = "max_tokens"
    extra_body: Json = field(default_factory=dict)


class Draft:
    """A reply while it streams in. `now` is when the current frame arrived."""

    def __init__(self) -> None:
        self.reply = Reply()
        self.now = 0.0
        self.pieces = 0  # each holds at least one token
        self.thought_pieces = 0  # those up to the end of its reasoning, where a dialect notes that
        self.characters = 0
        self.has_text = False
        self.ended = False  # the protocol's last frame has come
        self.streamed = True
        self._last_piece, self._repeats = "", 0
        self._thoughts: dict[object, Json] = {}
        self._text: list[tuple[float, str]] = []
        self._reasoning: list[str] = []
        self._calls: list[tuple[ToolCall, bytearray]] = []  # each with its arguments
        self._places: dict[int, int] = {}  # in that list, by the server's index

    @property
    def is_looping(self) -> bool:
        return self._repeats >= _LOOP_PIECES

    def keep_thought(self, key: object, fields: Json, growing: tuple[str, ...] = ()) -> None:
        """Adds to the part of `Reply.thoughts` with that key. The `growing` fields arrive in pieces."""
        part = self._thoughts.setdefault(key, {})
        for name, value in fields.items():
            if name in growing and isinstance(value, str) and isinstance(part.get(name), str):
                part[name] += value
            elif value is not None:
                part[name] = value

    def has_tool_call(self, index: int | None) -> bool:
        return index in self._places or (index is None and bool(self._calls))

    def settle_tool_calls(self, calls: list[ToolCall]) -> None:
        """Takes the whole calls with which a stream ends, in place of their pieces."""
        if len(calls) > len(self._calls):
            self.streamed = False
        if len(calls) >= len(self._calls):
            streamed = {call.id: arguments for call, arguments in self._calls}
            self._calls = [
                (call, bytearray(call.arguments.encode()) or streamed.get(call.id, bytearray()))
                for call in calls
            ]

    def sign_tool_call(self, index: int | None, signature: Json) -> None:
        if self._calls:
            self._calls[-1 if index is None else self._places.get(index, -1)][0].signature = signature

    def add_text(self, text: str | None) -> None:
        if text:
            self._count(text)
            self.has_text = True
            self._text.append((self.now, text))

    def add_reasoning(self, text: str | None) -> None:
        if text:
            self._count(text)
            self._reasoning.append(text)

    def add_tool_call(
        self, index: int | None, call_id: str | None, name: str | None, arguments: str | None
    ) -> None:
        """Pieces with one index belong to one call, but some servers give every call the same, or none."""
        if not (call_id or name or arguments):
            return
        place = self._places.get(index) if index is not None else None
        if index is None and self._calls and not (call_id or name):
            place = len(self._calls) - 1
        elif place is not None and name and call_id and call_id != self._calls[place][0].id:
            place = None if self._calls[place][1] else place
        if place is None:
            place = len(self._calls)
            self._calls.append((ToolCall(id=f"call_{place if index is None else index}"), bytearray()))
        if index is not None:
            self._places[index] = place
        call, written = self._calls[place]
        call.id, call.name = call_id or call.id, name or call.name
        written += (arguments or "").encode()
        self._count(f"{call_id or ''}{name or ''}{arguments or ''}")
        if self.reply.first_answer_s is None:
            self.reply.first_answer_s = self.now

    def add_logprobs(self, tokens: list[TokenChoice] | None) -> None:
        """Only the first token's are kept."""
        if not tokens or (kept := self.reply.top_logprobs):
            return
        for candidate in (tokens[0].top_logprobs or [])[:_MOST_CANDIDATES]:
            if candidate.token is not None and candidate.logprob is not None:
                logprob = round(min(0, max(candidate.logprob, _LEAST_LOGPROB)), 4)
                kept.setdefault(candidate.token[:_TOKEN_CHARACTERS], logprob)

    def _count(self, text: str) -> None:
        self.pieces += 1
        self._repeats = self._repeats + 1 if text.strip() == self._last_piece else 1
        self._last_piece = text.strip()
        self.characters += len(text)
        self.reply.last_token_s = self.now
        if self.reply.ttft_s is None:
            self.reply.ttft_s = self.now
        if self.now - self.reply.ttft_s < TOGETHER_S:
            self.reply.first_pieces += 1

    def tool_calls(self) -> list[ToolCall]:
        for call, written in self._calls:
            call.arguments = written.decode()
        return [call for call, _ in self._calls]

    def finish(self) -> Reply:
        reply, text = self.reply, "".join(piece for _, piece in self._text)
        thoughts, reply.text = split_thoughts(text)
        answer_start = len(text) - len(reply.text)
        reply.reasoning = "".join([*self._reasoning, thoughts]).strip()
        for arrival, piece in self._text:
            answer_start -= len(piece)
            if answer_start < 0:
                reply.first_answer_s = min(arrival, reply.first_answer_s or arrival)
                break
        reply.tool_calls = self.tool_calls()
        reply.thoughts = list(self._thoughts.values())
        reply.pieces, reply.characters = self.pieces, self.characters
        if not self.streamed:
            reply.ttft_s = reply.first_answer_s = reply.last_token_s = None
        return reply


class Dialect(Protocol):
    path: str

    def headers(self, target: Target) -> dict[str, str]: ...

    def body(self, target: Target, request: Request) -> Json: ...

    def read(self, frame: Json, draft: Draft) -> None: ...


def bearer(target: Target) -> dict[str, str]:
    return {"authorization": f"Bearer {target.key}"} if target.key else {}


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def function_tools(request: Request) -> list[Json] | None:
    return [{"type": "function", "function": vars(tool)} for tool in request.tools] or None
