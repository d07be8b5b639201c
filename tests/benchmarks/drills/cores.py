"""Drills that share a core take turns on it, as the tiers of one daemon do.

As a program this is `soakd`, with each of its turns also held against the other daemons on the core.
The wait is outside every timed call, so it can make a drill late, but not slow.
"""

import fcntl
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

LOCK_VARIABLE = "DRILL_CORE_LOCK"
TURN_MARK = "has-the-core"  # in a drill's folder, while it does


def hold(lock):
    """Closing the result lets go. The queue keeps the last holder from going again at once."""
    with Path(f"{lock}.queue").open("w") as queue:
        fcntl.flock(queue, fcntl.LOCK_EX)
        held = Path(lock).open("w")  # noqa: SIM115
        fcntl.flock(held, fcntl.LOCK_EX)
        return held


def _share_turns(lock):
    from soakd.daemon.execution.machine.leases import Shift

    own_turn, mark, inside = Shift.turn, Path(TURN_MARK), []

    @asynccontextmanager
    async def turn(*arguments, **options):
        async with own_turn(*arguments, **options):
            if inside:
                yield
                return
            inside.append(True)
            try:
                with await anyio.to_thread.run_sync(hold, lock, abandon_on_cancel=True):
                    mark.touch()
                    try:
                        yield
                    finally:
                        mark.unlink()
            finally:
                inside.clear()

    Shift.turn = turn


if __name__ == "__main__":
    from importlib.metadata import entry_points

    if shared := os.environ.get(LOCK_VARIABLE):
        _share_turns(shared)
    (command,) = entry_points(group="console_scripts", name="soakd")
    sys.exit(command.load()())
