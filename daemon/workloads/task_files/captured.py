"""The owner's own calls, as `soakd capture` writes them. No message of this module quotes one."""

import codecs
import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError
from pydantic_core import from_json

from soakd.common.errors import SoakdError
from soakd.common.units import MIB
from soakd.daemon.providers.chat import Captured, Message, Reply, Request, ToolCall
from soakd.daemon.providers.flaws import flaw_of
from soakd.daemon.workloads.base import Agent, Grade, Ungraded
from soakd.daemon.workloads.task_files.chat_shapes import OfferedTool
from soakd.daemon.workloads.task_files.left_out import Omissions
from soakd.storage.regular_files import require_a_file

MARKS = frozenset(("captured", "reply"))  # the keys by which such a call is known
MAX_CAPTURE_BYTES, MAX_CAPTURED_CALLS = 64 * MIB, 5000
MAX_CALL_BYTES = 640 * 1024  # with every character escaped, it still fits in a request to the daemon
GRADER_VERSION = 1
_LINES_TO_TELL_BY = 20
_NO_CAP = 10**6
_RAMBLING = 8  # times as long as the recorded reply
_CUT_SHORT = "The reply was cut off sooner than the agent would allow. Raise the tier's `max_output_tokens`."


class _Written(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


class _CalledFunction(_Written):
    name: str
    arguments: str = ""


class _MadeCall(_Written):
    id: str = ""
    function: _CalledFunction

    def as_call(self) -> ToolCall:
        return ToolCall(self.id, self.function.name, self.function.arguments)


class _SentMessage(_Written):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[_MadeCall] = []
    tool_call_id: str | None = None


class RecordedReply(_Written):
    content: str = ""
    tool_calls: list[_MadeCall] = []
    flaw: str | None = None
    prompt_tokens: Annotated[int, Field(ge=0, le=10**9)] | None = None
    output_tokens: Annotated[int, Field(ge=0, le=10**9)] | None = None

    def as_message(self) -> Message:
        return Message("assistant", self.content, [call.as_call() for call in self.tool_calls])


class SentOptions(_Written):
    """Those that replay sends. The file holds the others too."""

    model_config = ConfigDict(extra="allow")

    max_tokens: Annotated[int, Field(gt=0)] | None = None
    temperature: Annotated[float, Field(ge=0)] | None = None
    json_schema: dict[str, JsonValue] | None = None


class CapturedCall(_Written):
    id: Annotated[str, Field(min_length=1, max_length=100)]
    captured: float
    gateway: str | None = None
    client: str | None = None
    model: str | None = None
    kind: Literal["turn", "tool", "side"]
    conversation: int | str | None = None
    may_be_silent: bool = False
    options: SentOptions = Field(default_factory=SentOptions)
    messages: Annotated[list[_SentMessage], Field(min_length=1)]
    tools: list[OfferedTool] = []
    reply: RecordedReply

    def request(self, *, may_leave: bool = False) -> Request:
        messages, waiting = list[Message](), list[ToolCall]()
        for number, sent in enumerate(self.messages):
            calls = [call.as_call() for call in sent.tool_calls]
            for place, call in enumerate(calls):  # Ollama's API does without ids, and others insist on them
                call.id = call.id or f"call_{number}_{place}"
            waiting, answers = calls or waiting, None
            if sent.role == "tool" and waiting:
                answers = next((call for call in waiting if call.id == sent.tool_call_id), waiting[0])
                waiting = [call for call in waiting if call is not answers]
            role = "user" if sent.role == "tool" and not answers else sent.role
            messages.append(Message(role, sent.content, calls or (), answers))
        return Request(
            messages,
            self.options.max_tokens or _NO_CAP,
            [tool.as_tool() for tool in self.tools],
            self.options.json_schema,
            captured=Captured(self.options.temperature, may_leave),
        )

    async def ask(self, agent: Agent, *, may_leave: bool) -> Reply:
        try:
            return await agent.ask(self.request(may_leave=may_leave))
        except Ungraded as ungraded:
            if ungraded.grade.reason in ("context_overflow", "truncated"):
                raise Ungraded("skipped", "context_overflow", ungraded.grade.explanation) from None
            raise

    def grade(self, reply: Reply) -> Grade:
        """On flaws alone. A cap that is soakd's own is no flaw of the model's, unless it rambles."""
        cap, tools = self.options.max_tokens, [tool.as_tool() for tool in self.tools]
        flaw = flaw_of(tools, reply, max_tokens=cap, may_be_silent=self.may_be_silent)
        if flaw == "token_limit" and (reply.output_tokens or reply.pieces) < (cap or _NO_CAP):
            new, recorded = (len(each.as_message().as_text()) for each in (reply, self.reply))
            if new <= _RAMBLING * recorded:
                return Grade("skipped", "output_cap", _CUT_SHORT)
        if flaw:
            return Grade("fail", flaw, f"The reply has the flaw {flaw}.")
        return Grade("pass", None, "The reply has no flaw.")


@dataclass(frozen=True, slots=True)
class FiledCall:
    """Packed, since a daemon holds it for weeks."""

    line: int
    id: str
    size_bytes: int
    packed: bytes = field(repr=False)

    @property
    def digest(self) -> str:
        return hashlib.sha256(zlib.decompress(self.packed)).hexdigest()

    def load(self) -> CapturedCall:
        return CapturedCall.model_validate_json(zlib.decompress(self.packed))


@dataclass
class CaptureFile:
    path: Path
    calls: list[FiledCall] = field(default_factory=list)
    left_out: Omissions = field(default_factory=Omissions)


def as_line(record: dict[str, JsonValue]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode() + b"\n"


def read_capture(path: Path) -> CaptureFile | None:
    """None for a task file of another kind. A line that cannot be read is left out, and named."""
    require_a_file(path)
    try:
        with path.open("rb") as stream:
            if not any(_is_marked(line) for _, line in islice(_lines(stream), _LINES_TO_TELL_BY)):
                return None
            if path.stat().st_size > MAX_CAPTURE_BYTES:
                raise SoakdError(f"{path} is larger than the limit of {MAX_CAPTURE_BYTES // MIB} MiB.")
            stream.seek(0)
            return _read(path, stream)
    except OSError as error:
        raise SoakdError(f"Cannot read {path}: {error.strerror}.") from None


def _lines(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """One that is too long is cut just past the limit."""
    number = 0
    while stream.tell() <= MAX_CAPTURE_BYTES and (line := stream.readline(MAX_CALL_BYTES + 8)):
        number, rest = number + 1, line
        while rest and not rest.endswith(b"\n") and stream.tell() <= MAX_CAPTURE_BYTES:
            rest = stream.readline(MIB)
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


def _is_marked(line: bytes) -> bool:
    with suppress(ValueError):
        return b'"captured"' in line and isinstance(keys := from_json(line), dict) and keys.keys() >= MARKS
    return False


def _read(path: Path, stream: BinaryIO) -> CaptureFile:
    file, ids = CaptureFile(path), set[str]()
    for count, (number, line) in enumerate(_lines(stream), 1):
        if count > MAX_CAPTURED_CALLS:
            raise SoakdError(f"{path} has more than the limit of {MAX_CAPTURED_CALLS:,} calls.")
        try:
            if len(line) > MAX_CALL_BYTES:
                raise ValueError(f"it is longer than the limit of {MAX_CALL_BYTES // 1024} KiB")
            if (name := CapturedCall.model_validate_json(line).id) in ids:
                raise ValueError("an earlier line has the same `id`")
        except ValueError as error:
            file.left_out.add(_damage(error), f"line {number}")
            continue
        ids.add(name)
        file.calls.append(FiledCall(number, name, len(line), zlib.compress(line, 1)))
    if not file.calls:
        raise SoakdError("\n".join([f"{path} has no call that can be read.", *file.left_out.sentences()]))
    return file


def _damage(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    place = error.errors()[0]["loc"]
    return f"its `{place[0]}` is missing or damaged" if place else "it is damaged, and no whole JSON object"
