"""Each round tells new facts, probes the store at every age, and has a model answer one question."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import anyio

from soakd.common.formatting import format_duration
from soakd.daemon.providers.table import APIS
from soakd.daemon.workloads import grading
from soakd.daemon.workloads.base import Load, Place, Round, Workload, seeded
from soakd.daemon.workloads.recall import agent_memory, haystack
from soakd.daemon.workloads.recall.identity import every_option
from soakd.daemon.workloads.recall.journal import Extent, Told
from soakd.daemon.workloads.recall.memory import Memory, StoreFault, store_faults
from soakd.daemon.workloads.recall.namespaces import require_apart_in_store
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.questions import QUESTIONS_A_PROBE, Question, forms, question
from soakd.daemon.workloads.recall.reading import Reading, control, without_owners_notes
from soakd.daemon.workloads.recall.rota import Rota
from soakd.daemon.workloads.recall.store_choice import AgentOptions, AnyStoreOptions, PromptOptions
from soakd.daemon.workloads.recall.stores.base import Store
from soakd.daemon.workloads.recall.stores.commands import missing_program
from soakd.daemon.workloads.recall.stores.resident import ResidentStore
from soakd.daemon.workloads.recall.stores.table import STORES
from soakd.storage.records import Json
from soakd.storage.traits import Traits

if TYPE_CHECKING:  # the default config has no use for these, nor for the memory that they take
    from soakd.daemon.workloads.recall.notes.rounds import NotesRounds
    from soakd.daemon.workloads.recall.own_questions import OwnQuestion

_HAYSTACKS = 100
_MORE_MEMORIES = {5: 20}  # by level, a factor
_TOKENS_IN_A_MEMORY = 22


@dataclass
class _SharedSearch:
    """One round's search. Every tier reads it once, so that they answer the same questions."""

    readings: list[Reading]
    read_by: set[str] = field(default_factory=set)


