"""What a memory store is."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from soakd.daemon.providers.embedder import Embedder
from soakd.daemon.workloads.recall.options import RecallOptions

_COMMON = frozenset("a all and by does has how in is it its many now of one s that the to what which".split())

MARK = "[soakd]"  # ends every fact told to a user's store, for `forget` to find
DATA = "data"  # in a store's folder, for the user's own program to keep its files in
Memories = Sequence[tuple[int, str]]  # each has its number in the order told


OptionsT = TypeVar("OptionsT", bound=RecallOptions)


class Store(Generic[OptionsT]):
    """A failure is a `StoreError`, an `OSError` or an `sqlite3.Error`.

    One is built for each use, so it keeps what it knows in `folder`, or elsewhere outside the process.
    """

    Options: ClassVar[type[RecallOptions]] = RecallOptions
    newest_first: ClassVar[bool] = False  # a search returns the latest memories, and not the best matches
    may_call_a_model: ClassVar[bool] = True  # if it never does, it need not wait for an idle server
    schedule: str = ""
    embedder: Embedder | None = None  # for the lease in hand, if its options name one

    def __init__(self, options: OptionsT, folder: Path) -> None:
        self.options, self.folder = options, folder

    @property
    def placeholders(self) -> dict[str, str]:
        """For the user's own program, in its settings and as $SOAKD_NAMESPACE and $SOAKD_FOLDER."""
        (folder := self.folder.absolute() / DATA).mkdir(parents=True, exist_ok=True)
        return {"namespace": self.options.namespace or "", "folder": str(folder)}

    @property
    def results(self) -> int:
        """How many memories a search usually returns."""
        return self.options.memories

    async def check(self) -> str | None:
        """What would keep it from working here, if anything."""
        return None

    async def start(self) -> float | None:
        """Before each round, for one that stays running. Returns its start-up time, if it had to start."""
        return None

    async def stop(self) -> None:
        """For a command that has used one that stays running."""

    async def count(self) -> int | None:
        """How many memories it holds, if it keeps all that it is told."""
        return None

    async def forget(self, memories: Memories) -> None:
        """For one whose `forget` option is not a command, or that stands in for a search of `notes`."""
        raise NotImplementedError

    async def remember(self, memories: Memories) -> None:
        """After a crash, the last ones may be told again."""
        raise NotImplementedError

    async def search(self, query: str, limit: int) -> list[str]:
        raise NotImplementedError


class StoreError(Exception):
    pass


class EmbedderError(StoreError):
    """The store is sound, and what makes its vectors is not."""


class BadVectors(EmbedderError):
    """The embedder answers, with vectors that say nothing about the text."""


def keywords(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold())) - _COMMON
