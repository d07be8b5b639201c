"""Scores simulated months on the real daemon. Run it again to go on where it stopped."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from soakd.common.formatting import format_duration
from tests.month.faults import FAULTS

RESULT = "result.json"
_MOST_ALARMED, _FEWEST_TOLD, _FEWEST_RIGHT = 0.05, 0.95, 0.9


def play(seed, folder, *options):
    """A month patches its whole process, and replays only with strings hashed alike."""
    if not (folder / RESULT).exists():
        environment = os.environ | {
            "PYTHONHASHSEED": "0",
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
        }
        command = [sys.executable, "-m", "tests.month.one", str(seed), folder.resolve(), *options]
        subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True)
    return json.loads((folder / RESULT).read_text())


def _table(faults):
    by_kind = defaultdict(list)
    for fault in faults:
        by_kind[fault["name"]].append(fault)
    yield "| Fault | Put in | Told | With the right cause | After |\n|---|--:|--:|--:|--:|"
    for name in (kind.name for kind in FAULTS if kind.name in by_kind):
        own = by_kind[name]
        times = [each["after_s"] for each in own if each["after_s"] is not None]
        after = format_duration(statistics.median(times)) if times else ""
        yield f"| {name} | {len(own)} | {len(times)} | {sum(each['is_right'] for each in own)} | {after} |"


def report(healthy, faulty):
    """Whether every target was met."""
    months, faults = healthy | faulty, [fault for month in faulty.values() for fault in month["faults"]]
    for seed, month in months.items():
        wrong = (
            f"{each['name']}: {each['said'] or 'not told'}"
            for each in month["faults"]
            if not each["is_right"]
        )
        for line in (*month["breaches"], *month["false_alarms"], *wrong):
            print(f"seed {seed}, {line}")
    print("", *_table(faults), "", sep="\n")
    alarmed, breached = (
        sum(bool(m[key]) for m in x.values()) for key, x in (("false_alarms", healthy), ("breaches", months))
    )
    told, right = (
        sum(each["after_s"] is not None for each in faults),
        sum(each["is_right"] for each in faults),
    )
    print(f"Simulated: {alarmed} of {len(healthy)} healthy months had an incident.")
    print(f"Of {len(faults)} faults, {told} were told, and {right} with the right cause.")
    others = sum(len(month["false_alarms"]) for month in faulty.values())
    print(f"Faulty months had {others} incidents outside their faults.")
    print(f"{breached} of {len(months)} months broke an invariant.")
    print(
        f"The longest took {format_duration(max((m['cpu_s'] for m in months.values()), default=0))} of CPU."
    )
    is_believed = alarmed <= _MOST_ALARMED * len(healthy) and not breached
    return is_believed and told >= _FEWEST_TOLD * len(faults) and right >= _FEWEST_RIGHT * len(faults)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to tests.month.one.")
    parser.add_argument("--healthy", type=int, default=20, help="months")
    parser.add_argument("--faulty", type=int, default=10, help="months, of four faults each")
    parser.add_argument("--seed", type=int, default=1000, help="the first, a multiple of ten")
    parser.add_argument("--folder", type=Path, default=Path("build/months"), help="keeps each month's files")
    parser.add_argument("--jobs", type=int, default=1)
    options, others = parser.parse_known_args()
    first_healthy = options.seed + options.faulty

    def month(seed):
        kind = ["--faulty"] * (seed < first_healthy)
        return seed, play(seed, options.folder / f"{seed}{''.join(kind)}", *kind, *others)

    with ThreadPoolExecutor(options.jobs) as pool:
        months = list(pool.map(month, range(options.seed, first_healthy + options.healthy)))
    return not report(dict(months[options.faulty :]), dict(months[: options.faulty]))


if __name__ == "__main__":
    sys.exit(main())
