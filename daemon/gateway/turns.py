"""One turn of an agent, and how its wait is shared out among its calls so that no second counts twice."""

from dataclasses import dataclass, field

_MOST_SPANS = 64


@dataclass(eq=False, slots=True)
class AgentTurn:
    """Times are monotonic."""

    id: int
    trace: int | None = None  # the agent's own id for it, hashed
    calls: int = 0
    has_failed: bool = False  # its latest call
    side_s: float = 0  # that side calls took since then
    _in_flight: int = 0
    _ended: float | None = None
    _counted: list[tuple[float, float]] = field(default_factory=list)

    def begin(self, now: float) -> float:
        """Returns the gap before this call, in which none of the turn's was under way."""
        is_after_gap = not self._in_flight and self._ended is not None and now >= self._ended
        gap_s = now - (self._ended or 0) if is_after_gap else 0
        self._counted = [] if is_after_gap else self._counted
        self.calls, self._in_flight = self.calls + 1, self._in_flight + 1
        return gap_s

    def end(self, began: float, now: float) -> float:
        """Returns the seconds of this call that no other has counted."""
        overlapping = [(start, end) for start, end in self._counted if start <= now and began <= end]
        counted_s = sum(min(end, now) - max(start, began) for start, end in overlapping)
        merged = (
            min([began, *(start for start, _ in overlapping)]),
            max([now, *(end for _, end in overlapping)]),
        )
        self._counted = [*(span for span in self._counted if span not in overlapping), merged][-_MOST_SPANS:]
        self._in_flight, self._ended = self._in_flight - 1, max(now, self._ended or now)
        return max(0, now - began - counted_s)
