"""Limits on a whole tree of processes, where systemd has delegated a cgroup (v2) to soakd."""

import os
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from soakd.daemon.samplers import files
from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.processes import Process, ProcessTable
from soakd.daemon.sandbox.bubblewrap import OWN_PROCESSES
from soakd.daemon.sandbox.limits import Limits

_LEAF = "daemon"
_CONTROLLERS = ("memory", "pids")


def _move(pids: Iterable[int], folder: Path) -> None:
    for pid in pids:
        with suppress(ProcessLookupError), (folder / "cgroup.procs").open("a") as members:
            members.write(f"{pid}\n")


def _marked_as_delegated(folder: Path) -> bool:
    # A user's own systemd sets no mark before version 254, and both of soakd's units delegate.
    return folder.name == "soakd.service" or "user.delegate" in os.listxattr(folder)


def delegated(root: Path = REAL_ROOT) -> Path | None:
    """soakd's own cgroup, made ready for children. One that it shares with others is left alone."""
    if not (own := re.search(r"^0::/(.+)$", files.text(root / "proc/self/cgroup"), re.M)):
        return None
    folder = root / "sys/fs/cgroup" / own[1]
    if folder.name == _LEAF:
        folder = folder.parent
    if not set(_CONTROLLERS) <= set(files.text(folder / "cgroup.controllers").split()):
        return None
    try:
        if not _marked_as_delegated(folder) or not _vacate(folder, root):
            return None
        (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in _CONTROLLERS))
    except OSError:
        return None
    return folder


def _vacate(folder: Path, root: Path) -> bool:
    """A cgroup that holds processes cannot hand controllers down."""
    if members := set(map(int, files.text(folder / "cgroup.procs").split())):
        ours = {process.pid for process in ProcessTable(root).with_descendants([Process(root, os.getpid())])}
        if any(Process(root, pid).alive for pid in members - ours):
            return False
        (folder / _LEAF).mkdir(exist_ok=True)
        _move(members, folder / _LEAF)
    return True


class Cgroup:
    """The cgroup of one run."""

    def __init__(self, parent: Path) -> None:
        self.folder = parent / f"sandbox-{secrets.token_hex(4)}"

    def confine(self, pids: Iterable[int], limits: Limits) -> None:
        self.folder.mkdir()
        (self.folder / "memory.max").write_text(str(limits.memory))
        (self.folder / "memory.oom.group").write_text("1")
        (self.folder / "pids.max").write_text(str(limits.processes + OWN_PROCESSES))
        # Or the program would grow past memory.max into zram. A kernel without swap lacks the file.
        with suppress(PermissionError, FileNotFoundError):
            (self.folder / "memory.swap.max").write_text("0")
        _move(pids, self.folder)

    def peak_bytes(self) -> int | None:
        return files.number(self.folder / "memory.peak")

    def ran_out_of_memory(self) -> bool:
        return bool(files.table(self.folder / "memory.events").get("oom_kill"))

    def remove(self) -> None:
        with suppress(OSError):
            self.folder.rmdir()
