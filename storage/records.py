"""One dataclass for each kind of row. `ts` is Unix seconds, units end names, and None is unknown."""

from dataclasses import dataclass
from typing import Any, Literal

Outcome = Literal["pass", "fail", "abstain", "error", "skipped"]
OUTCOMES: tuple[Outcome, ...] = ("pass", "fail", "abstain", "error", "skipped")
GRADED: tuple[Outcome, ...] = ("pass", "fail", "abstain")
Answer = Literal["worse", "no_change", "better", "cannot_tell", "baseline"]
RestartReason = Literal["wall", "uptime", "hang", "garbage"]

Json = dict[str, Any]


@dataclass(slots=True, kw_only=True)
class Task:
    """One attempt at one item on one tier."""

    id: int
    ts: float  # when its first turn began
    schedule: str
    workload: str
    workload_version: int | None = None
    arm: str | None = None
    item: str | None = None  # the same name is the same problem, on any tier
    level: int | None = None
    tier: str
    outcome: Outcome
    reason: str | None = None
    duration_s: float | None = None  # its own turns, without the waits between them
    queue_s: float | None = None
    cost_usd: float | None = None
    cost_basis: str | None = None  # tokens, estimated_tokens, measured_energy or estimated_watts
    energy_joules: float | None = None  # CPU packages (RAPL), not wall power
    peak_memory_bytes: int | None = None  # anonymous plus swapped, of the server or the command
    tries: int | None = None
    route: str | None = None  # each or escalate
    escalated_from: int | None = None  # the task that did not pass before this one
    study: str | None = None  # set on study tasks, which stay out of drift
    detail: Json | None = None  # figures particular to the workload
    investigation: int | None = None  # set on the tasks of a burst, which stay out of the long series


@dataclass(slots=True, kw_only=True)
class Call:
    """One request to a model. A retry is a call of its own."""

    task_id: int
    number: int | None = None  # from 1 within its task
    ts: float
    tier: str
    model: str | None = None  # as asked for
    served_model: str | None = None
    digest: str | None = None
    server_version: str | None = None
    gpu_ratio: float | None = None
    context_tokens: int | None = None  # the window that the model was loaded with
    cold: bool | None = None  # a model load was seen
    contended: bool | None = None  # it overlapped other work
    error: str | None = None  # a reason of the `error` outcome; None if the generation finished
    finish_reason: str | None = None
    idle_s: float | None = None  # since soakd's previous turn on that machine
    connect_s: float | None = None
    load_s: float | None = None
    ttft_s: float | None = None
    first_answer_s: float | None = None
    total_s: float | None = None  # for a timeout, how long soakd waited
    sent_tokens: int | None = None  # soakd's own low estimate of the prompt
    prompt_tokens: int | None = None  # cached ones included
    cached_tokens: int | None = None
    output_tokens: int | None = None  # reasoning included
    reasoning_tokens: int | None = None
    prefill_tps: float | None = None
    decode_tps: float | None = None
    server_prefill_s: float | None = None
    server_decode_s: float | None = None
    cpu_mhz: float | None = None  # the median while the call ran
    temperature_celsius: float | None = None  # the highest while the call ran
    cost_usd: float | None = None
    keep_alive_s: float | None = None  # how long the server said it would then keep the model loaded
    buffered: bool | None = None  # the reply was held back on its way, going by the server's own timings
    # Of the server's process tree while the call ran.
    server_cpu_s: float | None = None
    server_cpu_wait_s: float | None = None  # ready to run, with no CPU free
    server_major_faults: int | None = None
    server_throttled_s: float | None = None  # by its cgroup's CPU limit
    neighbour: str | None = None  # the busiest other program, if the server had to wait for a CPU
    cache_written_tokens: int | None = None  # among the prompt's; a hosted API bills more for them


# Among the values of `Traffic.error`.
CANCELLED = "cancelled"  # by its client, which is no failure
ABANDONED = "abandoned"  # by its client, once it was overdue
OVERFLOW = "context_overflow"  # the server refused a prompt that is longer than its window
MODELS_MISTAKES = ("repeat_limit", "bad_tool_call")  # a server reports them as errors, but it did generate
USUAL_TAG = ":latest"  # Ollama takes a model's name with or without it


def plain_model(name: str) -> str:
    return name.removesuffix(USUAL_TAG)


