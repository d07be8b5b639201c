"""Which rows may be compared with which."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.arrays import strata
from soakd.storage.columns import Floats, Indices
from soakd.storage.event_kinds import NEW_SERIES, EventKind
from soakd.storage.history import Attempts, History

HOST = "host"  # the machine, as a subject
_SIZE_STEP = 1.15  # prompts within this factor of each other count as one size


@dataclass(frozen=True, slots=True)
class TierHistory:
    name: str
    attempts: Attempts  # without those that soakd skipped
    local: bool
    watch: str | None
    api: str | None  # only to be shown


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    """One arm of one schedule on one tier, since its baseline began."""

    schedule: str
    arm: str
    rows: Attempts
    # The workload's traits, which `rows` cannot give while it is empty after a rebaseline.
    is_control: bool
    is_cache_hit: bool
    has_growing_prompts: bool
    is_external: bool
    is_conversation: bool
    is_retrieval: bool

    @property
    def name(self) -> str:
        return series_name(self.schedule, self.arm)


def series_name(schedule: str, arm: str | None) -> str:
    return f"{schedule}/{arm}" if arm else schedule


def control_series(history: History) -> set[str]:
    """The names of the controls' series, less those that hit the cache."""
    rows = history.attempts[history.attempts.control & ~history.attempts.cache_hit]
    return {series_name(schedule, arm) for schedule, own in rows.by("schedule") for arm, _ in own.by("arm")}


def tiers(history: History) -> list[TierHistory]:
    attempts = history.attempts[~history.attempts.has("outcome", "skipped")]
    names = dict.fromkeys([*(name for name, _ in history.attempts.by("tier")), *history.tiers])
    found = []
    for name in names:
        state = history.tiers.get(name, {})
        rows = attempts[attempts.has("tier", name)]
        found.append(TierHistory(name, rows, state.get("local", True), state.get("watch"), state.get("api")))
    return found


def baseline_start(history: History, *subjects: str) -> float:
    """Only the owner's decision moves a baseline. An upgrade or a reboot never does."""
    times = [d.ts for d in history.decisions if d.rebaseline and d.subject in subjects]
    return max(times, default=-math.inf)


def workload_start(history: History, schedule: str) -> float:
    """Other tasks, or a store that started afresh, are another measurement."""
    changes = [e.ts for e in history.events if e.kind in NEW_SERIES and e.subject == schedule]
    return max(changes, default=-math.inf)


def graded_alike(history: History, rows: Attempts) -> Attempts:
    """Those that today's grader of their schedule graded."""
    for event in history.events:
        if event.kind == EventKind.GRADER_CHANGED:
            rows = rows[~rows.has("schedule", event.subject or "") | (rows.ts >= event.ts)]
    return rows


def current_version(rows: Attempts) -> Attempts:
    workload, version = rows.packed("workload"), rows.packed("version")
    return rows[(workload == workload[-1]) & (version == version[-1])]


def series_of(history: History, tier: TierHistory) -> Iterator[Series]:
    for schedule, every in tier.attempts.by("schedule"):
        start = max(baseline_start(history, tier.name, schedule), workload_start(history, schedule))
        for arm, rows in current_version(every).by("arm"):
            first = rows[:1]
            yield Series(
                schedule=schedule,
                arm=arm,
                rows=rows.between(start),
                is_control=bool(first.control[0]),
                is_cache_hit=bool(first.cache_hit[0]),
                has_growing_prompts=bool(first.growing_prompts[0]),
                is_external=bool(first.external[0]),
                is_conversation=bool(first.conversation[0]),
                is_retrieval=bool(first.retrieval[0]),
            )


def size_class(rows: Attempts, step: float = _SIZE_STEP) -> Floats:
    return np.log(np.maximum(rows.prompt_tokens, 1)) // math.log(step)


def same_work(rows: Attempts) -> Indices:
    """Calls do the same work if they are the same item, with as much of it cached."""
    size = np.where(rows.has("item", ""), size_class(rows), 0)
    cached_quarters = np.nan_to_num(np.round(4 * rows.cached_tokens / np.maximum(rows.prompt_tokens, 1)))
    return strata(rows.packed("item"), size, cached_quarters)


def seen_before(rows: Attempts) -> Attempts:
    """Where the server does not say what it cached, only an item's first run is sure to be a miss."""
    first = np.zeros(len(rows), dtype=np.bool_)
    first[np.unique(rows.packed("item"), return_index=True)[1]] = True
    return rows[~(first & np.isnan(rows.cached_tokens) & ~rows.has("item", "") & ~rows.timed_out)]
