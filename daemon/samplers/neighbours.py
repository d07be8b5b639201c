"""Which other program kept a server from its CPUs."""

import os
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.server_time import TICKS_PER_S, ProcessTimes, Spent, allowed_cores, process_times

_LOST_SHARE = 0.2  # of a call's time
_SHORTEST_LOSS_S = 0.02
_LOOK_S = 0.15
_FEWEST_CORES = 0.15  # that a program must use to be named
_KERNEL = 2  # the parent of its threads


def lost_cores(spent: Spent, cores: int) -> float:
    """How many CPUs' worth the server waited for while others had them. Zero if too little to matter.

    More threads than CPUs wait for each other, so no more counts than the CPU time that it did not get.
    """
    if spent.wait_s is None or spent.wall_s <= 0:
        return 0
    lost_s = min(spent.wait_s, cores * spent.wall_s - spent.cpu_s) if cores else spent.wait_s
    lost_s -= (spent.throttled_s or 0) + spent.soakd_cpu_s
    return lost_s / spent.wall_s if lost_s >= max(_SHORTEST_LOSS_S, _LOST_SHARE * spent.wall_s) else 0


def every_process(root: Path) -> dict[int, ProcessTimes]:
    with suppress(OSError):
        pids = (int(name) for name in os.listdir(root / "proc") if name.isdecimal())  # noqa: PTH208
        return {pid: times for pid in pids if (times := process_times(root, pid))}
    return {}


def _descends(pid: int, ancestors: Collection[int], table: dict[int, ProcessTimes]) -> bool:
    for _ in table:  # bounded, since a pid that was used again can make a loop
        if pid in ancestors or pid not in table:
            break
        pid = table[pid].parent
    return pid in ancestors


def busiest_other(root: Path, server: Collection[int], spent: Spent) -> str | None:
    """The program to blame for a server's wait, if there is one. Only then does it take a moment."""
    if not lost_cores(spent, 0):
        return None
    cores = {core for pid in server for core in allowed_cores(root, pid)}
    if not (lost := lost_cores(spent, len(cores))):
        return None
    before = every_process(root)
    time.sleep(_LOOK_S)
    after = every_process(root)
    soakd = {os.getpid()} if root == REAL_ROOT else set()
    others, own = Counter[str](), 0
    for pid, now in after.items():
        old = before.get(pid)
        ticks = now.ticks - (old.ticks if old and old.started == now.started else 0)
        if ticks <= 0 or now.parent == _KERNEL or _descends(pid, server, after):
            continue
        if cores and (theirs := allowed_cores(root, pid)) and not theirs & cores:
            continue
        if _descends(pid, soakd, after):
            own += ticks
        else:
            others[now.name] += ticks
    core_ticks = _LOOK_S * TICKS_PER_S
    if not others or others.total() < max(own, lost / 2 * core_ticks):
        return None
    name, ticks = others.most_common(1)[0]
    printable = "".join(character if character.isprintable() else "?" for character in name)
    return printable if ticks >= _FEWEST_CORES * core_ticks else None
