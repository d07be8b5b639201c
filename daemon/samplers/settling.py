"""When to ask again a question that is dear, and whose answer seldom changes."""

import time

from soakd.common.units import MINUTE

LONGEST_TRUST_S = 5 * MINUTE


class Settling:
    """An answer is trusted for as long again as it has held, so one that is new is checked soon."""

    def __init__(self) -> None:
        self._answer: object = None
        self._since = self._trusted_until = time.monotonic()

    @property
    def is_trusted(self) -> bool:
        return time.monotonic() < self._trusted_until

    def note(self, answer: object) -> None:
        now = time.monotonic()
        if answer != self._answer:
            self._answer, self._since = answer, now
        self._trusted_until = now + min(now - self._since, LONGEST_TRUST_S)
