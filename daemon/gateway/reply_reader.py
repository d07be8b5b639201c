"""Reads the figures out of a reply as it goes by. It keeps no text, and skips what it cannot read."""

from typing import Any

from pydantic import ValidationError

from soakd.common.units import MIB
from soakd.daemon.gateway.decoder import Decoder
from soakd.daemon.gateway.purposes import DELEGATING_TOOL
from soakd.daemon.gateway.request_reader import parsed
from soakd.daemon.gateway.routes import Route
from soakd.daemon.providers.chat import Reply, ToolCall
from soakd.daemon.providers.dialect import Draft
from soakd.daemon.providers.errors import REPEAT_LIMIT, classify, error_in

MAX_FRAME_BYTES = 2 * MIB
_ERROR_BODY_BYTES = 16 * 1024
_MOST_TOOL_CALLS = 1000
_FAILED_ENDINGS = ("error", "abort")


class _TextlessDraft(Draft):
    """Counts and times the pieces. Of the text it keeps one character, which says whether it is all ASCII."""

    def __init__(self) -> None:
        super().__init__()
        self._call_indexes: set[int] = set()
        self.delegates = False  # to a sub-agent

    def add_text(self, text: str | None) -> None:
        if text:
            self._count(text)
            self.reply.text = max(self.reply.text, "a" if text.isascii() else "é")
            self.reply.first_answer_s = self.reply.first_answer_s or self.now

    def add_reasoning(self, text: str | None) -> None:
        if text:
            self._count(text)
            self.reply.reasoning = max(self.reply.reasoning, "a" if text.isascii() else "é")

    def add_tool_call(
        self, index: int | None, call_id: str | None, name: str | None, arguments: str | None
    ) -> None:
        if piece := f"{call_id or ''}{name or ''}{arguments or ''}":
            self._count(piece)
            self.reply.first_answer_s = self.reply.first_answer_s or self.now
            self.delegates |= bool(name and DELEGATING_TOOL.search(name))
            index = len(self._call_indexes) if index is None else index
            if (
                (call_id or name)
                and index not in self._call_indexes
                and len(self._call_indexes) < _MOST_TOOL_CALLS
            ):
                self._call_indexes.add(index)
                self.reply.tool_calls.append(ToolCall())

    def add_logprobs(self, tokens: Any) -> None:
        """They are text."""

    def keep_thought(self, key: object, fields: Any, growing: tuple[str, ...] = ()) -> None:
        """So is this."""

    def has_tool_call(self, index: int) -> bool:
        return index in self._call_indexes


class ReplyReader:
    """For NDJSON, server-sent events or one JSON value. Any split of the bytes gives the same figures."""

    def __init__(self, route: Route, status: int, encoding: bytes | None = None) -> None:
        self.draft = _TextlessDraft()
        self.frames = 0  # that were understood
        self.response: int | None = None  # a hash of the id that a later request may follow
        self.skipped = False  # something was too long, or compressed in a way that it cannot undo
        self._route, self._status = route, status
        self._decoder = Decoder(encoding, MAX_FRAME_BYTES)
        self._error_frame: dict[str, Any] | None = None
        self._line = bytearray()
        self._whole = bytearray()  # a body that is not one frame to a line, such as indented JSON
        self._line_too_long = False

    @property
    def complete(self) -> bool:
        return self.draft.ended or self.draft.reply.finish_reason is not None

    def feed(self, data: bytes, now: float) -> None:
        self.draft.now = now
        if self._status == 200 and not self._route.read:
            return
        if (plain := self._decoder.decode(data)) is None:
            self.skipped = True
            return
        if self._status != 200:
            self._whole += plain[: _ERROR_BODY_BYTES - len(self._whole)]
            return
        *endings, rest = plain.split(b"\n")
        for ending in endings:
            self._extend(ending)
            self._end_line()
        self._extend(rest)

    def finish(self, *, with_tools: bool = False) -> Reply:
        draft, reply = self.draft, self.draft.reply
        if self._status != 200:
            reply.error = classify(
                self._status, self._whole.decode(errors="replace"), {}, with_tools=with_tools
            )
        else:
            self._end_line()
            if isinstance(frame := parsed(self._whole), dict):
                self._read_frame(frame)
            if self._error_frame:
                reply.error = error_in(self._error_frame, with_tools=with_tools)
        if not self.complete and not reply.error and draft.is_looping:
            reply.finish_reason = REPEAT_LIMIT
        self._whole = bytearray()
        reply.pieces, reply.characters = draft.pieces, draft.characters
        return reply

    def _extend(self, data: bytes) -> None:
        if self._line_too_long or len(self._line) + len(data) > MAX_FRAME_BYTES:
            self._line, self._line_too_long, self.skipped = bytearray(), True, True
        else:
            self._line += data

    def _end_line(self) -> None:
        line, self._line, self._line_too_long = self._line, bytearray(), False
        if line.startswith(b"data:"):
            if isinstance(frame := parsed(line[5:]), dict):
                self._read_frame(frame)
            elif line[5:].strip() == b"[DONE]":
                self.draft.ended = True
        elif line.startswith(b"error:"):
            self._read_frame({"error": parsed(line[6:]) or True})
        elif not self._whole and line.startswith(b"{") and isinstance(frame := parsed(line), dict):
            self._read_frame(frame)
        elif not self.frames and (self._whole or line.lstrip().startswith(b"{")):
            self.skipped |= len(self._whole) + len(line) > MAX_FRAME_BYTES
            self._whole += line[: MAX_FRAME_BYTES - len(self._whole)]

    def _read_frame(self, frame: dict[str, Any]) -> None:
        reply, ended = self.draft.reply, self.draft.ended
        if error_in(frame):
            self._error_frame = frame
            return
        try:
            assert self._route.read
            self._route.read(frame, self.draft)
        except ValidationError:
            self.skipped = True
            return
        self.frames += 1
        whole = frame.get("response", frame)
        if isinstance(whole, dict) and whole.get("object") == "response":
            self.response = hash(str(whole.get("id")))
        self.draft.ended |= ended
        if reply.finish_reason in _FAILED_ENDINGS:
            reply.error = classify(200, "", {})
