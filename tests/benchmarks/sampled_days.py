"""What judging a long run on a sample of its days changes: false alarms, and slow creeps found.

Each simulated series is judged at its end, once whole and once on the days that the analysis would read.
"""

import argparse

import numpy as np

from soakd.analysis import judge, judge_rate
from soakd.storage.sampled_days import usual_places
from tests.support import series
from tests.support.series import DAY, EPOCH

LENGTHS_IN_DAYS = (45, 120, 300)


def latency(family, rise=0.0):
    def make(rng, days):
        elapsed, values = series.healthy(rng, family, days=days, gap_s=900)
        values = values * series.creep(elapsed, 0, rise / days)
        return elapsed, lambda read: judge(EPOCH + elapsed[read], values[read])

    return make


def pass_rate(falls_after=np.inf):
    def make(rng, days):
        elapsed, passed, items = series.pass_rate(
            rng, days=days, pool=40, falls_at_s=falls_after * days * DAY
        )
        return elapsed, lambda read: judge_rate(EPOCH + elapsed[read], passed[read], items=items[read])

    return make


CASES = {
    "healthy, usual": latency(series.USUAL),
    "healthy, harsh": latency(series.HARSH),
    "healthy, restless": latency(series.RESTLESS),
    "healthy pass rate": pass_rate(),
    "a creep of 15% in all": latency(series.USUAL, 0.15),
    "a creep of 25% in all": latency(series.USUAL, 0.25),
    "a quarter of passes lost": pass_rate(0.5),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=40, help="of each case and length")
    count = parser.parse_args().series
    print(f"Degrading, of {count * len(LENGTHS_IN_DAYS)}:\n{'':28}{'whole':>8}{'sampled':>9}")
    for name, make in CASES.items():
        degrading = np.zeros(2, int)
        for days in LENGTHS_IN_DAYS:
            for seed in range(count):
                elapsed, judged = make(np.random.default_rng([days, seed]), days)
                sampled = np.isin(elapsed // DAY, list(usual_places(days)))
                degrading += [judged(read).state == "degrading" for read in (slice(None), sampled)]
        print(f"{name:28}{degrading[0]:8}{degrading[1]:9}")


if __name__ == "__main__":
    main()
