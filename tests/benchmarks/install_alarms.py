"""How often a healthy default install opens an incident in a month, when it is judged every hour.

Judging all 720 hours of every month would take hours. So each month is judged twice a day, at a
random hour, and in full only if that alarms. It then counts for as many months as the chance of
having caught it is small (a Horvitz-Thompson estimate), which leaves the rate unbiased.
"""

import argparse
import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from soakd.analysis import problems
from soakd.analysis.judging import like_for_like
from soakd.analysis.judging.look import Look
from soakd.analysis.signals import memory
from soakd.analysis.signals import pressure as host
from soakd.analysis.signals.investigations.answers import with_investigations
from soakd.analysis.signals.speed import MIN_CHANGE_ALONE
from soakd.storage import history as stored
from soakd.storage.records import Runner
from tests.benchmarks import shape_alarms
from tests.support import healthy_resources, months, series
from tests.support.healthy_resources import history, table
from tests.support.investigated import HEALTHY, InvestigatedTier
from tests.support.runs import GIB, START, Run
from tests.support.series import DAY, HOUR

HOURS = np.arange(1, 30 * 24 + 1)
SCREEN_EVERY_H = 12
TIERS = 2
RESTARTS_A_MONTH = 4


@dataclass(frozen=True)
class Kind:
    name: str
    in_an_install: int
    # A random generator -> a function from the time of a look to its alarms, as {signal: is it confirmed}.
    make: object
    share: float = 1  # of the months asked for, where one is slow to simulate
    is_alone: bool = False  # it opens no incident by itself, and its noise is its own


def alarms_of(findings):
    return {
        (found.signal, found.series): problems.is_seen_directly(found)
        or problems.is_beyond_doubt(found.drift)
        for found in findings
        if found.state == "degrading" and not found.may_be_spell
    }


def drift(make, **options):
    def looks(rng):
        month = make(rng)

        def alarms(look_s):
            judged = month.until(look_s).judged(**options)
            return {"drift": problems.is_beyond_doubt(judged)} if judged.state == "degrading" else {}

        return alarms

    return looks


def shapes(rng):
    elapsed, values = series.healthy(rng)
    restarts = shape_alarms.restart_times(rng, elapsed[-1])

    def alarms(look_s):
        known = series.until(look_s, elapsed, values)
        return dict.fromkeys(shape_alarms.shapes_found(*known, restarts[restarts < look_s]), True)

    return alarms


def resources(make):
    def looks(rng):
        findings_at = make(rng)
        return lambda look_s: alarms_of(findings_at(look_s))

    return looks


def _host(rng):
    elapsed, available, traffic, stalls = series.host_pressure(rng)
    figures = {"available_bytes": available, "swap_bytes_per_s": traffic, "stall_ratio": stalls}
    return table(stored.HostSamples, elapsed, total_bytes=16 * GIB, **figures)


def pressure(rng):
    whole = history(host=_host(rng))
    return lambda look_s: host.findings(Look(whole.until(START + look_s)))


def process_memory(rng):
    elapsed, held = series.runner_memory(rng)
    whole = history(
        host=_host(rng),
        trees=table(stored.Trees, elapsed, held_bytes=held),
        runner_samples=table(stored.RunnerSamples, elapsed, runner_id=1, held_bytes=held),
    )
    whole = replace(whole, runners=[Runner(id=1, ts=START, name="it", identity="1", pid=1)])
    return lambda look_s: memory.findings(Look(whole.until(START + look_s)))


def investigations(rng):
    """The daemon's own investigator, on a canary with the same noise, busy spells and outliers."""
    elapsed, slower = series.healthy(rng)
    tier = InvestigatedTier(int(rng.integers(2**32)), noise=0.02, interval_s=300)
    for at_s, factor in zip(elapsed, slower, strict=True):
        tier.skip_to(START + at_s)
        is_restart = rng.random() < RESTARTS_A_MONTH / len(elapsed)
        speeds = {"ttft_s": HEALTHY["ttft_s"] * factor, "decode_tps": HEALTHY["decode_tps"] / factor}
        tier.change("restarted" if is_restart else None, **speeds).run_for(300)
    with tempfile.TemporaryDirectory() as folder:
        run = Run(Path(folder))
        run.tier()
        run.add(*tier.records)
        whole = run.history()

    def findings_at(look_s):
        past = whole.until(START + look_s)
        return with_investigations(past, like_for_like.tiers(past), [])

    proved = [each.ended_ts - START for each in tier.investigations if each.answer == "worse"]
    # An answer brings the analysis forward, and counts at the next hour here.
    return lambda look_s: [
        found
        for at_s in (look_s, *(ended + 1 for ended in proved if look_s - HOUR < ended <= look_s))
        if any(0 <= at_s - ended < DAY for ended in proved)
        for found in findings_at(at_s)
    ]


