"""Every metric that soakd exports. The names and labels are public; `make manual` lists them."""

import math

from soakd.exporters.metrics.family import Family, fine_bounds

FAMILIES: list[Family] = []


def _add(family: Family) -> Family:
    FAMILIES.append(family)
    return family


def _counter(name: str, help: str, *labels: str, sparse: bool = True) -> Family:
    return _add(Family(f"soakd_{name}", "counter", help, labels, sparse=sparse))


def _gauge(name: str, help: str, *labels: str, sparse: bool = False) -> Family:
    return _add(Family(f"soakd_{name}", "gauge", help, labels, sparse=sparse))


def _summary(name: str, help: str, *labels: str) -> Family:
    return _add(Family(f"soakd_{name}", "summary", help, labels, sparse=True))


def _histogram(name: str, help: str, *labels: str, bounds: tuple[float, ...]) -> Family:
    return _add(Family(f"soakd_{name}", "histogram", help, labels, bounds, sparse=True))


_WORK = ("schedule", "workload", "tier")
TASKS = _counter("tasks", "Tasks by outcome.", *_WORK, "outcome", sparse=False)
REASONS = _counter("task_reasons", "Tasks that did not pass, by reason.", "tier", "outcome", "reason")
ESCALATIONS = _counter("escalations", "Tasks handed up to this tier after another did not pass.", *_WORK)
DURATION = _summary("task_duration_seconds", "Time that tasks took, without their waits.", *_WORK)
QUEUE = _summary("task_queue_seconds", "Time that tasks waited for the machine.", "tier")
COST = _counter("cost_usd", "Cost of tasks, errors included. Absent for a tier with no price.", *_WORK)

CONTROL = _gauge("workload_control", "1 for a control, such as the canary, else 0.", "workload", sparse=True)

CALLS = _counter("calls", "Model calls: warm, cold, contended or error.", "tier", "condition")
TOKENS = _counter("tokens", "Tokens by kind: prompt (cached included), cached or output.", "tier", "kind")
TTFT = _histogram(
    "ttft_seconds",
    "Time to first token of each task's first call, if warm and uncontended. A timeout counts as its wait.",
    "schedule",
    "tier",
    bounds=(0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, math.inf),
)
CANARY_TTFT = _histogram(
    "canary_ttft_seconds",
    "The same for the canary, in buckets 9.6% apart.",
    "schedule",
    "tier",
    "arm",
    bounds=fine_bounds(0.01, 300),
)
CANARY_DECODE = _histogram(
    "canary_decode_tokens_per_second",
    "Decode speed of warm, uncontended canary calls, in buckets 9.6% apart.",
    "schedule",
    "tier",
    bounds=fine_bounds(0.5, 1000),
)
CANARY_SET_ASIDE = _summary(
    "canary_set_aside_ttft_seconds",
    "Time to first token of the canary calls that drift leaves out: cold or contended.",
    "tier",
    "condition",
)
CANARY_LAST_TTFT = _gauge(
    "canary_last_ttft_seconds", "Time to first token of the latest warm canary.", "schedule", "tier", "arm"
)

_THROUGH = ("gateway", "model")
TRAFFIC_CALLS = _counter(
    "traffic_calls", "The owner's calls: finished, failed or cancelled.", *_THROUGH, "client", "result"
)
TRAFFIC_TRUNCATED = _counter("traffic_truncated", "Those whose prompt the server silently cut.", *_THROUGH)
TRAFFIC_TOKENS = _counter(
    "traffic_tokens", "Their tokens: prompt (cached included), cached or output.", *_THROUGH, "kind"
)
TRAFFIC_COST = _counter("traffic_cost_usd", "Their cost. Absent for a model with no price.", *_THROUGH)
TRAFFIC_UNPRICED = _counter("traffic_unpriced_calls", "Those that the cost leaves out.", *_THROUGH)
TRAFFIC_TTFT = _histogram(
    "traffic_ttft_seconds",
    "Time to first token of those that were streamed, warm and uncontended.",
    *_THROUGH,
    bounds=fine_bounds(0.01, 1000)[::-3][::-1],
)
TRAFFIC_DECODE = _summary("traffic_decode_tokens_per_second", "Their decode speed.", *_THROUGH)
TRAFFIC_PROMPT = _summary("traffic_prompt_tokens", "The size of the owner's prompts.", *_THROUGH)

