"""Healthy months of a machine's processes, GPU, folders and disks.

Each of `KINDS` takes a random generator, and gives a function from the seconds elapsed to the findings then.
Run this module to count the months that alarm.
"""

import argparse

import numpy as np

from soakd.analysis.judging.look import Look
from soakd.analysis.signals import folders, gpu, handles, processes
from soakd.storage import history as stored
from soakd.storage.columns import Label
from tests.support.runs import DAY, GIB, HOUR, MIB, START
from tests.support.series import daily_shape, lingering_noise, spans

GAP_S = 300.0
ELAPSED = np.arange(0, 30 * DAY, GAP_S)
COUNT = len(ELAPSED)


def table(kind, elapsed=(), **values):
    """What is not given is NULL. A table's `name` is "it"."""
    columns, labels = {"ts": START + np.asarray(elapsed, float)}, {}
    for name, column in kind.declared().items():
        if isinstance(column, Label):
            columns[name], labels[name] = (
                np.zeros(len(elapsed), np.int32),
                np.array(["it" * (name == "name")], object),
            )
        elif name != "ts":
            value = np.array(values.get(name), column.read_as)
            columns[name] = np.broadcast_to(value, len(elapsed)).copy()
    return kind(columns, labels, np.arange(len(elapsed)))


def history(events=(), **tables):
    kinds = {
        "attempts": stored.Attempts,
        "bursts": stored.Attempts,
        "calls": stored.Calls,
        "traffic": stored.OwnerCalls,
        "use": stored.ClientUse,
        "recalls": stored.Recalls,
        "notes": stored.NoteSamples,
        "host": stored.HostSamples,
        "probes": stored.Probes,
        "trees": stored.Trees,
        "folders": stored.FolderSamples,
        "runner_samples": stored.RunnerSamples,
    }
    tables = {name: table(kind) for name, kind in kinds.items()} | tables
    rest = {"runners": [], "decisions": [], "tiers": {}, "schedules": {}, "servers": {}, "simulated": True}
    return stored.History(events=list(events), investigations=[], **tables, **rest)


def _looks(whole, judge):
    return lambda look_s: list(judge(Look(whole.until(START + look_s))))


def _spells(rng, a_day, hours):
    return np.any([np.zeros(COUNT, bool), *spans(rng, ELAPSED, a_day, hours)], axis=0)


def _now_and_then(rng, a_month):
    return rng.random(COUNT) < a_month / COUNT


def _since_last(resets, amounts):
    total = np.cumsum(amounts)
    return total - np.maximum.accumulate(np.where(resets, total, 0))


def tree_findings(look):
    past, rows = look.history, look.history.trees
    alive = [processes.running(past, "it", rows, has_server=True), processes.restarts(past, "it", rows)]
    return [*filter(None, alive), *handles.findings(past, "it", rows)]


def server(rng):
    """Pools that warm up, clients by day, a runner under keep-alive, upgrades, and nightly restarts."""
    restarts = _now_and_then(rng, 4) | ((ELAPSED % DAY == 4 * HOUR) & (rng.random() < 0.4))
    age_s = _since_last(restarts, np.full(COUNT, GAP_S))
    warm = 1 - np.exp(-age_s / rng.uniform(600, 6 * HOUR))
    busy, loaded = _spells(rng, 1.5, (0.5, 8)), _spells(rng, 5, (0.1, 4)) | (rng.random() < 0.3)
    clients = rng.poisson(rng.uniform(1, 30) * np.exp(0.5 * daily_shape(rng, ELAPSED)) * (1 + 2 * busy))
    files = np.round(15 + rng.uniform(0, 40) * warm + clients)
    threads = np.round(12 + rng.uniform(0, 40) * warm + rng.integers(8, 40) * loaded + rng.poisson(3 * busy))
    held = GIB * (0.2 + 0.3 * warm + rng.uniform(1, 5) * loaded + 0.4 * busy)
    rows = table(
        stored.Trees,
        ELAPSED,
        restarts=restarts,
        processes=np.where(np.roll(restarts, -1), 0, 1 + loaded + rng.poisson(2 * busy)),
        threads=threads,
        descriptors=files + 12 * loaded,
        nearest_descriptors=files,
        descriptor_limit=1024,
        cgroup_tasks=threads,
        cgroup_task_limit=4915,
        cgroup_bytes=held,
        cgroup_limit_bytes=held.max() * rng.uniform(1.15, 3),
    )
    return _looks(history(trees=rows), tree_findings)


