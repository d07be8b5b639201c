"""What `soakd check` says of a folder of notes. It names files and lines, and shows none of their text."""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from soakd.common.formatting import count, format_duration, format_size
from soakd.daemon.workloads.recall.memory import StoreFault, store_faults
from soakd.daemon.workloads.recall.notes.folder import shown
from soakd.daemon.workloads.recall.notes.ledger import Ledger, NoteQuestion
from soakd.daemon.workloads.recall.notes.matching import is_returned
from soakd.daemon.workloads.recall.notes.passages import own_words
from soakd.daemon.workloads.recall.notes.rounds import NotesRounds, run_survey
from soakd.daemon.workloads.recall.stores.base import Store
from soakd.daemon.workloads.recall.stores.copies import copy_of, has_view_of_notes, new_scratch
from soakd.daemon.workloads.recall.stores.table import STORES
from soakd.storage.files import PRIVATE_FOLDER

_MOST_LISTED, _TRIES = 10, 3
_LOSSES = {"dropped": "Dropped from the index", "crowded_out": "Crowded out"}


class NotesCheck:
    """It works in a folder of its own, since a daemon may be using the real one."""

    def __init__(self, rounds: NotesRounds) -> None:
        self._rounds = rounds
        self.reading: list[str] = []
        self.warnings: list[str] = []

    async def problem(self) -> str | None:
        if problem := self._rounds.misplacement:
            return problem
        with new_scratch() as scratch:
            try:
                return await self._try(Ledger(Path(scratch, PRIVATE_FOLDER)))
            except StoreFault as fault:
                return fault.grade.explanation

    async def _try(self, ledger: Ledger) -> str | None:
        options = self._rounds.options
        found = await run_survey(options, ledger, stands_in=False)
        self.warnings += found.problems
        if unnamed := found.skipped - len(found.problems):
            self.warnings.append(f"{count(unnamed, 'more file')} cannot be read as notes.")
        questions = ledger.tally()["questions"]
        self.reading.append(
            f"It has {count(found.notes, 'note')} ({format_size(found.size_bytes)}), "
            f"and {count(questions, 'question')} about them."
        )
        self._list_losses()
        if not questions:
            return "No note has enough words to ask about."
        if not options.users_own:
            self.reading.append("soakd's built-in index of the folder stands in for your agent's own search.")
            return await STORES[options.store](options, ledger.folder).check()
        return await self._try_the_search(ledger)

    def _list_losses(self) -> None:
        with suppress(OSError, sqlite3.Error):  # under the system service, only it may read them
            for reason, words in (
                _LOSSES.items() if (self._rounds.ledger.folder / "ledger.db").exists() else ()
            ):
                if lost := self._rounds.ledger.lost(reason):
                    more = f", and {len(lost) - _MOST_LISTED} more" * (len(lost) > _MOST_LISTED)
                    self.reading.append(f"{words}: {', '.join(map(_place, lost[:_MOST_LISTED]))}{more}.")

    async def _try_the_search(self, ledger: Ledger) -> str | None:
        options, notes = self._rounds.options, self._rounds.notes
        store = STORES[options.store](options, ledger.folder)
        if problem := await store.check():
            return problem
        try:
            try:
                await self._start(store)
            except StoreFault:
                if options.folder_to_copy or not has_view_of_notes(store):
                    raise
                store.options = options.model_copy(update={"copy_of": notes})
                await self._start(store)
            if copy := copy_of(store):
                self.reading.append(f"It searches a private copy of {shown(copy.source)}.")
            elif has_view_of_notes(store):
                self.reading.append("It searches a read-only view of the folder.")
            else:
                self.warnings.append(
                    "Nothing keeps its search from writing to your notes. If it does, soakd stops it."
                )
            for question in ledger.due(_TRIES, time.time()):
                started = time.monotonic()
                try:
                    with store_faults(options.timeout):
                        results = await store.search(own_words(question.text), options.memories)
                        is_found = is_returned(question, notes, results)
                except StoreFault as fault:  # whose words may quote the note
                    return f"A search for {_place(question)} failed with {fault.error}."
                if is_found:
                    took = format_duration(time.monotonic() - started)
                    self.reading.append(f"A search for the words of {_place(question)} found it in {took}.")
                    return None
        finally:
            await store.stop()
        return f"Its search finds no passage, even by its own words. Does it search {shown(notes)}?"

    async def _start(self, store: Store[Any]) -> None:
        with store_faults(self._rounds.memory.start_limit_s):
            await store.start()
        with store_faults(store.options.timeout):
            await store.search("soakd check", 1)


def _place(question: NoteQuestion) -> str:
    return f"{shown(question.file)}:{question.first_line}"
