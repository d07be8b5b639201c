"""Each judge's CPU time on a month's series and on ten, beside sorting the month's values."""

from functools import partial

import numpy as np

from soakd.analysis import judge, judge_lifetime, judge_pressure, judge_rate
from tests.benchmarks.storage_cost import JUDGE_LIMIT_S, MONTH_DAYS, NOISE, fastest
from tests.support import series
from tests.support.series import DAY

LONG_DAYS = 300


def latency(rng, days, gap_s, pool=None):
    elapsed, values = series.healthy(rng, days=days, gap_s=gap_s)
    values *= series.creep(elapsed, days * DAY / 3, 0.02)  # a change takes longer to describe than none
    items = None if pool is None else np.arange(len(elapsed)) % pool
    return partial(judge, elapsed.tolist(), values.tolist(), items=items), values


def rate(rng, days, gap_s):
    elapsed, passed, items = series.pass_rate(rng, days=days, gap_s=gap_s, pool=40, falls_at_s=days * DAY / 3)
    return partial(judge_rate, elapsed, passed, items=items), elapsed[rng.permutation(len(elapsed))]


def memory(rng, days, gap_s):
    elapsed, held = series.runner_memory(rng, days=days, gap_s=gap_s)
    return partial(judge_lifetime, elapsed, held), held


def pressure(rng, days, gap_s):
    elapsed, available, traffic, stalls = series.host_pressure(rng, days=days, gap_s=gap_s)
    readings = {"available_bytes": available, "swap_bytes_per_s": traffic, "stall_ratio": stalls}
    return partial(judge_pressure, elapsed, total_bytes=16 * 2**30, **readings), available


CASES = {
    "judge, every 5 min": partial(latency, gap_s=300),
    "judge, every 30 s": partial(latency, gap_s=30),
    "judge, 40 items, every 2 min": partial(latency, gap_s=120, pool=40),
    "judge_rate, 40 items, every 2 min": partial(rate, gap_s=120),
    "judge_lifetime, every 30 s": partial(memory, gap_s=30),
    "judge_pressure, every 30 s": partial(pressure, gap_s=30),
}


def main():
    missed = []
    print(f"{'':36}{'samples':>9}{'month, ms':>13}{'/ sorted()':>12}{'ten, ms':>14}{'growth':>9}")
    for name, make in CASES.items():
        (month, values), (long, _) = (
            make(np.random.default_rng(0), days) for days in (MONTH_DAYS, LONG_DAYS)
        )
        month_s, sort_s, long_s = fastest(month, partial(sorted, values.tolist()), long)
        print(
            f"{name:36}{len(values):9,}{month_s * 1000:13.1f}{month_s / sort_s:12.1f}"
            f"{long_s * 1000:14.1f}{long_s / month_s:8.1f}×"
        )
        missed += [name] * (month_s > JUDGE_LIMIT_S)
        missed += [f"the growth of {name}"] * (long_s / month_s > NOISE * LONG_DAYS / MONTH_DAYS)
    print(f"\nMissed: {'; '.join(missed)}." if missed else "\nEvery target is met.")


if __name__ == "__main__":
    main()