_BY = ("gateway", "client")
TURNS = _counter("agent_turns", "The agent's turns that began.", *_BY)
WAIT = _counter("agent_wait_seconds", "Their wait, by the causes of `soakd why`.", *_BY, "cause")
REPLIES = _counter("agent_replies", "The replies in them, by flaw; a good one has `none`.", *_BY, "flaw")
_AGENT = ("client", "model", "period")
AGENT = {
    field: _gauge(f"agent_{name}", help, *_AGENT, sparse=True)
    for field, name, help in (
        ("turns", "period_turns", "Turns in the `period`: `day` is 24 hours, `usual` up to 7 days before."),
        ("open_turns", "open_turns", "Those that stopped at a tool call, and may not be over."),
        ("p50_wait_s", "wait_p50_seconds", "Median wait of a turn."),
        ("p95_wait_s", "wait_p95_seconds", "The wait that 95% of turns do not exceed."),
        ("finished_ratio", "finished_ratio", "Share of the turns that ended, that did so with an answer."),
        ("flawed_ratio", "flawed_ratio", "Share of replies with a flaw."),
    )
}
AGENT_COST = _gauge("agent_daily_cost_usd", "Cost of a day's calls, side calls too.", *_AGENT, sparse=True)
AGENT_PRICED = _gauge("agent_priced_ratio", "Share of the calls that this cost covers.", *_AGENT, sparse=True)
AGENT_GAUGES = frozenset((*AGENT.values(), AGENT_COST, AGENT_PRICED))
SUGGESTIONS = _gauge("suggestions_open", "How many suggestions stand.", sparse=True)
SUGGESTION = {
    field: _gauge(f"suggestion_{name}", help, "client", "cause", "state", "advice", sparse=True)
    for field, name, help in (
        ("seconds_per_day", "daily_seconds", "Avoidable wait in a day; `state` is standing or mended."),
        ("share", "wait_ratio", "Its share of the client's wait."),
        ("usd_per_day", "daily_cost_usd", "What it adds to a day's cost."),
    )
}

TIER_UP = _gauge("tier_up", "1 if the latest task got a finished generation, 0 after an error.", "tier")
ERROR_STREAK = _gauge("tier_error_streak", "Errors in a row since the last finished generation.", "tier")
LAST_GENERATION = _gauge(
    "tier_last_generation_timestamp_seconds", "When the latest graded task began.", "tier", sparse=True
)
BUDGET = _gauge("tier_daily_budget_usd", "The tier's `daily_budget`.", "tier", sparse=True)

_STORE = ("schedule", "store")
RETRIEVALS = _counter(
    "retrievals",
    "Facts asked of a memory store, by age; `result` is found or missed.",
    *_STORE,
    "age",
    "result",
)
ANSWERS = _counter(
    "recall_answers",
    "Graded recall tasks; `result` is right or wrong. The control arm is handed the fact.",
    "schedule",
    "tier",
    "arm",
    "result",
)
READINGS_BY_POSITION = _counter(
    "recall_readings",
    "Graded recall tasks with the fact in the prompt: at its start, middle or end.",
    "tier",
    "position",
    "result",
)
ASSEMBLY = _summary("store_assemble_seconds", "Time that a store took to assemble a context.", *_STORE)
STORE_ITEMS = _gauge("store_items", "Items in a memory store.", *_STORE, sparse=True)
NOTES = {
    field: _gauge(name, help, *_STORE, sparse=True)
    for field, name, help in (
        ("notes", "notes_files", "Notes in the agent's folder."),
        ("size_bytes", "notes_bytes", "Their size."),
        ("skipped", "notes_skipped_files", "Files there that could not be read as notes."),
        ("questions", "notes_questions", "Questions that are asked about the notes."),
        ("found_ratio", "notes_found_ratio", "Share of them that were found when last asked."),
        ("waiting_s", "notes_waiting_seconds", "How long a new note has not been found; 0 if none waits."),
        ("search_s", "notes_search_seconds", "Median time of the latest round's searches."),
        ("limit_s", "notes_search_limit_seconds", "The schedule's `timeout`."),
    )
}
NOTES_LOST = _gauge(
    "notes_lost_questions",
    "Questions once found and now lost; `reason` is crowded_out or dropped.",
    *_STORE,
    "reason",
    sparse=True,
)
NOTES_EDITED = _counter(
    "notes_edited_questions",
    "Questions that the owner's edits ended, which is no decay; `reason` is deleted or rewritten.",
    *_STORE,
    "reason",
)
NOTES_FRESH = _summary("notes_fresh_seconds", "Time until a new note was found, at most.", *_STORE)
CONTEXT = _gauge("conversation_context_tokens", "Size of the long conversation.", "schedule", "tier")

