"""One timed, streamed call."""

import time
from dataclasses import dataclass
from typing import Any

import anyio

from soakd.common.formatting import format_duration
from soakd.daemon.providers.chat import CallError, Reply, Request
from soakd.daemon.providers.dialect import Dialect, Target
from soakd.daemon.providers.errors import classify
from soakd.daemon.providers.http import TRANSPORT_ERRORS, client_for, read_body, unreachable
from soakd.daemon.providers.stream import StreamReader
from soakd.storage.records import MODELS_MISTAKES

_ERROR_BODY_BYTES = 64 * 1024
_USAGE_WAIT_S = 10  # for the token counts that follow the finish reason


@dataclass(frozen=True)
class Deadlines:
    """Only tokens count as progress: pings and empty frames extend none of these."""

    first_token_s: float
    stall_s: float
    total_s: float


class StreamedCall:
    """`reply` holds what had arrived, also when `run` is cancelled."""

    def __init__(self, dialect: Dialect, target: Target, request: Request, deadlines: Deadlines) -> None:
        self._dialect, self._target, self._request, self._deadlines = dialect, target, request, deadlines
        self._reader = StreamReader(dialect, request.max_tokens, with_tools=bool(request.tools))
        self.reply = self._reader.draft.reply
        self._started = self._dialled = time.monotonic()
        self._sent: float | None = None

    async def run(self) -> Reply:
        """Never raises for a fault of the server's: that is the reply's `error`."""
        self._started = time.monotonic()
        try:
            with anyio.move_on_after(min(self._deadlines.first_token_s, self._deadlines.total_s)) as scope:
                await self._exchange(scope)
            if scope.cancelled_caught and not self._reader.complete:
                self.reply.error = self._timeout()
        except CallError as error:
            if error.reason in MODELS_MISTAKES:
                self.reply.finish_reason, self.reply.accepted = error.reason, True
            else:
                self.reply.error = error.with_traceback(None)
        except TRANSPORT_ERRORS as error:
            if not self._reader.complete:
                self.reply.error = self._broken(error)
        finally:
            if self._sent is not None:
                finished = self._reader.complete and not self.reply.error
                self.reply.total_s = self._reader.draft.now if finished else time.monotonic() - self._sent
            self._reader.finish()
        return self.reply

    async def _exchange(self, scope: anyio.CancelScope) -> None:
        dialect, target = self._dialect, self._target
        body = dialect.body(target, self._request)
        for key, value in target.extra_body.items():
            both_tables = isinstance(value, dict) and isinstance(body.get(key), dict)
            body[key] = body[key] | value if both_tables else value
        async with (
            client_for(target) as client,
            client.stream(
                "POST",
                target.url + dialect.path,
                json=body,
                headers=dialect.headers(target),
                extensions={"trace": self._on_trace},
            ) as response,
        ):
            if response.status_code != 200:
                self.reply.accepted = False
                said = await read_body(response, _ERROR_BODY_BYTES)
                raise classify(
                    response.status_code, said, response.headers, with_tools=bool(self._request.tools)
                )
            sent = self._sent or self._started
            async for chunk in response.aiter_raw():
                self._reader.feed(chunk, time.monotonic() - sent)
                if self._reader.draft.ended:
                    break
                scope.deadline = self._next_deadline(sent) or scope.deadline
            self._reader.close()

    def _next_deadline(self, sent: float) -> float | None:
        if self.reply.last_token_s is None:
            return None
        stall_s = self._deadlines.stall_s
        patience = min(stall_s, _USAGE_WAIT_S) if self._reader.complete else stall_s
        return min(sent + self.reply.last_token_s + patience, self._started + self._deadlines.total_s)

    async def _on_trace(self, step: str, _: Any) -> None:
        if step.endswith("connect_tcp.started"):
            self._dialled = time.monotonic()
        elif step.endswith("send_request_headers.started"):
            self.reply.connect_s = time.monotonic() - self._dialled
        elif step.endswith("send_request_body.complete"):
            self._sent = time.monotonic()
            self.reply.accepted = True

    def _timeout(self) -> CallError:
        waited = time.monotonic() - self._started
        if self.reply.connect_s is None:
            return unreachable(self._target.url, TimeoutError("connecting timed out"))
        if self.reply.last_token_s is None:
            return CallError("timeout", f"No first token within {format_duration(waited)}.")
        pieces = self._reader.draft.pieces
        if waited >= self._deadlines.total_s:
            return CallError(
                "timeout", f"Not finished within {format_duration(waited)}, after {pieces} pieces."
            )
        return CallError(
            "timeout", f"Stalled for {format_duration(self._deadlines.stall_s)} after {pieces} pieces."
        )

    def _broken(self, error: Exception) -> CallError:
        return unreachable(self._target.url, error) if self._sent is None else self._reader.cut("broke off")
