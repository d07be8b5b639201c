"""Why some stored numbers are not judged. A column that a signal declares is judged, whatever stands here."""

from soakd.health.signal_traits import JUDGED_COLUMNS

_LABEL = "It labels a row, and measures nothing"
_GROUPS = "It says which samples are alike, so that only those are compared"
_EXPLAINS = "It follows the load, so it is used only to explain a change in speed"
_FOLLOWS_LOAD = "It follows the machine's load, which is no fault"
_OTHERS_WORK = "It follows other work, and not the server's health"
_COST = "It follows tokens and time, and is reported as cost"
_PART_OF_SPEED = "It is a part or a sum of the first token and decoding, which are judged"
_MODELS_CHOICE = "The length of a reply is the model's choice"
_WAIT = "It sums up the waits for `soakd why`; those of each turn are judged"
_SWAP = "Swap in use is no sign of pressure; it only sets the time until memory runs out"
_MAPPED = "The kernel can drop mapped files, and weights being paged in are no leak"

# By table. A key lists columns.
_TABLES: dict[str, dict[str, str]] = {
    "tasks": {
        "id ts workload_version level escalated_from investigation": _LABEL,
        "queue_s": _OTHERS_WORK,
        "cost_usd energy_joules": _COST,
        "peak_memory_bytes": "A peak follows the task; a leak shows in what a process keeps",
        "tries": "It is reported with the pass rate, which is judged",
    },
    "calls": {
        "task_id number ts": _LABEL,
        "cache_written_tokens": _COST,
        "context_tokens": "It is a setting, and a change in it is an event",
        "idle_s keep_alive_s sent_tokens prompt_tokens": _GROUPS,
        "load_s": "It follows the disk's cache; how often a model is loaded is judged",
        "connect_s": "Connections are reused, so few calls have it",
        "first_answer_s total_s prefill_tps server_prefill_s server_decode_s": _PART_OF_SPEED,
        "output_tokens reasoning_tokens": _MODELS_CHOICE,
        "cpu_mhz temperature_celsius": _EXPLAINS,
        "server_cpu_s server_cpu_wait_s server_major_faults server_throttled_s": _EXPLAINS,
        "cost_usd": _COST,
    },
    "traffic": {
        "ts id conversation turn step": _LABEL,
        "cache_written_tokens": _COST,
        "load_s server_decode_s": _PART_OF_SPEED,
        "tool_calls reasoning_tokens": _MODELS_CHOICE,
    },
    "wait_hours": {
        "ts": _LABEL,
        "seconds calls turns position usd output_tokens estimated_s": _WAIT,
    },
    "traffic_hours": {
        "ts status": _LABEL,
        "truncated cached_tokens": (
            "It totals old calls, of which a sample stays in `traffic` and is judged"
        ),
    },
    "recalls": {
        "ts task_id": _LABEL,
        "fact_age_s store_items position": _GROUPS,
    },
    "note_samples": {
        "ts": _LABEL,
        "old_notes size_bytes skipped questions": "A folder of notes is meant to grow",
        "deleted rewritten": "The owner's own edits are no decay",
        "found_ratio crowded_out": "It sums up the questions in `recalls`, which are judged",
    },
    "conversation_turns": {
        "task_id conversation turn": _LABEL,
        "context_tokens compactions turns_since_compaction fact_age_turns": _GROUPS,
    },
    "host_samples": {
        "ts": _LABEL,
        "swap_total_bytes swap_used_bytes zram_size_bytes zram_stored_bytes zram_ram_bytes": _SWAP,
        "zram_compressed_bytes zswap_stored_bytes zswap_ram_bytes": "Swap in use is no pressure",
        "memory_full_stall_ratio": "It is a part of memory_stall_ratio, which is judged",
        "cpu_stall_ratio io_stall_ratio cpu_ratio cpu_mhz power_watts": _FOLLOWS_LOAD,
        "database_bytes wal_bytes": "The database is meant to grow; the room left is judged",
        "busy_ratio": "It is soakd's own share of the machine, which max_busy caps",
    },
    "probe_samples": {"ts": _LABEL},
    "process_samples": {
        "ts": _LABEL,
        "file_bytes": _MAPPED,
    },
    "runner_samples": {"ts runner_id": _LABEL, "file_bytes": _MAPPED},
    "folder_samples": {
        "ts": _LABEL,
    },
}

REASONS = {
    f"{table}.{column}": reason
    for table, groups in _TABLES.items()
    for columns, reason in groups.items()
    for column in columns.split()
}


def not_judged() -> dict[str, list[str]]:
    """Each reason with its columns. Labels are no series, and are left out."""
    by_reason: dict[str, list[str]] = {}
    for column, reason in REASONS.items():
        if reason != _LABEL and column not in JUDGED_COLUMNS:
            by_reason.setdefault(reason, []).append(column)
    return by_reason