# Gauges of samples, by the record's field.
HOST = {
    field: _gauge(name, help)
    for field, name, help in (
        ("mem_total_bytes", "host_memory_size_bytes", "RAM."),
        ("mem_available_bytes", "host_memory_available_bytes", "RAM that can be had without swapping."),
        ("swap_total_bytes", "host_swap_size_bytes", "Swap, zram included."),
        ("swap_used_bytes", "host_swap_used_bytes", "Swap in use, zram included."),
        ("swap_in_bytes_per_s", "host_swap_in_bytes_per_second", "Swap read since the sample before."),
        ("swap_out_bytes_per_s", "host_swap_out_bytes_per_second", "Swap written since the sample before."),
        ("zram_size_bytes", "host_zram_size_bytes", "What zram can hold, before compression."),
        ("zram_stored_bytes", "host_zram_stored_bytes", "Data in zram, before compression."),
        ("zram_compressed_bytes", "host_zram_compressed_bytes", "Data in zram, after compression."),
        ("zram_ram_bytes", "host_zram_ram_bytes", "RAM that zram really takes."),
        ("zswap_stored_bytes", "host_zswap_stored_bytes", "Data in zswap, before compression."),
        ("zswap_ram_bytes", "host_zswap_ram_bytes", "RAM that zswap takes."),
        ("memory_stall_ratio", "host_memory_stall_ratio", "Share of time that some task waited for memory."),
        ("memory_full_stall_ratio", "host_memory_full_stall_ratio", "Share of time that all tasks did."),
        ("cpu_stall_ratio", "host_cpu_stall_ratio", "Share of time that some task waited for a CPU."),
        ("io_stall_ratio", "host_io_stall_ratio", "Share of time that some task waited for I/O."),
        ("cpu_ratio", "host_cpu_ratio", "CPU use, over all cores."),
        ("temperature_celsius", "host_temperature_celsius", "CPU temperature."),
        ("power_watts", "host_power_watts", "Power of the CPU packages (RAPL), not at the wall."),
        ("gpu_used_bytes", "host_gpu_used_bytes", "GPU memory in use."),
        ("gpu_total_bytes", "host_gpu_size_bytes", "GPU memory."),
        ("gpu_shared_bytes", "host_gpu_shared_bytes", "System memory held by an AMD GPU (GTT)."),
        ("gpu_temperature_celsius", "host_gpu_temperature_celsius", "Of the hottest GPU."),
        ("hot_gpus", "host_hot_gpus", "GPUs at their temperature limit, or slowed by heat."),
        ("disk_free_bytes", "disk_free_bytes", "Free space where the database is."),
        ("database_bytes", "database_bytes", "Size of the database."),
        ("wal_bytes", "database_wal_bytes", "Size of its write-ahead log."),
        ("busy_ratio", "busy_ratio", "Share of the last hour that soakd's tasks took."),
    )
}
CPU_CLOCK = _gauge("host_cpu_hertz", "CPU clock.")
OOM_KILLS = _counter("host_oom_kills", "Processes killed for memory while soakd watched.")
THROTTLES = _counter("host_throttles", "Thermal throttling events while soakd watched.")
PROBE = {
    "cpu_s": _gauge("probe_cpu_seconds", "Time of a fixed piece of CPU work: the control for the host."),
    "memory_s": _gauge("probe_memory_seconds", "Time of a fixed piece of memory work."),
}
PROCESS = {
    field: _gauge(name, help, "name", sparse=sparse)
    for field, name, help, sparse in (
        ("anon_bytes", "process_anon_bytes", "Anonymous memory of a process tree, in RAM.", False),
        ("swap_bytes", "process_swap_bytes", "Its memory in swap. A leak is in the sum of the two.", False),
        ("file_bytes", "process_file_bytes", "Its mapped files and shared memory.", True),
        ("processes", "process_members", "Processes in the tree.", True),
        ("threads", "process_threads", "Threads in the tree.", True),
        ("descriptors", "process_descriptors", "Its open descriptors, where readable.", True),
        ("runners", "process_runners", "The server's children that hold a model.", True),
        ("loaded_models", "process_loaded_models", "Models that the server lists as loaded.", True),
        ("server_vram_bytes", "process_vram_bytes", "GPU memory that the server claims.", True),
    )
}
RESTARTS = _counter("process_restarts", "Restarts of a watched tree.", "name")
FOLDER = {
    "files": _gauge("folder_files", "Files in a watched folder.", "name", sparse=True),
    "size_bytes": _gauge("folder_bytes", "Their size.", "name", sparse=True),
    "scan_s": _gauge("folder_scan_seconds", "Time that listing them took.", "name", sparse=True),
}

