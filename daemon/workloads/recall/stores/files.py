"""A file for each memory. A search reads the files, as agents with a memory folder do."""

import heapq
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import anyio
from pydantic import Field

from soakd.common.units import MIB
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.stores.base import Memories, OptionsT, Store, keywords

_TOPICS = 80
_MOST_READ_BYTES = MIB  # of one file


class Files(Store[OptionsT]):
    may_call_a_model = False

    async def forget(self, memories: Memories) -> None:
        await anyio.to_thread.run_sync(self._delete, {f"{number}.md" for number, _ in memories})

    async def remember(self, memories: Memories) -> None:
        await anyio.to_thread.run_sync(self._write, memories)

    async def search(self, query: str, limit: int) -> list[str]:
        return await anyio.to_thread.run_sync(self._best, query, limit)

    async def count(self) -> int:
        folders = os.walk(self.folder / "notes")
        return await anyio.to_thread.run_sync(lambda: sum(len(names) for _, _, names in folders))

    def _topic(self, text: str) -> Path:
        return self.folder / "notes"

    def _shard(self, name: str, text: str) -> Path:
        (topic := self._topic(text)).mkdir(parents=True, exist_ok=True)
        return topic

    def _write(self, memories: Memories) -> None:
        for number, text in memories:
            anyio.from_thread.check_cancelled()
            (self._shard(name := f"{number}.md", text) / name).write_text(text, "utf-8")

    def _delete(self, unwanted: set[str]) -> None:
        for folder, _, names in os.walk(self.folder / "notes"):
            for name in unwanted.intersection(names):
                Path(folder, name).unlink()

    def _best(self, query: str, limit: int) -> list[str]:
        """Those with the most of the query's words, and of those the newest."""
        wanted = keywords(query)
        scored = ((len(wanted & keywords(text)), number, text) for number, text in self._read(query))
        return [text for score, _, text in heapq.nlargest(limit, scored) if score]

    def _read(self, query: str) -> Iterator[tuple[int, str]]:
        for folder, _, names in os.walk(self._topic(query)):
            for count, name in enumerate(names):
                if count % 100 == 0:
                    anyio.from_thread.check_cancelled()
                if re.fullmatch(r"-?\d+\.md", name):
                    with Path(folder, name).open(encoding="utf-8", errors="replace") as file:
                        yield int(name.removesuffix(".md")), file.read(_MOST_READ_BYTES)


class ShardedOptions(RecallOptions):
    #: Files in a shard.
    shard_size: Annotated[int, Field(gt=0)] = 100


class Sharded(Files[ShardedOptions]):
    """Memories are filed by whom they are about, and a search reads only that topic."""

    Options = ShardedOptions

    def _topic(self, text: str) -> Path:
        names = re.findall(r"(?=\b([A-Z][a-z]+ [A-Z][a-z]+)\b(?! [A-Z]))", text[:200])
        return super()._topic(text) / f"topic-{zlib.crc32((names[0] if names else text).encode()) % _TOPICS}"

    def _shard(self, name: str, text: str) -> Path:
        topic = super()._shard(name, text)
        if told_before := next((shard for shard in topic.iterdir() if (shard / name).exists()), None):
            return told_before
        last = max((int(shard.name) for shard in topic.iterdir()), default=0)
        full = sum(1 for _ in (topic / str(last)).glob("*")) >= self.options.shard_size
        (shard := topic / str(last + full)).mkdir(exist_ok=True)
        return shard
