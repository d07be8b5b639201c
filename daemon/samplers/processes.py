"""Processes as /proc shows them to any user."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

from soakd.daemon.providers.servers import llama_server
from soakd.daemon.samplers import files, portable
from soakd.storage.private_text.command_lines import known_flags

Listing = frozenset[tuple[int, int]]  # pids and their folders' inodes, which tell a reused pid apart


@dataclass(frozen=True)
class Footprint:
    anon_bytes: int | None
    swap_bytes: int | None
    file_bytes: int | None
    threads: int | None

    @property
    def held_bytes(self) -> int | None:
        """What a leak shows in: RSS falls as the leaked pages are swapped out."""
        return files.total([self.anon_bytes, self.swap_bytes])


class Process:
    """Its facts are read when first asked for; those that change are methods."""

    def __init__(self, root: Path, pid: int) -> None:
        self.pid = pid
        self._folder = f"{root}/proc/{pid}"

    def _stat(self) -> list[str]:
        return files.text(f"{self._folder}/stat").rpartition(")")[2].split()

    @cached_property
    def _first_stat(self) -> list[str]:
        return self._stat()

    @cached_property
    def parent(self) -> int | None:
        return (
            int(self._first_stat[1])
            if self._first_stat
            else files.table(f"{self._folder}/status").get("PPid")
        )

    @property
    def alive(self) -> bool:
        return self.parent is not None and self._first_stat[:1] != ["Z"]

    @property
    def start_ticks(self) -> int:
        """Unlike a start time, they do not move with the clock."""
        return int(self._first_stat[19]) if len(self._first_stat) > 19 else 0

    @property
    def identity(self) -> str:
        return f"{self.pid}:{self.start_ticks}"

    @cached_property
    def arguments(self) -> list[str]:
        return files.text(f"{self._folder}/cmdline").rstrip("\0\n").split("\0")

    @property
    def command(self) -> str:
        return " ".join(self.arguments)

    def shown_command(self) -> str:
        """All of a command line that may be stored or shown."""
        return known_flags(self.arguments)

    def flag(self, *names: str) -> str | None:
        """The last value given, as `--name value` or `--name=value`."""
        words = [word for argument in self.arguments for word in _split_flag(argument)]
        return next((words[n + 1] for n in reversed(range(len(words) - 1)) if words[n] in names), None)

    def variable(self, name: str) -> str | None:
        """None also where the environment is another user's."""
        entries = (entry.partition("=") for entry in files.text(f"{self._folder}/environ").split("\0"))
        return next((value for key, _, value in entries if key == name), None)

    @cached_property
    def cgroups(self) -> list[str]:
        return files.text(f"{self._folder}/cgroup").splitlines()

    def units(self) -> list[str]:
        return [name for line in self.cgroups for name in line.split("/")]

    def descriptors(self) -> int | None:
        try:
            return len(os.listdir(f"{self._folder}/fd"))  # noqa: PTH208
        except OSError:
            return None

    def descriptor_limit(self) -> int | None:
        soft = re.search(r"^Max open files\s+(\d+)", files.text(f"{self._folder}/limits"), re.M)
        return int(soft[1]) if soft else None

    def status(self) -> dict[str, int]:
        return files.table(f"{self._folder}/status", "RssAnon", "RssFile", "RssShmem", "VmSwap", "Threads")

    def prompt_cache_bytes(self) -> int | None:
        """None for a process that keeps no old prompts."""
        stated = self.flag(*llama_server.CACHE_FLAGS)
        if stated is None and not re.match(llama_server.RUNNER, self.command):
            return None
        return llama_server.prompt_cache_bytes(stated or self.variable(llama_server.CACHE_VARIABLE))


class _PortableProcess(Process):
    """What psutil can tell, where there is no /proc."""

    @cached_property
    def _facts(self) -> portable.ProcessFacts:
        return portable.process_facts(self.pid)

    @cached_property
    def parent(self) -> int | None:
        return self._facts.parent

    @property
    def start_ticks(self) -> int:
        return self._facts.started

    @cached_property
    def arguments(self) -> list[str]:
        return self._facts.arguments

    def status(self) -> dict[str, int]:
        return portable.process_status(self.pid)


def process_at(root: Path, pid: int) -> Process:
    return (_PortableProcess if files.lacks_proc(root) else Process)(root, pid)


def _split_flag(argument: str) -> list[str]:
    return argument.split("=", 1) if argument.startswith("-") else [argument]


def footprint(processes: Iterable[Process]) -> Footprint:
    statuses = [process.status() for process in processes]

    def total(*names: str) -> int | None:
        return files.total(status.get(name) for status in statuses for name in names)

    return Footprint(total("RssAnon"), total("VmSwap"), total("RssFile", "RssShmem"), total("Threads"))


class ProcessTable:
    """The processes at one moment."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def listing(self) -> Listing:
        """It takes one read, where `all` takes one for each process."""
        if files.lacks_proc(self.root):
            return frozenset((pid, 0) for pid in portable.pids())
        try:
            with os.scandir(self.root / "proc") as entries:
                return frozenset((int(each.name), each.inode()) for each in entries if each.name.isdecimal())
        except FileNotFoundError:
            return frozenset()

    @cached_property
    def all(self) -> list[Process]:
        return self.read(self.listing)

    def read(self, listing: Listing) -> list[Process]:
        return [process for pid, _ in sorted(listing) if (process := process_at(self.root, pid)).alive]

    def with_descendants(self, processes: Iterable[Process]) -> list[Process]:
        return with_descendants(processes, self.all)


def with_descendants(processes: Iterable[Process], among: Iterable[Process]) -> list[Process]:
    children = defaultdict(list)
    for process in among:
        children[process.parent].append(process)
    found: dict[int, Process] = {}
    pending = list(processes)
    while pending:
        if (process := pending.pop()).pid not in found:
            found[process.pid] = process
            pending += children.get(process.pid, [])
    return sorted(found.values(), key=lambda process: (process.start_ticks, process.pid))


def listener_pid(port: int | None) -> int | None:
    """Of this machine's process that listens there, if this user may see it."""
    with suppress(psutil.Error):
        listening = (each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
        return next((each.pid for each in listening if each.laddr and each.laddr.port == port), None)
    return None


def boot_id(root: Path) -> str:
    return files.text(root / "proc/sys/kernel/random/boot_id").strip()[:8]
