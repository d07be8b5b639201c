"""Pass rates of `tools` and `coding` on the embedded models, by level, through the real daemon."""

import argparse
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from scipy.stats import binomtest

from soakd.daemon.engine.models import DEFAULT_MODELS
from soakd.storage.records import GRADED
from tests.support.daemon import DaemonProcess

WORKLOADS = ("tools", "coding")


def run_level(folder, model, level, items):
    common = {"tiers": ["model"], "every": "1s", "levels": level, "pool": items}
    schedules = {name: {"workload": name} | common for name in WORKLOADS}
    with DaemonProcess(folder) as daemon:
        daemon.configure(tiers={"model": {"api": "embedded", "model": model}}, schedules=schedules)
        daemon.start()
        while min(len(tasks(daemon, name)) for name in WORKLOADS) < items:
            assert daemon.process.poll() is None, daemon.output
            time.sleep(0.5)
        daemon.stop()
        return {name: tasks(daemon, name)[:items] for name in WORKLOADS}


def tasks(daemon, workload):
    return [task for task in daemon.rows("tasks", workload=workload) if task.reason != "overlap"]


def summary(tasks):
    graded = [task for task in tasks if task.outcome in GRADED]
    reasons = ", ".join(f"{n} {reason}" for reason, n in Counter(t.reason for t in tasks if t.reason).items())
    if not graded:
        return f"none graded | | {reasons}"
    passes = sum(task.outcome == "pass" for task in graded)
    low, high = binomtest(passes, len(graded)).proportion_ci(method="wilson")
    seconds = statistics.median(task.duration_s for task in graded)
    return f"{passes}/{len(graded)} ({low:.0%} to {high:.0%}) | {seconds:.0f} s | {reasons}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--items", type=int, nargs="+", default=[12, 12, 3, 2, 2], help="for each level; 0 skips it"
    )
    parser.add_argument("--keep", type=Path, help="a new folder for the databases, to read their traces")
    arguments = parser.parse_args()
    print("| Workload | Model | Level | Passes (95% Wilson) | Median time | Other results |")
    with tempfile.TemporaryDirectory() as scratch:
        for level, items in enumerate(arguments.items, 1):
            for tier, model in DEFAULT_MODELS.items() if items else ():
                folder = (arguments.keep or Path(scratch)) / f"{tier}-{level}"
                for workload, done in run_level(folder, model, level, items).items():
                    print(f"| `{workload}` | {model} | {level} | {summary(done)} |", flush=True)


if __name__ == "__main__":
    main()
