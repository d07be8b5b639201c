"""What the daemon and `soakd status` know of the signals, since they do not load the analysis.

Generated from `analysis/signals/catalogue.py`, by
`pytest tests/analysis/signals/test_catalogue.py --refresh-snapshots`.
"""

AWAITED_FIRST = (
    "ttft",
    "decode",
    "duration",
    "context",
)

AWAITED_OTHERWISE = (
    "pass_rate",
    "memory",
    "pressure",
    "folder_size",
    "probe",
    "recall",
)

JUDGED_COLUMNS = (
    "calls.cached_tokens",
    "calls.decode_tps",
    "calls.gpu_ratio",
    "calls.ttft_s",
    "folder_samples.disk_free_bytes",
    "folder_samples.files",
    "folder_samples.scan_s",
    "folder_samples.size_bytes",
    "host_samples.disk_free_bytes",
    "host_samples.gpu_shared_bytes",
    "host_samples.gpu_total_bytes",
    "host_samples.gpu_used_bytes",
    "host_samples.mem_available_bytes",
    "host_samples.mem_total_bytes",
    "host_samples.memory_stall_ratio",
    "host_samples.oom_kills",
    "host_samples.swap_in_bytes_per_s",
    "host_samples.swap_out_bytes_per_s",
    "probe_samples.cpu_s",
    "probe_samples.memory_s",
    "process_samples.anon_bytes",
    "process_samples.cgroup_bytes",
    "process_samples.cgroup_limit_bytes",
    "process_samples.cgroup_task_limit",
    "process_samples.cgroup_tasks",
    "process_samples.descriptor_limit",
    "process_samples.descriptors",
    "process_samples.loaded_models",
    "process_samples.nearest_descriptors",
    "process_samples.processes",
    "process_samples.restarts",
    "process_samples.runners",
    "process_samples.server_vram_bytes",
    "process_samples.swap_bytes",
    "process_samples.threads",
    "recalls.assemble_s",
    "runner_samples.anon_bytes",
    "runner_samples.swap_bytes",
    "tasks.duration_s",
    "traffic.cached_tokens",
    "traffic.context_tokens",
    "traffic.decode_tps",
    "traffic.prompt_tokens",
    "traffic.repeated_tokens",
    "traffic.sent_tokens",
    "traffic.server_prefill_s",
    "traffic.status",
    "traffic.total_s",
    "traffic.ttft_s",
)