@dataclass(slots=True, kw_only=True)
class Traffic:
    """One of the owner's own model calls, as a gateway saw it. It holds no text and no key."""

    ts: float  # when the request arrived
    gateway: str
    client: str | None = None  # the product in its User-Agent, without a version
    model: str | None = None  # as asked for, less any ":latest"
    served_model: str | None = None
    tier: str | None = None  # one on the same server and model, whose canary is the control
    route: str | None = None  # the name of a `Route` of the gateway
    streamed: bool | None = None
    status: int | None = None  # the server's HTTP status; None if it sent none
    error: str | None = None  # as in `Call`, or `cancelled` or `abandoned`; None if it finished
    finish_reason: str | None = None
    tool_calls: int | None = None
    cold: bool | None = None  # a model load was seen
    contended: bool | None = None  # it overlapped another call to that server
    truncated: bool | None = None  # the server dropped part of the prompt without saying so
    context_tokens: int | None = None  # the model's window
    load_s: float | None = None
    ttft_s: float | None = None  # None unless streamed
    total_s: float | None = None
    sent_tokens: int | None = None  # a low estimate of the prompt, from its length
    prompt_tokens: int | None = None  # cached ones included
    cached_tokens: int | None = None  # as the server says
    repeated_tokens: int | None = None  # an estimate of those that the model's last prompt began with too
    output_tokens: int | None = None  # reasoning included
    reasoning_tokens: int | None = None
    decode_tps: float | None = None
    server_prefill_s: float | None = None
    server_decode_s: float | None = None
    cost_usd: float | None = None
    cache_written_tokens: int | None = None  # among the prompt's; a hosted API bills more for them
    id: int | None = None
    conversation: int | None = None  # this and the next are the microsecond in which they began
    turn: int | None = None  # None for a side call
    step: int | None = None  # its number in its turn
    kind: str | None = None  # turn (it answers a message), tool (it follows a tool's result) or side
    unread: str | None = None  # why its request was not understood: not_json, too_large or incomplete
    flaw: str | None = None  # of its reply: such as tool_as_text, bad_arguments or empty
    repeats: int | None = None  # times in a row that its turn has had the same tool, arguments and result
    resent: int | None = None  # times in a row that its client had sent this very request before
    system_chars: int | None = None
    tools_chars: int | None = None
    history_chars: int | None = None
    idle_s: float | None = None  # since its model's last call ended
    read_tokens: int | None = None  # of its prompt, that were in no cache
    new_tokens: int | None = None  # of those, that its agent had never sent
    gpu_ratio: float | None = None  # of its model, as Ollama listed it afterwards
    waited_s: float | None = None  # its share of its turn's wait, with the gap before it
    waits: Json | None = None  # by cause, as the view `waits` spells out: [seconds, detail, position, usd]
    estimated: bool | None = None  # that split rests on speeds seen earlier, for want of the server's figures


@dataclass(slots=True, kw_only=True)
class WaitHour:
    """The seconds of one cause in one hour. With no cause, it is the whole wait."""

    ts: float  # when the hour began
    gateway: str
    client: str | None = None
    model: str | None = None
    cause: str | None = None
    detail: str | None = None
    seconds: float
    calls: int
    turns: int | None = None  # that began
    position: float | None = None  # a mean
    usd: float | None = None
    output_tokens: int | None = None
    estimated_s: float | None = None


@dataclass(slots=True, kw_only=True)
class TrafficHour:
    """The totals of like calls in one hour, whose own rows have left `traffic`."""

    ts: float  # of the first of them
    gateway: str
    client: str | None = None
    model: str | None = None
    status: int | None = None
    error: str | None = None
    calls: int
    truncated: int | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


@dataclass(slots=True, kw_only=True)
class Passage:
    """A piece of a task's trace, in the order written. Stored apart from numbers, and pruned."""

    task_id: int
    call: int | None  # `Call.number`, or None for the task as a whole
    # Sent: tools, system, user, assistant, tool. Received: reasoning, reply, error. Graded: expected, grade.
    role: str
    text: str


@dataclass(slots=True, kw_only=True)
class Recall:
    """One question put to a memory store."""

    ts: float | None = None
    task_id: int | None = None  # None for a probe of retrieval alone
    schedule: str | None = None
    arm: str | None = None  # probe, reader, or control (the right fact was handed over)
    store: str
    store_owner: str | None = None  # soakd or user
    kind: str | None = None  # plain, paraphrase, updated, order, two_facts, absent, own or note
    fact_age_s: float | None = None  # None for a fact that soakd never told
    store_items: int | None = None
    position: float | None = None  # in the prompt: 0 is the first memory, 1 the last
    retrieved: bool | None = None  # None for absent facts, controls, opaque stores and errors
    assemble_s: float | None = None
    error: str | None = None  # store_timeout or store_error
    item: str | None = None  # the name of a question of the user's own, or of one about a note
    lost: str | None = None  # why one about a note, once found, was missed: crowded_out or dropped


NOTE_QUESTION = "note"  # a `Recall.kind`. Its `store_items` counts the folder's notes
UNSEARCHED = ("no_notes", "too_many_notes", "search_writes")  # as a `Recall.error`, no fault of the store's


