"""A child that runs one command, and ends all of its descendants when it ends, or when soakd lets go.

Its first argument is a socket: soakd's end closes at the deadline, and also on kill -9. It is run by its
path and without site packages, so that it starts in a few milliseconds.
"""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc") if sys.platform == "linux" else ()):  # noqa: PTH208
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _end_all(group: int) -> None:
    """Orphans become this process's children, so killing children until none is left reaches them all."""
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            for pid in _children():
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            time.sleep(0.002)


def main() -> None:
    line, command = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(line, False)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        # Python ignores these two signals, and a command would inherit that.
        usual = (signal.SIGPIPE, signal.SIGXFSZ)
        pid = os.posix_spawnp(command[0], command, os.environ, setsid=True, setsigdef=usual)
    except OSError as error:
        os.write(line, f"{error.strerror}".encode())
        return

    def stop_when_let_go() -> None:
        with suppress(OSError):
            os.read(line, 1)
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=stop_when_let_go, daemon=True).start()
    while (ended := os.wait())[0] != pid:
        pass
    _end_all(pid)
    with suppress(OSError):
        os.write(line, str(os.waitstatus_to_exitcode(ended[1])).encode())


if __name__ == "__main__":
    main()
