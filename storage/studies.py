"""The tasks of one run of a study, each with the figures that it measured."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

import sqlalchemy as sa

from soakd.storage import queries, schema
from soakd.storage.records import GRADED, Call, Recall, Task
from soakd.storage.speed import speed_of

RUN_KEY, REPETITION_KEY = "run", "trial"  # in a study task's detail, as released
CACHE_HIT_KEY = "cache_hit"  # likewise, of a task that repeats the previous prompt
DISTURBANCE_KEY = "disturbance"  # a label, of a task whose timings are left out: cold or contended
_ROUNDING_S = 0.001
_TIMINGS = ("duration_s", "ttft_s", "decode_tps", "queue_delay_s", "generating_at_once")


@dataclass(frozen=True, kw_only=True)
class Observation:
    task_id: int
    tier: str
    arm: str
    repetition: int  # the same number is the same items, in every arm
    item: str
    outcome: str
    reason: str | None
    figures: dict[str, float]  # one that is unknown is left out
    labels: dict[str, str]


def gave_way(rows: list[Observation]) -> bool:
    """Whether a call of the owner's cut the last of them off, which says nothing against the tier."""
    return bool(rows) and rows[-1].reason == "gave_way"


def observations(
    connection: sa.Connection, study: str, run: str, after_task: int = 0, *, is_strict: bool = False
) -> list[Observation]:
    tasks = schema.TABLES[Task].c
    ours = sa.and_(tasks.id > after_task, tasks.study == study, tasks.detail[RUN_KEY].as_string() == run)
    return [row for _, row in _observe_tasks(connection, ours, is_strict=is_strict)]


def scheduled_observations(
    connection: sa.Connection, tier: str, schedules: list[str], span: tuple[float, float]
) -> list[tuple[Task, Observation]]:
    tasks = schema.tasks.c
    which = sa.and_(
        tasks.tier == tier, tasks.study.is_(None), tasks.schedule.in_(schedules), tasks.ts.between(*span)
    )
    return _observe_tasks(connection, which, is_strict=True)


def memory_held(
    connection: sa.Connection, tree: str | None, span: tuple[float, float]
) -> list[tuple[float, float]]:
    """By time, mapped files included."""
    query = """SELECT ts, anon_bytes + coalesce(swap_bytes, 0) + coalesce(file_bytes, 0)
        FROM process_samples WHERE name = ? AND ts BETWEEN ? AND ? AND anon_bytes > 0 ORDER BY ts"""
    return [(ts, held) for ts, held in connection.exec_driver_sql(query, (tree, *span))]


def _observe_tasks(
    connection: sa.Connection, which: sa.ColumnElement[bool], *, is_strict: bool
) -> list[tuple[Task, Observation]]:
    """With `is_strict`, a timing is kept only if its call counts toward speed, as a schedule's would."""
    ids = sa.select(schema.TABLES[Task].c.id).where(which)
    calls = defaultdict[int, list[Call]](list)
    for call in queries.read(connection, Call, schema.TABLES[Call].c.task_id.in_(ids)):
        calls[call.task_id].append(call)
    recalls = queries.read(connection, Recall, schema.TABLES[Recall].c.task_id.in_(ids))
    recall_of = {recall.task_id: recall for recall in recalls}
    return [
        (task, _observe(task, calls[task.id], recall_of.get(task.id), is_strict))
        for task in queries.read(connection, Task, which)
    ]


