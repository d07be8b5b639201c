"""What each record does to the metrics. The live endpoint and the backfill share this one fold."""

import math
from collections.abc import Sequence
from types import SimpleNamespace

from soakd.common.note_ages import NOTE_AGES, band_start_s
from soakd.exporters.metrics import catalog
from soakd.exporters.metrics.registry import MetricRegistry, patience_s
from soakd.exporters.metrics.traffic import fold_traffic, fold_waits
from soakd.health.tracker import active
from soakd.storage import records
from soakd.storage.event_kinds import EventKind
from soakd.storage.queries import SIMULATED_KEY
from soakd.storage.records import GRADED, NOTE_QUESTION, OUTCOMES, Record, Task
from soakd.storage.speed import CallSpeed, speed_of
from soakd.storage.traits import ORDINARY, traits_of

VERSION = 1  # raise it when a rule below changes: saved totals are then counted afresh

HOUR_S = 3600
DAY_S = 24 * HOUR_S
# The upper bounds of the recall_curve view.
FACT_AGES = {
    "0-10m": 600,
    "10-60m": HOUR_S,
    "1-6h": 6 * HOUR_S,
    "6-24h": DAY_S,
    "1-3d": 3 * DAY_S,
    "3-7d": 7 * DAY_S,
    "7-14d": 14 * DAY_S,
    "14d+": math.inf,
}
NOTE_AGE_LABELS = dict(
    zip(NOTE_AGES, ("0-1d", "1-3d", "3-7d", "7-14d", "14-30d", "30-90d", "90d+"), strict=True)
)
POSITIONS = {"start": 1 / 3, "middle": 2 / 3, "end": math.inf}
CONDITIONS = ("warm", "cold", "contended", "error")
CACHE_MISS_ARM = "miss"  # the one that the dashboards chart
SPEED_FAMILIES = (catalog.TTFT, catalog.CANARY_TTFT, catalog.CANARY_DECODE, catalog.CANARY_SET_ASIDE)
HERTZ_PER_MHZ = 1e6


def fold(registry: MetricRegistry, record: Record, task: Task | None = None) -> None:
    """`task` is the one that a call, a recall or a turn belongs to."""
    match record:
        case Task():
            _task(registry, record)
        case records.Call():
            _call(registry, record, task)
        case records.Traffic() | records.TrafficHour():
            fold_traffic(registry, record)
        case records.WaitHour():
            fold_waits(registry, record)
        case records.Recall():
            _recall(registry, record, task)
        case records.NoteSample():
            _notes(registry, record)
        case records.ConversationTurn() if task and not task.study:
            registry.read(record, {"context_tokens": catalog.CONTEXT}, task.ts, task.schedule, task.tier)
        case records.Verdict():
            _verdict(registry, record)
        case records.Event():
            _event(registry, record)
        case records.State():
            _state(registry, record)
        case records.WorkloadTraits():
            registry.traits[record.workload] = traits_of(record)
            registry.set(catalog.CONTROL, record.control, record.workload)
        case _:
            _sample(registry, record)


def declare_work(registry: MetricRegistry, schedule: str, workload: str, tier: str) -> None:
    for outcome in OUTCOMES:
        registry.declare(catalog.TASKS, schedule, workload, tier, outcome)
    registry.declare(catalog.DURATION, schedule, workload, tier)
    for condition in CONDITIONS:
        registry.declare(catalog.CALLS, tier, condition)


def declare_latency(registry: MetricRegistry, schedule: str, workload: str, tier: str) -> None:
    registry.declare(catalog.TTFT, schedule, tier)
    traits = registry.traits.get(workload, ORDINARY)
    if traits.control:
        registry.declare(catalog.CANARY_DECODE, schedule, tier)
        for arm in (CACHE_MISS_ARM, traits.cache_hit_arm) if traits.cache_hit_arm else ():
            registry.declare(catalog.CANARY_TTFT, schedule, tier, arm)


def show_incidents(registry: MetricRegistry, still_open: Sequence[records.Incident]) -> None:
    """In place of all that was shown of health."""
    registry.drop(catalog.HEALTH)
    registry.set(catalog.OPEN_INCIDENTS, len(still_open))
    for incident in still_open:
        labels = (str(incident.id), incident.subject, incident.cause or "")
        registry.set(catalog.INCIDENT, incident.since or incident.opened_ts, *labels)
        registry.set(catalog.INCIDENT_TITLE, 1 if incident.title else None, str(incident.id), incident.title)
        registry.set(catalog.INCIDENT_WALL, incident.wall_ts, *labels)
        for key in active(incident):
            registry.set(catalog.INCIDENT_SIGNAL, 1, str(incident.id), *key.split("/", 2))


