"""The charts of each signal, the most telling first."""

from collections.abc import Mapping

from soakd.analysis.observations.accumulation import CGROUP
from soakd.analysis.signals import handles, host
from soakd.analysis.signals.chart import Chart
from soakd.analysis.stats.arrays import latest
from soakd.analysis.stats.memory.wall import room_left
from soakd.storage import series
from soakd.storage.history import HostSamples, Trees

# Speed
TTFT_CHART = Chart(
    title="first token",
    unit="s",
    source=series.SERIES_OF_TASKS,
    # Without the second, hours in which another program had the CPU would be an unexplained gap.
    lines={"median": "timed_ttft_s", "cold or contended": "set_aside_ttft_s"},
    baseline="ttft",
    is_routine=True,
)
DECODE_CHART = Chart(
    title="decoding",
    unit="tok/s",
    source=series.SERIES_OF_TASKS,
    lines={"median": "timed_decode_tps"},
    baseline="decode",
    is_routine=True,
)
DURATION_CHART = Chart(
    title="task time",
    unit="s",
    source=series.SERIES_OF_TASKS,
    lines={"median": "untimed_task_s"},
    baseline="duration",
    is_routine=True,
)
PREFILL_CHART = Chart(
    title="reading the prompt",
    unit="tok/s",
    source=series.SERIES_OF_TASKS,
    lines={"median": "prefill_tps"},
    baseline="prefill",
)
CACHE_CHART = Chart(
    title="cache reuse", unit="ratio", source=series.SERIES_OF_TASKS, lines={"reused": "reused"}
)

# Outcomes
OUTCOMES_CHART = Chart(
    title="outcomes of all tasks",
    unit="ratio",
    source=series.TASKS,
    lines={"passed": "passed", "errors": "errors"},
    is_routine=True,
)
PASS_RATE_CHART = Chart(
    title="pass rate", unit="ratio", source=series.SERIES_OF_TASKS, lines={"passed": "passed"}
)
AGENT_CHART = Chart(
    title="runs without a crash", unit="ratio", source=series.SERIES_OF_TASKS, lines={"finished": "answered"}
)

# The server
RELOADS_CHART = Chart(
    title="calls that waited for a load", unit="ratio", source=series.CALLS, lines={"cold": "cold"}
)
GPU_SHARE_CHART = Chart(
    title="share of the model on the GPU",
    unit="ratio",
    source=series.CALLS,
    lines={"on the GPU": "gpu_ratio"},
    baseline="gpu_share",
)
SERVED_MODEL_CHART = Chart(
    title="call time, by the model that answered",
    unit="s",
    source=series.CALLS_BY_MODEL,
    lines={"median": "total_s"},
)

# The owner's calls, as they came. Verdicts compare like with like, so their baselines do not belong here.
TRAFFIC_TTFT_CHART = Chart(
    title="your agent's first token",
    unit="s",
    source=series.TRAFFIC,
    lines={"median": "timed_ttft_s"},
    is_routine=True,
)
TRAFFIC_DECODE_CHART = Chart(
    title="your agent's decoding",
    unit="tok/s",
    source=series.TRAFFIC,
    lines={"median": "timed_decode_tps"},
    is_routine=True,
)
TRAFFIC_PROMPT_CHART = Chart(
    title="your agent's prompt tokens",
    unit="count",
    source=series.TRAFFIC,
    lines={"median": "prompt_size"},
    is_routine=True,
)
TRAFFIC_DURATION_CHART = Chart(
    title="your agent's call time", unit="s", source=series.TRAFFIC, lines={"median": "timed_total_s"}
)
TRAFFIC_CACHE_CHART = Chart(
    title="your agent's cache reuse", unit="ratio", source=series.TRAFFIC, lines={"reused": "reused"}
)
TRAFFIC_ERRORS_CHART = Chart(
    title="your agent's calls that finish",
    unit="ratio",
    source=series.TRAFFIC,
    lines={"finished": "finished"},
)


# Watched trees
def _most_memory(samples: HostSamples, tree: Trees) -> float | None:
    """What the tree could hold, by the same room as the wall."""
    if (held := latest(tree[-1:].held_bytes)) is None:
        return None
    headroom, cgroup = (
        host.headroom(samples),
        handles.room("cgroup", tree.cgroup_bytes, tree.cgroup_limit_bytes),
    )
    rooms = [*([room_left(headroom, held)] if headroom else []), *([cgroup.left] if cgroup else [])]
    return round(held + min(rooms)) if rooms else None


MEMORY_CHART = Chart(
    title="memory held",
    unit="bytes",
    source=series.TREES,
    lines={"held": "held_bytes"},
    limit=_most_memory,
    baseline="memory",
    other_series=(CGROUP,),
    is_routine=True,
)
DESCRIPTORS_CHART = Chart(
    title="open descriptors", unit="count", source=series.TREES, lines={"descriptors": "descriptors"}
)
THREADS_CHART = Chart(title="threads", unit="count", source=series.TREES, lines={"threads": "threads"})
PROCESSES_CHART = Chart(
    title="processes", unit="count", source=series.TREES, lines={"processes": "processes"}
)
GPU_CLAIM_CHART = Chart(
    title="GPU memory that the server claims",
    unit="bytes",
    source=series.TREES,
    lines={"claimed": "claimed_vram_bytes"},
)

