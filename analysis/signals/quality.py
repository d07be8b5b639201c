"""Pass rates, and what a growing context does to a conversation."""

import numpy as np

from soakd.analysis import Drift, judge, judge_rate
from soakd.analysis.observations.agent import CrashesNotGraded, PassRateWithheld
from soakd.analysis.observations.cause import CanaryUnchanged
from soakd.analysis.observations.quality import (
    CommonestFailure,
    ComparedAtEqualContext,
    ContextCost,
    ReaderMissedFacts,
    TurnsAtSize,
)
from soakd.analysis.retrieval import age_band
from soakd.analysis.signals import cause
from soakd.analysis.signals import like_for_like as like
from soakd.analysis.signals.finding import Finding
from soakd.analysis.signals.like_for_like import Series, TierHistory
from soakd.analysis.signals.measures import CONTEXT, PASS_RATE
from soakd.analysis.stats.arrays import median, strata
from soakd.analysis.stats.shares import share
from soakd.common.units import DAY
from soakd.storage.columns import Indices
from soakd.storage.history import Attempts, History, Recalls

_CONTEXT_STEP = 1.5
_COMPACTED_TO = 0.75  # of the longest context so far
_FEWEST_TURNS = 12


def findings(
    history: History, tier: TierHistory, every: list[Series], canary: Finding | None
) -> list[Finding]:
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
    finding = PASS_RATE.finding(tier.name, series.name, drift, rows.ts, passed)
    if finding.state == "degrading":
        if fact_was_there:
            finding.cause = "reader"
            finding.note(ReaderMissedFacts())
        finding.note(_commonest_failure(rows.between(drift.since or 0)))
    if finding.moved:
        finding.note(cause.coincidences(history, cause.subjects_of(history, tier), drift, rows.ts))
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


def _commonest_failure(rows: Attempts) -> CommonestFailure | None:
    failures = rows[~rows.passed]
    reason, most = max(failures.by("reason"), key=lambda group: len(group[1]), default=("", failures))
    return CommonestFailure(reason, len(most), len(failures)) if reason else None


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
    finding = CONTEXT.finding(tier.name, series.name, drift, rows.ts, waits)
    if is_bounded and drift.state != "too_early":
        finding.note(ComparedAtEqualContext())
    if finding.state == "degrading" and is_growth and canary and canary.state == "stable":
        finding.cause = "context"
        finding.note(CanaryUnchanged("context"))
    if has_grown:
        finding.note(ContextCost(_turns(short), _turns(long)))
    return finding


def _turns(rows: Attempts) -> TurnsAtSize:
    asked = rows[rows.graded & ~rows.has("turn_kind", "tell")]
    return TurnsAtSize(
        tokens=median(rows.prompt_tokens) or 0,
        ttft_s=median(rows.timed_ttft_s) or 0,
        passed=share(asked.passed),
    )


def leave_to_agent(found: list[Finding], crashes: Finding) -> None:
    """The runs that finish are no measure of an agent that crashes."""
    for finding in found:
        is_its_rate = finding.signal == "pass_rate" and finding.series == crashes.series
        if is_its_rate and crashes.state == "degrading":
            if finding.state != "degrading":
                finding.drift = Drift(state="too_early", samples=finding.drift.samples, provisional=False)
                finding.summary, finding.notes = PassRateWithheld(crashes.series), []
            finding.note(CrashesNotGraded())
