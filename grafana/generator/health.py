"""Whether the instrument itself can be trusted."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from soakd.grafana.generator.frame import frame
from soakd.grafana.generator.panels import Colours, Panel, Query, bars, chart, tiles
from soakd.grafana.generator.promql import TIER, held, in_run, in_window, latest, mean, metric, sampled

ITSELF = 'name="soakd"'


def _age(title: str, description: str, moment: str, legend: str, late_s: float) -> Panel:
    colours: Colours = ((None, "green"), (late_s, "red"))
    return tiles(title, description, "dtdurations", Query(f"time() - {moment}", legend), colours=colours)


def page() -> Dashboard:
    in_ram, swapped = (sampled(metric(f"process_{kind}_bytes", ITSELF)) for kind in ("anon", "swap"))
    return frame(
        "health",
        "Its own health",
        "Whether soakd is running, saving and staying small.",
        _age(
            "Since the last saved sample",
            "Bad: more than a few minutes. soakd is down or stalled, or its disk is full.",
            latest(metric("last_sample_timestamp_seconds")),
            "",
            600,
        ),
        _age(
            "Since the last analysis",
            "Verdicts are renewed about hourly. Bad: more than three hours.",
            latest(metric("analysis_timestamp_seconds")),
            "",
            3 * 3600,
        ).no_value("No analysis yet"),
        _age(
            "Since each tier's last generation",
            "Bad: much longer than its schedules' intervals. It is down, skipped or paused.",
            latest(metric("tier_last_generation_timestamp_seconds", TIER)),
            "{{tier}}",
            6 * 3600,
        ).span(12),
        chart(
            "soakd's memory",
            "Anonymous plus swapped, with its short-lived children. Bad: a floor that climbs.",
            "bytes",
            Query(f"{in_ram} + {swapped} or {in_ram}", ""),
        ),
        chart(
            "soakd's threads and descriptors",
            "Bad: either one climbs.",
            "short",
            Query(held(metric("process_threads", ITSELF)), "threads"),
            Query(held(metric("process_descriptors", ITSELF)), "descriptors"),
        ),
        chart(
            "Time busy",
            "The share of the last hour that soakd's tasks took. "
            "Bad: it stays at `max_busy`, so samples get rarer.",
            "percentunit",
            Query(sampled(metric("busy_ratio")), ""),
            width=8,
        ),
        chart(
            "Wait for the machine, mean",
            "Time in the queue, which is not counted as latency. Bad: as long as a schedule's interval.",
            "s",
            Query(mean("tier", "task_queue_seconds", TIER), "{{tier}}"),
            width=8,
        ),
        chart(
            "Skipped tasks",
            "How many soakd chose not to run in the window. "
            "Bad: many, from low memory, a budget or no sandbox.",
            "short",
            Query(in_window("tier", metric("tasks_total", TIER, 'outcome="skipped"')), "{{tier}}"),
            width=8,
        ).axis_soft_max(10),
        chart(
            "Database",
            "Bad: a log that keeps growing, because a reader holds a transaction open.",
            "bytes",
            Query(sampled(metric("database_bytes")), "database"),
            Query(sampled(metric("database_wal_bytes"), "max"), "write-ahead log"),
            width=8,
        ),
        chart(
            "Free disk",
            "Where the database is. Bad: under 1 GB.",
            "bytes",
            Query(sampled(metric("disk_free_bytes"), "min"), ""),
            width=8,
        ),
        bars(
            "Events, whole run",
            "Bad: `unclean_stop`, `storage_failed`, `sampler_failed`, `stalled` or `internal_error`.",
            "short",
            Query(f"sort_desc({in_run('kind', metric('events_total'))})", "{{kind}}"),
            width=8,
        ),
    )
