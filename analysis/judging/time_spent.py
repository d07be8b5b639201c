"""Tells a neighbour, swap, throttling and the server itself apart, by where the server's time went."""

from dataclasses import dataclass

import numpy as np

from soakd.analysis.judging.finding import Cause, Finding
from soakd.analysis.stats.arrays import known
from soakd.common import formatting as say
from soakd.storage.columns import Flags, Floats
from soakd.storage.history import Attempts

_FEWEST_CALLS = 3
_EXPLAINS = 1 / 3  # of the added time
_FEWEST_FAULTS = 50
_CLOCK_DROP = 0.1


@dataclass(frozen=True, slots=True)
class TimeSpent:
    cause: Cause | None = None
    note: str | None = None
    advice: str | None = None

    def tell(self, finding: Finding) -> None:
        if self.note:
            finding.note(self.note)
            finding.signs.add("timed_on_server")


def explain(before: Attempts, after: Attempts) -> TimeSpent:
    """Why the same work takes longer after an onset. Pass contended calls too: a neighbour's are.

    `server` means more time on a CPU at the same clock, so a host probe that slowed as much overrules it.
    """
    before, after = (rows[np.isfinite(rows.server_cpu_s) & ~rows.cold] for rows in (before, after))
    took = medians(before.total_s, after.total_s)
    if not took or (added_s := took[1] - took[0]) <= 0:
        return TimeSpent()

    def explains(pair: tuple[float, float]) -> bool:
        return pair[1] - pair[0] >= _EXPLAINS * added_s

    waits = medians(before.server_cpu_wait_s, after.server_cpu_wait_s)
    throttled = medians(before.server_throttled_s, after.server_throttled_s)
    faults = medians(before.server_major_faults, after.server_major_faults)
    if throttled and explains(throttled):  # first, since it shows as a wait too
        return TimeSpent(
            "throttling",
            f"The CPU limit of the server's cgroup holds it back for {say.seconds(throttled[1])} a call",
            "Raise the server's CPU limit (CPUQuota, or a container's --cpus), or give it fewer threads",
        )
    if waits and explains(waits) and had_neighbour(after).mean() >= 0.5 > had_neighbour(before).mean():
        program = commonest_neighbour(after)
        return TimeSpent("neighbour", waited_for_cpu(*waits, program), move(program))
    if faults and faults[1] >= max(_FEWEST_FAULTS, 4 * faults[0]):
        return TimeSpent(
            "swap",
            f"The server has {faults[1]:,.0f} major page faults a call, from {faults[0]:,.0f}",
            "Free some memory or load a smaller model, so that the server stays in RAM",
        )
    if waits and explains(waits):
        program_seen = commonest_neighbour(after) if had_neighbour(after).any() else None
        return TimeSpent(note=waited_for_cpu(*waits, program_seen))
    cpu, clock = medians(before.server_cpu_s, after.server_cpu_s), medians(before.cpu_mhz, after.cpu_mhz)
    if waits and cpu and explains(cpu) and not (clock and clock[1] < (1 - _CLOCK_DROP) * clock[0]):
        return TimeSpent(
            "server",
            f"The server spends {say.seconds(cpu[1])} of CPU time on a call, from {say.seconds(cpu[0])}, "
            "and was not held up by another program, by paging or by a limit",
        )
    return TimeSpent()


def waited_for_cpu(before_s: float, after_s: float, program: str | None) -> str:
    who = f"{program} was the busiest other program" if program else "no other program was seen"
    waits = f"{say.seconds(after_s)} a call for a CPU, from {say.seconds(before_s)}"
    return f"The server's threads wait {waits}; {who}"


def move(program: str) -> str:
    return f"Stop {program}, lower its priority, or move it to CPUs that the server does not use"


def medians(before: Floats, after: Floats) -> tuple[float, float] | None:
    before, after = known(before), known(after)
    if min(len(before), len(after)) < _FEWEST_CALLS:
        return None
    return float(np.median(before)), float(np.median(after))


def had_neighbour(rows: Attempts) -> Flags:
    return ~rows.has("neighbour", "")


def commonest_neighbour(rows: Attempts) -> str:
    codes = rows[had_neighbour(rows)].packed("neighbour")
    return str(rows.labels["neighbour"][np.bincount(codes).argmax()])
