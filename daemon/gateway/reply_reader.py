"""Reads the figures out of a reply as it goes by. It skips what it cannot read."""

from typing import Any

from pydantic import ValidationError

from soakd.common.units import MIB
from soakd.daemon.gateway.decoder import Decoder
from soakd.daemon.gateway.request_reader import parsed
from soakd.daemon.gateway.routes import Route
from soakd.daemon.providers.chat import Reply
from soakd.daemon.providers.dialect import Draft
from soakd.daemon.providers.errors import REPEAT_LIMIT, classify, error_in
from soakd.daemon.providers.flaws import TEXT_END_CHARACTERS

MAX_FRAME_BYTES = 2 * MIB
_ERROR_BODY_BYTES = 16 * 1024
_MOST_TOOL_CALLS, _MOST_CALL_CHARACTERS = 1000, MIB // 2
_FAILED_ENDINGS = ("error", "abort")


class _TextEnds:
    """The start and the end of a text of any length."""

    def __init__(self) -> None:
        self._kept = bytearray()

    def add(self, text: str) -> None:
        self._kept += text.encode()
        if len(self._kept) > 4 * TEXT_END_CHARACTERS:
            del self._kept[TEXT_END_CHARACTERS:-TEXT_END_CHARACTERS]

    def take(self) -> str:
        kept, self._kept = self._kept, bytearray()
        return kept.decode(errors="ignore")


class _BoundedDraft(Draft):
    """Counts and times the pieces, and keeps as much of them as it takes to find a flaw."""

    def __init__(self) -> None:
        super().__init__()
        self.text, self.reasoning = _TextEnds(), _TextEnds()
        self.has_whole_calls = True
        self._call_characters = 0

    def add_text(self, text: str | None) -> None:
        if text:
            self._count(text)
            self.text.add(text)
            self.has_text, self.reply.first_answer_s = True, self.reply.first_answer_s or self.now

    def add_reasoning(self, text: str | None) -> None:
        if text:
            self._count(text)
            self.reasoning.add(text)

    def add_tool_call(
        self, index: int | None, call_id: str | None, name: str | None, arguments: str | None
    ) -> None:
        piece = f"{call_id or ''}{name or ''}{arguments or ''}"
        self._call_characters += len(piece)
        has_room = max(len(self._calls), len(self._places)) < _MOST_TOOL_CALLS
        self.has_whole_calls &= has_room and self._call_characters <= _MOST_CALL_CHARACTERS
        if self.has_whole_calls:
            super().add_tool_call(index, call_id, name, arguments)
        elif has_room and (call_id or name):
            super().add_tool_call(index, call_id and call_id[:100], name and name[:100], None)
        elif piece:
            self._count(piece)

    def sign_tool_call(self, index: int | None, signature: Any) -> None:
        """Only the agent needs it."""

    def add_logprobs(self, tokens: Any) -> None:
        """Nor these."""

    def keep_thought(self, key: object, fields: Any, growing: tuple[str, ...] = ()) -> None:
        """Nor this."""


class ReplyReader:
    """For NDJSON, server-sent events or one JSON value. Any split of the bytes gives the same figures."""

    def __init__(self, route: Route, status: int, encoding: bytes | None = None) -> None:
        self.draft = _BoundedDraft()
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

    def finish(self, *, with_tools: bool = False, was_given_up: bool = False) -> Reply:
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
        if not self.complete and not reply.error and not was_given_up and draft.is_looping:
            reply.finish_reason = REPEAT_LIMIT
        self._whole = bytearray()
        reply.text, reply.reasoning = draft.text.take(), draft.reasoning.take()
        reply.tool_calls = draft.tool_calls()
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
