"""The quantities that are judged against a baseline, and the finding that a drift in one makes."""

from dataclasses import dataclass, replace

from soakd.analysis.curves import Quantity, curve
from soakd.analysis.observations import Observed
from soakd.analysis.observations.drift import ChangeShape, DetectableChange, SeriesState
from soakd.analysis.signals.finding import Finding
from soakd.analysis.stats.drift.verdict import Direction, Drift
from soakd.storage.columns import Floats

_CLEARLY_WORSE = 0.2


@dataclass(frozen=True, slots=True)
class Measure:
    signal: str
    quantity: Quantity
    worse: Direction
    is_share: bool = False

    def finding(
        self, subject: str, series: str | None, drift: Drift, times: Floats, values: Floats
    ) -> Finding:
        if self._is_unsettled(drift):
            drift = replace(drift, state="too_early", detectable_change=None)
        return Finding(
            subject=subject,
            signal=self.signal,
            series=series,
            drift=drift,
            summary=SeriesState(self.quantity, series, drift),
            notes=self._notes(drift, series, times),
            curve=curve(self.quantity, series, times, values, is_share=self.is_share),
        )

    def _is_unsettled(self, drift: Drift) -> bool:
        """A young series that is clearly worse is not stable, though the change may not last."""
        if drift.state != "stable" or not drift.provisional or self.is_share:
            return False
        least = drift.change_low if self.worse == "up" else -(drift.change_high or 0)
        return (least or 0) > _CLEARLY_WORSE

    def _notes(self, drift: Drift, series: str | None, times: Floats) -> list[Observed]:
        if drift.state == "too_early":
            return []
        if drift.state == "stable":
            seen = drift.detectable_change
            if seen is None or (self.worse == "down" and abs(seen) >= 1):
                return [DetectableChange(None)]
            if abs(drift.change or 0) >= abs(seen):
                return []
            return [DetectableChange(abs(seen))]
        before = int((times < (drift.since or 0)).sum())
        return [ChangeShape(self.quantity, series, drift, before, len(times) - before)]


TTFT = Measure("ttft", "ttft", "up")
CONTEXT = Measure("context", "ttft", "up")
DECODE = Measure("decode", "decode", "down")
PREFILL = Measure("prefill", "prefill", "down")
AGENT_FINISHES = Measure("agent", "agent_finishes", "down", is_share=True)
STORE_ANSWERS = Measure("recall_time", "store_answers", "down", is_share=True)
DURATION = Measure("duration", "duration", "up")
PASS_RATE = Measure("pass_rate", "pass_rate", "down", is_share=True)
AVAILABILITY = Measure("availability", "availability", "down", is_share=True)
CACHE_REUSE = Measure("cache_reuse", "cache_reuse", "down", is_share=True)
RECALL = Measure("recall", "recall", "down", is_share=True)
FRESH_RECALL = Measure("recall", "fresh_recall", "down", is_share=True)
SEARCH_TIME = Measure("recall_time", "search_time", "up")
MISS_TIME = Measure("recall_time", "miss_time", "up")
CPU_PROBE = Measure("probe", "cpu_probe", "up")
MEMORY_PROBE = Measure("probe", "memory_probe", "up")