@dataclass(slots=True, kw_only=True)
class NoteSample:
    """The agent's folder of notes, and the questions about it, after one round. It holds no text."""

    ts: float
    schedule: str
    store: str
    notes: int | None = None
    old_notes: int | None = None  # over 90 days old
    size_bytes: int | None = None
    skipped: int | None = None  # files that could not be read as notes
    questions: int | None = None
    found_ratio: float | None = None  # of those asked so far, when each was last asked
    found_once: int | None = None  # the next two are those of them that are lost now
    crowded_out: int | None = None  # a search for the passage's own words still finds it
    dropped: int | None = None  # not even that does
    deleted: int | None = None  # questions that the owner's edits have ended since the round before
    rewritten: int | None = None
    fresh_s: float | None = None  # a new note was found, at most this long after it was written
    waiting_s: float | None = None  # a new note has not been found for this long; 0 if none waits
    search_s: float | None = None  # the round's median
    limit_s: float | None = None  # the schedule's `timeout`


@dataclass(slots=True, kw_only=True)
class ConversationTurn:
    """One turn of the `conversation` workload."""

    task_id: int
    conversation: int  # a new one starts when the last can grow no further
    turn: int
    kind: str  # tell, fact or rule
    context_tokens: int | None = None
    compactions: int
    turns_since_compaction: int | None = None
    fact_age_turns: int | None = None


@dataclass(slots=True, kw_only=True)
class HostSample:
    """One reading of the host. Rates, ratios and counts cover the time since the previous sample."""

    ts: float
    mem_total_bytes: int | None = None
    mem_available_bytes: int | None = None
    swap_total_bytes: int | None = None
    swap_used_bytes: int | None = None
    swap_in_bytes_per_s: int | None = None
    swap_out_bytes_per_s: int | None = None
    zram_size_bytes: int | None = None
    zram_stored_bytes: int | None = None
    zram_compressed_bytes: int | None = None
    zram_ram_bytes: int | None = None
    zswap_stored_bytes: int | None = None
    zswap_ram_bytes: int | None = None
    memory_stall_ratio: float | None = None  # some task waited for memory
    memory_full_stall_ratio: float | None = None  # all did
    cpu_stall_ratio: float | None = None
    io_stall_ratio: float | None = None
    oom_kills: int | None = None
    cpu_ratio: float | None = None
    cpu_mhz: float | None = None
    temperature_celsius: float | None = None
    throttles: int | None = None
    power_watts: float | None = None
    gpu_used_bytes: int | None = None
    gpu_total_bytes: int | None = None
    gpu_shared_bytes: int | None = None  # AMD's GTT: system memory that no process is charged for
    disk_free_bytes: int | None = None  # where the database is
    database_bytes: int | None = None
    wal_bytes: int | None = None
    busy_ratio: float | None = None  # the share of the last hour that soakd's tasks took
    gpu_temperature_celsius: float | None = None  # the hottest
    hot_gpus: int | None = None  # at their temperature limit, or slowed by heat


@dataclass(slots=True, kw_only=True)
class ProbeSample:
    """The time that a fixed piece of work took: the control for the host."""

    ts: float
    cpu_s: float
    memory_s: float


@dataclass(slots=True, kw_only=True)
class ProcessSample:
    """One reading of a process tree: a watch, an embedded tier's engine (named as the tier), or `soakd`."""

    ts: float
    name: str
    anon_bytes: int | None = None
    swap_bytes: int | None = None
    file_bytes: int | None = None  # mapped files and shared memory
    processes: int | None = None  # 0 when nothing is running
    threads: int | None = None
    descriptors: int | None = None
    restarts: int | None = None  # since the previous sample
    runners: int | None = None  # the server's children that hold a model
    loaded_models: int | None = None  # as the server lists them
    server_vram_bytes: int | None = None  # as the server claims it
    # Of the process, or the cgroup, that is nearest to its limit.
    nearest_descriptors: int | None = None
    descriptor_limit: int | None = None
    cgroup_bytes: int | None = None  # less what the kernel can reclaim
    cgroup_limit_bytes: int | None = None
    cgroup_tasks: int | None = None
    cgroup_task_limit: int | None = None
    doubled_model: str | None = None  # one that the server lists as loaded twice


@dataclass(slots=True, kw_only=True)
class Runner:
    """One lifetime of a process that holds a model; in a tree with none, of its root."""

    id: int
    ts: float  # first seen
    name: str  # the tree's
    identity: str  # boot id, pid and start ticks
    pid: int
    model: str | None = None
    command: str | None = None  # the launch flags, without secrets
    prompt_cache_bytes: int | None = None  # llama-server's cap; -1 is unlimited


