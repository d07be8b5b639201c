"""Everything that analysis needs, read in one snapshot. The long-running process never imports this."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import sqlalchemy as sa

from soakd.storage import owner_calls, queries, sampled_days, schema, speed, waits
from soakd.storage.columns import Column, ColumnTable, Exact, Flag, Flags, Label, Number
from soakd.storage.owner_calls import ClientUse, OwnerCalls
from soakd.storage.records import GRADED, Decision, Event, Investigation, Json, Runner
from soakd.storage.sampled_days import SampledDays
from soakd.storage.scope import Scope, read_scope

_RECENT_SAMPLES = 10_000  # three and a half days at the default pace
_SAMPLES_OF_A_MONTH, _SAMPLES_OF_OLD_DAYS = 30_000, 4000
_FURTHER_STRIDES = (1, 7, 13, 29, 61, 127, 251)  # primes, as the first one is
# A schedule with no more than this is read whole, since a share of its days would be too little to judge.
_FEW_TASKS, _FEW_RECALLS = 1500, 5000


class Attempts(ColumnTable):
    """Tasks outside studies, each with its first call: later ones depend on what the model answered."""

    source = f"""(SELECT * FROM tasks WHERE study IS NULL) t
        LEFT JOIN calls c ON c.rowid =
            (SELECT min(c.rowid) FROM calls c WHERE c.task_id = t.id AND {speed.IS_FIRST_CALL})
        LEFT JOIN conversation_turns v ON v.task_id = t.id
        LEFT JOIN workload_traits w ON w.workload = t.workload"""

    ts = Exact("t.ts")
    id = Exact()
    schedule = Label()
    workload = Label("t.workload")
    version = Label("workload_version")
    arm = Label()
    item = Label()
    tier = Label("t.tier")
    outcome = Label()
    reason = Label()
    duration_s = Number()
    cost_usd = Number("t.cost_usd")
    cost_basis = Label()
    energy_joules = Number()
    peak_memory_bytes = Number()
    escalating = Flag("route = 'escalate' OR escalated_from IS NOT NULL")
    escalated_from = Exact()
    scheduled = Flag(speed.IS_SCHEDULED)
    turn_kind = Label("v.kind")
    cold = Flag()
    contended = Flag()
    idle_s = Number()
    ttft_s = Number()
    total_s = Number()
    sent_tokens = Number()
    prompt_tokens = Number("coalesce(prompt_tokens, v.context_tokens)")
    cached_tokens = Number()
    output_tokens = Number()
    decode_tps = Number()
    buffered = Flag()
    server_prefill_s = Number()
    server_decode_s = Number()
    server_cpu_s = Number()
    server_cpu_wait_s = Number()
    server_major_faults = Number()
    server_throttled_s = Number()
    neighbour = Label()
    cpu_mhz = Number()
    temperature_celsius = Number()

    # What counts toward speed. A figure that does not is NaN.
    timed = Flag(speed.TIMED)
    timed_out = Flag(speed.TIMED_OUT)
    timed_ttft_s = Number(speed.TTFT_S)
    ttft_censored = Flag(speed.TTFT_CENSORED)
    timed_decode_tps = Number(speed.DECODE_TPS)

    # The workload's traits.
    control = Flag("w.control")
    cache_hit = Flag("w.cache_hit_arm = t.arm")
    growing_prompts = Flag("w.growing_prompts")
    external = Flag("w.external")
    conversation = Flag("w.conversation")
    retrieval = Flag("w.retrieval")

    @property
    def graded(self) -> Flags:
        return self.has("outcome", *GRADED)

    @property
    def passed(self) -> Flags:
        return self.has("outcome", "pass")


class Calls(ColumnTable):
    source = "calls"

    tier = Label()
    model = Label("coalesce(served_model, model)")
    asked_model = Label("model")
    served_model = Label()
    keep_alive_s = Number()
    total_s = Number()
    server_version = Label()
    digest = Label("substr(replace(digest, 'sha256:', ''), 1, 12)")
    cold = Flag()
    load_s = Number()
    ttft_s = Number()
    gpu_ratio = Number()
    context_tokens = Number()
    in_study = Flag("task_id IN (SELECT id FROM tasks WHERE study IS NOT NULL)")


class Recalls(ColumnTable):
    source = "(recalls r LEFT JOIN tasks t ON t.id = r.task_id)"

    ts = Exact("CASE WHEN t.study IS NULL THEN coalesce(r.ts, t.ts) END")
    task_id = Exact()
    schedule = Label("coalesce(r.schedule, t.schedule, r.store)")
    arm = Label("coalesce(r.arm, t.arm)")
    tier = Label()
    outcome = Label()
    store = Label()
    store_owner = Label()
    kind = Label()
    item = Label("r.item")
    fact_age_s = Number()
    store_items = Number()
    position = Number()
    retrieved = Number()
    assemble_s = Number()
    error = Label()


class NoteSamples(ColumnTable):
    source = "note_samples"

    schedule = Label()
    store = Label()
    notes = Number()
    old_notes = Number()
    found_ratio = Number()
    found_once = Number()
    crowded_out = Number()
    dropped = Number()
    deleted = Number()
    rewritten = Number()
    fresh_s = Number()
    waiting_s = Number()
    search_s = Number()
    limit_s = Number()


class HostSamples(ColumnTable):
    source = "host_samples"

    available_bytes = Number("mem_available_bytes")
    swap_used_bytes = Number()
    swap_bytes_per_s = Number("swap_in_bytes_per_s + swap_out_bytes_per_s")
    stall_ratio = Number("memory_stall_ratio")
    gpu_bytes = Number("gpu_used_bytes + coalesce(gpu_shared_bytes, 0)")
    gpu_used_bytes = Number()
    gpu_total_bytes = Number()
    disk_free_bytes = Number()
    total_bytes = Number("mem_total_bytes")
    swap_total_bytes = Number()
    zram_size_bytes = Number()
    zram_stored_bytes = Number()
    zram_ram_bytes = Number()

    @classmethod
    def declared(cls) -> dict[str, Column]:
        """With every other stored column too, for a signal to read as `rows.column(name)`."""
        return {each.name: Number(each.name) for each in schema.host_samples.columns} | super().declared()


class Probes(ColumnTable):
    source = "probe_samples"

    cpu_s = Number()
    memory_s = Number()


class Trees(ColumnTable):
    source = "process_samples"

    name = Label()
    held_bytes = Number("CASE WHEN processes IS NOT 0 THEN anon_bytes + coalesce(swap_bytes, 0) END")
    restarts = Number("CASE WHEN processes = 0 THEN 1 ELSE restarts END")
    spare_runners = Number("runners - loaded_models")
    doubled_model = Label()
    claimed_vram_bytes = Number("server_vram_bytes")
    processes = Number()
    threads = Number()
    descriptors = Number()
    nearest_descriptors = Number()
    descriptor_limit = Number()
    cgroup_bytes = Number()
    cgroup_limit_bytes = Number()
    cgroup_tasks = Number()
    cgroup_task_limit = Number()


class FolderSamples(ColumnTable):
    source = "folder_samples"
    name = Label()
    files = Number()
    size_bytes = Number()
    scan_s = Number()
    disk_free_bytes = Number()


class RunnerSamples(ColumnTable):
    source = "runner_samples"

    runner_id = Exact()
    held_bytes = Number("anon_bytes + coalesce(swap_bytes, 0)")


@dataclass(frozen=True, kw_only=True)
class History:
    attempts: Attempts  # the scheduled ones
    bursts: Attempts  # those that investigations added
    calls: Calls
    traffic: OwnerCalls
    use: ClientUse
    recalls: Recalls
    notes: NoteSamples
    host: HostSamples
    probes: Probes
    trees: Trees
    folders: FolderSamples
    runner_samples: RunnerSamples
    runners: list[Runner]
    events: list[Event]
    decisions: list[Decision]
    investigations: list[Investigation]
    tiers: dict[str, Json]
    schedules: dict[str, Json]
    servers: dict[str, str]  # the product behind each gateway
    simulated: bool
    days: SampledDays = field(default_factory=SampledDays)  # of tasks, recalls, probes and the owner's calls

    @cached_property
    def span(self) -> tuple[float, float] | None:
        """The times of the first and last measurement."""
        tables = (self.attempts, self.bursts, self.traffic, self.recalls, self.host, self.probes, self.trees)
        times = [float(ts) for table in tables for ts in (*table[:1].ts, *table[-1:].ts)]
        return (min(times), max(times)) if times else None

    @property
    def end(self) -> float:
        return self.span[1] if self.span else 0.0

    def until(self, end: float) -> "History":
        """As it stood at an earlier time."""
        tables = {
            name: t.between(-math.inf, end) for name, t in vars(self).items() if isinstance(t, ColumnTable)
        }
        return replace(
            self,
            events=[event for event in self.events if event.ts < end],
            decisions=[decision for decision in self.decisions if decision.ts < end],
            investigations=[
                each if (each.ended_ts or end) < end else replace(each, ended_ts=None, answer=None)
                for each in self.investigations
                if each.started_ts < end
            ],
            **tables,  # type: ignore[arg-type]
        )


def further_thinning(samples: float, most: int) -> str:
    """Of so many samples, those in the thinned index that leave about `most` or fewer."""
    thinned = samples / schema.ONE_IN_THINNED
    stride = next((stride for stride in _FURTHER_STRIDES if thinned / stride <= most), _FURTHER_STRIDES[-1])
    return f"CAST(ts AS INTEGER) % {stride} = 0"


class _SampleThinning:
    """All recent samples, and an even share of the rest: growth is measured across all days."""

    def __init__(self, connection: sa.Connection, days: SampledDays) -> None:
        rows = connection.scalar(sa.text("SELECT max(rowid) FROM host_samples")) or 0
        self.is_needed = rows > 2 * _RECENT_SAMPLES
        first = f"SELECT ts FROM host_samples WHERE rowid >= {rows - _RECENT_SAMPLES} ORDER BY rowid LIMIT 1"
        self._recent = repr(connection.scalar(sa.text(first)))
        further = further_thinning(
            rows * (days.read / days.stored if days.stored else 1), _SAMPLES_OF_A_MONTH
        )
        if not days.is_whole:
            further = (
                f"iif(ts >= {days.whole_from!r}, {further}, {further_thinning(rows, _SAMPLES_OF_OLD_DAYS)})"
            )
        self._older = f"{schema.IS_IN_THINNED} AND {further}"

    def parts(self, table: str, also: str | None = None) -> list[str]:
        if not self.is_needed:
            return []
        # A clock that was set back leaves recent rows before the last of the older ones.
        thinned = f"FROM {table} WHERE {schema.IS_IN_THINNED} AND ts"
        last_older = f"SELECT rowid {thinned} < {self._recent} ORDER BY ts DESC LIMIT 1"
        first_row = f"""SELECT min(rowid) FROM (SELECT rowid {thinned} >= {self._recent}
            UNION ALL SELECT coalesce(({last_older}), 0))"""
        return [
            f"ts < {self._recent} AND {self._older}",
            f"rowid >= ({first_row}) AND ts >= {self._recent}",
            *([f"ts < {self._recent} AND {also} AND NOT ({self._older})"] if also else []),
        ]

    def of_a_small_table(self) -> list[str]:
        return [f"ts >= {self._recent} OR {schema.IS_IN_THINNED}"] * self.is_needed


def _quoted(name: str) -> str:
    return "'{}'".format(name.replace("'", "''"))


def _parts_of_tasks(connection: sa.Connection, days: SampledDays, scope: Scope) -> list[str]:
    return days.conditions("t.ts") + [
        f"t.schedule = {_quoted(schedule)} AND t.tier = {_quoted(tier)} AND {schema.IS_OF_A_LANE} "
        f"AND NOT {days.condition('t.ts')}"
        for schedule, tier in dict.fromkeys(sampled_days.lanes_of(scope))
        if not days.is_whole and not sampled_days.lane_has_more_than(connection, schedule, tier, _FEW_TASKS)
    ]


def _parts_of_recalls(connection: sa.Connection, days: SampledDays, scope: Scope) -> list[str]:
    if days.is_whole:
        return []
    more = f"SELECT 1 FROM recalls WHERE schedule = ? LIMIT 1 OFFSET {_FEW_RECALLS}"
    few = [name for name in scope.schedules if not connection.exec_driver_sql(more, (name,)).scalar()]
    return [
        *days.conditions("r.ts"),
        f"r.ts IS NULL AND {days.condition('t.ts')}",
        *(f"r.schedule = {_quoted(name)} AND NOT {days.condition('r.ts')}" for name in few),
    ]


def read(connection: sa.Connection, since: float = -math.inf, *, every_day: bool = False) -> History:
    """Of a long run it reads a sample of the days, unless it is asked for `every_day`."""
    scope = read_scope(connection)
    days = sampled_days.every_day(since) if every_day else sampled_days.choose(connection, since, scope)
    samples, of_tasks = _SampleThinning(connection, days), _parts_of_tasks(connection, days, scope)
    of_calls = [f"task_id IN (SELECT id FROM tasks t WHERE {part})" for part in of_tasks if not days.is_whole]
    tasks, use = Attempts.read(connection, since, *of_tasks), ClientUse.read(connection, since)
    return History(
        attempts=tasks[tasks.scheduled],
        bursts=tasks[~tasks.scheduled],
        calls=Calls.read(connection, since, *of_calls),
        traffic=OwnerCalls.read(connection, since, owner_calls.thinning(connection, days, use)),
        use=use,
        recalls=Recalls.read(connection, since, *_parts_of_recalls(connection, days, scope)),
        notes=NoteSamples.read(connection, since),
        host=HostSamples.read(connection, since, *samples.parts("host_samples", "rowid = 1")),
        probes=Probes.read(connection, since, *days.conditions("ts")),
        trees=Trees.read(connection, since, *samples.parts("process_samples", "restarts > 0")),
        folders=FolderSamples.read(connection, since, *samples.of_a_small_table()),
        runner_samples=RunnerSamples.read(connection, since, *samples.parts("runner_samples")),
        runners=list(queries.read(connection, Runner)),
        events=sorted(queries.read(connection, Event, schema.events.c.ts >= since), key=lambda e: e.ts),
        decisions=sorted(queries.read(connection, Decision), key=lambda decision: decision.ts),
        investigations=list(queries.read(connection, Investigation, schema.investigations.c.since >= since)),
        tiers=scope.tiers,
        schedules=scope.schedules,
        servers=waits.products(connection),
        simulated=bool(queries.state(connection, queries.SIMULATED_KEY)),
        days=days,
    )