def _observe(task: Task, calls: list[Call], recall: Recall | None, is_strict: bool) -> Observation:
    detail = dict(task.detail or {})
    repetition, _ = detail.pop(REPETITION_KEY, 0), detail.pop(RUN_KEY, None)
    detail["cost_basis"] = task.cost_basis
    figures = _of_task(task, calls) | (_of_calls(calls) if task.outcome in GRADED and calls else {})
    if is_strict and calls:
        figures |= _timings_that_count(task, calls[0])
        detail[DISTURBANCE_KEY] = "cold" if calls[0].cold else "contended" if calls[0].contended else None
    elif _ran_beside_other_work(calls):
        figures |= dict.fromkeys(_TIMINGS)
        detail[DISTURBANCE_KEY] = "contended"
    figures |= _of_recall(recall) if recall else {}
    figures |= {key: value for key, value in detail.items() if isinstance(value, int | float)}
    return Observation(
        task_id=task.id,
        tier=task.tier,
        arm=task.arm or "",
        repetition=repetition,
        item=task.item or "",
        outcome=task.outcome,
        reason=task.reason,
        figures={name: float(value) for name, value in figures.items() if value is not None},
        labels={key: str(value).lower() for key, value in detail.items() if isinstance(value, str | bool)},
    )


def _ran_beside_other_work(calls: list[Call]) -> bool:
    """Calls that a task sends at once contend by design, so there only a busy neighbour tells."""
    spans = sorted((call.ts, call.ts + (call.total_s or 0)) for call in calls)
    is_fanned_out = any(later[0] < earlier[1] - _ROUNDING_S for earlier, later in pairwise(spans))
    return any(call.neighbour if is_fanned_out else call.contended for call in calls)


def _of_task(task: Task, calls: list[Call]) -> dict[str, float | None]:
    graded = task.outcome in GRADED
    timed = (graded or task.reason == "timeout") and not any(call.cold for call in calls)
    return {
        "pass_rate": task.outcome == "pass" if graded else None,
        "reliability": None if task.outcome == "skipped" else graded,
        "duration_s": task.duration_s if timed else None,
        "busy_s": task.duration_s,
        "cost_usd": task.cost_usd,
        "tries": task.tries,
        "peak_memory_bytes": task.peak_memory_bytes,
    }


def _timings_that_count(task: Task, first: Call) -> dict[str, float | None]:
    speed = speed_of(replace(task, study=None, investigation=None), first)
    ttft_s, decode_tps = (speed.ttft_s, speed.decode_tps) if speed else (None, None)
    return {
        "ttft_s": ttft_s,
        "decode_tps": decode_tps,
        "duration_s": None if ttft_s is None else task.duration_s,
    }


def _total(calls: list[Call], column: str) -> float | None:
    values = [getattr(call, column) for call in calls]
    return None if None in values else sum(values)


def _of_calls(calls: list[Call]) -> dict[str, float | None]:
    first, longest = calls[0], max(calls, key=lambda call: call.output_tokens or 0)
    prompt, cached = _total(calls, "prompt_tokens"), _total(calls, "cached_tokens")
    return {
        "calls": len(calls),
        "ttft_s": None if first.cold else first.ttft_s,
        "decode_tps": longest.decode_tps,
        "context_tokens": first.prompt_tokens,
        "window_tokens": first.context_tokens,
        "prompt_tokens": prompt,
        "output_tokens": _total(calls, "output_tokens"),
        "cached_ratio": cached / prompt if prompt and cached is not None else None,
    } | _of_branches(calls)


def _of_branches(calls: list[Call]) -> dict[str, float | None]:
    """How long a call waited for its first token since the task began, and how many generated at once."""
    spans = sorted((c.ts + c.ttft_s, c.ts + c.total_s) for c in calls if c.ttft_s is not None and c.total_s)
    if len(spans) < 2:
        return {}
    covered = reached = 0.0
    for start, end in spans:
        covered, reached = covered + max(0, end - max(start, reached)), max(reached, end)
    began = min(call.ts for call in calls)
    return {
        "queue_delay_s": fmean(start for start, _ in spans) - began,
        "generating_at_once": sum(end - start for start, end in spans) / covered if covered > 0 else None,
    }


def _of_recall(recall: Recall) -> dict[str, float | None]:
    items, seconds = recall.store_items, recall.assemble_s
    return {
        "retrieved_ratio": recall.retrieved,
        "assemble_s": seconds,
        "store_items": items,
        "assemble_per_item_s": seconds / items if seconds and items else None,
    }
