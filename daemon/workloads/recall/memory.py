"""A store and its journal: telling facts, and searching for them."""

import errno
import shutil
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import anyio

from soakd.common.errors import SoakdError
from soakd.common.formatting import format_duration
from soakd.common.units import MIB
from soakd.daemon.providers.embedder import Embedder
from soakd.daemon.workloads.base import Round, Ungraded, seeded
from soakd.daemon.workloads.recall.facts import BATCH_SIZE, MOST_BATCHES, batch
from soakd.daemon.workloads.recall.identity import store_folder_name
from soakd.daemon.workloads.recall.journal import Extent, Journal, Told, find_loss
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.store_choice import AgentOptions
from soakd.daemon.workloads.recall.stores.base import DATA, MARK, BadVectors, EmbedderError, Store, StoreError
from soakd.daemon.workloads.recall.stores.commands import run_store_command
from soakd.daemon.workloads.recall.stores.table import STORES
from soakd.storage.event_kinds import EventKind
from soakd.storage.files import PRIVATE_FOLDER
from soakd.storage.records import Event

_TRIAL_NUMBER = 3  # of the fact that a plain question about the first batch needs
_BATCHES_IN_A_LEASE = 8
_COPYING_LIMIT_S = 300
_FILLER = "\nLorem ipsum dolor sit amet, consectetur adipiscing elit."
# Only a memory's first line is shown, so the user's own text reaches no prompt and no trace.
_OWN_FILE = "(another note)\n"
_MOST_OWN_FILES, _MOST_OF_AN_OWN_FILE = 100_000, MIB // 4


class StoreFault(Ungraded):
    """`error` is for the `recalls` row. It may say more than the task's reason does."""

    def __init__(self, reason: str, explanation: str, error: str | None = None) -> None:
        super().__init__("skipped", reason, explanation)
        self.error = error or reason


@contextmanager
def store_faults(limit_s: float) -> Iterator[None]:
    """A store that fails is no fault of the tier's, and no sign of decay."""
    try:
        with anyio.fail_after(limit_s):
            yield
    except TimeoutError:
        explanation = f"The store did not answer within {format_duration(limit_s)}."
        raise StoreFault("store_timeout", explanation) from None
    except EmbedderError as error:
        kind = "bad_vectors" if isinstance(error, BadVectors) else "embedder_error"
        raise StoreFault("store_error", f"The embedder failed: {error}", kind) from None
    except (StoreError, SoakdError, OSError, sqlite3.Error) as error:
        is_full = (
            getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        )
        raise StoreFault(
            "store_error", f"The store failed: {error}", "disk_full" if is_full else None
        ) from None


