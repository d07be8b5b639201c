"""Verdicts on the owner's own calls, for each gateway and model. The canary on that model is the control."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis import Drift, judge, judge_rate
from soakd.analysis.judging import cause, drifting
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.clients import by_model, canaries, consult_canary, still_stands, tier_of
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.arrays import latest, quantile, strata, trailing
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR
from soakd.storage import series as sources
from soakd.storage.columns import Flags, Floats, Indices
from soakd.storage.history import History
from soakd.storage.owner_calls import OwnerCalls
from soakd.storage.records import ABANDONED, CANCELLED, OVERFLOW

_SUPPORTING = 1100  # what the agent's turns show leads an incident

# The calls as they came. Verdicts compare like with like, so their baselines do not belong in these charts.
TRAFFIC_TTFT_CHART = Chart(
    title="your agent's first token",
    unit="s",
    source=sources.TRAFFIC,
    lines={"median": "timed_ttft_s"},
    is_routine=True,
)
TTFT = Signal(
    name="traffic_ttft",
    subject="gateway",
    degrading_when="the first token is 25% slower at equal uncached tokens. "
    "Where the server does not count those, they are estimated from what the prompt repeats",
    columns="traffic.ttft_s traffic.server_prefill_s traffic.cached_tokens traffic.repeated_tokens",
    noun="first token",
    unit=say.seconds,
    label="the first token",
    advice="Look at what changed then in how your agent calls {model}: its options, tools or images",
    group="calls",
    echoes=("speed", "cache_reuse"),
    rank=_SUPPORTING,
    charts=(TRAFFIC_TTFT_CHART,),
    place_in_report=1,
)

TRAFFIC_DECODE_CHART = Chart(
    title="your agent's decoding",
    unit="tok/s",
    source=sources.TRAFFIC,
    lines={"median": "timed_decode_tps"},
    is_routine=True,
)
DECODE = Signal(
    name="traffic_decode",
    subject="gateway",
    degrading_when="decoding is 25% slower at equal context",
    columns="traffic.decode_tps",
    noun="decoding",
    unit=say.speed,
    worse="down",
    label="the decoding",
    advice=TTFT.advice,
    group="calls",
    echoes=("speed",),
    rank=_SUPPORTING,
    charts=(TRAFFIC_DECODE_CHART,),
    place_in_report=2,
)

TRAFFIC_DURATION_CHART = Chart(
    title="your agent's call time", unit="s", source=sources.TRAFFIC, lines={"median": "timed_total_s"}
)
DURATION = Signal(
    name="traffic_duration",
    subject="gateway",
    degrading_when="a whole call is 25% slower at equal tokens. "
    "It covers calls that are not streamed, where the server gives no timings",
    columns="traffic.total_s",
    noun="a whole call",
    unit=say.seconds,
    label="the time of whole calls",
    advice=TTFT.advice,
    group="calls",
    echoes=("speed",),
    rank=_SUPPORTING,
    charts=(TRAFFIC_DURATION_CHART,),
    place_in_report=3,
)

TRAFFIC_ERRORS_CHART = Chart(
    title="your agent's calls that finish",
    unit="ratio",
    source=sources.TRAFFIC,
    lines={"finished": "finished"},
)
ERRORS = Signal(
    name="traffic_errors",
    subject="gateway",
    degrading_when="the last five calls failed, the last 20 were given up before any token, or failures have "
    "become more common. A flaw or a prompt that is too long is no failure of the server",
    columns="traffic.status",
    noun="the share of calls that finish",
    unit=say.percent,
    worse="down",
    label="the failed calls",
    advice="Check that the server of {model} is running, and read its log",
    echoes=("availability",),
    rank=_SUPPORTING,
    charts=(TRAFFIC_ERRORS_CHART,),
)

TRAFFIC_PROMPT_CHART = Chart(
    title="your agent's prompt tokens",
    unit="count",
    source=sources.TRAFFIC,
    lines={"median": "prompt_size"},
    is_routine=True,
)
CONTEXT = Signal(
    name="traffic_context",
    subject="gateway",
    degrading_when="prompts grow day by day, and would fill the window within 30 days. "
    "A single step up is only described",
    columns="traffic.sent_tokens traffic.prompt_tokens traffic.context_tokens",
    noun="tokens in a prompt",
    label="the size of prompts",
    advice="Compact or prune what your agent sends to {model}, or raise its context window",
    group="prompts",
    rank=_SUPPORTING,
    charts=(TRAFFIC_PROMPT_CHART,),
    place_in_report=4,
)

SIGNALS: tuple[Signal, ...] = (TTFT, DECODE, DURATION, ERRORS, CONTEXT)
_ON_THE_CANARY = {TTFT: ("ttft",), DECODE: ("decode",), DURATION: ("ttft", "decode")}

_FEWEST_CALLS = 5
# Calls within a step of each other count as alike, so a change must be well beyond one.
_FRESH_STEP, _CONTEXT_STEP, _MIN_CHANGE = 1.15, 1.25, 0.25
_FEWEST_FRESH = 32  # below this, a call's overhead outweighs its tokens
_FAILING_CALLS, _UNANSWERED_CALLS = 5, 20
_MIN_GROWTH, _LARGE_PROMPTS = 0.5, 0.9
_SHORTEST_GROWTH_S, _HORIZON_S = 2 * DAY, 30 * DAY


def findings(look: Look) -> Iterator[Finding]:
    for gateway, model, rows in by_model(look.history):
        if len(rows) >= _FEWEST_CALLS:
            yield from _ModelTraffic(look, gateway, model, tier_of(rows), rows).findings()


def _steps(values: Floats, step: float) -> Floats:
    return np.log(np.maximum(values, 1)) // math.log(step)


@dataclass(frozen=True)
class _ModelTraffic:
    look: Look
    gateway: str
    model: str | None
    tier: str | None
    rows: OwnerCalls

    @property
    def history(self) -> History:
        return self.look.history

    @property
    def _name(self) -> str:
        return self.model or "the model"

    def findings(self) -> Iterator[Finding]:
        speeds = [each for each in (self._first_token(), self._decoding(), self._duration()) if each]
        for finding in filter(None, [*speeds, self._errors(), self._prompt_size(speeds)]):
            finding.control_tier = self.tier
            if still_stands(finding, float(self.rows.ts[-1]), self.history.end):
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
        how = "uncached tokens" + ("" if is_reported[-1] else ", estimated from what each prompt repeats")
        finding = self._speed(TTFT, rows[known], waits[known], alike, how)
        if finding.state == "degrading" and not is_reported[-1] and self._is_unfelt():
            finding.may_be_spell = True
            finding.note("The estimate may be what has changed, since your agent waits no longer than before")
        return finding

    def _is_unfelt(self) -> bool:
        """Both the canary and the wait for a turn have a verdict, and it is stable."""
        waits = [f for f in self.look.findings if f.signal == "agent_slow" and f.subject == self.gateway]
        controls = canaries(self.look, self.tier, _ON_THE_CANARY[TTFT])
        return all({finding.state for finding in each} == {"stable"} for each in (waits, controls))

    def _decoding(self) -> Finding | None:
        rows = self.rows[self.rows.timed & (self.rows.decode_tps > 0) & (self.rows.prompt_tokens > 0)]
        if not len(rows):
            return None
        alike = strata(_steps(rows.prompt_tokens, _CONTEXT_STEP))
        return self._speed(DECODE, rows, rows.decode_tps, alike, "context")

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
        return self._speed(DURATION, rows, rows.total_s, alike, "tokens")

    def _speed(
        self, kind: Signal, rows: OwnerCalls, values: Floats, alike: Indices, at_equal: str
    ) -> Finding:
        drift = judge(rows.ts, values, worse=kind.worse, items=alike, min_change=_MIN_CHANGE)
        finding = drifting.finding(kind, self.gateway, self.model, drift, rows.ts)
        finding.note(f"Your agent's calls are compared at equal {at_equal}")
        if finding.state != "degrading":
            return finding
        consult_canary(finding, self.look, self.tier, self.model, _ON_THE_CANARY[kind])
        cause.note_coincidences(finding, self.history, {self.tier, self.gateway}, rows.ts)
        return finding

    def _errors(self) -> Finding | None:
        rows, failed = self._ended()
        if not len(rows):
            return None
        finished = np.where(failed, 0.0, 1.0)
        finding = drifting.finding(ERRORS, self.gateway, self.model, judge_rate(rows.ts, finished), rows.ts)
        # A mistyped model's name fails a few times, and is never used again.
        was_typo = failed.all() and self.history.end - rows.ts[-1] > HOUR
        if (failing := trailing(failed)) >= _FAILING_CALLS and not was_typo:
            since = float(rows.ts[-failing])
            finding.drift = without_baseline(True, len(rows), since)
            calls = f"{say.count(failing, 'call')} to {self._name}"
            finding.retell(f"the last {calls} have failed ({rows.error[-1]}), since {say.moment(since)}")
            finding.is_confirmed = True
        if finding.state == "degrading" and 400 <= rows[failed].status[-1] < 500:
            finding.advice = f"Read your agent's log for the requests to {self._name} that the server refuses"
        return finding

    def _ended(self) -> tuple[OwnerCalls, Flags]:
        """With which of them failed. A cancelled call counts only in a long run that got no token."""
        rows = self.rows
        counts = ~rows.has("error", CANCELLED, OVERFLOW)
        unanswered = trailing(rows.has("error", CANCELLED, ABANDONED) & np.isnan(rows.ttft_s))
        if unanswered >= _UNANSWERED_CALLS:
            run = rows[-unanswered:]
            counts[-unanswered:] |= run.ts[-1] - run.ts[0] > _FAILING_CALLS * np.fmax.reduce(run.total_s)
        return rows[counts], (rows.failed | rows.has("error", CANCELLED))[counts]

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
        full_ts, notes, window = None, [], latest(rows.context_tokens)
        # A conversation grows until it is compacted, and one that has been as large before is no news.
        earlier = quantile(sizes[rows.ts < (drift.since or now)], 0.99) or math.inf
        is_growing = is_growing and (quantile(sizes[rows.ts > now - DAY], _LARGE_PROMPTS) or 0) > earlier
        if is_growing and window and drift.slope_per_day and drift.baseline and drift.current:
            large = quantile(sizes[rows.ts > now - DAY], _LARGE_PROMPTS) or drift.current
            a_day = drift.slope_per_day * drift.baseline * large / drift.current
            full_ts = now + max(0, window - large) / a_day * DAY
            notes.append(
                f"The larger ones have {say.whole(large)} tokens, "
                f"and at this rate fill the window of {int(window):,} by {say.date(full_ts)}"
            )
        is_fault = is_growing and (full_ts - now < _HORIZON_S if full_ts else (drift.change or 0) >= 1)
        controls = [*speeds, *canaries(self.look, self.tier, ("ttft", "decode"))]
        states = {each.state for each in controls}
        return Finding(
            subject=self.gateway,
            kind=CONTEXT,
            series=self.model,
            drift=replace(drift, state="stable") if has_moved and not is_fault else drift,
            summary=self._sizes(drift, is_server_steady="stable" in states and "degrading" not in states),
            notes=notes,
            cause="context" if is_fault else None,
            detail={"window_full_ts": full_ts} if full_ts else {},
        )

    def _sizes(self, drift: Drift, *, is_server_steady: bool) -> str:
        prompts = f"your prompts to {self._name}"
        if drift.current is None or drift.baseline is None or drift.state == "too_early":
            return f"too early to judge the size of {prompts} ({say.count(drift.samples, 'sample')})"
        if drift.state == "stable":
            return f"{prompts} have about {say.whole(drift.current)} tokens"
        ratio = drift.current / drift.baseline
        by = say.multiple(ratio) if ratio >= 2 else say.percent(abs(ratio - 1))
        sizes = f"from {say.whole(drift.baseline)} to {say.whole(drift.current)} tokens"
        server = "; the server is as fast as ever" if is_server_steady and ratio > 1 else ""
        moved = f"{'grown' if ratio > 1 else 'shrunk'} {by}{say.since(drift.since)}"
        return f"{prompts} have {moved}, {sizes}{server}"
