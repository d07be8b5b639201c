"""Whether a tier is generating, and how long to leave it alone when it is not."""

import time

from soakd.common.formatting import format_duration
from soakd.common.units import DAY, MINUTE
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.providers.chat import Reply
from soakd.storage.event_kinds import EventKind

DOWN_AFTER = 3
_LONGEST_BACKOFF_S = 10 * MINUTE
_LONGEST_BACKOFF_INTERVALS = 16
# These are faults of one prompt or one setting, from a server that is working.
_STILL_UP = ("truncated", "reasoning_only", "context_overflow")


class Health:
    def __init__(self, tier: str, recorder: Recorder, down_since: float | None) -> None:
        self.down_since = down_since
        self.hung = False  # the last call timed out, so the server may still be at it
        self.hold_reason = ""
        self._tier, self._recorder = tier, recorder
        self._streak = 0
        self._streak_began = 0.0
        self._held_until = 0.0

    @property
    def hold_s(self) -> float:
        return max(0, self._held_until - time.monotonic())

    @property
    def out_of_service(self) -> bool:
        """As opposed to a hold that is only a wait: for a rate limit, or for the server's owner."""
        return bool(self.hold_s) and (self.down_since is not None or self.hold_reason == "no_credit")

    def hold(self, seconds: float, reason: str) -> None:
        self._held_until, self.hold_reason = max(self._held_until, time.monotonic() + seconds), reason

    def try_again_now(self) -> None:
        self._held_until = 0

    def observe(self, reply: Reply, interval_s: float) -> None:
        error = reply.error
        self.hung = error is not None and error.reason == "timeout"
        if error is None or error.reason in _STILL_UP:
            self._recover()
        elif error.reason == "no_credit":
            message = f"No credit left. Stopped for a day, or until soakd is reloaded. {error.message}"
            self._recorder.event(EventKind.CREDIT_EXHAUSTED, self._tier, message)
            self.hold(DAY, "no_credit")
        else:
            self._fail(error.reason, error.message, interval_s)
            if error.retry_after_s or error.reason == "rate_limited":
                self.hold(error.retry_after_s or min(2 * interval_s, MINUTE), "backing_off")

    def _fail(self, reason: str, message: str, interval_s: float) -> None:
        self._streak += 1
        if self._streak == 1:
            self._streak_began = time.time()
        if self._streak < DOWN_AFTER:
            return
        intervals = min(2 ** min(self._streak - DOWN_AFTER + 1, 10), _LONGEST_BACKOFF_INTERVALS)
        self.hold(min(intervals * interval_s, _LONGEST_BACKOFF_S), "backing_off")
        if self.down_since is None:
            self.down_since = self._streak_began
            state = "Not reachable" if reason == "unreachable" else "Reachable but not generating"
            self._recorder.event(
                EventKind.TIER_DOWN, self._tier, f"{state}; backing off. {message}", reason=reason
            )

    def _recover(self) -> None:
        if self.down_since is not None:
            lasted = format_duration(max(0, time.time() - self.down_since))
            self._recorder.event(EventKind.TIER_UP, self._tier, f"Generating again after {lasted}.")
        self._streak, self.down_since = 0, None
