"""What grows, and when it runs out."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from soakd.grafana.generator.frame import frame
from soakd.grafana.generator.panels import UNKNOWN_WORD, Panel, Query, chart, tiles
from soakd.grafana.generator.promql import (
    NOT_KNOWN,
    UNKNOWN,
    as_subjects,
    by,
    held,
    in_window,
    latest,
    metric,
    or_not_known,
    sampled,
    while_measuring,
)

DAY_S = 86400
FAR_DAYS, NO_WALL_DAYS = 14, 365
ZRAM_IN_USE_BYTES = 2**24  # below it the ratio describes a few empty pages


def wall(*matchers: str, limits: str = "memory, descriptors, a disk, or the timeout of a search") -> Panel:
    walls, judged = (metric(f"verdict_{x}", *matchers) for x in ("wall_earliest_timestamp_seconds", "state"))
    withdrawn = f"({judged} unless timestamp({walls}) >= timestamp({judged}))"
    earliest = by("", f"{latest(walls)} unless {withdrawn}", "min")
    left = f"clamp(({earliest} - time()) / {DAY_S}, 0, {NO_WALL_DAYS})"
    states = latest(metric("verdict_state", 'signal="memory"'))
    is_judged = f"and on (instance) ({states} > 0) unless on (instance) ({states} == {UNKNOWN})"
    return (
        tiles(
            "Time to the wall",
            f"The least time until something that grows meets its limit: {limits}. "
            "Bad: under three days. `soakd report` gives the range and a safe restart interval.",
            "suffix: days",
            Query(or_not_known(f"{left} < {FAR_DAYS} or ({while_measuring(left)} {is_judged})"), ""),
            colours=((None, "red"), (3, "orange"), (FAR_DAYS, "green")),
            words={
                0: ("Any time now", "red"),
                NO_WALL_DAYS: ("None forecast", "green"),
                NOT_KNOWN: UNKNOWN_WORD,
            },
        )
        .decimals(1)
        .no_value("No analysis yet")
    )


def trees() -> Panel:
    in_ram, swapped = (sampled(metric(f"process_{kind}_bytes")) for kind in ("anon", "swap"))
    return chart(
        "Memory of each process tree",
        "Anonymous plus swapped memory; RSS would fall as a leak is swapped out. "
        "Bad: a climb that does not level off. A sawtooth is a leak that restarts hide.",
        "bytes",
        Query(f"{in_ram} + {swapped} or {in_ram}", "{{name}}"),
    )


def _host(name: str, legend: str, summary: str = "avg") -> Query:
    return Query(sampled(metric(f"host_{name}"), summary), legend, is_reference="_size_" in name)


def page() -> Dashboard:
    stored, cost = (sampled(metric(f"host_zram_{kind}_bytes")) for kind in ("stored", "ram"))
    return frame(
        "memory",
        "Memory, swap and zRAM",
        "Which process tree grows, how much headroom is left, and whether swap has begun to hurt.",
        wall('signal!="notes_stall"', limits="memory, descriptors or a disk").span(12),
        tiles(
            "Available now",
            "RAM that can be had without swapping. Bad: under 1 GiB.",
            "bytes",
            Query(or_not_known(while_measuring(latest(metric("host_memory_available_bytes")))), ""),
            words={NOT_KNOWN: UNKNOWN_WORD},
            width=12,
            colours=((None, "red"), (2**30, "green")),
        ),
        trees(),
        chart(
            "Headroom",
            "The least available RAM in each step. Bad: a steady fall, then a floor where swap takes over.",
            "bytes",
            _host("memory_available_bytes", "available", "min"),
            _host("memory_size_bytes", "RAM"),
        ),
        chart(
            "Swap in use",
            "The host's swap, and each tree's part of it. Some is normal with zram. "
            "Bad: a climb towards the dashed size.",
            "bytes",
            _host("swap_used_bytes", "host"),
            Query(sampled(metric("process_swap_bytes")), "{{name}}"),
            _host("swap_size_bytes", "size"),
        ),
        chart(
            "zram",
            "What it holds, and the RAM that this really takes. "
            "Bad: a growing cost, which is RAM that nothing else can have.",
            "bytes",
            _host("zram_stored_bytes", "stored"),
            _host("zram_ram_bytes", "RAM cost"),
            _host("zram_size_bytes", "size"),
        ).no_value("No zram"),
        chart(
            "Swap traffic",
            "Bad: lasting reads, which mean that memory in use is being swapped. "
            "Writes alone are idle pages leaving.",
            "Bps",
            _host("swap_in_bytes_per_second", "in"),
            _host("swap_out_bytes_per_second", "out"),
        ),
        chart(
            "Time stalled on memory",
            "The share of time that some task, or all of them, waited for memory. Bad: over 5% for long.",
            "percentunit",
            _host("memory_stall_ratio", "some"),
            _host("memory_full_stall_ratio", "all"),
            marks=((None, "transparent"), (0.05, "red")),
        ).no_value("The kernel reports no pressure"),
        chart(
            "zram compression",
            "Stored bytes for each byte of RAM, while it holds at least 16 MiB. "
            "Bad: near 1, as with model weights.",
            "suffix:×",
            Query(f"({stored} > {ZRAM_IN_USE_BYTES}) / {cost}", ""),
            width=8,
        ).no_value("Nothing in zram"),
        chart(
            "Restarts and OOM kills",
            "How many in the window. Bad: any kill, or a restart that you did not make.",
            "short",
            Query(f"round({in_window('name', metric('process_restarts_total'))})", "{{name}} restarts"),
            Query(f"round({in_window('', metric('host_oom_kills_total'))})", "OOM kills"),
            width=8,
        ),
        chart(
            "Mapped files and GPU memory",
            "Where model weights live. "
            "Bad: GPU memory that grows, or weights that move from the GPU to the host.",
            "bytes",
            Query(held(metric("process_file_bytes")), "{{name}} mapped"),
            Query(sampled(metric("host_gpu_used_bytes")), "GPU"),
            Query(sampled(metric("host_gpu_shared_bytes")), "GPU, in system RAM"),
            width=8,
        ),
        subjects=as_subjects("name", metric("process_members")),
    )
