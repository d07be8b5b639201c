"""Everything that analysis needs, read in one snapshot. The long-running process never imports this."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import sqlalchemy as sa

from soakd.storage import owner_calls, queries, schema, speed, waits
from soakd.storage.columns import Column, ColumnTable, Exact, Flag, Flags, Label, Number
from soakd.storage.owner_calls import ClientUse, OwnerCalls
from soakd.storage.records import GRADED, Decision, Event, Investigation, Json, Runner

_RECENT_SAMPLES = 10_000  # three and a half days at the default pace
_OLDER_SAMPLES = 30_000
_STRIDES = (11, 31, 101, 307)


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


def _thinning(connection: sa.Connection) -> str:
    """Which samples of a long run to read: all recent ones, and of the rest an even share.

    They are picked by time, so that a tree and its runners keep the same ones. The strides are
    primes, which no usual interval is a multiple of.
    """
    rows = connection.scalar(sa.text("SELECT max(rowid) FROM host_samples")) or 0
    if rows <= 2 * _RECENT_SAMPLES:
        return "TRUE"
    stride = next((stride for stride in _STRIDES if rows / stride <= _OLDER_SAMPLES), _STRIDES[-1])
    recent = f"(SELECT ts FROM host_samples WHERE rowid >= {rows - _RECENT_SAMPLES} ORDER BY rowid LIMIT 1)"
    return f"ts >= {recent} OR CAST(ts AS INTEGER) % {stride} = 0"


def read(connection: sa.Connection, since: float = -math.inf) -> History:
    kept = _thinning(connection)
    return History(
        attempts=Attempts.read(connection, since, speed.IS_SCHEDULED),
        bursts=Attempts.read(connection, since, f"NOT {speed.IS_SCHEDULED}"),
        calls=Calls.read(connection, since),
        traffic=OwnerCalls.read(connection, since, owner_calls.thinning(connection)),
        use=ClientUse.read(connection, since),
        recalls=Recalls.read(connection, since),
        notes=NoteSamples.read(connection, since),
        host=HostSamples.read(connection, since, f"{kept} OR rowid = 1"),
        probes=Probes.read(connection, since),
        trees=Trees.read(connection, since, f"{kept} OR restarts"),
        folders=FolderSamples.read(connection, since, kept),
        runner_samples=RunnerSamples.read(connection, since, kept),
        runners=list(queries.read(connection, Runner)),
        events=sorted(queries.read(connection, Event, schema.events.c.ts >= since), key=lambda e: e.ts),
        decisions=sorted(queries.read(connection, Decision), key=lambda decision: decision.ts),
        investigations=list(queries.read(connection, Investigation, schema.investigations.c.since >= since)),
        tiers=queries.states(connection, "tier/"),
        schedules=queries.states(connection, "schedule/"),
        servers=waits.products(connection),
        simulated=bool(queries.state(connection, queries.SIMULATED_KEY)),
    )
