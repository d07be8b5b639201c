"""What each tier achieves on each workload, and at what cost."""

import math
from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis.judging.like_for_like import current_version, workload_start
from soakd.analysis.stats.arrays import quantile
from soakd.analysis.stats.shares import Share, loss_interval, share
from soakd.common.units import HOUR
from soakd.storage.columns import Floats, Indices
from soakd.storage.history import Attempts, History

REPEATS = 3  # the k of pass^k
FEWEST_PAIRS = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    tier: str
    pass_rate: Share | None
    repeatability: float | None  # the chance that an item passes all of REPEATS tries
    errors: int
    p95_s: float | None
    passes_per_hour: float | None  # of the tier's own time
    cost_per_pass_usd: float | None  # failures and errors are paid for too
    cost_is_estimated: bool
    on_front: bool = False  # no other tier passes as often for less


@dataclass(frozen=True, slots=True, kw_only=True)
class Choice:
    """The cheapest tier with no measurable loss against the best, on the items that both were given."""

    tier: str
    best: str
    items: int
    loss_at_most: float  # of the pass rate, with 95% confidence
    only_best_share: float  # of the items, those that only the best tier passes


@dataclass(frozen=True, slots=True, kw_only=True)
class Escalation:
    """A best case: the answer key decided when to climb, and a real agent has none."""

    top_tier: str
    tasks: int
    completed_share: float
    top_tier_share: float
    cost_per_pass_usd: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    schedule: str
    workload: str
    arm: str | None
    scores: list[Score]
    by_price: bool  # otherwise some tier has no price, and time stands in for cost
    choice: Choice | None
    escalation: Escalation | None


def comparisons(history: History) -> list[Comparison]:
    found = []
    attempts = history.attempts
    attempts = attempts[~attempts.has("outcome", "skipped") & ~attempts.has("turn_kind", "tell")]
    for schedule, every in attempts.by("schedule"):
        listed = history.schedules.get(schedule, {}).get("tiers", [])
        for arm, rows in current_version(every).between(workload_start(history, schedule)).by("arm"):
            if not rows[:1].cache_hit[0]:
                found.append(_compare(schedule, arm, rows, listed))
    return found


def _compare(schedule: str, arm: str, rows: Attempts, listed: list[str]) -> Comparison:
    tiers = dict(rows.by("tier"))
    scores = [_score(tier, own) for tier, own in tiers.items()]
    rivals = [score for score in scores if score.pass_rate and score.pass_rate.rate]
    by_price = all(score.cost_per_pass_usd is not None for score in rivals)
    costs = {s.tier: (s.cost_per_pass_usd or 0) if by_price else -(s.passes_per_hour or 0) for s in rivals}
    choice = escalation = None
    if rows.escalating.any():
        # Higher tiers see only what lower ones failed, so their rates cannot be set side by side.
        escalation = _escalation(rows, (listed or list(tiers))[-1])
    elif len(scores) > 1 and rivals:
        rates = {score.tier: score.pass_rate.rate for score in rivals if score.pass_rate}
        if all(score.pass_rate.n >= FEWEST_PAIRS for score in rivals if score.pass_rate):
            scores = [replace(score, on_front=_on_front(score.tier, rates, costs)) for score in scores]
        choice = _choose(tiers, rates, costs)
    return Comparison(
        schedule=schedule,
        workload=rows[:1].workload[0],
        arm=arm or None,
        scores=scores,
        by_price=by_price,
        choice=choice,
        escalation=escalation,
    )


def _items(rows: Attempts) -> Indices:
    """A task with no item is like no other."""
    return np.where(rows.has("item", ""), -rows.id.astype(np.intp) - 1, rows.packed("item"))


def _cost_per_pass(rows: Attempts) -> float | None:
    passes = int((rows.passed & np.isfinite(rows.cost_usd)).sum())
    return float(np.nansum(rows.cost_usd)) / passes if passes else None


def _score(tier: str, rows: Attempts) -> Score:
    graded = rows[rows.graded]
    busy_s = float(np.nansum(rows.duration_s))
    return Score(
        tier=tier,
        pass_rate=share(graded.passed, _items(graded)),
        repeatability=_repeatability(graded),
        errors=len(rows) - len(graded),
        p95_s=quantile(rows.duration_s[rows.graded | rows.has("reason", "timeout")], 0.95),
        passes_per_hour=HOUR * int((rows.passed & np.isfinite(rows.duration_s)).sum()) / busy_s
        if busy_s
        else None,
        cost_per_pass_usd=_cost_per_pass(rows),
        cost_is_estimated=bool(rows.has("cost_basis", "estimated_watts", "estimated_tokens").any()),
    )


def _tally(graded: Attempts) -> tuple[Indices, Indices, Floats]:
    items, codes, tries = np.unique(_items(graded), return_inverse=True, return_counts=True)
    return items, tries, np.bincount(codes, graded.passed, len(items)).astype(float)


def _repeatability(graded: Attempts) -> float | None:
    _, tries, passes = _tally(graded)
    chances = [
        math.comb(int(passed), REPEATS) / math.comb(tried, REPEATS)
        for tried, passed in zip(tries.tolist(), passes.tolist(), strict=True)
        if tried >= REPEATS
    ]
    return float(np.average(chances, weights=tries[tries >= REPEATS])) if chances else None


def _on_front(tier: str, rates: dict[str, float], costs: dict[str, float]) -> bool:
    return tier in rates and not any(
        rates[other] >= rates[tier] and costs[other] <= costs[tier]
        for other in rates
        if (rates[other], costs[other]) != (rates[tier], costs[tier])
    )


def _choose(tiers: dict[str, Attempts], rates: dict[str, float], costs: dict[str, float]) -> Choice | None:
    tallies = {tier: _tally(rows[rows.graded]) for tier, rows in tiers.items() if tier in rates}
    common = sorted(set.intersection(*(set(items.tolist()) for items, _, _ in tallies.values())))
    if len(common) < FEWEST_PAIRS:
        return None
    paired = {
        tier: (passes / tries)[np.searchsorted(items, common)]
        for tier, (items, tries, passes) in tallies.items()
    }
    best = max(paired, key=lambda tier: (paired[tier].mean(), -costs[tier]))
    others = np.max([np.zeros(len(common)), *(paired[tier] for tier in paired if tier != best)], axis=0)
    losses = {tier: loss_interval(paired[best] - paired[tier]) for tier in paired}
    cheapest = min((tier for tier in paired if losses[tier][0] <= 0), key=costs.__getitem__)
    return Choice(
        tier=cheapest,
        best=best,
        items=len(common),
        loss_at_most=0.0 if cheapest == best else losses[cheapest][1],
        only_best_share=float(np.mean((paired[best] >= 0.5) & (others < 0.5))),
    )


def _escalation(rows: Attempts, top_tier: str) -> Escalation | None:
    tasks = int(np.isnan(rows.escalated_from).sum())
    if not tasks:
        return None
    return Escalation(
        top_tier=top_tier,
        tasks=tasks,
        completed_share=min(1.0, int(rows.passed.sum()) / tasks),
        top_tier_share=min(1.0, int(rows.has("tier", top_tier).sum()) / tasks),
        cost_per_pass_usd=_cost_per_pass(rows) if np.isfinite(rows.cost_usd[rows.graded]).all() else None,
    )
