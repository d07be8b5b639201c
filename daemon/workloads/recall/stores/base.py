"""What a memory store is."""

import re
from collections.abc import Sequence
from typing import Protocol

_COMMON = frozenset("a all and by does has how in is it its many now of one s that the to what which".split())

Memories = Sequence[tuple[int, str]]  # each has its number in the order told


class Store(Protocol):
    """A failure is a `StoreError`, an `OSError` or an `sqlite3.Error`."""

    async def remember(self, memories: Memories) -> None:
        """After a crash, the last ones may be told again."""

    async def search(self, query: str, limit: int) -> list[str]: ...


class StoreError(Exception):
    pass


def keywords(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold())) - _COMMON
