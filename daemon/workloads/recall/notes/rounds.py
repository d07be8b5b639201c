"""A round over the notes: see what has changed, ask the questions that are due, and look for the newest."""

import json
import os
import shutil
import statistics
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from anyio.to_thread import run_sync

from soakd.common.units import MINUTE
from soakd.daemon.sandbox.commands import run_command
from soakd.daemon.support.children import python_command
from soakd.daemon.support.memory_use import return_free_memory
from soakd.daemon.workloads.base import Place, Round
from soakd.daemon.workloads.recall.database import DAMAGE_NOTE
from soakd.daemon.workloads.recall.facts import BATCH_SIZE
from soakd.daemon.workloads.recall.memory import Memory, StoreFault, store_faults
from soakd.daemon.workloads.recall.notes import survey
from soakd.daemon.workloads.recall.notes.folder import shown, stamp_of
from soakd.daemon.workloads.recall.notes.ledger import Ledger, NoteQuestion
from soakd.daemon.workloads.recall.notes.matching import is_returned
from soakd.daemon.workloads.recall.notes.passages import own_words
from soakd.daemon.workloads.recall.notes.survey import Survey, SurveyJob
from soakd.daemon.workloads.recall.notes.writes import WriteWatch
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.questions import QUESTIONS_A_PROBE
from soakd.daemon.workloads.recall.stores.copies import copy_of, has_view_of_notes
from soakd.storage.event_kinds import EventKind
from soakd.storage.files import PRIVATE_FOLDER, STATE_SUFFIX
from soakd.storage.records import NOTE_QUESTION, Event, NoteSample, Recall

_SURVEY_LIMIT_S = 15 * MINUTE
_TOLD_AT_ONCE = 2000
_WIDER = 5  # times as many results, in a search that only asks whether the index holds a passage


async def run_survey(options: RecallOptions, ledger: Ledger, *, stands_in: bool) -> Survey:
    job = SurveyJob(str(options.notes), str(ledger.folder), options.seed, time.time(), stands_in)
    done = await run_command(
        python_command(survey.__name__),
        timeout_s=_SURVEY_LIMIT_S,
        environment=os.environ,
        text=json.dumps(asdict(job)),
    )
    if done.status != 0:
        how = "took over 15 minutes" if done.status is None else f"ended with status {done.status}"
        raise StoreFault("no_notes", f"Reading {shown(job.notes)} {how}.")
    if "error" in (answer := json.loads(done.output)):
        raise StoreFault(answer["error"], answer["message"])
    return Survey(**answer)


@dataclass
class _Sitting:
    round: Round
    sample: NoteSample | None = None
    row: Recall | None = None  # of the question in hand
    searches_s: list[float] = field(default_factory=list)
    answered: str | None = None  # a query that returned something


