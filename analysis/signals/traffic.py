"""Verdicts on the owner's own calls, for each gateway and model. The canary on that model is the control."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis import judge, judge_rate
from soakd.analysis.curves import curve
from soakd.analysis.observations.drift import LastMeasured
from soakd.analysis.observations.traffic import (
    CallsFailing,
    ComparedAlike,
    ControlSays,
    PromptSize,
    TrafficCut,
    TrafficRemedy,
    WindowAhead,
)
from soakd.analysis.signals import cause
from soakd.analysis.signals.finding import Finding, without_baseline
from soakd.analysis.signals.like_for_like import baseline_start, control_series
from soakd.analysis.signals.measures import Measure
from soakd.analysis.stats.arrays import latest, quantile, strata, trailing
from soakd.common.units import DAY, HOUR
from soakd.storage.columns import Flags, Floats, Indices
from soakd.storage.history import History, OwnerCalls
from soakd.storage.records import ABANDONED, CANCELLED

TTFT = Measure("traffic_ttft", "ttft", "up")
DECODE = Measure("traffic_decode", "decode", "down")
DURATION = Measure("traffic_duration", "call_duration", "up")
CACHE = Measure("traffic_cache", "cache_reuse", "down", is_share=True)
FINISHED = Measure("traffic_errors", "calls_finished", "down", is_share=True)

_MOST_MODELS, _FEWEST_CALLS = 6, 5
_STALE_S, _SILENT_S = 12 * HOUR, 2 * DAY
# Calls within a step of each other count as alike, so a change must be well beyond one.
_FRESH_STEP, _CONTEXT_STEP, _MIN_CHANGE = 1.15, 1.25, 0.25
_FEWEST_FRESH = 32  # below this, a call's overhead outweighs its tokens
_MOSTLY_REPEATED = 0.5
_FAILING_CALLS, _UNANSWERED_CALLS = 5, 20
_LATEST_PROMPTS, _FEWEST_CUT = 100, 3
_MIN_GROWTH, _LARGE_PROMPTS = 0.5, 0.9
_SHORTEST_GROWTH_S, _HORIZON_S = 2 * DAY, 30 * DAY


def findings(history: History, of_tiers: list[Finding]) -> Iterator[Finding]:
    controls = control_series(history)
    canaries = {(f.subject, f.signal): f for f in of_tiers if f.series in controls}
    for gateway, every in history.traffic.by("gateway"):
        models = every.between(baseline_start(history, gateway)).by("model")
        for model, rows in sorted(models, key=lambda each: -len(each[1]))[:_MOST_MODELS]:
            if len(rows) >= _FEWEST_CALLS:
                tier = next((name for name in rows.tier[::-1] if name), None)
                own = {signal: finding for (name, signal), finding in canaries.items() if name == tier}
                yield from _ModelTraffic(history, gateway, model or None, tier, rows, own).findings()


def _steps(values: Floats, step: float) -> Floats:
    return np.log(np.maximum(values, 1)) // math.log(step)


@dataclass(frozen=True)
class _ModelTraffic:
    history: History
    gateway: str
    model: str | None
    tier: str | None
    rows: OwnerCalls
    canaries: dict[str, Finding]  # by signal

    def findings(self) -> Iterator[Finding]:
        speeds = [each for each in (self._first_token(), self._decoding(), self._duration()) if each]
        found = [*speeds, self._errors(), self._cache(), self._truncation(), self._prompt_size(speeds)]
        silence_s = self.history.end - (last := float(self.rows.ts[-1]))
        for finding in filter(None, found):
            finding.control_tier = self.tier
            finding.note(LastMeasured(last) if silence_s > _STALE_S else None)
            # Nothing is claimed for a model that is out of use, and that is no recovery either.
            if silence_s <= _SILENT_S or finding.state == "degrading":
                yield finding

    def _first_token(self) -> Finding | None:
        """A reply that came whole, as tool calls often do, goes by the server's own time for the prompt."""
        rows = self.rows[self.rows.timed & (self.rows.prompt_tokens > 0)]
        is_reported, is_seen = np.isfinite(rows.cached_tokens), np.isfinite(rows.ttft_s)
        fresh = rows.prompt_tokens - np.where(is_reported, rows.cached_tokens, rows.repeated_tokens)
        waits = np.where(is_seen, rows.ttft_s, rows.server_prefill_s)
        if not (known := np.isfinite(fresh) & (waits > 0)).any():
            return None
        alike = strata(
            _steps(np.maximum(fresh[known], _FEWEST_FRESH), _FRESH_STEP),
            _steps(rows.prompt_tokens[known], _CONTEXT_STEP),
            (2 * is_reported + is_seen)[known].astype(np.intp),
        )
        how = ComparedAlike("uncached_tokens" if is_reported[-1] else "estimated_uncached_tokens")
        return self._speed(TTFT, rows[known], waits[known], alike, how)

    def _decoding(self) -> Finding | None:
        rows = self.rows[self.rows.timed & (self.rows.decode_tps > 0) & (self.rows.prompt_tokens > 0)]
        if not len(rows):
            return None
        alike = strata(_steps(rows.prompt_tokens, _CONTEXT_STEP))
        return self._speed(DECODE, rows, rows.decode_tps, alike, ComparedAlike("context"))

    def _duration(self) -> Finding | None:
        """For calls that were not streamed, from a server that gives no timings of its own."""
        rows = self.rows[self.rows.timed & (self.rows.prompt_tokens > 0) & (self.rows.output_tokens > 0)]
        rows = rows[(rows.total_s > 0) & np.isnan(rows.ttft_s) & np.isnan(rows.server_prefill_s)]
        if not len(rows):
            return None
        reused = np.where(np.isfinite(rows.cached_tokens), rows.cached_tokens, rows.repeated_tokens)
        fresh = np.maximum(rows.prompt_tokens - np.nan_to_num(reused), _FEWEST_FRESH)
        alike = strata(
            *(_steps(tokens, _CONTEXT_STEP) for tokens in (fresh, rows.prompt_tokens, rows.output_tokens)),
            np.isfinite(reused).astype(np.intp),
        )
        return self._speed(DURATION, rows, rows.total_s, alike, ComparedAlike("tokens"))

    def _speed(
        self, measure: Measure, rows: OwnerCalls, values: Floats, alike: Indices, how: ComparedAlike
    ) -> Finding:
        drift = judge(rows.ts, values, worse=measure.worse, items=alike, min_change=_MIN_CHANGE)
        finding = measure.finding(self.gateway, self.model, drift, rows.ts, values)
        finding.note(how)
        if finding.state != "degrading":
            return finding
        of_canary = ("ttft", "decode") if measure is DURATION else (measure.quantity,)
        own = [self.canaries[signal] for signal in of_canary if signal in self.canaries]
        canary = max(own, key=lambda each: each.state == "degrading", default=None)
        if canary and canary.state == "degrading":
            finding.cause, finding.advice = canary.cause, canary.advice
            finding.note(ControlSays(self.tier, has_slowed=True))
        elif canary and canary.state == "stable":
            finding.advice = TrafficRemedy("check_use", self.model)
            finding.note(ControlSays(self.tier))
        else:
            finding.advice = TrafficRemedy("add_canary", self.model)
            finding.note(ControlSays(None))
        finding.note(cause.coincidences(self.history, {self.tier, self.gateway}, drift, rows.ts))
        return finding

    def _errors(self) -> Finding | None:
        rows, failed = self._ended()
        if not len(rows):
            return None
        finished = np.where(failed, 0.0, 1.0)
        finding = FINISHED.finding(self.gateway, self.model, judge_rate(rows.ts, finished), rows.ts, finished)
        # A mistyped model's name fails a few times, and is never used again.
        was_typo = failed.all() and self.history.end - rows.ts[-1] > HOUR
        if (failing := trailing(failed)) >= _FAILING_CALLS and not was_typo:
            since = float(rows.ts[-failing])
            finding.drift = without_baseline(True, len(rows), since)
            finding.summary = CallsFailing(self.model, failing, since, rows.error[-1])
            finding.notes, finding.is_confirmed = [], True
        if finding.state == "degrading":
            is_refused = 400 <= rows[failed].status[-1] < 500
            finding.advice = TrafficRemedy("fix_requests" if is_refused else "check_server", self.model)
        return finding

    def _ended(self) -> tuple[OwnerCalls, Flags]:
        """With which of them failed. A cancelled call counts only in a long run that got no token."""
        rows = self.rows
        counts = ~rows.has("error", CANCELLED)
        unanswered = trailing(rows.has("error", CANCELLED, ABANDONED) & np.isnan(rows.ttft_s))
        if unanswered >= _UNANSWERED_CALLS:
            run = rows[-unanswered:]
            counts[-unanswered:] |= run.ts[-1] - run.ts[0] > _FAILING_CALLS * np.fmax.reduce(run.total_s)
        return rows[counts], (rows.failed | rows.has("error", CANCELLED))[counts]

    def _cache(self) -> Finding | None:
        """Of what a prompt repeats, so that a new mix of prompts does not move it."""
        rows = self.rows[self.rows.timed & np.isfinite(self.rows.cached_tokens)]
        rows = rows[rows.repeated_tokens > _MOSTLY_REPEATED * rows.prompt_tokens]
        reuse = np.minimum(1, rows.cached_tokens / rows.repeated_tokens)
        if not (reuse > _MOSTLY_REPEATED).any():
            return None
        drift = judge(rows.ts, reuse, worse="down", min_change=_MIN_CHANGE)
        finding = CACHE.finding(self.gateway, self.model, drift, rows.ts, reuse)
        if finding.state == "degrading":
            finding.cause, finding.advice = "cache", TrafficRemedy("check_cache", self.model)
        return finding

    def _truncation(self) -> Finding | None:
        rows = self.rows[np.isfinite(self.rows.truncated)]
        if not len(rows):
            return None
        lately = rows.between(rows.ts[-1] - DAY)[-_LATEST_PROMPTS:]
        cut = lately[lately.truncated > 0]
        is_bad, window = len(cut) >= _FEWEST_CUT, latest(lately.context_tokens)
        return Finding(
            subject=self.gateway,
            signal="traffic_truncation",
            series=self.model,
            drift=without_baseline(is_bad, len(lately), _first_of_spell(rows.ts[rows.truncated > 0])),
            summary=TrafficCut(self.model, len(cut), len(lately), int(window) if window else None),
            cause="context" if is_bad else None,
            advice=TrafficRemedy("widen", self.model),
            is_confirmed=is_bad,
        )

    def _prompt_size(self, speeds: list[Finding]) -> Finding | None:
        """A step is a new mix of prompts, and is only described. Growth day by day is a fault."""
        rows = self.rows[self.rows.prompt_tokens > 0]
        if not len(rows):
            return None
        sizes = np.fmax(rows.prompt_tokens, np.where(rows.truncated > 0, rows.sent_tokens, 0))
        drift = judge(rows.ts, sizes, min_change=_MIN_GROWTH)
        has_moved, now = drift.state in ("degrading", "improving"), float(rows.ts[-1])
        is_growing = drift.state == "degrading" and drift.shape == "creep"
        is_growing = is_growing and now - (drift.since or now) >= _SHORTEST_GROWTH_S
        ahead, window = None, latest(rows.context_tokens)
        if is_growing and window and drift.slope_per_day and drift.baseline and drift.current:
            large = quantile(sizes[rows.ts > now - DAY], _LARGE_PROMPTS) or drift.current
            a_day = drift.slope_per_day * drift.baseline * large / drift.current
            ahead = WindowAhead(int(window), large, now + max(0, window - large) / a_day * DAY)
        is_fault = is_growing and (ahead.reached_at - now < _HORIZON_S if ahead else (drift.change or 0) >= 1)
        controls = [
            *speeds,
            *(self.canaries[signal] for signal in ("ttft", "decode") if signal in self.canaries),
        ]
        states = {each.state for each in controls}
        return Finding(
            subject=self.gateway,
            signal="traffic_context",
            series=self.model,
            drift=replace(drift, state="stable") if has_moved and not is_fault else drift,
            summary=PromptSize(
                self.model, drift, has_moved, "stable" in states and "degrading" not in states
            ),
            notes=[ahead] if ahead else [],
            cause="context" if is_fault else None,
            advice=TrafficRemedy("shorten", self.model),
            curve=curve("prompt_size", self.model, rows.ts, sizes),
            detail={"window_full_ts": ahead.reached_at} if ahead else {},
        )


def _first_of_spell(times: Floats) -> float | None:
    """Of the latest times that are no more than a day apart."""
    return float(times[-1 - trailing(np.diff(times) <= DAY)]) if len(times) else None
