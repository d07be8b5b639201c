"""Real faults on real servers: is each told, how soon, and with which cause?

It takes one healthy baseline on each kind of server, and starts each drill from a copy. Run it again
to go on where it stopped. To repeat a drill, remove its folder.
"""

import argparse
import itertools
import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from soakd.common.units import parse_duration
from tests.benchmarks.drills import effects, score
from tests.benchmarks.drills.catalog import DRILLS
from tests.benchmarks.drills.rig import RESULT, Rig, Stopped
from tests.benchmarks.drills.supplies import gather


def _options():
    parser = argparse.ArgumentParser(description=__doc__)
    names = {"nargs": "+", "choices": [drill.name for drill in DRILLS], "metavar": "DRILL"}
    add = parser.add_argument
    add("--only", **names, help="of: %(choices)s")
    add("--folder", type=Path, default=Path("build/drills"), help="keeps each drill's database and logs")
    add("--servers", type=Path, default=Path(".servers"), help="where the servers are installed")
    add("--cores", type=int, nargs="+", default=sorted(os.sched_getaffinity(0)), help="to pin drills to")
    add("--side-by-side", action="store_true", help="all at once, taking turns on the cores")
    add("--baseline", type=parse_duration, default="15m")
    add("--settle", type=parse_duration, default="45s", help="between a drill's start and its change")
    add("--watch", type=parse_duration, default="30m", help="the longest wait for an incident")
    add("--faster", type=float, default=1, help="divides the intervals of the canary and of samples")
    add("--default-pace", **names, default=[], help="drills that --faster leaves alone")
    add("--effects", action="store_true", help="only show what each change does to its server")
    add("--table", action="store_true", help="only print the results so far")
    return parser.parse_args()


def _run_all(jobs, options):
    """Each job gets a core: to itself, or side by side with others. One that fails stops no other."""
    queues = {core: [] for core in options.cores}
    for core, job in zip(itertools.cycle(options.cores), jobs.items(), strict=False):
        queues[core].append(job)

    def work(core, queue, shared):
        for name, job in queue:
            try:
                job(core, shared=shared)
                print(f"{name}: done", file=sys.stderr)
            except Stopped:
                return
            except Exception as error:
                print(f"{name}: {type(error).__name__}: {error}", file=sys.stderr)

    with ThreadPoolExecutor(len(DRILLS)) as pool:
        for core, queue in queues.items():
            for part in [[job] for job in queue] if options.side_by_side else [queue]:
                pool.submit(work, core, part, len(part) < len(queue))


def _run(drills, options):
    os.environ.pop("OLLAMA_HOST", None)  # it would lead `init` to somebody's working server
    supplies = gather(options.servers.resolve())
    rig = Rig(options.folder.resolve(), supplies, options.baseline, options.settle, options.watch)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: rig.stop.set())
    due = [drill for drill in drills if not (rig.folder / drill.name / RESULT).exists()]
    kinds = dict.fromkeys(drill.server for drill in due)
    _run_all({rig.baseline_folder(kind).name: partial(rig.take_baseline, kind) for kind in kinds}, options)
    jobs = {
        drill.name: partial(
            rig.run, drill, faster=1 if drill.name in options.default_pace else options.faster
        )
        for drill in due
        if (rig.baseline_folder(drill.server) / RESULT).exists() and not rig.stop.is_set()
    }
    _run_all(jobs, options)


def main():
    options = _options()
    drills = [drill for drill in DRILLS if not options.only or drill.name in options.only]
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.effects:
        effects.show(drills, options.folder.resolve(), gather(options.servers.resolve()), options.cores[0])
        return 0
    if not options.table:
        _run(drills, options)
    files = {drill: options.folder / drill.name / RESULT for drill in drills}
    results = {
        drill: json.loads(file.read_text()) if file.exists() else None for drill, file in files.items()
    }
    print(score.table(results))
    shortfalls = score.shortfalls(results)
    print(f"\nShort of the target: {'; '.join(shortfalls)}." if shortfalls else "\nThese meet the target.")
    return bool(shortfalls)


if __name__ == "__main__":
    sys.exit(main())