@dataclass(slots=True, kw_only=True)
class RunnerSample:
    """The memory of one of the `runners`."""

    ts: float
    runner_id: int
    anon_bytes: int | None = None
    swap_bytes: int | None = None
    file_bytes: int | None = None


@dataclass(slots=True, kw_only=True)
class FolderSample:
    """A watched folder's files, bytes and scan time."""

    ts: float
    name: str
    files: int | None = None
    size_bytes: int | None = None
    scan_s: float | None = None
    disk_free_bytes: int | None = None  # where the folder is


@dataclass(slots=True, kw_only=True)
class Event:
    """Something that happened, such as an upgrade, a restart or a note."""

    ts: float
    kind: str
    subject: str  # a tier, a schedule, a watched name, `host` or `soakd`
    message: str
    detail: Json | None = None  # for a change: {"before": ..., "after": ...}


@dataclass(slots=True, kw_only=True)
class Decision:
    """One `soakd decide`."""

    ts: float
    subject: str
    decision: str
    owner: str | None = None
    retest_ts: float | None = None
    rebaseline: bool = False
    mute_until_ts: float | None = None  # no messages about the subject, and no restarts, until then


@dataclass(slots=True, kw_only=True)
class Verdict:
    """One judgement of one series. Each analysis writes all of its own under one `ts`."""

    ts: float
    subject: str
    signal: str
    series: str | None = None  # which of the subject's series, such as canary/miss
    state: str
    provisional: bool | None = None
    shape: str | None = None
    since: float | None = None
    change: float | None = None  # 0.38 is 38% above the baseline
    change_low: float | None = None
    change_high: float | None = None
    slope_per_day: float | None = None
    detectable_change: float | None = None
    baseline: float | None = None
    current: float | None = None
    samples: int | None = None
    wall_earliest_ts: float | None = None
    wall_latest_ts: float | None = None
    cause: str | None = None
    explanation: str
    detail: Json | None = None


@dataclass(slots=True, kw_only=True)
class WorkloadTraits:
    """What a workload last declared of its series. `traits.Traits` explains each column."""

    workload: str
    control: bool
    cache_hit_arm: str | None
    growing_prompts: bool
    external: bool
    conversation: bool
    retrieval: bool


@dataclass(slots=True, kw_only=True)
class Incident:
    """One problem as a person sees it, from its start to its end. The row is updated as it goes."""

    id: int
    opened_ts: float
    since: float | None = None  # when the problem began, which may be long before it was confirmed
    closed_ts: float | None = None
    subject: str
    title: str
    cause: str | None = None
    advice: str
    explanation: str
    change: float | None = None
    wall_ts: float | None = None  # the earliest that it may reach a limit
    resolution: str | None = None  # recovered, rebaselined, removed or merged
    evidence: Json  # the verdicts and facts that it groups, by subject/signal/series


@dataclass(slots=True, kw_only=True)
class Investigation:
    """A closer look at one tier's control, from its start to its answer. The row is updated as it goes."""

    id: int
    started_ts: float
    ended_ts: float | None = None
    tier: str
    schedule: str
    reason: str  # baseline, outliers, or the kind of the event that set it off
    since: float  # the time of that event, or of the first outlier
    burst: bool  # whether it may add rounds, or only reads the scheduled ones
    answer: Answer | None = None  # None while it runs
    bound: float | None = None  # of no_change: 0.06 is "no change beyond ±6%"
    rounds: int | None = None
    explanation: str | None = None
    detail: Json  # `changes` and `contrasts`: see storage/investigations.py


@dataclass(slots=True, kw_only=True)
class Restart:
    """One restart of a server by soakd, with what was measured around it. The row is updated as it goes."""

    id: int
    ts: float
    watch: str
    incident_id: int
    reason: RestartReason
    dry_run: bool
    tier: str | None = None  # whose tasks are measured
    measure: str  # what `before` and `after` are, such as held_bytes or ttft_s
    before: float | None = None
    after: float | None = None
    helped: bool | None = None  # None until it is measured, and if it could not be
    ended_ts: float | None = None
    error: str | None = None  # why the command failed


@dataclass(slots=True, kw_only=True)
class State:
    """What a restart picks up from, by key, which is no stable interface."""

    key: str
    value: Json


Record = (
    Task
    | Call
    | Traffic
    | TrafficHour
    | WaitHour
    | Passage
    | Recall
    | NoteSample
    | ConversationTurn
    | HostSample
    | ProbeSample
    | ProcessSample
    | Runner
    | RunnerSample
    | FolderSample
    | Event
    | Decision
    | Verdict
    | Incident
    | Investigation
    | Restart
    | WorkloadTraits
    | State
)