class NotesRounds:
    def __init__(self, options: RecallOptions, place: Place) -> None:
        assert options.notes
        self.notes, self._place = options.notes, place
        self.memory = Memory(options, place.folder, place.schedule)
        self.ledger = Ledger(self.memory.folder)
        self._watch: WriteWatch | None = None
        self._harm: StoreFault | None = None  # it lasts until soakd is restarted or reloaded
        self._last_fault = ""
        self._may_need_a_copy = True

    @property
    def options(self) -> RecallOptions:
        return self.memory.options

    @property
    def misplacement(self) -> str | None:
        if self._place.folder.resolve().is_relative_to(self.notes.resolve()):
            return f"soakd's `database` lies in {shown(self.notes)}, where it must not write. Move it."
        return None

    async def play(self, round: Round) -> None:
        sitting = _Sitting(round)
        try:
            await self._look(sitting)
            try:
                await self._ask(sitting)
            except StoreFault as fault:
                if fault.error != "store_error" or not await self._switch_to_a_copy(sitting):
                    raise
                await self._ask(sitting)
            self._last_fault = ""
        except StoreFault as fault:
            row = sitting.row or self._row(sitting)
            row.error = fault.error
            await round.record(row)
            if self._last_fault != fault.grade.explanation:
                self._last_fault = fault.grade.explanation
                await round.record(self._event(EventKind.STORE_FAILED, self._last_fault))
        if sample := sitting.sample:
            sample.ts = time.time()
            sample.search_s = statistics.median(sitting.searches_s) if sitting.searches_s else None
            with suppress(StoreFault), store_faults(MINUTE):
                await round.record(NoteSample(**asdict(sample) | await run_sync(self.ledger.tally)))
        return_free_memory()

    def _event(self, kind: EventKind, message: str) -> Event:
        return Event(ts=time.time(), kind=kind, subject=self._place.schedule, message=message)

    def _row(self, sitting: _Sitting, question: NoteQuestion | None = None) -> Recall:
        return Recall(
            ts=time.time(),
            schedule=self._place.schedule,
            arm="probe",
            store=self.options.store,
            store_owner="user" if self.options.users_own else "soakd",
            kind=NOTE_QUESTION,
            item=question.name if question else None,
            fact_age_s=max(0, time.time() - question.born) if question else None,
            store_items=sitting.sample.notes if sitting.sample else None,
        )

    async def _look(self, sitting: _Sitting) -> None:
        round, options = sitting.round, self.options
        if self._harm:
            raise self._harm
        if problem := self.misplacement:
            raise StoreFault("no_notes", problem)
        async with round.searching(_SURVEY_LIMIT_S, may_call_a_model=False):
            with store_faults(_SURVEY_LIMIT_S + MINUTE):
                await self._mend(round)
                found = await run_survey(options, self.ledger, stands_in=not options.users_own)
        await round.note_count(self.memory.name, 1)
        await round.record(*(self._event(EventKind.NOTE_SKIPPED, problem) for problem in found.problems))
        figures = {name: value for name, value in asdict(found).items() if name in NoteSample.__slots__}
        sitting.sample = NoteSample(
            ts=time.time(),
            schedule=self._place.schedule,
            store=options.store,
            limit_s=options.timeout,
            **figures,
        )

    async def _mend(self, round: Round) -> None:
        """A built-in index that has lost passages would read as decay, so it is built again."""
        folder, journal = self.ledger.folder, self.ledger.journal
        if (damage := journal.with_name(DAMAGE_NOTE)).exists():
            journal.unlink(missing_ok=True)
            damage.unlink()
        if round.expected_count(self.memory.name) and not journal.exists():
            await round.note_count(self.memory.name, 0, f"{journal} is missing or damaged.")
        is_sound = not (folder / DAMAGE_NOTE).exists() and (folder / "ledger.db").exists()
        if is_sound and not self.options.users_own and not await run_sync(self.ledger.untold, 1):
            held = await self.memory.store.count()
            is_sound = held is None or held >= await run_sync(self.ledger.count_passages)
        if not is_sound:  # those of earlier options go too
            await self.memory.store.stop()
            await run_sync(self.erase)
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)

    def erase(self) -> None:
        """All that holds any of the notes' text."""
        for folder in self._place.folder.glob(f"*/{PRIVATE_FOLDER}"):
            shutil.rmtree(folder)

    async def _tell(self, round: Round) -> None:
        memory, count = self.memory, BATCH_SIZE if self.options.endpoint else _TOLD_AT_ONCE
        while batch := await run_sync(self.ledger.untold, count):
            async with memory.lease(round, limit_s := BATCH_SIZE * self.options.timeout):
                with store_faults(limit_s):
                    if gone := [(number, "") for number, text in batch if text is None]:
                        with suppress(NotImplementedError):
                            await memory.store.forget(gone)
                    if told := [(number, text) for number, text in batch if text]:
                        if self.options.endpoint:  # the second line is for an index of words
                            told = [(number, text.partition("\n")[0]) for number, text in told]
                        await memory.store.remember(told)
                    await run_sync(self.ledger.note_told, batch)

    async def _ask(self, sitting: _Sitting) -> None:
        if not self.options.users_own:
            await self._tell(sitting.round)
        await self.memory.start(sitting.round)
        # A store that stays running gets a new copy only once a day.
        as_of = copy.true_at if (copy := copy_of(self.memory.store)) else None
        count = max(1, QUESTIONS_A_PROBE * self.options.probes)
        if not (due := await run_sync(self.ledger.due, count, as_of or time.time())):
            raise StoreFault("no_notes", f"No note in {shown(self.notes)} has enough words to ask about.")
        is_first = self.options.users_own and not self._watch
        self._begin_watch()
        for question in due:
            await self._put(sitting, question)
            if is_first and sitting.answered:
                is_first = False
                await self._notice_writes(sitting)
        if self.options.users_own:
            # Last, since a search may be what sets its indexing off.
            await self._look_for_new_notes(sitting, as_of)
            await self._notice_writes(sitting)
        self._may_need_a_copy = False

    async def _put(self, sitting: _Sitting, question: NoteQuestion) -> None:
        row = sitting.row = self._row(sitting, question)
        try:
            found = await self._finds(sitting, question, question.cue, row)
            if not found and question.was_found:
                row.lost = "crowded_out" if await self._is_indexed(sitting, question) else "dropped"
        except StoreFault:  # one question that the store cannot take must not hold up the others
            await run_sync(self.ledger.put_last, question.item, time.time())
            raise
        sitting.row = None
        if found or self._is_unchanged(question):  # else the owner may just have edited it away
            row.retrieved = found
            await run_sync(
                lambda: self.ledger.note_result(question.item, time.time(), found=found, lost=row.lost)
            )
        else:
            row.lost = None
        await sitting.round.record(row)

    def _is_unchanged(self, question: NoteQuestion) -> bool:
        with suppress(OSError):
            return stamp_of((self.notes / question.file).stat()) == question.stamp
        return False

    async def _is_indexed(self, sitting: _Sitting, question: NoteQuestion) -> bool:
        return await self._finds(sitting, question, own_words(question.text), None)

    async def _finds(
        self, sitting: _Sitting, question: NoteQuestion, query: str, timed: Recall | None
    ) -> bool:
        results = await self._search(sitting, query, timed)
        with store_faults(self.options.timeout):
            return await run_sync(is_returned, question, self.notes, results)

    async def _search(self, sitting: _Sitting, query: str, timed: Recall | None = None) -> list[str]:
        memory, options = self.memory, self.options
        async with memory.lease(sitting.round, options.timeout):
            started, error = time.monotonic(), None
            try:
                with store_faults(options.timeout):
                    results = await memory.store.search(query, options.memories * (1 if timed else _WIDER))
            except StoreFault as fault:
                error = fault.error
                raise
            finally:
                if timed and error in (None, "store_timeout"):
                    timed.assemble_s = time.monotonic() - started - memory.tidying_s
                    sitting.searches_s.append(timed.assemble_s)
        sitting.answered = query if results else sitting.answered
        return results

    async def _look_for_new_notes(self, sitting: _Sitting, as_of: float | None) -> None:
        """Once a newer passage is found, an older one was left out on purpose, and the index is at work."""
        sample, waiting_since = sitting.sample, None
        assert sample
        for passage in await run_sync(self.ledger.awaited, as_of or time.time()):
            if await self._is_indexed(sitting, passage):
                sample.fresh_s = sample.fresh_s or time.time() - passage.born
                waiting_since = None
                await run_sync(self.ledger.stop_awaiting, passage.latest)
            else:
                waiting_since = waiting_since or passage.latest
        sample.waiting_s = (as_of or time.time()) - waiting_since if waiting_since else 0

    def _begin_watch(self) -> None:
        if self.options.users_own:
            folders = {path.resolve() for path in (self.notes, self.options.folder_to_copy) if path}
            outermost = [path for path in folders if folders.isdisjoint(path.parents)]
            ours = self._place.folder.parent.name.removesuffix(STATE_SUFFIX)
            self._watch = self._watch or WriteWatch(
                outermost, self.notes.resolve().parent, ours, self.ledger.folder / "clock"
            )
            self._watch.begin()

    async def _notice_writes(self, sitting: _Sitting) -> None:
        if not (watch := self._watch) or not (query := sitting.answered):
            return
        paths = await watch.written_by(lambda: self._search(sitting, query), sitting.searches_s[-1])
        watch.begin()
        if guarded := next(filter(watch.is_guarded, paths), None):
            message = (
                f"Each search changes {shown(guarded)}. soakd has stopped searching, until it is restarted."
            )
            self._harm, self._last_fault = StoreFault("search_writes", message), message
            await sitting.round.record(self._event(EventKind.SEARCH_WROTE, message))
            raise self._harm
        for path in paths:
            message = f"Each search changes {shown(path)}. If that matters, name its folder in `copy_of`."
            await sitting.round.record(self._event(EventKind.SEARCH_WROTE, message))

    async def _switch_to_a_copy(self, sitting: _Sitting) -> bool:
        """For a search that fails only where it cannot write among the notes. It is tried once."""
        viewing, may_need = self.options, self._may_need_a_copy
        self._may_need_a_copy = False
        if not may_need or viewing.folder_to_copy or not has_view_of_notes(self.memory.store):
            return False
        copying = viewing.model_copy(update={"copy_of": self.notes})
        query = next((own_words(q.text) for q in await run_sync(self.ledger.due, 1, time.time())), "notes")
        for options, must_work in ((viewing, False), (copying, True), (viewing, False)):
            self.memory.options = options
            if await self._works(sitting, query) != must_work:
                self.memory.options = viewing
                return False
        self.memory.options, sitting.row = copying, None
        message = f"Its search writes in {shown(self.notes)}, so it is given a private copy of that folder."
        await sitting.round.record(self._event(EventKind.SEARCH_WROTE, message))
        return True

    async def _works(self, sitting: _Sitting, query: str) -> bool:
        with suppress(StoreFault):
            await self.memory.start(sitting.round)
            await self._search(sitting, query)
            return True
        return False