# What `soakd init` writes for two local tiers, and a watched folder. Signals that are constants on a
# healthy server are left out: cache reuse, availability, search time, the served model, an agent's crashes.
KINDS = (
    Kind("Canary speed and probes, every 5 min", 4 * TIERS + 2, drift(months.latency(series.healthy, 300))),
    Kind(
        "Other speed, every 30 min",
        8 * TIERS,
        drift(months.latency(series.healthy, 1800), min_change=MIN_CHANGE_ALONE),
        is_alone=True,
    ),
    Kind("Pass rate of a pool, every 30 min", 4 * TIERS, drift(months.pass_rate(1800, pool=20))),
    Kind("Recall and reading, every 20 min", 3 * TIERS + 1, drift(months.recall(1200))),
    Kind("Memory of a process", TIERS + 2, resources(process_memory)),
    Kind("Memory pressure", 1, resources(pressure)),
    Kind("Slow tail, slow hours, uptime and past slowdowns", 2 * TIERS, shapes, share=0.5),
    Kind("Descriptors, threads, processes and restarts", 2, resources(healthy_resources.server)),
    Kind("GPU memory", 1, resources(healthy_resources.video_memory)),
    Kind("Free disk", 1, resources(healthy_resources.disk)),
    Kind("A watched folder", 1, resources(healthy_resources.folder)),
    Kind("Investigations of a tier", TIERS, resources(investigations), share=0.25),
)


def opens_incident(alarms_at, alarms):
    return any(
        is_confirmed or signal in alarms_at(hour * HOUR - problems.second_look_s(hour * HOUR))
        for hour, found in alarms.items()
        for signal, is_confirmed in found.items()
    )


def month_of(alarms_at, rng, every_h, is_alone):
    """Its weight, which is zero if the screen saw no alarm, and whether it opens an incident."""
    screen = HOURS[rng.integers(every_h) :: every_h]
    if not any(alarms_at(hour * HOUR) for hour in screen):
        return 0.0, False
    alarms = {hour: found for hour in HOURS if (found := alarms_at(hour * HOUR))}
    return every_h / len({hour % every_h for hour in alarms}), not is_alone and opens_incident(
        alarms_at, alarms
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--installs", type=int, default=120, help="how many installs' worth of series")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--only", default="", help="the series with this in their name")
    options = parser.parse_args()
    print("| Series | In an install | Months | With a `degrading` verdict | With an incident |")
    print("|---|--:|--:|--:|--:|")
    quiet, variance = 1.0, 0.0
    for number, kind in enumerate(KINDS):
        if options.only.lower() not in kind.name.lower():
            continue
        rng = np.random.default_rng([options.seed, number])
        count = math.ceil(options.installs * kind.in_an_install * kind.share)
        every_h = 1 if kind is KINDS[-1] else SCREEN_EVERY_H  # its looks are cheap, and its months are not
        weights, opened = np.array(
            [month_of(kind.make(rng), rng, every_h, kind.is_alone) for _ in range(count)]
        ).T
        incidents = weights * opened
        cells = [f"{min(1, each.mean()):.1%} ({np.count_nonzero(each)})" for each in (weights, incidents)]
        print(f"| {kind.name} | {kind.in_an_install} | {count} | {' | '.join(cells)} |", flush=True)
        quiet *= (1 - min(1, incidents.mean())) ** kind.in_an_install
        variance += kind.in_an_install**2 * incidents.var() / count
    print(
        f"\nIf every series had noise of its own, {1 - quiet:.1%} of installs (standard error "
        f"{quiet * math.sqrt(variance):.1%}) would open an incident in a healthy month."
    )


if __name__ == "__main__":
    main()
