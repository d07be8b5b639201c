"""Every stored number, with the signal that judges it or the reason why none does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NotJudged:
    reason: str


_LABEL = NotJudged("It labels a row, and measures nothing")
_GROUPS = NotJudged("It says which samples are alike, so that only those are compared")
_EXPLAINS = NotJudged("It follows the load, so it is used only to explain a change in speed")
_FOLLOWS_LOAD = NotJudged("It follows the machine's load, which is no fault")
_OTHERS_WORK = NotJudged("It follows other work, and not the server's health")
_COST = NotJudged("It follows tokens and time, and is reported as cost")
_PART_OF_SPEED = NotJudged("It is a part or a sum of the first token and decoding, which are judged")
_MODELS_CHOICE = NotJudged("The length of a reply is the model's choice")
_SWAP = NotJudged("Swap in use is no sign of pressure; it only sets the time until memory runs out")
_MAPPED = NotJudged("The kernel can drop mapped files, and weights being paged in are no leak")

# By table. A key lists columns; a plain string is the signal that judges them.
_TABLES: dict[str, dict[str, str | NotJudged]] = {
    "tasks": {
        "id ts workload_version level escalated_from investigation": _LABEL,
        "duration_s": "duration",
        "queue_s": _OTHERS_WORK,
        "cost_usd energy_joules": _COST,
        "peak_memory_bytes": NotJudged("A peak follows the task; a leak shows in what a process keeps"),
        "tries": NotJudged("It is reported with the pass rate, which is judged"),
    },
    "calls": {
        "task_id number ts": _LABEL,
        "ttft_s": "ttft",
        "decode_tps": "decode",
        "gpu_ratio": "gpu_share",
        "cached_tokens": "cache_reuse",
        "cache_written_tokens": _COST,
        "context_tokens": NotJudged("It is a setting, and a change in it is an event"),
        "idle_s keep_alive_s sent_tokens prompt_tokens": _GROUPS,
        "load_s": NotJudged("It follows the disk's cache; how often a model is loaded is judged"),
        "connect_s": NotJudged("Connections are reused, so few calls have it"),
        "first_answer_s total_s prefill_tps server_prefill_s server_decode_s": _PART_OF_SPEED,
        "output_tokens reasoning_tokens": _MODELS_CHOICE,
        "cpu_mhz temperature_celsius": _EXPLAINS,
        "server_cpu_s server_cpu_wait_s server_major_faults server_throttled_s": _EXPLAINS,
        "cost_usd": _COST,
    },
    "traffic": {
        "ts": _LABEL,
        "ttft_s server_prefill_s": "traffic_ttft",
        "decode_tps": "traffic_decode",
        "status": "traffic_errors",
        "cached_tokens repeated_tokens": "traffic_cache",
        "cache_written_tokens": _COST,
        "sent_tokens prompt_tokens context_tokens": "traffic_context",
        "total_s": "traffic_duration",
        "load_s server_decode_s": _PART_OF_SPEED,
        "tool_calls output_tokens reasoning_tokens": _MODELS_CHOICE,
        "cost_usd": _COST,
    },
    "traffic_hours": {
        "ts status": _LABEL,
        "calls truncated prompt_tokens cached_tokens output_tokens cost_usd": NotJudged(
            "It totals old calls, of which a sample stays in `traffic` and is judged"
        ),
    },
    "recalls": {
        "ts task_id": _LABEL,
        "fact_age_s store_items position": _GROUPS,
        "assemble_s": "recall_time",
    },
    "conversation_turns": {
        "task_id conversation turn": _LABEL,
        "context_tokens compactions turns_since_compaction fact_age_turns": _GROUPS,
    },
    "host_samples": {
        "ts": _LABEL,
        "mem_total_bytes mem_available_bytes swap_in_bytes_per_s swap_out_bytes_per_s": "pressure",
        "memory_stall_ratio oom_kills": "pressure",
        "swap_total_bytes swap_used_bytes zram_size_bytes zram_stored_bytes zram_ram_bytes": _SWAP,
        "zram_compressed_bytes zswap_stored_bytes zswap_ram_bytes": NotJudged("Swap in use is no pressure"),
        "memory_full_stall_ratio": NotJudged("It is a part of memory_stall_ratio, which is judged"),
        "cpu_stall_ratio io_stall_ratio cpu_ratio cpu_mhz temperature_celsius power_watts": _FOLLOWS_LOAD,
        "throttles": NotJudged("Throttling is an event, and is named beside a slowdown that it meets"),
        "gpu_used_bytes gpu_total_bytes gpu_shared_bytes": "gpu_growth",
        "disk_free_bytes": "disk",
        "database_bytes wal_bytes": NotJudged("The database is meant to grow; the room left is judged"),
        "busy_ratio": NotJudged("It is soakd's own share of the machine, which max_busy caps"),
    },
    "probe_samples": {"ts": _LABEL, "cpu_s memory_s": "probe"},
    "process_samples": {
        "ts": _LABEL,
        "anon_bytes swap_bytes cgroup_bytes cgroup_limit_bytes": "memory",
        "file_bytes": _MAPPED,
        "processes": "processes",
        "threads cgroup_tasks cgroup_task_limit": "threads",
        "descriptors nearest_descriptors descriptor_limit": "descriptors",
        "restarts": "restarts",
        "runners loaded_models": "orphans",
        "server_vram_bytes": "gpu_memory",
    },
    "runner_samples": {"ts runner_id": _LABEL, "anon_bytes swap_bytes": "memory", "file_bytes": _MAPPED},
    "folder_samples": {
        "ts": _LABEL,
        "files": "folder_files",
        "size_bytes": "folder_size",
        "scan_s": "folder_scan",
        "disk_free_bytes": "disk",
    },
}

COLUMNS: dict[str, str | NotJudged] = {
    f"{table}.{column}": fate
    for table, groups in _TABLES.items()
    for columns, fate in groups.items()
    for column in columns.split()
}


def not_judged() -> dict[str, list[str]]:
    """Each reason with its columns. Labels are no series, and are left out."""
    by_reason: dict[str, list[str]] = {}
    for column, fate in COLUMNS.items():
        if isinstance(fate, NotJudged) and fate is not _LABEL:
            by_reason.setdefault(fate.reason, []).append(column)
    return by_reason