# By their numbers. `max` never finds a clear state above one that is degrading or unknown.
VERDICT_STATES = ("too_early", "improving", "stable", "degrading", "unknown")
_JUDGED = ("subject", "signal", "series")
VERDICT_STATE = _gauge(
    "verdict_state", "0 too early, 1 improving, 2 stable, 3 degrading, 4 unknown.", *_JUDGED, sparse=True
)
VERDICT = {
    field: _gauge(f"verdict_{name}", help, *_JUDGED, sparse=True)
    for field, name, help in (
        ("provisional", "provisional", "1 while the verdict rests on less than three days."),
        ("change", "change_ratio", "Change from the baseline: 0.38 is 38% above it."),
        ("baseline", "baseline", "The baseline, in the signal's unit."),
        ("current", "current", "The current level, in the signal's unit."),
        ("since", "since_timestamp_seconds", "When the change began."),
        (
            "wall_earliest_ts",
            "wall_earliest_timestamp_seconds",
            "When it reaches its limit, at the earliest; +Inf if no memory wall is forecast.",
        ),
        ("wall_latest_ts", "wall_latest_timestamp_seconds", "When it does, at the latest."),
    )
}
JUDGED_AT = _gauge("analysis_timestamp_seconds", "When the verdicts were reached.", sparse=True)

EVENTS = _counter("events", "Events and notes. Their text is in the database.", "kind", "subject")
LAST_EVENT = _gauge(
    "event_last_timestamp_seconds", "When the latest such event happened.", "kind", "subject", sparse=True
)

FIRST_SAMPLE = _gauge("first_sample_timestamp_seconds", "When the run began.", sparse=True)
LAST_SAMPLE = _gauge("last_sample_timestamp_seconds", "When the latest saved host sample was taken.")
SAMPLE_INTERVAL = _gauge("sample_interval_seconds", "Time between the last two host samples.", sparse=True)
OBSERVED = _counter("observed_seconds", "Time covered by host samples, without gaps.", sparse=False)
SIMULATED = _gauge("simulated", "1 if the data comes from `soakd demo`, 0 if it was measured.", sparse=True)

# The daemon serves these from memory, so that they hold with the disk full.
OPEN_INCIDENTS = _gauge("incidents_open", "How many incidents are open.")
INCIDENT = _gauge(
    "incident_since_timestamp_seconds", "When an open incident began.", "id", "subject", "cause"
)
INCIDENT_TITLE = _gauge("incident_info", "1, with an open incident's present title.", "id", "title")
INCIDENT_SIGNAL = _gauge(
    "incident_signal_info", "1 for each signal that keeps an incident open now.", "id", *_JUDGED
)
INCIDENT_WALL = _gauge(
    "incident_wall_timestamp_seconds",
    "When it may reach a limit, at the earliest. Live only.",
    "id",
    "subject",
    "cause",
)
UNMEASURED = _gauge(
    "unknown", "1 for each subject that was not measured lately. Live only.", "subject", "reason"
)
SUBJECT_STATE = _gauge(
    "subject_state", "As `soakd status` has it now, numbered like `verdict_state`. Live only.", "subject"
)
HEALTH = (OPEN_INCIDENTS, INCIDENT, INCIDENT_TITLE, INCIDENT_SIGNAL, INCIDENT_WALL, UNMEASURED, SUBJECT_STATE)

BUILD = _gauge("build_info", "The running release. Live only.", "version")
PROGRESS = _gauge("progress_timestamp_seconds", "When the scheduler last made progress. Live only.")
UNSAVED = _gauge("unsaved_records", "Records that wait for the disk to take them. Live only.")