def _task(registry: MetricRegistry, task: Task) -> None:
    work = (task.schedule, task.workload, task.tier)
    declare_work(registry, *work)
    registry.add(catalog.TASKS, 1, *work, task.outcome)
    registry.add(catalog.COST, task.cost_usd, *work)
    if task.reason and not task.study:  # no label would tell it from the schedules'
        registry.add(catalog.REASONS, 1, task.tier, task.outcome, task.reason)
    if task.escalated_from is not None:
        registry.add(catalog.ESCALATIONS, 1, *work)
    if task.outcome == "skipped":
        return
    registry.add(catalog.DURATION, task.duration_s, *work)
    registry.add(catalog.QUEUE, task.queue_s, task.tier)
    if task.study:
        return  # studies go past a tier's limits on purpose
    generated = task.outcome in GRADED
    streak = 0 if generated else (registry.get(catalog.ERROR_STREAK, task.tier) or 0) + 1
    registry.set(catalog.ERROR_STREAK, streak, task.tier)
    registry.set(catalog.TIER_UP, generated, task.tier)
    if generated:
        registry.set(catalog.LAST_GENERATION, task.ts, task.tier)


def _call(registry: MetricRegistry, call: records.Call, task: Task | None) -> None:
    condition = "cold" if call.cold else "contended" if call.contended else "warm"
    registry.add(catalog.CALLS, 1, call.tier, "error" if call.error else condition)
    registry.add(catalog.TOKENS, call.prompt_tokens, call.tier, "prompt")
    registry.add(catalog.TOKENS, call.cached_tokens, call.tier, "cached")
    registry.add(catalog.TOKENS, call.output_tokens, call.tier, "output")
    if task and (speed := speed_of(task, call)):
        add_speed(registry, speed)


def add_speed(registry: MetricRegistry, call: CallSpeed) -> None:
    """All that goes into `SPEED_FAMILIES`."""
    registry.add(catalog.TTFT, call.ttft_s, call.schedule, call.tier)
    if not registry.traits.get(call.workload, ORDINARY).control:
        return
    series = (call.schedule, call.tier, call.arm or "")
    registry.add(catalog.CANARY_TTFT, call.ttft_s, *series)
    registry.add(catalog.CANARY_DECODE, call.decode_tps, call.schedule, call.tier)
    registry.add(
        catalog.CANARY_SET_ASIDE, call.set_aside_ttft_s, call.tier, "cold" if call.cold else "contended"
    )
    if call.ttft_s is not None:
        registry.read(call, {"ttft_s": catalog.CANARY_LAST_TTFT}, call.ts, *series)


def _recall(registry: MetricRegistry, recall: records.Recall, task: Task | None) -> None:
    if task and task.study:
        return
    store = (recall.schedule or (task.schedule if task else ""), recall.store)
    registry.add(catalog.ASSEMBLY, recall.assemble_s, *store)
    if recall.store_items is not None:
        registry.set(catalog.STORE_ITEMS, recall.store_items, *store)
    if recall.retrieved is not None and (recall.fact_age_s is not None or recall.item):
        age = _age(recall)
        registry.add(catalog.RETRIEVALS, bool(recall.retrieved), *store, age, "found")
        registry.add(catalog.RETRIEVALS, not recall.retrieved, *store, age, "missed")
    if task is None or task.outcome not in GRADED:
        return
    for result, amount in (("right", task.outcome == "pass"), ("wrong", task.outcome != "pass")):
        registry.add(catalog.ANSWERS, amount, task.schedule, task.tier, recall.arm or task.arm or "", result)
        if recall.position is not None:
            position = _bin(POSITIONS, recall.position)
            registry.add(catalog.READINGS_BY_POSITION, amount, task.tier, position, result)


def _age(recall: records.Recall) -> str:
    if recall.fact_age_s is None:
        return "unknown"
    if recall.kind == NOTE_QUESTION:
        return NOTE_AGE_LABELS[band_start_s(recall.fact_age_s)]
    return _bin(FACT_AGES, recall.fact_age_s)


