"""Words for the host's speed and the pressure on its memory."""

from soakd.analysis.observations import host as observed
from soakd.common.formatting import (
    count,
    format_size,
    listing,
    moment,
    percent,
    since,
)
from soakd.exporters.wording.registry import word

_SIGNS = {"headroom": "shrinking headroom", "traffic": "swap traffic", "stalls": "memory stalls"}


@word.register
def _host_slowed(seen: observed.HostSlowed) -> str:
    return "The probe uses no model, so the cause is the host: heat, swap or other programs"


@word.register
def _memory_pressure(seen: observed.MemoryPressure) -> str:
    pressure = seen.pressure
    worse = "running out of memory" if pressure.acute else "memory pressure has risen"
    return {
        "too_early": f"too early to judge memory pressure ({count(pressure.samples, 'sample')})",
        "stable": "memory pressure has not risen",
        "improving": f"memory pressure has eased{since(pressure.since)}",
        "degrading": f"{worse}{since(pressure.since)}",
    }[pressure.state]


@word.register
def _pressure_signs(seen: observed.PressureSigns) -> str:
    return f"It shows as {listing([_SIGNS[sign] for sign in seen.signs])}"


@word.register
def _host_memory_now(seen: observed.HostMemoryNow) -> str:
    parts = [f"{format_size(seen.available_bytes)} is available"]
    if seen.zram_bytes:
        stored, ram = map(format_size, seen.zram_bytes)
        parts.append(f"zram holds {stored} in {ram} of RAM")
    elif seen.swap_used_bytes:
        parts.append(f"{format_size(seen.swap_used_bytes)} is in swap")
    if seen.swap_bytes_per_s:
        parts.append(f"swap moves {format_size(seen.swap_bytes_per_s)}/s")
    if seen.stall_ratio:
        parts.append(f"programs wait for memory {percent(seen.stall_ratio)} of the time")
    return f"Now {listing(parts)}"


@word.register
def _oom_kills(seen: observed.OomKills) -> str:
    return f"The run has seen {count(seen.count, 'OOM kill')}, the last on {moment(seen.last_ts)}"


@word.register
def _daemon_stalls(seen: observed.DaemonStalls) -> str:
    return f"The run has seen {count(seen.count, 'soakd stall')}, the last on {moment(seen.last_ts)}"


@word.register
def _skipped_for_memory(seen: observed.SkippedForMemory) -> str:
    return f"soakd skipped {count(seen.tasks, 'task')} for lack of memory"


@word.register
def _killed_for_memory(seen: observed.KilledForMemory) -> str:
    return f"out of memory: the kernel has made {count(seen.count, 'OOM kill')}{since(seen.since)}"


@word.register
def _free_memory(seen: observed.FreeMemory) -> str:
    if seen.after_kill:
        return "Find what was killed with `journalctl -k`, and give it more memory or a smaller model"
    return f"Free memory{' now' if seen.is_urgent else ''}: restart the largest process, or unload a model"
