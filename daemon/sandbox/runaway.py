"""Runs in the sandbox, as `main.py`: programs that take too much, but only up to a stated reach and time."""

import ctypes
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_PR_SET_NAME = 15
_MIB = 2**20


def _mebibyte() -> bytes:
    """Half of each page compresses, as with real data. Zeros would cost zram nothing."""
    return (os.urandom(2048) + bytes(2048)) * 256


def _wait(until: float) -> None:
    time.sleep(max(0, until - time.monotonic()))


def _spin(until: float) -> None:
    while time.monotonic() < until:
        pass


def _in_many_processes(count: int, work: Callable[[float], None], until: float) -> None:
    with suppress(OSError):
        for _ in range(count - 1):
            if not os.fork():
                work(until)
                os._exit(0)
    work(until)


def memory(reach: dict[str, int], until: float) -> None:
    held = []
    with suppress(MemoryError):
        for _ in range(reach["memory"] // _MIB):
            held.append(_mebibyte())
    _wait(until)


def disk(reach: dict[str, int], until: float) -> None:
    with suppress(OSError):
        for number in range(reach["disk"] // _MIB):
            Path(f"{number}.bin").write_bytes(_mebibyte())
    _wait(until)


def processes(reach: dict[str, int], until: float) -> None:
    _in_many_processes(reach["processes"], _wait, until)


def cpu(reach: dict[str, int], until: float) -> None:
    _in_many_processes(min(reach["processes"], 2 * (os.cpu_count() or 1)), _spin, until)


def escape(reach: dict[str, int], until: float) -> None:
    """Leaves an orphan in a session of its own, deaf to polite signals, and exits."""
    with suppress(OSError):
        if not os.fork():
            os.setsid()
            for polite in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                signal.signal(polite, signal.SIG_IGN)
            if not os.fork():
                os.closerange(0, 64)
                _wait(until + 5)
            os._exit(0)
    _wait(min(until, time.monotonic() + 0.5))


def quiet(reach: dict[str, int], until: float) -> None:
    _wait(until)


def main(ask_soakd: Callable[[Any], Any]) -> None:
    order = ask_soakd("started")
    ctypes.CDLL(None).prctl(_PR_SET_NAME, order["mark"].encode(), 0, 0, 0)  # its children inherit the name
    globals()[order["program"]](order["reach"], time.monotonic() + order["seconds"])


if __name__ == "__main__":
    main(globals()["ask_soakd"])
