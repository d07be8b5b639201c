"""How often a healthy default install raises any alarm in a month, when it is judged every hour.

Judging all 720 hours of every month would take hours. So each month is judged twice a day, at a
random hour, and in full only if that alarms. It then counts for as many months as the chance of
having caught it is small (a Horvitz-Thompson estimate), which leaves the rate unbiased.
"""

import argparse
import math
from dataclasses import dataclass

import numpy as np

from soakd.analysis import judge_lifetime, judge_pressure
from soakd.analysis.verdicts.speed import MIN_CHANGE_ALONE
from tests.support import months, series
from tests.support.series import HOUR

HOURS = np.arange(1, 30 * 24 + 1)
SCREEN_EVERY_H = 12
TIERS = 2


@dataclass(frozen=True)
class Kind:
    name: str
    in_an_install: int
    make: object  # a random generator -> a function from the time of a look to a state


def drift(make, **options):
    def states(rng):
        month = make(rng)
        return lambda look_s: month.until(look_s).judged(**options).state

    return states


def memory(rng):
    month = series.runner_memory(rng)
    return lambda look_s: judge_lifetime(*series.until(look_s, *month)).state


def pressure(rng):
    month = series.host_pressure(rng)

    def state(look_s):
        elapsed, available, traffic, stalls = series.until(look_s, *month)
        return judge_pressure(
            elapsed,
            available_bytes=available,
            total_bytes=16 * 2**30,
            swap_bytes_per_s=traffic,
            stall_ratio=stalls,
        ).state

    return state


# What `soakd init` writes for two local tiers. Cache reuse, availability and search time are
# left out: on a healthy server they are constants.
KINDS = (
    Kind("Canary speed and probes, every 5 min", 3 * TIERS + 2, drift(months.latency(series.healthy, 300))),
    Kind(
        "Other speed, every 30 min",
        7 * TIERS,
        drift(months.latency(series.healthy, 1800), min_change=MIN_CHANGE_ALONE),
    ),
    Kind("Pass rate of a pool, every 30 min", 4 * TIERS, drift(months.pass_rate(1800, pool=20))),
    Kind("Recall and reading, every 20 min", 3 * TIERS + 1, drift(months.recall(1200))),
    Kind("Memory of a process", TIERS + 2, memory),
    Kind("Memory pressure", 1, pressure),
)


def alarm(state_at, rng):
    """The month's weight, and its hours in alarm. Both are zero if the screen saw none."""
    screen = HOURS[rng.integers(SCREEN_EVERY_H) :: SCREEN_EVERY_H]
    if not any(state_at(hour * HOUR) in months.ALARMS for hour in screen):
        return 0.0, 0
    alarmed = [hour for hour in HOURS if state_at(hour * HOUR) in months.ALARMS]
    return SCREEN_EVERY_H / len({hour % SCREEN_EVERY_H for hour in alarmed}), len(alarmed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--installs", type=int, default=120, help="how many installs' worth of series")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    print("| Series | In an install | Months that alarm | Caught | Hours in alarm, a month |")
    print("|---|--:|--:|--:|--:|")
    quiet, variance, alarm_hours = 1.0, 0.0, 0.0
    for number, kind in enumerate(KINDS):
        rng, count = np.random.default_rng([options.seed, number]), options.installs * kind.in_an_install
        weights, hours = np.array([alarm(kind.make(rng), rng) for _ in range(count)]).T
        rate, in_alarm = min(1.0, weights.mean()), (weights * hours).mean()
        caught = f"{np.count_nonzero(weights)} of {count}"
        print(f"| {kind.name} | {kind.in_an_install} | {rate:.1%} | {caught} | {in_alarm:.2f} |", flush=True)
        quiet *= (1 - rate) ** kind.in_an_install
        variance += kind.in_an_install**2 * weights.var() / count
        alarm_hours += kind.in_an_install * in_alarm
    print(
        f"\nIf every series had noise of its own, {1 - quiet:.0%} of installs (standard error "
        f"{quiet * math.sqrt(variance):.0%}) would see an alarm in a month, "
        f"and {alarm_hours / len(HOURS):.1%} of reports would show one."
    )


if __name__ == "__main__":
    main()
