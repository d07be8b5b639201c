"""Memory, descriptors and threads over a month's tasks, with the waits between them cut short."""

import os
import statistics
import subprocess
import sys
import time

from soakd.common.units import MIB, parse_duration
from tests.benchmarks.footprint.rig import TIERS, Figure, default_tables, repeating, server
from tests.support.daemon import DaemonProcess
from tests.support.daemon_configs import prompts

COMPRESSION = 1000
WARM_UP = 0.1  # of the tasks
RATIO_LIMIT, GROWTH_LIMIT_BYTES = 1.5, 2 * MIB
BARE = """
import anyio, httpx, psutil, prometheus_client, sqlalchemy, apscheduler.schedulers.asyncio, structlog
print(psutil.Process().memory_info().rss)
"""


def compressed_tables(daemon, process):
    tables = default_tables(process)
    del tables["max_busy"]
    tables["tiers"]["medium"] |= {"api": "anthropic", "machine": "elsewhere"}  # it runs beside the other
    schedules = tables["schedules"]
    schedules["mine"] = prompts(daemon, ["red", "green"], *TIERS, every="30m", route="escalate")
    schedules["command"] = {"workload": "command", "tiers": TIERS[:1], "every": "2h"}
    schedules["command"] |= {"run": ["true"], "check": ["true"]}
    for schedule in schedules.values():
        schedule["every"] = f"{1000 * parse_duration(schedule['every']) / COMPRESSION:.0f}ms"
    return tables | {"host": {"every": "2s"}}


def measure(folder, options):
    readings = []
    with server() as model_server, DaemonProcess(folder) as daemon:
        daemon.configure(**compressed_tables(daemon, model_server)).start(real_clock=True)
        process, count = daemon.inspected, 0
        with repeating(daemon.scrape, 5):
            while count < options.tasks:
                time.sleep(1)
                count = daemon.sql("SELECT count(*) AS n FROM tasks")[0].n
                readings.append((count, process.memory_info().rss, process.num_fds(), process.num_threads()))
        workloads = daemon.sql("SELECT workload, count(*) AS n FROM tasks WHERE duration_s GROUP BY 1")
        errors = daemon.rows("events", kind="internal_error") + daemon.rows("tasks", reason="internal_error")
        daemon.stop()

    def typical(start, end):
        """Medians, since a single reading may fall on a call, a scrape or a child's pipes."""
        within = [figures for done, *figures in readings if start <= done / options.tasks <= end]
        return [statistics.median(column) for column in zip(*within, strict=True)]

    (warm, warm_fds, warm_threads), (last, fds, threads) = typical(WARM_UP, WARM_UP + 0.02), typical(0.98, 2)
    command, environment = [sys.executable, "-P", "-c", BARE], os.environ | daemon.environment
    bare = min(int(subprocess.check_output(command, env=environment)) for _ in range(2))  # once compiled
    course = (f"{typical(tenth / 10 - 0.02, tenth / 10)[0] / MIB:.1f}" for tenth in range(1, 11))
    return [
        Figure("tasks", f"{count:,} ({', '.join(f'{row.workload} {row.n:,}' for row in workloads)})"),
        Figure("internal errors", str(errors[0] if errors else 0), not errors),
        Figure("bare Python with the seven libraries", f"{bare / MIB:.1f} MiB"),
        Figure(
            "resident at the end", f"{last / MIB:.1f} MiB, {last / bare:.2f}×", last <= RATIO_LIMIT * bare
        ),
        Figure("resident at each tenth", f"{', '.join(course)} MiB"),
        Figure("growth after warm-up", f"{(last - warm) / MIB:+.2f} MiB", last - warm < GROWTH_LIMIT_BYTES),
        Figure("descriptors", f"{warm_fds:g} → {fds:g}", fds <= warm_fds),
        Figure("threads", f"{warm_threads:g} → {threads:g}", threads <= warm_threads),
    ]
