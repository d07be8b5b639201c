"""A search may write to its store, as one that counts recalls does. So it is given a copy or a view."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anyio
import psutil

from soakd.common.units import GIB
from soakd.daemon.workloads.recall.stores.base import Store, StoreError

_MOST_FILES, _MOST_BYTES = 100_000, 2 * GIB
_TRIES = 3
_WHOLE_MACHINE = ("--dev-bind", "/", "/")
Stamp = tuple[int, int] | None  # a file's size and time; a folder has neither


def _stamps(folder: str) -> dict[str, Stamp]:
    """Links are followed, since a copied link would lead back to the real thing."""
    anyio.from_thread.check_cancelled()
    stamps: dict[str, Stamp] = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if entry.is_dir():
                    stamps[entry.name] = None
                elif entry.is_file() and not entry.name.endswith("-shm"):  # SQLite's, which it builds again
                    stamps[entry.name] = (stat := entry.stat()).st_size, stat.st_mtime_ns
            except OSError:  # gone meanwhile, or a link to itself
                continue
    return stamps


def _folders(folder: str, above: tuple[str, ...]) -> Iterator[tuple[str, dict[str, Stamp]]]:
    if (real := os.path.realpath(folder)) not in above:
        yield folder, (stamps := _stamps(folder))
        for name in (name for name, stamp in stamps.items() if stamp is None):
            yield from _folders(f"{folder}/{name}", (*above, real))


def _mirror(source: str, stamps: dict[str, Stamp], target: Path) -> None:
    held = _stamps(str(target))
    for name, stamp in held.items():
        if stamps.get(name, ()) != stamp:
            (shutil.rmtree if stamp is None else os.unlink)(target / name)
    for name, stamp in stamps.items():
        if held.get(name, ()) != stamp:
            anyio.from_thread.check_cancelled()
            if stamp is None:
                (target / name).mkdir()
            else:
                shutil.copy2(f"{source}/{name}", target / name)


def _clear_of_links(folder: Path) -> None:
    """One that a search has made in the copy may lead to the owner's files, and a mirror would follow it."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink() or (entry.name.endswith("-shm") and entry.is_file()):
                Path(entry).unlink()


def new_scratch(parent: Path | None = None) -> TemporaryDirectory[str]:
    """On a disk, since /tmp may be memory. What a killed soakd left there is removed."""
    parent = parent or Path(os.environ.get("TMPDIR") or "/var/tmp")
    for old in parent.glob("soakd-copy-*"):
        if (pid := old.name.split("-")[2]).isdecimal() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(old, ignore_errors=True)
    return TemporaryDirectory(prefix=f"soakd-copy-{os.getpid()}-", dir=parent)


class Copy:
    """It holds the owner's text, so it is private, is in no backup, and goes when soakd stops."""

    def __init__(self, source: Path, parent: Path | None) -> None:
        self.source, self._scratch = source, new_scratch(parent)
        self.folder = Path(self._scratch.name, "copy")
        self.true_at = 0.0  # when it was last known to be like its source
        self._copied: int | None = None
        self._taken_at = 0.0

    async def is_stale(self, lasts_s: float) -> bool:
        if self._copied is None or not self.folder.exists():
            return True
        if time.monotonic() - self._taken_at < lasts_s:
            return False
        ts, state = time.time(), await anyio.to_thread.run_sync(self._read)
        self.true_at = ts if state == self._copied else self.true_at
        return state != self._copied

    async def take(self) -> None:
        if self._copied is None:
            await anyio.to_thread.run_sync(self._read)  # one that is too large is refused at once
        self._copied, ts = None, time.time()
        self._copied = await anyio.to_thread.run_sync(self._take)
        self._taken_at, self.true_at = time.monotonic(), ts

    def _take(self) -> int:
        self.folder.parent.mkdir(0o700, exist_ok=True)
        self.folder.mkdir(exist_ok=True)
        for _ in range(_TRIES):
            try:
                if (state := self._read(copying=True)) == self._read():
                    return state
            except FileNotFoundError:
                if not self.source.exists():
                    raise
        raise StoreError(f"copy_of: {self.source} kept changing while it was copied.")

    def _read(self, *, copying: bool = False) -> int:
        """A number that changes with any file. Only the files that differ are copied."""
        state = files = size = 0
        for folder, stamps in _folders(str(self.source), (os.path.realpath(self._scratch.name),)):
            state += hash((folder, frozenset(stamps.items())))
            files, size = files + len(stamps), size + sum(stamp[0] for stamp in stamps.values() if stamp)
            if size > _MOST_BYTES or files > _MOST_FILES:
                raise StoreError(
                    f"copy_of: {self.source} is over the limit of 2 GiB or {_MOST_FILES:,} files."
                )
            if copying:
                _clear_of_links(target := self.folder / Path(folder).relative_to(self.source))
                _mirror(folder, stamps, target)
        return state


_by_schedule: dict[str, tuple[tuple[Path, Path | None], Copy]] = {}


def copy_of(store: Store[Any]) -> Copy | None:
    if not (source := store.options.folder_to_copy):
        return None
    places = (source, store.folder if store.options.notes else None)
    if store.schedule not in _by_schedule or _by_schedule[store.schedule][0] != places:
        _by_schedule[store.schedule] = places, Copy(*places)
    return _by_schedule[store.schedule][1]


@cache
def _can_mount(bwrap: str) -> bool:
    """A container, or the distribution's policy, may forbid it."""
    return not subprocess.run([bwrap, *_WHOLE_MACHINE, "true"], capture_output=True, check=False).returncode


def has_view_of_notes(store: Store[Any]) -> bool:
    """Whether its program sees the folder of notes read-only."""
    options, bwrap = store.options, shutil.which("bwrap")
    if not (options.notes and options.runs_a_program and bwrap and _can_mount(bwrap)):
        return False
    return not (
        (copied := options.folder_to_copy) and options.notes.resolve().is_relative_to(copied.resolve())
    )


def shielded(store: Store[Any], command: Sequence[str]) -> list[str]:
    """The command finds the copy at the store's own path, so no setting of its own can miss it."""
    mounts = []
    if has_view_of_notes(store):
        mounts += ["--ro-bind", *[os.path.realpath(store.options.notes)] * 2]
    if copy := copy_of(store):
        mounts += ["--bind", str(copy.folder), os.path.realpath(copy.source)]
    if not mounts:
        return list(command)
    if not (bwrap := shutil.which("bwrap")):
        raise StoreError("copy_of needs bubblewrap. Install it: sudo apt install bubblewrap")
    return [bwrap, *_WHOLE_MACHINE, *mounts, "--", *command]
