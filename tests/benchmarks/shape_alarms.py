"""False alarms and power of the judges of shapes.

python -m tests.benchmarks.shape_alarms [MONTHS] [REAL_SERIES.json.gz]
"""

import gzip
import json
import sys
from collections import Counter
from functools import partial

import numpy as np

from soakd.analysis.stats.shapes.past import past_slowdowns
from soakd.analysis.stats.shapes.slow_hours import judge_slow_hours
from soakd.analysis.stats.shapes.tail import judge_tail
from soakd.analysis.stats.shapes.uptime import judge_uptime
from tests.support import rough_series, series
from tests.support.series import DAY, HOUR

GENERATORS = {
    "usual": series.healthy,
    "harsh": partial(series.healthy, family=series.HARSH),
    "rough": rough_series.rough,
}


def shapes_found(times, values, restarts, worse="up"):
    """The shapes that are, or were, in one series."""
    tail = judge_tail(times, values, worse=worse)
    hours = judge_slow_hours(times, values, worse=worse)
    uptime = judge_uptime(times, values, restarts, worse=worse)
    found = {
        "tail": tail and tail.since is not None,
        "slow_hours": hours and hours.new,
        "uptime": uptime and uptime.wear,
        "past": past_slowdowns(times, values, worse=worse),
    }
    return {name for name, is_found in found.items() if is_found}


def restart_times(rng, end_s):
    """Every night, or at random every 3 hours to 10 days."""
    if rng.random() < 0.3:
        return np.arange(rng.uniform(0, DAY), end_s, DAY)
    return np.cumsum(np.exp(rng.uniform(np.log(3 * HOUR), np.log(10 * DAY))) * rng.uniform(0.5, 1.5, 300))


def ever_found(times, values, restarts, worse="up", every_s=DAY):
    looks = np.searchsorted(times, np.arange(times[-1] + 1, times[0], -every_s))
    return set().union(*(shapes_found(times[:n], values[:n], restarts, worse) for n in looks))


def faults(rng, times, restarts):
    """By the shape that should be found: a factor for each sample."""
    age = times - np.append(0, restarts)[np.searchsorted(restarts, times)]
    return {
        "tail": np.where((times > 10 * DAY) & (rng.random(len(times)) < 0.24), 20, 1),
        "slow_hours": np.where((times > 10 * DAY) & ((times / DAY + rng.random()) % 1 < 1 / 3), 5, 1),
        "uptime": 1 + 2 * age / np.diff(restarts).mean(),
        "past": np.where((times > 6 * DAY) & (times < 16 * DAY), 3, 1),
    }


def main(months, real_path=None):
    rng = np.random.default_rng(11)
    for name, generate in GENERATORS.items():
        alarms, found = Counter(), Counter()
        for _ in range(months):
            times, values = generate(rng, gap_s=rng.choice([300.0, 900.0, 3600.0]))
            restarts = restart_times(rng, times[-1])
            alarms.update(ever_found(times, values, restarts))
            seen = times < 20 * DAY
            for shape, factors in faults(rng, times, restarts).items():
                found[shape] += shape in shapes_found(times[seen], (values * factors)[seen], restarts)
        print(
            f"{name}, {months} months: false alarms {dict(alarms)}; found on day 20 {dict(found)}", flush=True
        )
    runs = (series.short_run(rng) for _ in range(months))
    alarms = Counter(
        shape for run in runs for shape in ever_found(*run, np.arange(100, 600, 100), every_s=100)
    )
    print(f"{months} short runs: false alarms {dict(alarms)}")
    if real_path:
        with gzip.open(real_path) as file:
            quiet = [each for each in json.load(file) if each["kind"] == "level" and each["label"] == "quiet"]
        alarms = Counter()
        for each in quiet:
            times, values = np.array(each["times"], float), np.array(each["values"], float)
            shapes = ever_found(times, values, times[0] + restart_times(rng, np.ptp(times)), each["worse"])
            alarms.update(f"{shape} in {each['group']}" for shape in shapes)
        print(f"{len(quiet)} quiet real stretches: false alarms {dict(alarms)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300, *sys.argv[2:3])
