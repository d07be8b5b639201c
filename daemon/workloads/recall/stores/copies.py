"""A search may write to its store, as one that counts recalls does. So it is given a copy instead."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anyio
import psutil

from soakd.common.units import GIB
from soakd.daemon.workloads.recall.stores.base import Store, StoreError

_MOST_FILES, _MOST_BYTES = 100_000, 2 * GIB
_TRIES = 3
Listing = dict[Path, tuple[int, int] | None]  # a file's size and time; a folder has neither


def _entries(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, since a copied link would lead back to the real thing."""
    if (real := folder.resolve()) not in above:
        for path in folder.iterdir():
            if path.is_dir():
                yield path
                yield from _entries(path, (*above, real))
            elif path.is_file() and not path.name.endswith("-shm"):  # SQLite's, which it builds again
                yield path


def _listing(folder: Path) -> Listing:
    listing: Listing = {}
    size = 0
    for path in _entries(folder):
        stat = path.stat()
        listing[path.relative_to(folder)] = None if path.is_dir() else (stat.st_size, stat.st_mtime_ns)
        if (size := size + stat.st_size) > _MOST_BYTES or len(listing) > _MOST_FILES:
            raise StoreError(f"copy_of: {folder} is over the limit of 2 GiB or {_MOST_FILES:,} files.")
    return listing


def _new_scratch() -> TemporaryDirectory[str]:
    """On a disk, since /tmp may be memory. What a killed soakd left there is removed."""
    parent = Path(os.environ.get("TMPDIR") or "/var/tmp")
    for old in parent.glob("soakd-copy-*"):
        if (pid := old.name.split("-")[2]).isdecimal() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(old, ignore_errors=True)
    return TemporaryDirectory(prefix=f"soakd-copy-{os.getpid()}-", dir=parent)


class Copy:
    """It holds the owner's text, so it is private, is in no backup, and goes when soakd stops."""

    def __init__(self, source: Path) -> None:
        self._source, self._scratch = source, _new_scratch()
        self._folder = Path(self._scratch.name, "copy")
        self._copied: Listing | None = None
        self._taken_at = 0.0

    async def is_stale(self, lasts_s: float) -> bool:
        if self._copied is None or not self._folder.exists():
            return True
        is_old = time.monotonic() - self._taken_at >= lasts_s
        return is_old and self._copied != await anyio.to_thread.run_sync(_listing, self._source)

    async def take(self) -> None:
        self._copied = None
        self._copied, self._taken_at = await anyio.to_thread.run_sync(self._take), time.monotonic()

    def _take(self) -> Listing:
        for _ in range(_TRIES):
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder.mkdir(parents=True)
            for name, stamp in (listing := _listing(self._source)).items():
                anyio.from_thread.check_cancelled()
                if stamp:
                    shutil.copy2(self._source / name, self._folder / name)
                else:
                    (self._folder / name).mkdir()
            if listing == _listing(self._source):
                return listing
        raise StoreError(f"copy_of: {self._source} kept changing while it was copied.")

    def shown_to(self, command: Sequence[str]) -> list[str]:
        """The command finds the copy at the store's own path, so no setting of its own can miss it."""
        if not (bwrap := shutil.which("bwrap")):
            raise StoreError("copy_of needs bubblewrap. Install it: sudo apt install bubblewrap")
        place = os.path.realpath(self._source)
        return [bwrap, "--dev-bind", "/", "/", "--bind", str(self._folder), place, "--", *command]


_by_schedule: dict[tuple[str, Path], Copy] = {}


def copy_of(store: Store[Any]) -> Copy | None:
    if not (source := store.options.folder_to_copy):
        return None
    if (key := (store.schedule, source)) not in _by_schedule:
        _by_schedule[key] = Copy(source)
    return _by_schedule[key]
