"""One model call that goes through a gateway, read into a row of figures."""

import asyncio
import re
import time
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import islice, takewhile

import h11

from soakd.common.units import MIB
from soakd.daemon.gateway.decoder import Decoder
from soakd.daemon.gateway.exchange import Ending
from soakd.daemon.gateway.grouping import Arrival
from soakd.daemon.gateway.placed_call import CallHistory, PlacedCall
from soakd.daemon.gateway.purposes import DELEGATING_TOOL
from soakd.daemon.gateway.reply_reader import ReplyReader
from soakd.daemon.gateway.request_body import MAX_TEXT_BYTES, RequestBody
from soakd.daemon.gateway.request_reader import RequestFacts, model_name, parsed, read_request
from soakd.daemon.gateway.routes import Route
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.providers import figures
from soakd.daemon.providers.chat import CallError, Reply, ToolCall
from soakd.daemon.providers.flaws import flaw_of, offered_tools
from soakd.storage.records import CANCELLED, plain_model

_KEPT_AS_SENT_BYTES = 2 * MIB  # of a request, to send it again
_MOST_HELD_BYTES = 16 * MIB  # of all requests
_READ_LATER_S = 0.05  # a quick server's first token is through by then
_SHORTEST_LOAD_S = 1  # Ollama reports a few tenths of a second for a model that is loaded
_FEWEST_BYTES_A_TOKEN = 3  # in prose, code or JSON
_LONG_REPLY_TOKENS = 8192
_CLIENT_CLOSED = 499
# Its first product, with any parts that are no version, as in OpenAI/Python.
_PRODUCT = re.compile(rb"[A-Za-z][\w.-]{0,39}(/[A-Za-z][A-Za-z_-]{0,19}(?![\w.-])){0,2}")
_WORD = re.compile(r"[\w-]{1,40}")
_FROM_REPLY = (
    "served_model",
    "finish_reason",
    "load_s",
    "ttft_s",
    "total_s",
    "prompt_tokens",
    "cached_tokens",
    "cache_written_tokens",
    "cache_written_1h_tokens",
    "output_tokens",
    "reasoning_tokens",
    "server_prefill_s",
    "server_decode_s",
)


class CallsInFlight:
    """What the calls of one gateway share."""

    def __init__(self, name: str, kept_bytes: int = _KEPT_AS_SENT_BYTES) -> None:
        self.name, self.kept_bytes = name, kept_bytes
        self.calls: dict[ModelCall, None] = {}  # the oldest first
        self.held_bytes = 0
        self.has_seen_cached_tokens = False
        self.history = CallHistory()


