"""Tells servers with the same command line apart, by the port that each listens on."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from soakd.daemon.samplers import files
from soakd.daemon.samplers.processes import Process, ProcessTable, with_descendants
from soakd.daemon.samplers.settling import Settling
from soakd.daemon.samplers.trees import Finder

_LISTENING = "0A"


class _Listener(NamedTuple):
    port: int
    user: int
    link: str  # as a descriptor of its process shows it


def _listeners(net: Path) -> set[_Listener]:
    rows = (line.split() for name in ("tcp", "tcp6") for line in files.text(net / name).splitlines()[1:])
    return {
        _Listener(int(row[1].rpartition(":")[2], 16), int(row[7]), f"socket:[{row[9]}]")
        for row in rows
        if len(row) > 9 and row[3] == _LISTENING
    }


def _open_links(folder: Path) -> set[str] | None:
    """None for another user's process."""
    links = set()
    try:
        for entry in (folder / "fd").iterdir():
            with suppress(FileNotFoundError):
                links.add(os.readlink(entry))  # noqa: PTH115
    except OSError:
        return None
    return links


def _user(folder: Path) -> int | None:
    found = re.search(r"^Uid:\s+(\d+)", files.text(folder / "status"), re.M)
    return int(found[1]) if found else None


def _serves_another(tree: list[Process], port: int, root: Path, listeners: set[_Listener]) -> bool:
    """Only where that is known. In a container, its own port says nothing of the one that is called."""
    folders = [root / f"proc/{process.pid}" for process in tree]
    return _lacks(port, folders, listeners) and not listeners.isdisjoint(_listeners(folders[0] / "net"))


def _lacks(port: int, folders: list[Path], listeners: set[_Listener]) -> bool:
    wanted = [each for each in listeners if each.port == port]
    held = [*map(_open_links, folders)]
    links = set[str]().union(*filter(None, held))
    if any(each.link in links for each in wanted):
        return False
    if None not in held:
        return bool(wanted) or any(each.link in links for each in listeners)
    users = {_user(folder) for folder, own in zip(folders, held, strict=True) if own is None}
    return None not in users and users.isdisjoint(each.user for each in wanted)


def on_port(port: int, find: Finder) -> Finder:
    """The kernel takes milliseconds to list its sockets, however few, so it is not asked each time."""
    settling, elsewhere = Settling(), dict[str, bool]()  # by the identity of each server

    def found(table: ProcessTable) -> list[Process]:
        nonlocal elsewhere
        members, known = find(table), elsewhere
        pids = {process.pid for process in members}
        trees = {top.identity: with_descendants([top], members) for top in members if top.parent not in pids}
        if trees.keys() != known.keys() or not settling.is_trusted:
            listeners = _listeners(table.root / "proc/net") if trees else set()
            known = {top: _serves_another(tree, port, table.root, listeners) for top, tree in trees.items()}
            elsewhere = known
            settling.note(known)
        others = {process.pid for top, tree in trees.items() if known[top] for process in tree}
        return [process for process in members if process.pid not in others]

    return found