def _notes(registry: MetricRegistry, sample: records.NoteSample) -> None:
    """Rounds are hours apart, so a gauge holds until the next."""
    store = (sample.schedule, sample.store)
    for field, family in catalog.NOTES.items():
        registry.set(family, getattr(sample, field), *store)
    for reason in ("crowded_out", "dropped"):
        registry.set(catalog.NOTES_LOST, getattr(sample, reason), *store, reason)
    for reason in ("deleted", "rewritten"):
        registry.add(catalog.NOTES_EDITED, getattr(sample, reason), *store, reason)
    registry.add(catalog.NOTES_FRESH, sample.fresh_s, *store)


def _bin(bounds: dict[str, float], value: float) -> str:
    return next(name for name, bound in bounds.items() if value < bound or bound == math.inf)


def _sample(registry: MetricRegistry, sample: Record) -> None:
    match sample:
        case records.HostSample():
            _host(registry, sample)
        case records.ProbeSample():
            registry.read(sample, catalog.PROBE, sample.ts)
        case records.ProcessSample():
            registry.read(sample, catalog.PROCESS, sample.ts, sample.name)
            registry.add(catalog.RESTARTS, sample.restarts, sample.name)
        case records.FolderSample():
            registry.read(sample, catalog.FOLDER, sample.ts, sample.name)


def _host(registry: MetricRegistry, sample: records.HostSample) -> None:
    if registry.get(catalog.FIRST_SAMPLE) is None:
        registry.set(catalog.FIRST_SAMPLE, sample.ts)
        registry.declare(catalog.OBSERVED)
    registry.add(catalog.OBSERVED, _covered_s(registry, sample.ts))
    registry.set(catalog.LAST_SAMPLE, sample.ts)
    registry.add(catalog.OOM_KILLS, sample.oom_kills)
    registry.add(catalog.THROTTLES, sample.throttles)
    registry.read(sample, catalog.HOST, sample.ts)
    hertz = sample.cpu_mhz and sample.cpu_mhz * HERTZ_PER_MHZ
    registry.read(SimpleNamespace(hertz=hertz), {"hertz": catalog.CPU_CLOCK}, sample.ts)


def _covered_s(registry: MetricRegistry, ts: float) -> float | None:
    """The time since the sample before, unless it is a gap: far longer than the interval before that."""
    last = registry.get(catalog.LAST_SAMPLE)
    if last is None:
        return None
    usual_s = registry.get(catalog.SAMPLE_INTERVAL)
    registry.set(catalog.SAMPLE_INTERVAL, ts - last)
    return ts - last if ts - last <= patience_s(usual_s or 0) else None


def _verdict(registry: MetricRegistry, verdict: records.Verdict) -> None:
    if verdict.ts != registry.get(catalog.JUDGED_AT):  # a new analysis replaces all of the last
        registry.drop([catalog.VERDICT_STATE, *catalog.VERDICT.values()])
        registry.set(catalog.JUDGED_AT, verdict.ts)
    labels = (verdict.subject, verdict.signal, verdict.series or "")
    if verdict.state in catalog.VERDICT_STATES:
        registry.set(catalog.VERDICT_STATE, catalog.VERDICT_STATES.index(verdict.state), *labels)
    for field, family in catalog.VERDICT.items():
        registry.set(family, getattr(verdict, field), *labels)
    if verdict.signal == "memory" and verdict.wall_earliest_ts is None:
        # Said outright, or a query for the last known value would find a forecast that was withdrawn.
        for field in ("wall_earliest_ts", "wall_latest_ts"):
            registry.kept[catalog.VERDICT[field], labels] = (math.inf,)


def _event(registry: MetricRegistry, event: records.Event) -> None:
    typed_by_a_person = event.kind in (EventKind.NOTE, EventKind.DECISION)
    subject = "soakd" if typed_by_a_person else event.subject
    registry.add(catalog.EVENTS, 1, event.kind, subject)
    registry.set(catalog.LAST_EVENT, event.ts, event.kind, subject)


def _state(registry: MetricRegistry, state: records.State) -> None:
    kind, _, tier = state.key.partition("/")
    if kind in ("tier", "schedule", "gateway"):
        (registry.removed.discard if state.value else registry.removed.add)((kind, tier))
    if state.key == SIMULATED_KEY:
        registry.set(catalog.SIMULATED, bool(state.value))
    elif kind == "tier":
        registry.set(catalog.BUDGET, state.value.get("daily_budget"), tier)
        if not state.value:  # removed from the config: it must not alert for ever
            for family in (catalog.TIER_UP, catalog.ERROR_STREAK, catalog.LAST_GENERATION):
                registry.set(family, None, tier)
