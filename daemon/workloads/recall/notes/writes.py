"""Notices a search that changes the owner's files, as one can whose server soakd did not start."""

import os
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import anyio

_MOST_SUSPECTS, _TRIALS = 50, 3
_SETTLING_S = 0.1  # a server may write just after it has answered


def _changed_ns(path: str) -> int | None:
    with suppress(OSError):
        return os.lstat(path).st_ctime_ns
    return None


def _changed(folder: str, since_ns: int, *, is_deep: bool) -> Iterator[str]:
    """Files first. A folder changes when a file is made or removed in it."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _changed(entry.path, since_ns, is_deep=True) if is_deep else ()
            elif (_changed_ns(entry.path) or 0) >= since_ns and not entry.name.endswith("-shm"):
                yield entry.path
    if is_deep and (_changed_ns(folder) or 0) >= since_ns:
        yield folder


@dataclass
class WriteWatch:
    guarded: Sequence[Path]  # folders, with all that is in them
    beside: Path  # the files in it, such as an agent's MEMORY.md
    ours: str  # how the names of soakd's own files begin
    clock: Path  # a file of soakd's, whose time is that of the file system
    known: set[str] = field(default_factory=set)
    _since_ns: int = 0

    def begin(self) -> None:
        self.clock.touch()
        self._since_ns = self.clock.stat().st_ctime_ns

    def is_guarded(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.guarded))

    async def written_by(self, search: Callable[[], Awaitable[object]], search_s: float) -> list[Path]:
        """Since `begin`. The agent writes too, so a file must change with each search, and never between."""
        suspects = await anyio.to_thread.run_sync(self._suspects)
        for _ in range(_TRIALS):
            if suspects:
                idle = await _changed_during(suspects, anyio.sleep(2 * search_s + _SETTLING_S))
                suspects = [path for path in suspects if path not in idle]
            if suspects:
                started = time.monotonic()
                suspects = await _changed_during(suspects, search())
                search_s = time.monotonic() - started
        self.known.update(suspects)
        return [Path(path) for path in suspects]

    def _suspects(self) -> list[str]:
        places = [*((folder, True) for folder in self.guarded), (self.beside, False)]
        changed = (
            path for at, is_deep in places for path in _changed(str(at), self._since_ns, is_deep=is_deep)
        )
        news = (
            path for path in changed if path not in self.known and not Path(path).name.startswith(self.ours)
        )
        return list(dict.fromkeys(islice(news, _MOST_SUSPECTS)))


async def _changed_during(paths: Iterable[str], work: Awaitable[object]) -> list[str]:
    before = {path: _changed_ns(path) for path in paths}
    await work
    await anyio.sleep(_SETTLING_S)
    return [path for path, was in before.items() if _changed_ns(path) != was]
