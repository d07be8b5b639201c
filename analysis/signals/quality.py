"""Pass rates, and what a growing context does to a conversation."""

import numpy as np

from soakd.analysis import Drift, judge, judge_rate
from soakd.analysis.judging import cause, drifting, remedies
from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.like_for_like import Series, TierHistory
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.retrieval import age_band
from soakd.analysis.signals.failures import OUTCOMES_CHART
from soakd.analysis.signals.shapes import TTFT_CHART
from soakd.analysis.signals.speed import TTFT
from soakd.analysis.stats.arrays import median, strata
from soakd.analysis.stats.shares import share
from soakd.common import formatting as say
from soakd.common.units import DAY
from soakd.storage import series as sources
from soakd.storage.columns import Indices
from soakd.storage.history import Attempts, History, Recalls

PASS_RATE_CHART = Chart(
    title="pass rate", unit="ratio", source=sources.SERIES_OF_TASKS, lines={"passed": "passed"}
)
PASS_RATE = Signal(
    name="pass_rate",
    subject="tier",
    degrading_when="fewer of the same items pass",
    noun="pass rate",
    unit=say.percent,
    worse="down",
    advice="Read the failed tasks of {schedule} with `soakd trace`, and compare them with earlier passes",
    group="answers",
    shares=("other_model",),
    all_clear="otherwise",
    charts=(PASS_RATE_CHART, OUTCOMES_CHART),
)

CONTEXT = Signal(
    name="context",
    subject="tier",
    degrading_when="a conversation slows at equal context size, "
    "or has grown and slowed for three days with no compaction",
    noun="first token",
    unit=say.seconds,
    label="first token",
    advice=remedies.COMPACT,
    group="speed",
    shares=("other_model", "server_memory"),
    is_telling=True,
    all_clear="first",
    charts=(TTFT_CHART,),
)

SIGNALS: tuple[Signal, ...] = (PASS_RATE, CONTEXT)

_CONTEXT_STEP = 1.5
_COMPACTED_TO = 0.75  # of the longest context so far
_FEWEST_TURNS = 12


def findings(look: Look, tier: TierHistory) -> list[Finding]:
    history, every = look.history, look.series[tier.name]
    canaries = {series.name for series in every if series.is_control and not series.is_cache_hit}
    canary = next((f for f in look.of_tier(tier) if f.kind is TTFT and f.series in canaries), None)
    found = []
    for series in every:
        if not series.is_cache_hit:  # a hit is the same question again
            found.append(_pass_rate(history, tier, series))
        if series.is_conversation and (context := _context(tier, series, canary)):
            found.append(context)
    return found


def _pass_rate(history: History, tier: TierHistory, series: Series) -> Finding:
    rows = like.graded_alike(history, series.rows[series.rows.graded & ~series.rows.has("turn_kind", "tell")])
    kinds, fact_was_there = None, False
    if series.is_conversation:
        kinds = strata(rows.packed("turn_kind"), like.size_class(rows, _CONTEXT_STEP))
    elif series.is_retrieval:
        rows, kinds, fact_was_there = _readings(history.recalls, rows)
    passed = rows.passed.astype(float)
    drift = judge_rate(rows.ts, passed, items=rows.packed("item") if kinds is None else None, strata=kinds)
    finding = drifting.finding(PASS_RATE, tier.name, series.name, drift, rows.ts)
    if finding.state == "degrading":
        if fact_was_there:
            finding.cause = "reader"
            finding.note("The fact was in the prompt each time, so the cause is the model's reading")
        finding.note(_commonest_failure(rows.between(drift.since or 0)))
    if finding.moved:
        cause.note_coincidences(finding, history, cause.subjects_of(history, tier), rows.ts)
    return finding


def _readings(recalls: Recalls, rows: Attempts) -> tuple[Attempts, Indices | None, bool]:
    """Without the questions whose fact the store lost: those are not the reader's failures."""
    _, mine, theirs = np.intersect1d(rows.id, recalls.task_id, return_indices=True)
    if not len(mine):
        return rows, None, False
    order = np.argsort(mine)
    rows, asked = rows[mine[order]], recalls[theirs[order]]
    kept = asked.retrieved != 0
    rows, asked = rows[kept], asked[kept]
    is_opaque = np.isnan(asked.retrieved) & ~asked.has("arm", "control") & ~asked.has("kind", "absent")
    ages = np.where(is_opaque, age_band(asked.fact_age_s), 0)
    return rows, strata(asked.packed("kind"), ages), not is_opaque.any()


def _commonest_failure(rows: Attempts) -> str | None:
    failures = rows[~rows.passed]
    reason, most = max(failures.by("reason"), key=lambda group: len(group[1]), default=("", failures))
    return f"{len(most):,} of the {len(failures):,} failures since then were “{reason}”" if reason else None


def _context(tier: TierHistory, series: Series, canary: Finding | None) -> Finding | None:
    """A conversation slows as it lengthens, by design. That is a problem once nothing has cut it for days."""
    rows = series.rows[series.rows.timed]
    tokens = rows.prompt_tokens
    if np.isfinite(tokens).sum() < _FEWEST_TURNS:
        return None
    waits, censored = rows.timed_ttft_s, rows.ttft_censored
    is_bounded = bool((tokens < _COMPACTED_TO * np.fmax.accumulate(tokens)).any())
    same_size = like.size_class(rows) if is_bounded else None
    drift = judge(rows.ts, waits, items=same_size, censored=censored)
    short, long = (rows[tokens <= np.nanquantile(tokens, 0.25)], rows[tokens >= np.nanquantile(tokens, 0.75)])
    has_grown = (median(long.prompt_tokens) or 0) >= 1.25 * (median(short.prompt_tokens) or 0)
    is_growth = has_grown and not is_bounded
    if is_growth and drift.provisional and drift.state != "too_early":
        drift = Drift(state="too_early", samples=drift.samples, expected_by=rows.ts[0] + 3 * DAY)
    finding = drifting.finding(CONTEXT, tier.name, series.name, drift, rows.ts)
    if is_bounded and drift.state != "too_early":
        finding.note("Turns are compared at equal context size")
    if finding.state == "degrading" and is_growth and canary and canary.state == "stable":
        finding.cause = "context"
        finding.note("The canary is unchanged, so the cause is context growth")
    if has_grown:
        finding.note(f"At {_turns(short)}; at {_turns(long)}")
    return finding


def _turns(rows: Attempts) -> str:
    tokens, ttft_s = median(rows.prompt_tokens) or 0, median(rows.timed_ttft_s) or 0
    asked = share(rows[rows.graded & ~rows.has("turn_kind", "tell")].passed)
    passed = f" and {say.percent(asked.rate)} of {asked.n:,} pass" if asked else ""
    return f"{tokens:,.0f} tokens of context the first token takes {say.seconds(ttft_s)}{passed}"
