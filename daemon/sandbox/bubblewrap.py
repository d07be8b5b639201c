"""The walls: a file system that holds Python and nothing else, in namespaces of its own."""

import math
import os
import shutil
import sys
from pathlib import Path

from soakd.daemon.sandbox.limits import Limits
from soakd.storage.records import Json

OWN_PROCESSES = 2  # bubblewrap outside the namespaces, and its init inside
_SPARE_USER = 65533  # in a range that distributions leave unassigned
_OPEN_FILES = 64
_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache")


class NoSandbox(Exception):
    """Says why, and how to get one."""


def _as_root() -> bool:
    """The kernel exempts root from the process limit, in any user namespace. So root becomes another user."""
    return os.getuid() == 0


def command(limits: Limits) -> list[str]:
    if sys.platform != "linux":
        raise NoSandbox("Model-written code runs only in bubblewrap, which needs Linux.")
    if not (bwrap := shutil.which("bwrap")):
        raise NoSandbox("Model-written code runs only in bubblewrap. Install it: sudo apt install bubblewrap")
    python, prefix = str(Path(sys.executable).resolve()), Path(sys.base_prefix).resolve()
    visible = dict.fromkeys([*_LIBRARIES, str(prefix / "lib"), str(prefix / sys.platlibdir), python])
    # Left to itself, bubblewrap makes the folders above a mount private to their owner.
    folders = sorted({str(parent) for path in visible for parent in Path(path).parents[:-1]})
    identity = (
        ("--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID")
        if _as_root()
        else ("--unshare-user", "--disable-userns")
    )
    return [
        bwrap,
        *identity,
        *("--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
        *("--die-with-parent", "--new-session", "--hostname", "sandbox"),
        *(word for folder in folders for word in ("--dir", folder)),
        *(word for path in visible for word in ("--ro-bind-try", path, path)),
        *("--dev", "/dev", "--remount-ro", "/dev"),
        *("--perms", "0777", "--size", str(limits.disk), "--tmpfs", "/work", "--chdir", "/work"),
        *("--remount-ro", "/"),
        # Without /proc, the loader cannot find a library by its place beside the program.
        *("--setenv", "LD_LIBRARY_PATH", str(prefix / "lib")),
        *("--setenv", "PYTHONHASHSEED", "0", "--setenv", "MALLOC_ARENA_MAX", "1"),
        *(python, "-SsPBu", "-X", "utf8", "-c", Path(__file__).with_name("launcher.py").read_text("utf-8")),
    ]


def job(files: dict[str, str], limits: Limits, *, in_cgroup: bool) -> Json:
    """What the launcher is told."""
    rlimits = {
        "RLIMIT_CORE": 0,
        "RLIMIT_NOFILE": _OPEN_FILES,
        "RLIMIT_FSIZE": limits.disk,
        "RLIMIT_CPU": math.ceil(limits.time) + 1,  # holds even while soakd itself is stopped
    }
    if not in_cgroup:
        init = 0 if _as_root() else 1
        rlimits |= {"RLIMIT_AS": limits.memory, "RLIMIT_NPROC": limits.processes + init}
    return {"user": _SPARE_USER if _as_root() else None, "rlimits": rlimits, "files": files}


def refusal(complaint: str) -> NoSandbox:
    if "Unknown option" in complaint:
        remedy = "Install bubblewrap 0.8 or later."
    else:
        remedy = (
            "It needs user namespaces. On Ubuntu 24.04 and later, give /usr/bin/bwrap an AppArmor profile "
            "with `userns,`; in a container, allow them in its seccomp profile. See docs/sandbox.md."
        )
    return NoSandbox(f"bubblewrap does not work here ({complaint or 'it gave no reason'}). {remedy}")