class Memory:
    def __init__(
        self, options: RecallOptions, folder: Path, schedule: str = "", own_facts: Sequence[str] = ()
    ) -> None:
        self.options, self.schedule, self._own_facts = options, schedule, own_facts
        self.journal = Journal(own := folder / store_folder_name(options, own_facts))
        self.folder = own / PRIVATE_FOLDER if options.notes else own
        self.name = f"{folder.name}/{own.name}"
        self._embedder: Embedder | None = None

    @property
    def store(self) -> Store[Any]:
        self.folder.mkdir(0o700 if self.options.notes else 0o777, parents=True, exist_ok=True)
        store = STORES[self.options.store](self.options, self.folder)
        store.schedule, store.embedder = self.schedule, self._embedder
        return store

    def _machine(self, round: Round, limit_s: float) -> AbstractAsyncContextManager[None]:
        """Only work that calls a model waits for the server to be idle."""
        options = self.options
        if options.endpoint or (options.users_own and not options.is_read_only):
            return round.turn(limit_s)
        return round.searching(limit_s, may_call_a_model=STORES[options.store].may_call_a_model)

    @asynccontextmanager
    async def lease(self, round: Round, limit_s: float) -> AsyncIterator[None]:
        """For telling or searching."""
        endpoint = self.options.endpoint
        async with (
            self._machine(round, limit_s),
            round.embedding(endpoint) if endpoint else nullcontext() as embedder,
        ):
            self._embedder = embedder
            yield

    @property
    def tidying_s(self) -> float:
        """Of the latest lease. It is no part of a search's time."""
        return self._embedder.tidying_s if self._embedder else 0

    @property
    def start_limit_s(self) -> float:
        return getattr(self.options, "start_timeout", max(self.options.timeout, _COPYING_LIMIT_S))

    async def start(self, round: Round) -> None:
        """Apart from any search, so that it is timed by itself."""
        if type(self.store).start is Store.start:
            return
        limit_s, is_read_only = self.start_limit_s, self.options.is_read_only
        async with round.searching(limit_s, may_call_a_model=False) if is_read_only else round.turn(limit_s):
            with store_faults(limit_s):
                took_s = await self.store.start()
        if took_s is not None:
            message, detail = f"Its store started in {format_duration(took_s)}.", {"start_s": took_s}
            await round.record(
                Event(
                    ts=time.time(),
                    kind=EventKind.STORE_STARTED,
                    subject=self.schedule,
                    message=message,
                    detail=detail,
                )
            )

    def texts(self, number: int) -> list[str]:
        """Negative batches are the user's own facts."""
        size, mark = self.options.note_size, f" {MARK}" if self.options.users_own else ""
        if number < 0:
            return [fact + mark for fact in self._own_facts[BATCH_SIZE * (-number - 1) :][:BATCH_SIZE]]
        padding = _FILLER * (size // len(_FILLER))
        return [
            (f.text + mark + padding)[: max(size, len(f.text + mark))]
            for f in batch(self.options.seed, number)
        ]

    @property
    def _own_batches(self) -> int:
        return -(-len(self._own_facts) // BATCH_SIZE)

    async def forget(self) -> None:
        if isinstance(self.options.forget, list):
            await run_store_command(self._addressee, self.options.forget, MARK)
        elif self.options.forget:
            # One more batch may have been told just before a crash.
            told = range(-self._own_batches, (await self.extent()).batches + 1)
            await self.store.forget([(n, "") for n in range(BATCH_SIZE * told.start, BATCH_SIZE * told.stop)])
        await anyio.to_thread.run_sync(self._erase_folder)

    @property
    def _addressee(self) -> Store[Any]:
        """An agent's memory has no store of soakd's."""
        return Store(self.options, self.folder) if isinstance(self.options, AgentOptions) else self.store

    def _erase_folder(self) -> None:
        """The user's own program has erased its data itself, and may hold its files open."""
        with suppress(FileNotFoundError):
            if not self.options.runs_a_program:
                shutil.rmtree(self.folder)
                return
            for path in self.folder.iterdir():
                if path.name != DATA:
                    path.unlink()

    async def untold(self, round: Round) -> range:
        """The batches to tell now. With a `forget` command, each life of the store starts with it."""
        options = self.options
        async with self._machine(round, options.timeout):
            with store_faults(options.timeout):
                store = None if isinstance(options, AgentOptions) else self.store
                if loss := await find_loss(self.journal, store, round.expected_count(self.name)):
                    await round.note_count(self.name, (await self.extent()).items, loss)
                extent = await self.extent()
                is_new = extent.first_ts is None and not self.trial_mark.exists()
                expired = is_new or time.time() - (extent.first_ts or time.time()) > options.keep_for
                if options.forget and expired:
                    await round.note_count(self.name, 0)
                    await self.forget()
                    extent = await self.extent()
                await round.note_count(self.name, extent.items)
        # Beside the user's own facts, invented ones are told only where asked for.
        grows = options.grow and (not self._own_facts or "grow" in options.model_fields_set)
        wanted = max(0 if self._own_facts else 2, -(-options.preload // BATCH_SIZE), extent.batches + grows)
        return range(extent.batches, min(wanted, MOST_BATCHES))

    async def extent(self) -> Extent:
        return await anyio.to_thread.run_sync(self.journal.extent)

    async def one_of_each_age(self, draw: float) -> list[Told]:
        before = self.options.ask_first // BATCH_SIZE
        return await anyio.to_thread.run_sync(self.journal.one_of_each_age, time.time(), draw, before)

    async def note(self, batches: Mapping[int, Sequence[str]]) -> None:
        await anyio.to_thread.run_sync(self.journal.note, batches, time.time())

    async def grow(self, round: Round, untold: range) -> None:
        first_own = await anyio.to_thread.run_sync(self.journal.lowest_batch)
        for number in range(first_own - 1, -self._own_batches - 1, -1):
            await self._tell(round, {number: self.texts(number)})
        if (
            self.options.background
            and untold.start == 0
            and not (self._own_facts and first_own < -self._own_batches)
        ):
            files, number = _own_files(self.options.background), -self._own_batches
            self.folder.chmod(0o700)
            while texts := await anyio.to_thread.run_sync(list[str], islice(files, BATCH_SIZE)):
                await self._tell(round, {(number := number - 1): texts})
        step = 1 if self.options.users_own else _BATCHES_IN_A_LEASE
        for first in range(0, len(untold), step):
            await self._tell(round, {number: self.texts(number) for number in untold[first : first + step]})
        await round.note_count(self.name, (await self.extent()).items)

    @property
    def trial(self) -> tuple[int, str]:
        """The number and the text of the one fact that tries the namespace."""
        return (
            (-BATCH_SIZE, self.texts(-1)[0])
            if self._own_facts
            else (_TRIAL_NUMBER, self.texts(0)[_TRIAL_NUMBER])
        )

    @property
    def trial_mark(self) -> Path:
        """It is there once that fact has been told."""
        return self.folder / "namespace-tried"

    async def _tell(self, round: Round, batches: Mapping[int, Sequence[str]]) -> None:
        memories = [pair for n, texts in batches.items() for pair in enumerate(texts, BATCH_SIZE * n)]
        if self.trial_mark.exists():
            memories = [(number, text) for number, text in memories if number != self.trial[0]]
        async with self.lease(round, limit_s := BATCH_SIZE * self.options.timeout):
            with store_faults(limit_s):
                await self.store.remember(memories)
                await self.note(batches)

    async def search(self, query: str, limit: int) -> list[str]:
        """Ranked results are shuffled, so that a fact's position says nothing about its rank."""
        with store_faults(self.options.timeout):
            memories = [text.partition("\n")[0] for text in await self.store.search(query, limit)]
        if self.store.newest_first:
            return memories[::-1]
        if not self.options.users_own:
            seeded("shuffle", query).shuffle(memories)
        return memories


def _own_files(folder: Path) -> Iterator[str]:
    visible = (
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    for path in islice(visible, _MOST_OWN_FILES):
        with path.open(encoding="utf-8", errors="replace") as file:
            yield _OWN_FILE + file.read(_MOST_OF_AN_OWN_FILE)
