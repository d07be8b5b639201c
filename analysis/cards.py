"""An index card for each tier: what was run, on what, how it did, and what was decided."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.stats.arrays import latest, median, quantile
from soakd.analysis.stats.shares import Share, share_of
from soakd.storage.history import Attempts, Calls, History
from soakd.storage.records import GRADED, Decision, Json
from soakd.storage.task_totals import TaskTotal


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkloadVersion:
    schedule: str
    workload: str
    version: str | None
    input_hash: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """All of a tier's tasks that ended for one reason."""

    outcome: str
    reason: str
    count: int
    examples: list[int]  # the newest task of each schedule


@dataclass(frozen=True, slots=True, kw_only=True)
class Card:
    tier: str
    model: str | None
    digest: str | None
    api: str | None
    server_version: str | None
    context_tokens: int | None
    launch_flags: str | None
    workloads: list[WorkloadVersion]
    timed_on: str | None  # the schedule behind the speeds: the canary, where there is one
    cold_start_s: float | None
    cold_starts: int
    p50_ttft_s: float | None
    p95_ttft_s: float | None
    timeouts: int
    decode_tps: float | None
    peak_memory_bytes: float | None
    peak_watts: float | None  # over one task; CPU packages, not wall power
    cost_usd: float | None
    priced_tasks: int  # those that the cost covers
    tasks: int  # less the skipped
    pass_rate: Share | None
    failures: list[Failure]
    skipped: int
    decision: Decision | None


def cards(history: History, totals: list[TaskTotal]) -> list[Card]:
    """Counts, costs and peaks of tasks come from the totals, and speeds from the days that were read."""
    return [_card(history, tier, [x for x in totals if x.tier == tier.name]) for tier in like.tiers(history)]


def last_decisions(history: History) -> dict[str, Decision]:
    return {decision.subject: decision for decision in history.decisions}


def _card(history: History, tier: TierHistory, every: list[TaskTotal]) -> Card:
    rows = tier.attempts
    ran = [each for each in every if each.outcome != "skipped"]
    calls = history.calls[history.calls.has("tier", tier.name)]
    state = history.tiers.get(tier.name, {})

    def newest(label: str) -> str | None:
        named = calls[~calls.has(label, "")]
        return getattr(named[-1:], label)[0] if len(named) else None

    timed_on, timed = _timed(rows)
    waits = timed.timed_ttft_s
    context = latest(calls.context_tokens) or state.get("context")
    graded = [each for each in ran if (each.outcome in GRADED or _crashed(each)) and each.is_a_question]
    priced_tasks = sum(each.priced_tasks for each in ran)
    return Card(
        tier=tier.name,
        model=state.get("model") or newest("model"),
        digest=newest("digest"),
        api=tier.api,
        server_version=newest("server_version"),
        context_tokens=int(context) if context else None,
        launch_flags=_launch_flags(history, tier, state.get("model")),
        workloads=[_workload(history, schedule, own[-1:]) for schedule, own in rows.by("schedule")],
        timed_on=timed_on,
        cold_start_s=_cold_start(state, calls[calls.cold]),
        cold_starts=int(calls.cold.sum()),
        p50_ttft_s=median(waits),
        p95_ttft_s=quantile(waits, 0.95),
        timeouts=int(timed.timed_out.sum()),
        decode_tps=median(timed.timed_decode_tps),
        peak_memory_bytes=_peak_memory(history, tier, ran),
        peak_watts=max((each.peak_watts for each in ran if each.peak_watts is not None), default=None),
        # A skipped task may have been paid for.
        cost_usd=sum(each.cost_usd or 0.0 for each in every) if priced_tasks else None,
        priced_tasks=priced_tasks,
        tasks=_count(ran),
        pass_rate=share_of(_count(each for each in graded if each.outcome == "pass"), _count(graded)),
        failures=_failures(ran),
        skipped=_count(every) - _count(ran),
        decision=last_decisions(history).get(tier.name),
    )


def _cold_start(state: Json, cold: Calls) -> float | None:
    """A server loads within the call. A tier with no URL is soakd's to start, which it does beforehand."""
    loads_beforehand = "url" in state and state["url"] is None
    return median(cold.ttft_s + cold.load_s if loads_beforehand else cold.ttft_s)


def _timed(rows: Attempts) -> tuple[str | None, Attempts]:
    rows = rows[rows.timed & ~rows.cache_hit]
    ranked = max(
        rows.by("schedule"),
        key=lambda group: (group[1].control[0], len(group[1])),
        default=None,
    )
    return ranked or (None, rows)


def _workload(history: History, schedule: str, last: Attempts) -> WorkloadVersion:
    return WorkloadVersion(
        schedule=schedule,
        workload=last.workload[0],
        version=last.version[0] or None,
        input_hash=history.schedules.get(schedule, {}).get("input_hash"),
    )


def _launch_flags(history: History, tier: TierHistory, model: str | None) -> str | None:
    """Of the tier's own runner. On a server with several models, another's flags would mislead."""
    runners = [runner for runner in history.runners if runner.name in (tier.watch, tier.name)]
    own = [runner for runner in runners if runner.model == model or runner.name == tier.name]
    if not own and len({runner.model for runner in runners}) == 1 and not _loads_on_demand(history, tier):
        own = runners
    return own[-1].command if own else None


def _loads_on_demand(history: History, tier: TierHistory) -> bool:
    """Such a server lists its loaded models, and its only runner so far may be another client's."""
    tree = history.trees[history.trees.has("name", tier.watch or tier.name)]
    return bool(np.isfinite(tree.spare_runners).any())


def _peak_memory(history: History, tier: TierHistory, ran: list[TaskTotal]) -> float | None:
    of_tasks = np.array([each.peak_memory_bytes for each in ran if not each.is_external], dtype=np.float64)
    tree = history.trees[history.trees.has("name", tier.watch or tier.name)]
    return quantile(np.concatenate([of_tasks, tree.held_bytes]), 1)


def _count(totals: Iterable[TaskTotal]) -> int:
    return sum(each.tasks for each in totals)


def _crashed(total: TaskTotal) -> bool:
    """Stored as errors, but they are the failures of the user's agent and not the server's."""
    return total.is_external and total.outcome == "error"


def _failures(ran: list[TaskTotal]) -> list[Failure]:
    alike = defaultdict[tuple[str, str | None], list[TaskTotal]](list)
    for each in sorted(ran, key=lambda each: each.newest_id):
        if each.outcome != "pass":
            alike[each.outcome, each.reason].append(each)
    found = [
        Failure(
            outcome="fail" if all(map(_crashed, same)) else outcome,
            reason=reason or "unknown",
            count=_count(same),
            examples=sorted({each.schedule: each.newest_id for each in same}.values(), reverse=True),
        )
        for (outcome, reason), same in alike.items()
    ]
    return sorted(found, key=lambda failure: (-failure.count, failure.reason))