class RecallWorkload(Workload[RecallOptions]):
    Options = AnyStoreOptions
    version = 1
    grader_version = grading.VERSION
    traits = Traits(growing_prompts=True, retrieval=True)

    def __init__(self, options: RecallOptions, place: Place) -> None:
        super().__init__(options, place)
        self.private_options = ("forget", *options.secret_keys)
        self._search_in_hand: _SharedSearch | None = None
        self._lock, self._rota = anyio.Lock(), Rota(options, place.schedule)
        self._own_facts: list[str] = []
        self._own_questions: list[OwnQuestion] = []
        self.notes: NotesRounds | None = None
        self.embedder = options.endpoint
        self.calls_models = not options.is_read_only or options.send_to_model
        self.keeps_state = not options.is_read_only and not isinstance(options, PromptOptions)
        if options.facts or options.questions:
            self._read_own_files()
        if options.notes:
            from soakd.daemon.workloads.recall.notes import rounds

            self.notes = rounds.NotesRounds(options, place)

    def _read_own_files(self) -> None:
        from soakd.daemon.workloads.recall.own_questions import own_questions, read_facts
        from soakd.daemon.workloads.task_files import summary
        from soakd.daemon.workloads.task_files.loading import read_task_file

        if self.options.facts:
            self._own_facts = read_facts(self.options.facts)
        if self.options.questions:
            file = read_task_file(self.options.questions, self.options.columns)
            self._own_questions, self.companion_files = own_questions(file), file.companions
            self.reading = list(summary.first_task(file, briefly=True))
            self.warnings = list(summary.warnings(file))

    def memory(self, tier: str) -> Memory:
        """An agent's memory is its own; any other store is shared by the tiers."""
        own = isinstance(self.options, AgentOptions)
        folder = self.place.folder / tier if own else self.place.folder
        return Memory(self.options, folder, self.place.schedule, self._own_facts)

    @property
    def _store(self) -> Store[Any] | None:
        has_none = isinstance(self.options, AgentOptions | PromptOptions)
        if has_none:
            return None
        store = STORES[self.options.store](self.options, self.place.folder)
        store.schedule = self.place.schedule
        return store

    def load(self) -> Load:
        options = self.options
        if isinstance(options, PromptOptions):
            return Load(1, options.context, 20 + haystack.SUSTAINED_TOKENS * options.sustain)
        if not self.calls_models:
            return Load(0, 0, 0)
        controls = 1 / options.control_every if options.control_every else 0
        memories = store.results if (store := self._store) else options.memories
        tokens = 80 + _TOKENS_IN_A_MEMORY * memories + 130 * controls
        return Load(1 + controls, tokens, 20 * (1 + controls))

    def problem_with(self, apis: Sequence[str]) -> str | None:
        rests_on_namespace = isinstance(self.options, AgentOptions) and not self.options.forget
        if rests_on_namespace and (api := next((api for api in apis if not APIS[api].names_a_user), None)):
            return (
                f'namespace: api = "{api}" cannot send it, so invented facts would stay in your agent\'s '
                "memory. Give a `forget` command, or use another API."
            )
        return None

    async def check(self) -> str | None:
        options = self.options
        if options.background and not options.background.is_dir():
            return f"background: {options.background} is not a folder."
        if (folder := options.folder_to_copy) and not folder.is_dir():
            return f"copy_of: {folder} is not a folder."
        if self.notes:
            from soakd.daemon.workloads.recall.notes.checking import NotesCheck

            problem = await (check := NotesCheck(self.notes)).problem()
            self.reading, self.warnings = check.reading, check.warnings
            return problem
        problem = await store.check() if (store := self._store) else None
        if isinstance(options.forget, list):
            problem = problem or missing_program("forget", options.forget)
        if store and not problem and (isinstance(store, ResidentStore) or options.is_read_only):
            # The running daemon may hold the lock of the real folder.
            with TemporaryDirectory() as scratch:
                store.folder = Path(scratch)
                return await self._try_a_search(store)
        return problem

    async def _try_a_search(self, store: Store[Any]) -> str | None:
        asked = next(iter(self._own_questions), None) or question(self.options.seed, "plain", 1)
        try:
            with store_faults(self.memory("").start_limit_s):
                start_s = await store.start()
            with store_faults(self.options.timeout):
                memories = await store.search(asked.text, self.options.memories)
        except StoreFault as fault:
            return fault.grade.explanation
        finally:
            await store.stop()
        started = "" if start_s is None else f"The store started in {format_duration(start_s)}. "
        has_answer = "one has" if asked.position_in(memories) is not None else "none has"
        outcome = f", and {has_answer} the first question's answer" if self.options.is_read_only else ""
        self.reading = [*self.reading, f"{started}A search returned {len(memories)} memories{outcome}."]
        return None

    def inputs(self) -> Json:
        stated = {key: value for key, value in every_option(self.options).items() if key != "copy_of"}
        if self._own_questions:  # by their content, wherever the files lie
            stated |= {
                "questions": [each.task.content for each in self._own_questions],
                "facts": self._own_facts,
            }
        return stated

    async def play(self, round: Round) -> None:
        if isinstance(self.options, PromptOptions):
            await round.attempt(haystack.item(self.options, round.number % _HAYSTACKS))
        elif isinstance(self.options, AgentOptions):
            await agent_memory.play(self.memory(round.tier_name), self._rota, round)
        else:
            async with self._lock:
                if not self._search_in_hand or round.tier_name in self._search_in_hand.read_by:
                    self._search_in_hand = _SharedSearch(await self._consult_store(round))
                self._search_in_hand.read_by.add(round.tier_name)
                readings = self._search_in_hand.readings
            for reading in readings:
                await round.attempt(reading.item)

    async def _consult_store(self, round: Round) -> list[Reading]:
        if self.notes:
            await self.notes.play(round)
            return []
        memory, options = self.memory(round.tier_name), self.options
        try:
            await memory.start(round)
            if not options.is_read_only:
                untold = await memory.untold(round)
                await require_apart_in_store(memory, round)
                await memory.grow(round, untold)
        except StoreFault as failure:
            # With no store size, which is how a failed write is told from a failed search.
            asked = question(options.seed, "plain", 1)
            row = replace(self._rota.row("reader", asked, None, None), error=failure.error)
            if not self.calls_models:
                await round.record(row)
            return [Reading(asked, [], row, failure=failure)] if self.calls_models else []
        if self._own_questions:
            return await self._ask_own_questions(round)
        chance, extent = seeded("sitting", options.seed, round.number), await memory.extent()
        findable = [form for form in forms(options.levels) if form != "absent"]
        for _ in range(options.probes if findable else 0):
            for told in await memory.one_of_each_age(chance.random()):
                probe = await self._search(
                    round, "probe", question(options.seed, chance.choice(findable), told.batch), told, extent
                )
                if probe.failure:  # the rest would each take as long to fail
                    return [replace(probe, row=replace(probe.row, arm="reader"))]
                await round.record(probe.row)
        told = chance.choice(await memory.one_of_each_age(chance.random()))
        asked = question(options.seed, self._rota.form(round.number), told.batch)
        reading = await self._search(round, "reader", asked, told, extent)
        return [
            reading,
            *([control(reading.question, reading.row)] if self._rota.has_control(round.number) else []),
        ]

    async def _ask_own_questions(self, round: Round) -> list[Reading]:
        """Unless a model may read it, what a search returns is graded here and dropped."""
        questions, options = self._own_questions, self.options
        extent = None if options.is_read_only else await self.memory(round.tier_name).extent()
        told = Told(-1, extent.first_ts) if extent and extent.first_ts else None
        count = min(len(questions), max(1, QUESTIONS_A_PROBE * options.probes))
        asked = [questions[(round.number * count + n) % len(questions)] for n in range(count)]
        read = seeded("reader", round.number).choice(asked) if self.calls_models else None
        for each in asked:
            if each is not read:
                probe = await self._search(round, "probe", each, told, extent)
                await round.record(probe.row)
                if probe.failure:  # the rest would each take as long to fail
                    break
        return [await self._search(round, "reader", read, told, extent)] if read else []

    async def _search(
        self, round: Round, arm: str, asked: Question, told: Told | None, extent: Extent | None
    ) -> Reading:
        limit = self.options.memories * (1 if self._own_questions else _MORE_MEMORIES.get(asked.level, 1))
        async with (memory := self.memory(round.tier_name)).lease(round, self.options.timeout):
            row, started = self._rota.row(arm, asked, told, extent), time.monotonic()
            try:
                memories, failure = await memory.search(asked.text, limit), None
            except StoreFault as fault:
                memories, failure, row.error = [], fault, fault.error
            took_s = time.monotonic() - started - memory.tidying_s
            row.assemble_s = took_s if row.error in (None, "store_timeout") else None
        if asked.has_a_fact and not failure:
            row.position = await anyio.to_thread.run_sync(asked.position_in, memories)
            row.retrieved = row.position is not None
        if self.options.is_shared_with_owner:
            memories = await anyio.to_thread.run_sync(without_owners_notes, asked, memories)
        return Reading(asked, memories, row, {"store_bytes": extent.size_bytes} if extent else {}, failure)
