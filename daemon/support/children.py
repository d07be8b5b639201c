"""soakd's own Python children, which never outlive it."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

_NICENESS = 10


def python_command(module: str, *arguments: object) -> list[str]:
    # -P keeps the working folder off the path, where a `daemon` or `storage` folder may lie.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def give_way() -> None:
    """For a child that may run during a timed call: it gets little CPU, and is the first to be killed."""
    os.nice(_NICENESS)
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # it then preempts nothing as it wakes
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def exit_with_parent() -> threading.Thread:
    """For the child: the parent holds the other end of its input, which closes even on kill -9."""

    def wait() -> None:
        while os.read(0, 4096):
            pass
        os._exit(0)

    thread = threading.Thread(target=wait, daemon=True)
    thread.start()
    return thread