class ModelCall:
    def __init__(
        self,
        route: Route,
        flight: CallsInFlight,
        *,
        on_began: Callable[["ModelCall"], None],
        on_read: Callable[["ModelCall", bytes | bytearray | None], None],
        on_ended: Callable[["ModelCall"], None],
    ) -> None:
        """`on_read` gets the request's body, unless that was too long."""
        self.route, self.asked, self.reply = route, RequestFacts(), Reply()
        self.row = SeenCall(ts=time.time(), gateway=flight.name, route=route.name, contended=False)
        self.request: h11.Request
        self.sent: float | None = None
        self._flight, self._on_began, self._on_read, self._on_ended = flight, on_began, on_read, on_ended
        self._arrived = time.monotonic()
        self._moved_at: float | None = None  # when the server last wrote to it, or ended a call ahead of it
        self._hung_up_at: float | None = None
        self._body: RequestBody | None = RequestBody(flight.kept_bytes)
        self._placed: PlacedCall | None = None
        self._reader: ReplyReader | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._whole = self._held_up = self._over = False

    @property
    def pieces(self) -> int:
        """Of the reply so far."""
        return self._reader.draft.pieces if self._reader else 0

    def request_began(self, request: h11.Request) -> None:
        self.request, others = request, self._flight.calls
        if others:
            self.row.contended = next(iter(others)).row.contended = True  # any others are marked already
        others[self] = None
        self._on_began(self)

    def request_data(self, data: bytes) -> None:
        if body := self._body:
            flight, held_before = self._flight, body.held_bytes
            body.add(data, has_room=flight.held_bytes < max(_MOST_HELD_BYTES, flight.kept_bytes))
            flight.held_bytes += body.held_bytes - held_before

    def request_ended(self) -> None:
        self._whole = True
        if self._flight.held_bytes > MIB:
            self.read_request()
        else:
            self._timer = asyncio.get_running_loop().call_later(_READ_LATER_S, self.read_request)

    def read_request(self) -> None:
        if self._timer:
            self._timer.cancel()
        body, self._body, self._timer = self._body, None, None
        if body is None:
            return
        self._flight.held_bytes -= body.held_bytes
        headers = dict(self.request.headers)
        if encoding := headers.get(b"content-encoding"):
            plain = Decoder(encoding, MAX_TEXT_BYTES).decode(bytes(body.as_sent or b""))
            (body := RequestBody(self._flight.kept_bytes)).add(plain or b"")
        text, is_whole = body.text(), self._whole and body.is_whole
        self.asked, prompt = read_request(self.route, text, whole=is_whole, files=body.files)
        self._share_tools()
        product = _PRODUCT.match(headers.get(b"user-agent", b""))
        self.row.client = product[0].decode() if product else None
        if self.asked.is_understood:
            self._place_earlier_calls()
            arrival = Arrival(
                ts=self.row.ts,
                now=self._arrived,
                user_agent=self.row.client,
                headers=headers,
                model=self.asked.model and plain_model(self.asked.model),
                prompt=prompt,
                follows_response=self.asked.follows_response,
            )
            history, is_chat = self._flight.history, self.route.is_chat
            self._placed = PlacedCall(self.row, arrival, history, is_chat=is_chat, body=zlib.crc32(text))
        else:
            self.row.unread = "not_json" if is_whole else "too_large" if self._whole else "incomplete"
        self._on_read(self, body.as_sent if is_whole else None)

    def _share_tools(self) -> None:
        """Calls under way mostly offer the same, and then hold one copy."""
        own = self.asked.tools_json
        recent = (
            call.asked.tools_json for call in islice(reversed(self._flight.calls), 16) if call is not self
        )
        self.asked.tools_json = next((each for each in recent if each == own), own)

    def _place_earlier_calls(self) -> None:
        for call in list(takewhile(lambda call: call is not self, self._flight.calls)):
            if call._timer:
                call.read_request()

    def request_sent(self, now: float) -> None:
        self.sent = now

    def response_began(self, response: h11.Response) -> None:
        self.row.status = response.status_code
        encoding = dict(response.headers).get(b"content-encoding")
        self._reader = ReplyReader(self.route, response.status_code, encoding)

    def response_data(self, data: bytes, now: float) -> None:
        if reader := self._reader:
            pieces = self.pieces
            reader.feed(data, now - (self.sent or self._arrived))
            # A server that hangs may still send keep-alive comments.
            if self.pieces > pieces or reader.skipped or self.row.status != 200 or not self.route.read:
                self._moved_at = now

    def held_up(self) -> None:
        self._held_up = True

    def hung_up(self, now: float) -> None:
        self._hung_up_at = now

    def note_silence(self, now: float) -> SeenCall:
        """Its row so far. It may be queued behind earlier calls, so their work and progress count too."""
        queue, row = [*takewhile(lambda call: call is not self, self._flight.calls), self], self.row
        moments = [self.sent or self._arrived, *(call._moved_at or 0 for call in queue)]
        row.model, row.silent_s = self.asked.model, 0 if self._held_up else max(0, now - max(moments))
        row.ttft_s = self._reader.draft.reply.ttft_s if self._reader else None
        for call in queue:
            row.tokens_to_read = max(row.tokens_to_read, call.asked.most_tokens // _FEWEST_BYTES_A_TOKEN)
            row.tokens_to_write = max(row.tokens_to_write, call._unseen_tokens())
        return row

    def _unseen_tokens(self) -> int:
        """Servers hold back a tool call until it is whole."""
        if not self.route.read or not (self.asked.streamed is False or self.asked.has_tools):
            return 0
        return min(self.asked.max_tokens or _LONG_REPLY_TOKENS, _LONG_REPLY_TOKENS)

    def ended(self, how: Ending, now: float) -> None:
        if self._over:
            return
        self._over, calls = True, self._flight.calls
        try:
            self.read_request()
            if self._reader:
                was_given_up = how == CANCELLED or self._hung_up_at is not None
                self.reply = self._reader.finish(with_tools=self.asked.has_tools, was_given_up=was_given_up)
            self.reply.accepted = self.sent is not None and self.row.status in (None, 200)
            self.row.error = self._error(how)
            if self.row.error == CANCELLED:
                self.note_silence(now := max(self._hung_up_at or now, self._moved_at or 0))
            for behind in takewhile(lambda call: call is not self, reversed(calls)):
                behind._note_ahead(self, now)
            self._fill_in(now)
        finally:
            calls.pop(self, None)
            self._on_ended(self)
            self._reader = self.asked.tools_json = None
            self.reply.text, self.reply.reasoning, self.reply.tool_calls = "", "", []

    def _note_ahead(self, other: "ModelCall", now: float) -> None:
        """An earlier call has ended."""
        if not self.pieces:
            self.row.ahead = other._placed.caller if other._placed else "side"
            self.row.ahead_s = max(0, now - self._arrived)
        self._moved_at = max(self._moved_at or 0, (other._moved_at or 0) if other.row.error else now)

    def _error(self, how: Ending) -> str | None:
        reader, error = self._reader, None
        if self.reply.error:
            error = self.reply.error.reason
        elif reader and reader.complete:  # SDKs hang up at the last frame
            return None
        elif how != "finished":
            error = {"unreadable": None, "refused": "bad_request"}.get(how, how)
        elif reader and reader.draft.pieces and not reader.skipped and self.asked.streamed:
            error = "cut_stream"
        is_servers_answer_to_it = error in ("cut_stream", "server_error") or self.row.status == _CLIENT_CLOSED
        return CANCELLED if self._hung_up_at and is_servers_answer_to_it else error

    def _fill_in(self, now: float) -> None:
        row, reply, asked, reader = self.row, self.reply, self.asked, self._reader
        row.streamed = (
            asked.streamed
            if asked.streamed is not None
            else reader.frames > 1
            if reader and reader.frames
            else None
        )
        if not (reader and reader.draft.streamed and row.streamed):
            reply.ttft_s = reply.first_answer_s = reply.last_token_s = None
        if self._held_up:
            reply.last_token_s = None
        reply.total_s = now - (self.sent or self._arrived)
        reply.served_model = reply.served_model and model_name(reply.served_model)
        reply.finish_reason = reply.finish_reason if _WORD.fullmatch(reply.finish_reason or "") else None
        self._flight.has_seen_cached_tokens |= bool(reply.cached_tokens)
        if row.route == "responses" and not self._flight.has_seen_cached_tokens:
            reply.cached_tokens = None  # Ollama does not count them, and writes 0 here
        for name in _FROM_REPLY:
            setattr(row, name, getattr(reply, name))
        row.model, row.context_tokens = asked.model or reply.served_model, asked.window
        row.tool_calls = len(reply.tool_calls) if reader and reader.complete and not reader.skipped else None
        row.cold = None if reply.load_s is None else reply.load_s > _SHORTEST_LOAD_S
        row.decode_tps = None if row.error else figures.decode_tps(reply) or self._servers_own_tps()
        row.server_wait_s = figures.server_wait_s(reply) if reply.server_total_s else None
        row.flaw = self._flaw()
        if self._placed:
            delegates = any(DELEGATING_TOOL.search(call.name) for call in reply.tool_calls)
            response = reader.response if reader else None
            self._placed.end(now, asked, reply, delegates=delegates, response=response)

    def _flaw(self) -> str | None:
        reply, reader, asked = self.reply, self._reader, self.asked
        if not reader or reader.skipped or not self.route.read or asked.words == 0:
            return None
        if self.row.error or not reader.complete:
            reply = replace(reply, error=CallError(self.row.error or "cut_stream", ""))
        if not reader.draft.has_whole_calls:
            reply = replace(reply, tool_calls=[ToolCall()])
        tools = offered_tools(parsed(asked.tools_json)) if asked.tools_json else None
        return flaw_of(tools, reply, max_tokens=asked.max_tokens, may_be_silent=asked.may_be_silent)

    def _servers_own_tps(self) -> float | None:
        """For a reply that could not be timed as it came."""
        tokens, seconds = self.reply.output_tokens or 0, self.reply.server_decode_s
        return tokens / seconds if seconds and tokens > 1 and self.reply.last_token_s is None else None
