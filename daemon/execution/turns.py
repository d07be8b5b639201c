"""Taking turns, one holder at a time."""

from dataclasses import dataclass, field

import anyio


@dataclass(eq=False)
class _Waiter:
    owner: str
    model: str | None
    urgent: bool
    admitted: anyio.Event = field(default_factory=anyio.Event)
    overtaken_by: set[str] = field(default_factory=set)


class Turnstile:
    """Urgent work goes first, then work for the model already loaded, then the longest waiting.

    Nobody starves: an owner may overtake any one waiter only once.
    """

    def __init__(self) -> None:
        self._waiting: list[_Waiter] = []
        self.holder: str | None = None
        self._last_model: str | None = None

    async def acquire(self, owner: str, model: str | None = None, *, urgent: bool = False) -> None:
        waiter = _Waiter(owner, model, urgent)
        self._waiting.append(waiter)
        if self.holder is None:
            self.release()
        try:
            await waiter.admitted.wait()
        except BaseException:
            if waiter.admitted.is_set():
                self.release()
            else:
                self._waiting.remove(waiter)
            raise

    def release(self) -> None:
        if not self._waiting:
            self.holder = None
            return
        allowed = [
            waiter
            for place, waiter in enumerate(self._waiting)
            if not any(waiter.owner in earlier.overtaken_by for earlier in self._waiting[:place])
        ]
        chosen = min(
            allowed, key=lambda waiter: (not waiter.urgent, waiter.model not in (None, self._last_model))
        )
        for earlier in self._waiting[: self._waiting.index(chosen)]:
            earlier.overtaken_by.add(chosen.owner)
        self._waiting.remove(chosen)
        self.holder, self._last_model = chosen.owner, chosen.model or self._last_model
        chosen.admitted.set()
