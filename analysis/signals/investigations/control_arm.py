"""A control's scheduled and burst samples as one series, and whether it is back to how it was."""

from dataclasses import dataclass

import numpy as np

from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.signals.quality import PASS_RATE
from soakd.analysis.signals.speed import DECODE, TTFT
from soakd.storage.columns import Flags, Floats
from soakd.storage.history import Attempts, History
from soakd.storage.investigations import OVERFLOWS, SHARES, BeforeAfter, contrasts_of
from soakd.storage.records import Investigation

MEASURES = {signal.name: signal for signal in (TTFT, DECODE, PASS_RATE)}
_RECOVERED_AT = 0.6  # of the way back to how it was
_RECOVERY_LEAD = 4  # of good samples over that level; a tier that is still bad all but never gets so far
STEADY_WITHIN = 0.2


def series_start(history: History, tier: str, schedule: str) -> float:
    return max(like.baseline_start(history, tier, schedule), like.workload_start(history, schedule))


@dataclass(frozen=True, slots=True)
class ControlArm:
    scheduled: Attempts
    burst: Attempts

    @classmethod
    def of(cls, history: History, tier: TierHistory, schedule: str, arm: str | None) -> "ControlArm":
        both = (tier.attempts, history.bursts[history.bursts.has("tier", tier.name)])
        start = series_start(history, tier.name, schedule)
        return cls(
            *(
                rows[rows.has("schedule", schedule) & rows.has("arm", arm or "")].between(start)
                for rows in both
            )
        )

    def most_between(self, start: float, end: float) -> Attempts:
        return max(self.scheduled.between(start, end), self.burst.between(start, end), key=len)

    def samples(self, signal: str) -> tuple[Floats, Floats]:
        """Times and values of both kinds of round, in order."""
        times = np.concatenate([self.scheduled.ts, self.burst.ts])
        values = np.concatenate([_values(rows, signal) for rows in (self.scheduled, self.burst)])
        order = np.argsort(times)
        known = order[np.isfinite(values[order])]
        return times[known], values[known]


def _values(rows: Attempts, signal: str) -> Floats:
    if signal == "pass_rate":
        return np.where(rows.graded, rows.passed, np.nan)
    if signal == "truncation":
        return np.where(rows.has("reason", *OVERFLOWS), 1, np.where(rows.graded, 0, np.nan))
    # A tier has not recovered while a neighbour still slows it.
    slowed = ~rows.has("neighbour", "") & rows.graded & ~rows.cold
    if signal == "ttft":
        return np.where(slowed, rows.ttft_s, rows.timed_ttft_s)
    return np.where(slowed, rows.decode_tps, rows.timed_decode_tps)


def proved_worse(investigation: Investigation) -> list[BeforeAfter]:
    contrasts = contrasts_of(investigation) if investigation.answer == "worse" else []
    return [each for each in contrasts if each.moved == "worse"]


def are_good(speeds: Floats, contrast: BeforeAfter) -> Flags:
    level: float = contrast.after * (contrast.before / contrast.after) ** _RECOVERED_AT
    return speeds < level if contrast.signal == "ttft" else speeds > level


def lead_of_good_samples(later: Floats, contrast: BeforeAfter) -> Floats:
    if contrast.signal in SHARES:
        level = contrast.after + _RECOVERED_AT * (contrast.before - contrast.after)
        gains = (later - level) * np.sign(contrast.before - contrast.after)
    else:
        gains = are_good(later, contrast) - 0.5
    return np.concatenate([[0], np.cumsum(gains)])


def is_over(history: History, investigation: Investigation, contrast: BeforeAfter, later: Floats) -> bool:
    """`later` are the samples since the investigation ended."""
    return _has_recovered(later, contrast) or _was_undone(history, investigation, contrast)


def _has_recovered(later: Floats, contrast: BeforeAfter) -> bool:
    """A cumulative sum, so that once it has, no later sample takes that back. Silence is no recovery."""
    lead = lead_of_good_samples(later, contrast)
    return bool((lead - np.minimum.accumulate(lead)).max() >= _RECOVERY_LEAD)


def _was_undone(history: History, investigation: Investigation, contrast: BeforeAfter) -> bool:
    """Whether a later investigation proved it most of the way back."""
    return any(
        (later.after - contrast.after) / (contrast.before - contrast.after) >= _RECOVERED_AT
        for each in history.investigations
        if each.tier == investigation.tier and each.id > investigation.id and each.answer
        for later in contrasts_of(each)
        if (later.signal, later.arm, later.moved) == (contrast.signal, contrast.arm, "better")
    )
