"""Charts of the host, of process trees and of folders, with their limits and forecasts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sa

from soakd.common.units import DAY
from soakd.exporters.page.chart import ChartLine, ChartUnit, PageChart, WallForecast, line, step_s
from soakd.exporters.page.query import TimeRange
from soakd.storage import queries
from soakd.storage.records import HostSample, ProcessSample, Verdict

_MANY_ROWS, _LONG_RANGE_S, _STRIDE = 50_000, 10 * DAY, 11
Gauges = list[tuple[str, ChartUnit, list[str], dict[str, str]]]  # title, unit, signals, and each line's SQL

_HOST: Gauges = [
    (
        "memory and swap",
        "bytes",
        ["pressure", "low_memory"],
        {"available": "mem_available_bytes", "swap used": "swap_used_bytes", "in zram": "zram_ram_bytes"},
    ),
    ("GPU memory used", "bytes", ["gpu_growth", "gpu_memory"], {"used": "gpu_used_bytes"}),
    ("disk free", "bytes", ["disk", "disk_full"], {"free": "disk_free_bytes"}),
]
_TREES: Gauges = [
    (
        "memory held",
        "bytes",
        ["memory", "restarts", "running"],
        {"held": "anon_bytes + coalesce(swap_bytes, 0)"},
    ),
    ("open descriptors", "count", ["descriptors"], {"descriptors": "descriptors"}),
    ("threads", "count", ["threads"], {"threads": "threads"}),
    ("processes", "count", ["processes", "orphans", "running"], {"processes": "processes"}),
]
_FOLDERS: Gauges = [
    ("size", "bytes", ["folder_size", "disk"], {"size": "size_bytes"}),
    ("files", "count", ["folder_files"], {"files": "files"}),
    ("scan time", "s", ["folder_scan"], {"scan": "scan_s"}),
]
_ROUTINE = ("memory and swap", "GPU memory used", "memory held", "size")


def resource_charts(
    connection: sa.Connection, span: TimeRange, verdicts: Sequence[Verdict], *, routine_only: bool
) -> Iterator[PageChart]:
    for table, subject, gauges in (
        ("process_samples", "name", _TREES),
        ("host_samples", "'host'", _HOST),
        ("folder_samples", "name", _FOLDERS),
    ):
        wanted = [gauge for gauge in gauges if gauge[0] in _ROUTINE or not routine_only]
        columns = {name: column for *_, lines in wanted for name, column in lines.items()}
        for name, means in _means(connection, span, table, subject, columns).items():
            for title, unit, signals, lines in wanted:
                chart = PageChart(
                    subject=name,
                    title=title,
                    unit=unit,
                    signals=signals,
                    lines=[means[each] for each in lines if means[each].points],
                    is_routine=title in _ROUTINE and name != "soakd",
                )
                if title == "memory held":
                    _add_memory_outlook(connection, chart, span, verdicts)
                yield chart


def _means(
    connection: sa.Connection, span: TimeRange, table: str, subject: str, columns: Mapping[str, str]
) -> dict[str, dict[str, ChartLine]]:
    """By subject, and then by line. Of a long range, a prime stride of the rows is enough."""
    rows = connection.scalar(sa.text(f"SELECT max(rowid) FROM {table}")) or 0
    stride = _STRIDE if rows > _MANY_ROWS and span.length_s > _LONG_RANGE_S else 1
    query = f"""SELECT {subject}, avg(ts), {", ".join(f"avg({column})" for column in columns.values())}
        FROM {table} WHERE rowid % {stride} = 0 AND ts BETWEEN ? AND ? GROUP BY CAST(ts / ? AS INTEGER), 1"""
    found = defaultdict[str, list[Sequence[float]]](list)
    for name, *figures in connection.exec_driver_sql(query, (span.since, span.until, step_s(span))):
        found[name].append(figures)
    return {
        name: {
            label: line(label, ((row[0], row[column]) for row in own), step_s(span))
            for column, label in enumerate(columns, 1)
        }
        for name, own in found.items()
    }


def _add_memory_outlook(
    connection: sa.Connection, chart: PageChart, span: TimeRange, verdicts: Sequence[Verdict]
) -> None:
    """Verdicts are of a tree's parts, and the chart of their sum. Its limit is as of now."""
    own = [v for v in verdicts if (v.subject, v.signal) == (chart.subject, "memory")]
    if own and all(verdict.baseline is not None for verdict in own):
        chart.baseline = sum(verdict.baseline or 0 for verdict in own)
    tree = next((s for s in queries.newest(connection, ProcessSample, 50) if s.name == chart.subject), None)
    if not span.is_live or not tree or tree.anon_bytes is None:
        return
    rooms = [
        host.mem_available_bytes + (host.swap_total_bytes or 0) - (host.swap_used_bytes or 0)
        for host in queries.newest(connection, HostSample)
        if host.mem_available_bytes is not None
    ]
    if tree.cgroup_limit_bytes and tree.cgroup_bytes is not None:
        rooms.append(tree.cgroup_limit_bytes - tree.cgroup_bytes)
    if rooms:
        chart.limit = tree.anon_bytes + (tree.swap_bytes or 0) + min(rooms)
        walls = [WallForecast(v.wall_earliest_ts, v.wall_latest_ts) for v in own if v.wall_earliest_ts]
        chart.forecast = min(walls, key=lambda wall: wall.earliest_ts, default=None)
