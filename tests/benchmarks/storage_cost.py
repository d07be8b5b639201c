"""What a run costs to keep, to query and to judge: a default month, and ten times as long.

The data is simulated at the default pace, never stretched, on two local tiers, with the owner's calls and
notes. Times are CPU seconds.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from soakd.analysis import judge
from soakd.common.units import DAY
from soakd.daemon.demo import simulate
from soakd.daemon.demo.story import LEAKING, UPGRADED, DemoPace, Story
from soakd.daemon.runtime.monitor.analysis_child import assess
from soakd.health.tracker import IncidentTracker
from soakd.storage.writer import Writer

DEFAULT_PACE = DemoPace(host_s=30, process_s=30, probe_s=300, canary_s=120, tiers=(UPGRADED, LEAKING))
MONTH_DAYS = 30
MONTH_LIMIT_MB, VIEW_LIMIT, JUDGE_LIMIT_S = 100, 2, 0.2
ANALYSIS_LIMIT_MIB = 150
GROWTH_LIMITS = {"analysis": 1.5, "analysis, MiB": 1.5, "report": 3, "report, MiB": 1.5}
NOISE = 1.15  # a time may exceed its share by this much before it counts as growing faster than the data
VIEWS = {
    "latency_curve": ("tasks", "calls"),
    "cache_curve": ("tasks", "calls"),
    "memory_curve": ("process_samples",),
    "pressure_curve": ("host_samples",),
    "recall_curve": ("recalls", "tasks"),
    "pass_rate_curve": ("tasks",),
    "agent_curve": ("traffic",),
    "tier_economics": ("tasks",),
    "latest_verdicts": ("verdicts",),
}
CANARY = """
    SELECT c.ts, ttft_s FROM calls c JOIN tasks t ON t.id = task_id
    WHERE t.tier = 'triage' AND schedule = 'canary' AND arm = 'miss'
"""


def fastest(*works, repeats=5):
    """Taken in turns, so that a noisy neighbour weighs on each alike."""
    best = [float("inf")] * len(works)
    for _ in range(repeats):
        for number, work in enumerate(works):
            start = time.process_time()
            work()
            best[number] = min(best[number], time.process_time() - start)
    return best


def build(path, days):
    story = Story(time.time(), days)
    simulate(path, story, DEFAULT_PACE)
    keep_as_the_daemon_would(path, days)


def keep_as_the_daemon_would(path, days):
    """With the waits summed up, a set of verdicts for each day, and the open incidents."""
    with Writer(path) as writer:
        writer.age_traffic()
        found, tracker = assess(path), IncidentTracker([])
        tracker.observe_verdicts(found.ts, found.problems, found.verdicts)
        for ago in reversed(range(days)):
            writer.write([replace(each, ts=found.ts - ago * DAY) for each in found.verdicts])
        writer.write(tracker.take_changed())


def used_by(*arguments):
    """CPU seconds and peak MiB. Measured from a small parent, since a child's peak starts at its parent's."""
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
    )
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], env=environment)
    return tuple(map(float, output.split()))


def measure_children(paths, repeats=3):
    """For each database. Taken in turns, as `fastest` does."""
    commands = {
        "analysis": [sys.executable, "-P", "-m", "soakd.daemon.runtime.monitor.analysis_child"],
        "report": [Path(sys.executable).with_name("soakd"), "report", "--format", "html", "--database"],
    }
    figures = [{} for _ in paths]
    for name, command in commands.items():
        rounds = [[used_by(*command, path) for path in paths] for _ in range(repeats)]
        for own, runs in zip(figures, zip(*rounds, strict=True), strict=True):
            cpu_s, peak_mib = zip(*runs, strict=True)
            own |= {name: (min(cpu_s), None), f"{name}, MiB": (max(peak_mib), None)}
    return figures


def measure(path):
    """Each figure, with the baseline that it is held against, if it has one."""
    figures = {"size, MB": (path.stat().st_size / 1e6, None)}
    with closing(sqlite3.connect(path)) as connection:

        def reading(*sources):
            return lambda: [deque(connection.execute(f"SELECT * FROM {name}"), maxlen=0) for name in sources]

        print(f"{connection.execute('SELECT count(*) FROM tasks').fetchone()[0]:,} tasks in {path.name}")
        for view, tables in VIEWS.items():
            figures[view] = tuple(fastest(reading(view), reading(*tables), repeats=3))
        times, values = zip(*connection.execute(CANARY), strict=True)
    figures["judge"] = (*fastest(lambda: judge(times, values)), None)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=300, help="the length of the long run")
    parser.add_argument("--folder", type=Path, help="where the databases are kept, to be built only once")
    parser.add_argument("--no-views", action="store_true", help="measure only the analysis and the report")
    options = parser.parse_args()
    days = options.days
    with tempfile.TemporaryDirectory() as scratch:
        paths = {length: Path(options.folder or scratch) / f"{length}.db" for length in (MONTH_DAYS, days)}
        for length, path in paths.items():
            if not path.exists():
                build(path, length)
        month, long = measure_children(list(paths.values()))
        if not options.no_views:
            month, long = measure(paths[MONTH_DAYS]) | month, measure(paths[days]) | long

    limits = {"size, MB": MONTH_LIMIT_MB, "judge": JUDGE_LIMIT_S}
    missed = [name for name, limit in limits.items() if name in month and month[name][0] > limit]
    if max(month["analysis, MiB"][0], long["analysis, MiB"][0]) >= ANALYSIS_LIMIT_MIB:
        missed.append("the memory of the analysis")
    print(f"\n{'':20}{'30 days':>10}{'/ raw':>8}{f'{days} days':>12}{'/ raw':>8}{'growth':>9}")
    for name in month:
        ratios = [value / raw if raw else None for value, raw in (month[name], long[name])]
        shown = ["" if ratio is None else f"{ratio:.2f}" for ratio in ratios]
        growth = long[name][0] / month[name][0]
        print(f"{name:20}{month[name][0]:10.3f}{shown[0]:>8}{long[name][0]:12.3f}{shown[1]:>8}{growth:8.2f}×")
        if any(ratio and ratio > VIEW_LIMIT for ratio in ratios):
            missed.append(f"{name} against its raw tables")
        if growth > GROWTH_LIMITS.get(name, days / MONTH_DAYS * (1 if name == "size, MB" else NOISE)):
            missed.append(f"the growth of {name}")
    print(f"\nMissed: {'; '.join(missed)}." if missed else "\nEvery target is met.")


if __name__ == "__main__":
    main()
