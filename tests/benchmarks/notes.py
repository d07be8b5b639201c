"""What a round over a large folder of notes costs, beside its searches."""

import argparse
import gc
import os
import statistics
import tempfile
import time
from pathlib import Path

import anyio
import psutil

from soakd.common.units import MIB
from soakd.daemon.support.memory_use import share_one_heap
from soakd.daemon.workloads.recall.notes import rounds
from soakd.storage.records import Recall
from tests.support.agents import FakeRound, build
from tests.support.notes import write_note, write_notes

ROUNDS, A_DAY = 5, 30


def cpu_s():
    return sum(os.times()[:4])


def held_mib():
    gc.collect()
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / MIB


class Meter:
    def __init__(self):
        self.searches_s = self.read = 0
        search, survey = rounds.NotesRounds._search, rounds.run_survey

        async def timed(*arguments):
            started = cpu_s()
            results = await search(*arguments)
            self.searches_s += cpu_s() - started
            return results

        async def counted(*arguments, **options):
            self.read = (found := await survey(*arguments, **options)).read
            return found

        rounds.NotesRounds._search, rounds.run_survey = timed, counted

    async def play(self, workload):
        self.searches_s, started = 0, cpu_s()
        await (round := FakeRound(None)).play(workload)
        assert not any(row.error for row in round.records if isinstance(row, Recall)), round.records
        return cpu_s() - started - self.searches_s


async def measure(folder, count):
    meter, now = Meter(), time.time()
    write_notes(folder / "small", now, days=30)
    write_notes(folder / "large", now, days=count // A_DAY, a_day=A_DAY, lines=12)
    size = sum(path.stat().st_size for path in (folder / "large").iterdir())
    print(f"{count:,} notes, {size / MIB:.0f} MiB\n")
    print("| Search | First round | Later rounds | Notes read | Memory kept | State folder |")
    print("|---|--:|--:|--:|--:|--:|")
    command = {"store": "command", "search": ["echo", "nothing"]}
    for name, options in (("built-in", {}), ("a command", command), ("a command, on a copy", command)):

        def workload(notes, options=options, name=name):
            (folder / name).mkdir(exist_ok=True)
            copy = {"copy_of": folder / notes} if "copy" in name else {}
            return build("recall", folder / name, notes=folder / notes, **options | copy)

        for _ in range(2):
            await meter.play(workload("small"))
        before_mib, large = held_mib(), workload("large")
        first_s, later_s, read = await meter.play(large), [], []
        for number in range(ROUNDS):
            write_note(folder / "large", time.time(), f"{name}-{number}")
            later_s.append(await meter.play(large))
            read.append(meter.read)
        size = sum(path.stat().st_size for path in (folder / name).rglob("*") if path.is_file())
        print(
            f"| {name} | {first_s:.1f} s | {statistics.median(later_s):.2f} s | {max(read)} "
            f"| {held_mib() - before_mib:+.1f} MiB | {size / MIB:.0f} MiB |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=15_000)
    share_one_heap()  # as the daemon does
    with tempfile.TemporaryDirectory() as folder:
        anyio.run(measure, Path(folder), parser.parse_args().notes)


if __name__ == "__main__":
    main()
