"""What each of the judge's safeguards buys: the same simulated cases, with it and without it."""

import argparse
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from unittest import mock

import numpy as np

from soakd.analysis import judge, judge_rate
from tests.support import months, series
from tests.support.rough_series import rough, shifting_cycle, two_speeds, wandering
from tests.support.series import DAY, HOUR


@dataclass(frozen=True)
class Safeguard:
    name: str
    target: str  # in soakd.analysis.stats.drift
    switched_off: object
    counted: str
    is_wrong: object  # a random generator -> whether the judge got that case wrong

    def wrong(self, seeds, *, is_on):
        off = mock.patch(f"soakd.analysis.stats.drift.{self.target}", self.switched_off)
        with nullcontext() if is_on else off:
            return [seed for seed in seeds if self.is_wrong(np.random.default_rng([2027, seed]))]


def alarms(generate, rng):
    month = months.latency(generate, 900)(rng)
    return any(month.until(at).judged().state in months.ALARMS for at in months.DAILY_LOOKS[::3])


def rare_failures_alarm(rng):
    elapsed = np.arange(0, 30 * DAY, 4 * HOUR)
    passed = rng.random(len(elapsed)) < 0.9
    looks = (series.until(at, elapsed, passed) for at in months.DAILY_LOOKS)
    return any(judge_rate(*known).state in months.ALARMS for known in looks)


def young_doubling_is_stable(rng):
    elapsed, values = series.healthy(rng, days=rng.uniform(1, 3))
    doubled = values * series.step(elapsed, elapsed[-1] - rng.uniform(3, 10) * HOUR, 2)
    return judge(elapsed, doubled).state == "stable"


def two_steps_are_misjudged(rng):
    elapsed, values = series.healthy(rng, days=20, gap_s=900)
    first, second, factor = rng.uniform(4, 8) * DAY, rng.uniform(12, 16) * DAY, rng.uniform(1.3, 2)
    drift = judge(
        elapsed, values * series.step(elapsed, first, factor) * series.step(elapsed, second, factor)
    )
    return drift.state != "degrading" or abs(drift.since - first) > DAY / 2


def young_cycle_is_misjudged(rng):
    """A change of 10% or more is put down to a machine that has only its daily cycle."""
    elapsed, values = series.healthy(rng, days=rng.uniform(1, 3))
    drift = judge(elapsed, values)
    return drift.state != "stable" or abs(drift.change) >= 0.1


def _always(*_):
    return True


RANKS = Safeguard(
    "The change must show in ranks",
    "significance._shows_in_ranks",
    _always,
    "healthy months with two speeds that alarm",
    partial(alarms, partial(rough, habits=[two_speeds, wandering, shifting_cycle])),
)
HOURS = Safeguard(
    "The change must show at most hours of the day",
    "significance._moves_quiet_hours",
    _always,
    "rough healthy months that alarm",
    partial(alarms, rough),
)
LUCK = Safeguard(
    "A likelihood-ratio test on rates",
    "rates._is_beyond_luck",
    _always,
    "healthy months of 6 tasks a day that alarm",
    rare_failures_alarm,
)
SAFEGUARDS = (
    RANKS,
    HOURS,
    LUCK,
    Safeguard(
        "Waiting on a young jump",
        "levels.unproven_jump",
        lambda *_: None,
        "young runs that have just doubled, and are called stable",
        young_doubling_is_stable,
    ),
    Safeguard(
        "A series of steps as a shape",
        "trend.TrendFitter._stairs",
        lambda *arguments: arguments[-1],
        "runs with two steps whose onset is 12 hours off",
        two_steps_are_misjudged,
    ),
    Safeguard(
        "A sine wave for a young run's daily cycle",
        "daily_use._sine_wave",
        lambda _, levels: np.zeros(len(levels)),
        "healthy runs of 1 to 3 days that are not stable within 10%",
        young_cycle_is_misjudged,
    ),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    seeds = range(parser.parse_args().cases)
    print(f"| Safeguard | Counted, of {len(seeds)} | With it | Without |\n|---|---|--:|--:|")
    for each in SAFEGUARDS:
        wrong = [each.wrong(seeds, is_on=is_on) for is_on in (True, False)]
        print(f"| {each.name} | {each.counted} | {len(wrong[0])} | {len(wrong[1])} |", flush=True)


if __name__ == "__main__":
    main()