# The host
HOST_MEMORY_CHART = Chart(
    title="memory and swap",
    unit="bytes",
    source=series.HOST,
    lines={"available": "available_bytes", "swap used": "swap_used_bytes", "in zram": "zram_ram_bytes"},
    is_routine=True,
)
GPU_CHART = Chart(
    title="GPU memory used", unit="bytes", source=series.HOST, lines={"used": "gpu_bytes"}, is_routine=True
)
DISK_CHART = Chart(title="disk free", unit="bytes", source=series.HOST, lines={"free": "disk_free_bytes"})
PROBE_CHART = Chart(
    title="the fixed probes", unit="s", source=series.PROBES, lines={"CPU": "cpu_s", "memory": "memory_s"}
)

# Folders
FOLDER_SIZE_CHART = Chart(
    title="size", unit="bytes", source=series.FOLDERS, lines={"size": "size_bytes"}, is_routine=True
)
FOLDER_FILES_CHART = Chart(title="files", unit="count", source=series.FOLDERS, lines={"files": "files"})
FOLDER_SCAN_CHART = Chart(title="scan time", unit="s", source=series.FOLDERS, lines={"scan": "scan_s"})
FOLDER_DISK_CHART = Chart(
    title="disk free", unit="bytes", source=series.FOLDERS, lines={"free": "disk_free_bytes"}
)

# Memory stores
RECALL_CHART = Chart(
    title="facts found, of any age",
    unit="ratio",
    source=series.RECALLS,
    lines={"found": "retrieved"},
    is_routine=True,
)
SEARCH_TIME_CHART = Chart(
    title="search time", unit="s", source=series.RECALLS, lines={"median": "assemble_s"}
)
STORE_ERRORS_CHART = Chart(
    title="searches without an error", unit="ratio", source=series.RECALLS, lines={"answered": "answered"}
)


def charts_by_signal() -> Mapping[str, tuple[Chart, ...]]:
    """A subject's routine charts of one source are shown in this order."""
    return {
        "ttft": (TTFT_CHART,),
        "decode": (DECODE_CHART,),
        "duration": (DURATION_CHART,),
        "prefill": (PREFILL_CHART, TTFT_CHART),
        "context": (TTFT_CHART,),
        "tail": (TTFT_CHART,),
        "slow_hours": (TTFT_CHART,),
        "uptime": (TTFT_CHART, DECODE_CHART),
        "neighbour": (TTFT_CHART,),
        "under_load": (DECODE_CHART,),
        "cache_reuse": (CACHE_CHART, TTFT_CHART),
        "pass_rate": (PASS_RATE_CHART, OUTCOMES_CHART),
        "agent": (AGENT_CHART, OUTCOMES_CHART),
        "streak": (OUTCOMES_CHART,),
        "availability": (OUTCOMES_CHART,),
        "truncation": (OUTCOMES_CHART,),
        "coverage": (OUTCOMES_CHART,),
        "reloads": (RELOADS_CHART,),
        "gpu_share": (GPU_SHARE_CHART,),
        "served_model": (SERVED_MODEL_CHART,),
        "traffic_ttft": (TRAFFIC_TTFT_CHART,),
        "traffic_decode": (TRAFFIC_DECODE_CHART,),
        "traffic_context": (TRAFFIC_PROMPT_CHART,),
        "traffic_truncation": (TRAFFIC_PROMPT_CHART,),
        "traffic_duration": (TRAFFIC_DURATION_CHART,),
        "traffic_cache": (TRAFFIC_CACHE_CHART, TRAFFIC_TTFT_CHART),
        "traffic_errors": (TRAFFIC_ERRORS_CHART,),
        "memory": (MEMORY_CHART,),
        "restarts": (MEMORY_CHART,),
        "running": (MEMORY_CHART, PROCESSES_CHART),
        "descriptors": (DESCRIPTORS_CHART,),
        "threads": (THREADS_CHART,),
        "processes": (PROCESSES_CHART,),
        "orphans": (PROCESSES_CHART,),
        "pressure": (HOST_MEMORY_CHART,),
        "low_memory": (HOST_MEMORY_CHART,),
        "gpu_growth": (GPU_CHART,),
        "gpu_memory": (GPU_CHART, GPU_CLAIM_CHART),
        "probe": (PROBE_CHART,),
        "disk": (FOLDER_DISK_CHART, FOLDER_SIZE_CHART, DISK_CHART),
        "disk_full": (DISK_CHART,),
        "folder_size": (FOLDER_SIZE_CHART,),
        "folder_files": (FOLDER_FILES_CHART,),
        "folder_scan": (FOLDER_SCAN_CHART,),
        "recall": (RECALL_CHART,),
        "recall_time": (SEARCH_TIME_CHART, STORE_ERRORS_CHART),
    }