def video_memory(rng):
    """A desktop's share that wanders, and models that are loaded, warm up and are swapped."""
    swaps = _now_and_then(rng, rng.uniform(0, 90))
    weights = rng.choice([0, 2, 5, 9], swaps.sum() + 1)[np.cumsum(swaps)] * GIB
    warm = 1 - np.exp(-_since_last(swaps, np.full(COUNT, GAP_S)) / rng.uniform(300, 2 * HOUR))
    desktop = rng.uniform(0, 800) * MIB * np.exp(0.2 * lingering_noise(rng, COUNT, GAP_S, 3 * HOUR))
    used = desktop + weights * (1 + rng.uniform(0, 0.15) * warm) + GIB * _spells(rng, 0.5, (0.2, 3))
    rows = table(stored.HostSamples, ELAPSED, gpu_bytes=used, gpu_used_bytes=used, gpu_total_bytes=16 * GIB)
    return _looks(history(host=rows), gpu.findings)


def _free_disk(rng):
    """Slow growth, nightly backups that are pruned weekly, and downloads of models."""
    downloads = np.convolve(_now_and_then(rng, 3) * rng.uniform(1, 20, COUNT), np.full(4, 0.25))[:COUNT]
    backups = rng.uniform(0, 2) * (ELAPSED // DAY % 7)
    used = rng.uniform(0, 0.5) * ELAPSED / DAY + np.cumsum(downloads) + backups
    return GIB * (used.max() + rng.uniform(40, 800) - used + 0.05 * rng.normal(size=COUNT))


def disk(rng):
    rows = table(stored.HostSamples, ELAPSED, disk_free_bytes=_free_disk(rng))
    return _looks(history(host=rows), folders.findings)


def folder(rng):
    """An agent's notes, which only grow, beside a log that rotates each day or week."""
    activity = np.exp(0.5 * daily_shape(rng, ELAPSED)) * GAP_S / DAY
    files = rng.integers(0, 3000) + np.cumsum(rng.poisson(rng.uniform(5, 500) * activity))
    log = _since_last(ELAPSED % rng.choice([DAY, 7 * DAY]) == 0, rng.uniform(1, 400) * MIB * activity)
    scan_s = 1e-5 * (files + 10) * rng.lognormal(0, 0.3, COUNT) * np.where(_spells(rng, 1, (0.2, 5)), 30, 1)
    rows = table(
        stored.FolderSamples,
        ELAPSED,
        files=files,
        size_bytes=files * rng.uniform(1e3, 5e4) + log,
        scan_s=scan_s,
        disk_free_bytes=_free_disk(rng),
    )
    return _looks(history(folders=rows), folders.findings)


KINDS = {"server": server, "video_memory": video_memory, "disk": disk, "folder": folder}


def alarms(findings_at, hours):
    """The hour, the signal and whether it was confirmed, for each verdict of degrading."""
    return [
        (hour, found.signal, found.is_confirmed)
        for hour in hours
        for found in findings_at(hour * HOUR)
        if found.state == "degrading"
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=100)
    parser.add_argument("--every", type=int, default=1, help="hours between looks")
    options = parser.parse_args()
    for number, (name, make) in enumerate(KINDS.items()):
        alarmed = opened = 0
        for seed in range(options.months):
            hours = range(1 + seed % options.every, 721, options.every)
            seen = alarms(make(np.random.default_rng([number, seed])), hours)
            alarmed += bool(seen)
            opened += any(sure or (hour - 12, signal, False) in seen for hour, signal, sure in seen)
        print(f"{name}: of {options.months} months, {alarmed} alarm, {opened} confirmed or for 12 hours")


if __name__ == "__main__":
    main()
