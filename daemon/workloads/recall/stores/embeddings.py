"""Exact nearest neighbours by cosine, in plain Python: NumPy would stay in the daemon's memory for good."""

import heapq
import itertools
import math
import operator
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import anyio
from pydantic import model_validator

from soakd.common.errors import SoakdError
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.embedder import Embedder
from soakd.daemon.providers.endpoint import Endpoint
from soakd.daemon.providers.inspection import Facts
from soakd.daemon.providers.table import APIS
from soakd.daemon.support.fields import mistake_at
from soakd.daemon.workloads.recall.database import database
from soakd.daemon.workloads.recall.facts import BATCH_SIZE
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.stores.base import BadVectors, EmbedderError, Memories, Store, StoreError
from soakd.daemon.workloads.recall.stores.sqlite import count_memories, delete_memories

_SCHEMA = "CREATE TABLE IF NOT EXISTS memories (text TEXT NOT NULL, vector BLOB NOT NULL)"
_UNLIKE_TEXTS = ("The kettle is in the kitchen.", "Seven trains left before noon.")
# A store is built for each use, and one query's vector says nothing until it is set beside another's.
_latest: dict[Path, tuple[str, "array[float]"]] = {}


class EmbeddingsOptions(RecallOptions):
    #: Its `api`, `model`, `url` and `api_key_env`, as for a tier.
    embedder: Endpoint

    @property
    def endpoint(self) -> Endpoint:
        return self.embedder

    @model_validator(mode="after")
    def _usable_embedder(self) -> Self:
        if not APIS[self.embedder.api].embeddings:
            offering = " or ".join(f'"{name}"' for name, api in APIS.items() if api.embeddings)
            raise mistake_at("embedder.api", f"embeddings come from {offering}")
        if self.embedder.key_name and not self.embedder.private:
            raise mistake_at("embedder.url", "a hosted embedder cannot be held to a budget: use your own")
        return self


class Embeddings(Store[EmbeddingsOptions]):
    Options = EmbeddingsOptions

    async def remember(self, memories: Memories) -> None:
        vectors = await self._embed([text for _, text in memories])
        rows = [(*memory, vector.tobytes()) for memory, vector in zip(memories, vectors, strict=True)]
        await anyio.to_thread.run_sync(self._insert, rows)

    async def search(self, query: str, limit: int) -> list[str]:
        (vector,) = await self._embed([query])
        return await anyio.to_thread.run_sync(self._nearest, vector.tolist(), limit)

    async def count(self) -> int:
        return await anyio.to_thread.run_sync(count_memories, self.folder, _SCHEMA)

    async def forget(self, memories: Memories) -> None:
        await anyio.to_thread.run_sync(delete_memories, self.folder, _SCHEMA, memories)

    async def check(self) -> str | None:
        try:
            facts = await self._look()
            if facts.is_relayed:
                return "The embedder is a hosted model, which no budget can hold. Use a local one."
            if facts.loaded is False and facts.residents:
                return None  # loading it could evict one of those, which only a round can judge
            endpoint = self.options.embedder
            self.embedder = Embedder(endpoint.api, replace(endpoint.target(), context=facts.context_tokens))
            await self._embed(_UNLIKE_TEXTS)
        except (StoreError, TimeoutError, SoakdError) as error:
            return f"The embedder does not work: {error}"
        return None

    async def _look(self) -> Facts:
        target = self.options.embedder.target()
        with suppress(CallError):
            for server in (kind() for kind in APIS[self.options.embedder.api].servers if target.private):
                if known := await server.identify(target):
                    return await server.observe(target, known)
        return Facts()

    async def _embed(self, texts: Sequence[str]) -> list["array[float]"]:
        vectors = await self._unit_vectors(texts)
        pairs = [*filter(None, [_latest.get(self.folder)]), *zip(texts, vectors, strict=True)]
        _latest[self.folder] = pairs[-1]
        if any(a != b and first == second for (a, first), (b, second) in itertools.pairwise(pairs)):
            first, second = await self._unit_vectors(_UNLIKE_TEXTS)
            if first == second:
                raise BadVectors(f"{self.options.embedder.model} gives the same vector for every text.")
        return vectors

    async def _unit_vectors(self, texts: Sequence[str]) -> list["array[float]"]:
        embedder = self.embedder or Embedder(self.options.embedder.api, self.options.embedder.target())
        target = embedder.target
        try:
            vectors = await embedder.vectors(texts, BATCH_SIZE * self.options.timeout)
            lengths = [math.hypot(*vector) for _, vector in zip(texts, vectors, strict=True)]
            if not all(0 < length < math.inf for length in lengths):
                raise BadVectors(
                    f"{target.model} gives vectors of zeros, or with values that are not numbers."
                )
            return [array("f", (x / length for x in v)) for v, length in zip(vectors, lengths, strict=True)]
        except CallError as error:
            raise (
                TimeoutError(error.message) if error.reason == "timeout" else EmbedderError(error.message)
            ) from None
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            raise EmbedderError(f"{target.url} did not reply with one vector for each text.") from None

    def _insert(self, rows: list[tuple[int, str, bytes]]) -> None:
        with database(self.folder / "store.db", _SCHEMA) as connection:
            connection.executemany(
                "INSERT OR REPLACE INTO memories (rowid, text, vector) VALUES (?, ?, ?)", rows
            )

    def _nearest(self, wanted: list[float], limit: int) -> list[str]:
        def closeness(row: tuple[int, str, bytes]) -> float:
            if row[0] % 256 == 0:
                anyio.from_thread.check_cancelled()
            if len(vector := memoryview(row[2]).cast("f")) != len(wanted):
                raise EmbedderError(
                    f"{self.options.embedder.model} now gives vectors of another length than those stored."
                )
            return float(sum(map(operator.mul, wanted, vector)))

        with database(self.folder / "store.db", _SCHEMA) as connection:
            rows = connection.execute("SELECT rowid, text, vector FROM memories")
            return [text for _, text, _ in heapq.nlargest(limit, rows, key=closeness)]
