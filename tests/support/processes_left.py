"""Finding the processes that a test's program started, wherever they went."""

import secrets
import time

import psutil


def new_mark():
    return f"t-{secrets.token_hex(5)}"


def naming(mark):
    """Python that gives its process, and so its children, that name."""
    return f"import ctypes; ctypes.CDLL(None).prctl(15, b'{mark}', 0, 0, 0)\n"


def named(mark):
    found = psutil.process_iter(["name", "status"])
    return [p for p in found if p.info["name"] == mark and p.info["status"] != psutil.STATUS_ZOMBIE]


def wait_for_count(mark, count):
    deadline = time.monotonic() + 60
    while len(named(mark)) != count:
        assert time.monotonic() < deadline, f"{len(named(mark))} processes, not {count}"
        time.sleep(0.02)


# Leaves an orphan in a session of its own, with no stream open, and goes on once that is there.
ORPHAN = """
import os, signal, time
ready, told = os.pipe()
if not (child := os.fork()):
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if not os.fork():
        os.closerange(0, 64)
        time.sleep(100)
    os._exit(0)
os.close(told)
os.read(ready, 1)
os.waitpid(child, 0)
"""
