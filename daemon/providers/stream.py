"""Turns the bytes of an NDJSON or server-sent-event stream into a reply, within limits."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from soakd.common.units import MIB
from soakd.daemon.providers.chat import CallError, Reply
from soakd.daemon.providers.dialect import Dialect, Draft
from soakd.daemon.providers.errors import REPEAT_LIMIT, classify, error_in
from soakd.daemon.support.secrets import diagnosis

MAX_LINE_BYTES = MIB
_FRAME_BYTES = 2048  # allowed for each token, with all that a server wraps around it
_TOKEN_CHARACTERS = 24  # far above any average token
_FAILED_ENDINGS = ("error", "abort")
_IGNORED_LINES = (b":", b"event:", b"id:", b"retry:")


def parse_json(data: bytes | bytearray) -> Any:
    """The value, or else the text. Nesting past 200 levels counts as text."""
    text = data.decode("utf-8-sig", errors="replace")
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return text


def _begins_a_frame(scrap: bytearray) -> bool:
    return scrap.startswith(b"{") or b"data:".startswith(scrap) or b"event:".startswith(scrap)


class StreamReader:
    """Any split of the same bytes gives the same reply. Raises only `CallError`."""

    def __init__(self, dialect: Dialect, max_tokens: int, *, with_tools: bool = False) -> None:
        self.draft = Draft()
        self._dialect, self._with_tools = dialect, with_tools
        dialect.read({}, Draft())  # builds its validators now, and not between two tokens
        self._max_pieces = 3 * max_tokens + 64
        self._max_bytes = 2 * MAX_LINE_BYTES + self._max_pieces * _FRAME_BYTES
        self._bytes = 0
        self._frames = 0
        self._partial = bytearray()
        self._stray = bytearray()  # lines that are no JSON alone, such as those of an indented error

    @property
    def complete(self) -> bool:
        return self.draft.ended or self.draft.reply.finish_reason is not None

    def feed(self, data: bytes, now: float) -> None:
        self.draft.now = now
        # On "\n" alone: text-mode readers also split on U+2028, which JSON strings may hold.
        *endings, rest = data.split(b"\n")
        for ending in endings:
            self._extend(ending)
            line, self._partial = self._partial, bytearray()
            self._read_line(line)
        self._extend(rest)

    def close(self) -> None:
        """The body has ended."""
        strays_before = len(self._stray)
        self._read_line(self._partial)
        if isinstance(whole := parse_json(self._stray), dict):
            self._read_frame(whole)
        elif strays_before or (not self._frames and not _begins_a_frame(self._stray.strip())):
            raise CallError("server_error", f"Not a stream of this API: {diagnosis(str(whole))}")
        if not self.complete and self.draft.is_looping:
            self.draft.reply.finish_reason = REPEAT_LIMIT
        if not self.complete:
            raise self.cut("ended")

    def cut(self, how: str) -> CallError:
        return CallError("cut_stream", f"The stream {how} after {self._frames} frames, with no end marker.")

    def finish(self) -> Reply:
        return self.draft.finish()

    def _extend(self, data: bytes) -> None:
        if self.draft.ended:
            return
        self._partial += data
        if len(self._partial) > MAX_LINE_BYTES:
            raise CallError("runaway", f"One line passed the limit of {MAX_LINE_BYTES} bytes.")

    def _read_line(self, raw: bytearray) -> None:
        if self.draft.ended:
            return
        self._bytes += len(raw) + 1
        if self._bytes > self._max_bytes:
            raise CallError("runaway", f"The reply passed the limit of {self._max_bytes} bytes.")
        line = raw.strip().removeprefix(b"data:").strip()
        if not line or line.startswith(_IGNORED_LINES):
            return
        if line.startswith(b"error:"):
            raise classify(200, parse_json(line.removeprefix(b"error:")), {}, with_tools=self._with_tools)
        if line == b"[DONE]":
            self.draft.ended = True
        elif not raw[:1].isspace() and isinstance(frame := parse_json(line), dict):
            self._read_frame(frame)
        else:
            self._stray += line + b"\n"

    def _read_frame(self, frame: dict[str, Any]) -> None:
        self._frames += 1
        if error := error_in(frame, with_tools=self._with_tools):
            raise error
        try:
            self._dialect.read(frame, self.draft)
        except ValidationError as invalid:
            field = ".".join(map(str, invalid.errors()[0]["loc"]))
            raise CallError("server_error", f"A frame's `{field}` is not what this API sends.") from None
        if error := self.draft.reply.error:
            raise error
        if (ending := self.draft.reply.finish_reason) in _FAILED_ENDINGS:
            raise CallError("server_error", f"The server gave up on the reply, with finish reason {ending}.")
        pieces, characters = self.draft.pieces, self.draft.characters
        if pieces > self._max_pieces or characters > self._max_pieces * _TOKEN_CHARACTERS:
            raise CallError(
                "runaway", f"Stopped far past the output cap: {pieces} pieces, {characters} characters."
            )
