"""Brings the ledger up to date with the folder, and reads only the notes that have changed.

It runs as a child, so that a large folder leaves nothing in the daemon's memory.
"""

import json
import os
import sqlite3
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import count, groupby
from pathlib import Path

from soakd.common.note_ages import OLD_NOTE_S
from soakd.daemon.support.children import give_way
from soakd.daemon.workloads.recall.notes import panel
from soakd.daemon.workloads.recall.notes.folder import (
    FolderListing,
    NoNote,
    NoteText,
    Unsearchable,
    date_in,
    list_notes,
    read_note,
    shown,
)
from soakd.daemon.workloads.recall.notes.ledger import Ledger
from soakd.daemon.workloads.recall.notes.passages import (
    NotePassage,
    cue,
    cue_words,
    digest,
    for_an_index,
    letters,
    split,
)

_MOST_NAMED = 20


@dataclass(frozen=True)
class SurveyJob:
    notes: str
    ledger: str
    seed: int
    now: float
    stands_in: bool  # a built-in store is to be told the passages


@dataclass
class Survey:
    notes: int = 0
    old_notes: int = 0
    size_bytes: int = 0
    skipped: int = 0
    deleted: int = 0
    rewritten: int = 0
    read: int = 0  # files
    problems: list[str] = field(default_factory=list)  # the first few of those that are new


def survey(job: SurveyJob) -> Survey:
    listing = list_notes(Path(job.notes))
    if not listing.stamps:  # as when its disk is not mounted, which deletes nothing
        others = "".join(f" {shown(name)} {why}." for name, why in sorted(listing.problems.items())[:1])
        raise Unsearchable("no_notes", f"{shown(job.notes)} has no .md or .txt files.{others}")
    with Ledger(Path(job.ledger)).open() as ledger:
        return _Surveyor(job, ledger).run(listing)


class _Surveyor:
    def __init__(self, job: SurveyJob, ledger: sqlite3.Connection) -> None:
        self._job, self._ledger, self._found = job, ledger, Survey()
        self._last_ts: float | None = self._one("SELECT max(ts) FROM surveys")
        self._last_id: int = self._one("SELECT coalesce(max(id), 0) FROM passages")
        ledger.execute("CREATE TEMP TABLE gone (item INTEGER PRIMARY KEY, digest, context, born, reason)")
        ledger.execute("CREATE INDEX gone_by_digest ON gone (digest)")
        ledger.execute("CREATE TEMP TABLE edited (name BLOB PRIMARY KEY, ts)")

    def _one(self, query: str, *values: object) -> int:
        return self._ledger.execute(query, values).fetchone()[0]  # type: ignore[no-any-return]

    def run(self, listing: FolderListing) -> Survey:
        ledger, found, now = self._ledger, self._found, self._job.now
        known = {os.fsdecode(name): stamp for name, stamp in ledger.execute("SELECT name, stamp FROM files")}
        changed = [name for name, stamp in listing.stamps.items() if known.get(name) != stamp]
        # The oldest first, for a store that goes by the order in which it was told.
        for name in sorted(changed, key=lambda n: (date_in(n) or int(listing.stamps[n].split()[1]) / 1e9, n)):
            try:
                self._take_in(name, read_note(Path(self._job.notes), name), is_new=name not in known)
            except NoNote as problem:
                self._skip(name, str(problem), listing.stamps[name])
        for name, why in sorted(listing.problems.items()):
            self._skip(name, why, None)
        hidden = tuple(name for name in listing.problems if name.endswith("/"))
        for name in known.keys() - listing.stamps.keys() - listing.problems.keys():
            if not name.startswith(hidden):
                self._remove("file = ?", os.fsencode(name), "deleted")
                ledger.execute("DELETE FROM files WHERE name = ?", (os.fsencode(name),))
        self._follow_edits()
        panel.keep_up(ledger, now)
        self._write_questions()
        ledger.execute("DELETE FROM surveys")
        ledger.execute("INSERT INTO surveys VALUES (?)", (now,))
        found.notes, found.size_bytes = len(listing.stamps), listing.size_bytes
        found.old_notes = self._one("SELECT count(*) FROM files WHERE born <= ?", now - OLD_NOTE_S)
        found.skipped = self._one("SELECT count(problem) FROM files")
        return found

    def _skip(self, name: str, why: str, stamp: str | None) -> None:
        """Its questions rest until it can be read."""
        key = os.fsencode(name)
        is_news = not self._one("SELECT count(*) FROM files WHERE name = ? AND problem = ?", key, why)
        if is_news and len(self._found.problems) < _MOST_NAMED:
            self._found.problems.append(f"{shown(name)} {why}.")
        # An error of the disk's may pass while the file stays as it is.
        stamp = None if why.startswith("cannot") else stamp
        self._ledger.execute("INSERT OR REPLACE INTO files VALUES (?, ?, NULL, ?)", (key, stamp, why))

    def _take_in(self, name: str, note: NoteText, *, is_new: bool) -> None:
        ledger, job, key = self._ledger, self._job, os.fsencode(name)
        self._found.read += 1
        modified_ts = min(note.modified_ts, job.now)
        dated_ts = min(note.dated_ts or modified_ts, modified_ts)
        ledger.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, NULL)", (key, note.stamp, dated_ts))
        ledger.execute("INSERT INTO edited VALUES (?, ?)", (key, note.modified_ts))
        query = "SELECT digest, id, context FROM passages WHERE file = ?"
        held = {own: (number, context) for own, number, context in ledger.execute(query, (key,))}
        seen, above = set(), 0
        for place, passage in enumerate(split(note.body)):
            context, own = above, (above := digest(job.seed, letters(passage.text)))
            if own in seen:
                continue
            seen.add(own)
            lines = (passage.first_line, passage.last_line)
            if own in held and held[own][1] == context:
                change = "UPDATE passages SET first_line = ?, last_line = ? WHERE id = ?"
                ledger.execute(change, (*lines, held.pop(own)[0]))
                continue
            born, words = dated_ts if is_new else modified_ts, len(cue_words(passage.text))
            self._insert(name, place, passage, (key, *lines, born, words, own, context))
        for number, _ in held.values():
            self._remove("id = ?", number, "rewritten")

    def _insert(self, name: str, place: int, passage: NotePassage, columns: tuple[object, ...]) -> None:
        """Its number leaves the private folder, so it rests on places and sizes, and not on the words."""
        insert = "INSERT OR IGNORE INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)"
        for attempt in count():
            item = digest(self._job.seed, name, place, len(passage.text), len(passage.before), attempt)
            if (added := self._ledger.execute(insert, (item, *columns))).rowcount:
                break
        if self._job.stands_in:
            self._ledger.execute(
                "INSERT INTO untold VALUES (?, ?)", (added.lastrowid, for_an_index(passage.text))
            )

    def _remove(self, where: str, value: object, reason: str) -> None:
        ledger, these = self._ledger, f"FROM passages WHERE {where}"
        ledger.execute(
            f"INSERT OR IGNORE INTO gone SELECT item, digest, context, born, ? {these}", (reason, value)
        )
        if self._job.stands_in:
            ledger.execute(f"INSERT OR REPLACE INTO untold SELECT id, NULL {these}", (value,))
        ledger.execute(f"DELETE {these}", (value,))

    def _follow_edits(self) -> None:
        """A passage that has only moved keeps its age, and with the passage above it, its question."""
        ledger, moved = self._ledger, "FROM gone WHERE id > ? AND gone.digest = passages.digest"
        ledger.execute(f"UPDATE passages SET born = gone.born {moved}", (self._last_id,))
        same = f"UPDATE OR IGNORE passages SET item = gone.item {moved} AND gone.context = passages.context"
        ledger.execute(same, (self._last_id,))
        is_over = "NOT EXISTS (SELECT 1 FROM passages WHERE passages.item = {}.item)"
        ended = f"""SELECT count(*) FROM panel JOIN gone USING (item)
            WHERE {is_over.format("panel")} AND reason = ?"""
        self._found.deleted, self._found.rewritten = (
            self._one(ended, why) for why in ("deleted", "rewritten")
        )
        for table in ("panel", "awaited"):
            ledger.execute(f"DELETE FROM {table} WHERE {is_over.format(table)}")
        if self._last_ts is not None and not self._job.stands_in:
            self._await_the_newest(self._last_ts)

    def _await_the_newest(self, since: float) -> None:
        """It takes the place of any but the one that has been awaited longest."""
        newest = f"""SELECT item, ts FROM passages p JOIN edited ON name = file
            WHERE id > ? AND digest NOT IN (SELECT digest FROM gone) AND {panel.IS_ASKABLE}
            ORDER BY words < {panel.ENOUGH_WORDS}, ts DESC, id DESC LIMIT 1"""
        for item, ts in self._ledger.execute(newest, (self._last_id,)).fetchall():
            written = (ts, ts) if since < ts <= self._job.now else (since, self._job.now)
            self._ledger.execute("DELETE FROM awaited WHERE latest > (SELECT min(latest) FROM awaited)")
            self._ledger.execute("INSERT OR IGNORE INTO awaited VALUES (?, ?, ?)", (item, *written))

    def _write_questions(self) -> None:
        ledger, seed, wanted = (
            self._ledger,
            self._job.seed,
            "SELECT item FROM panel UNION SELECT item FROM awaited",
        )
        ledger.execute(f"DELETE FROM questions WHERE item NOT IN ({wanted})")
        unwritten = f"""SELECT file, digest, item FROM passages
            WHERE item IN ({wanted} EXCEPT SELECT item FROM questions) ORDER BY file"""
        for file, rows in groupby(ledger.execute(unwritten).fetchall(), lambda row: row[0]):
            items = {own: item for _, own, item in rows}
            with suppress(NoNote):
                for passage in split(read_note(Path(self._job.notes), os.fsdecode(file)).body):
                    if (item := items.pop(digest(seed, letters(passage.text)), None)) and cue_words(
                        passage.text
                    ):
                        row = (item, cue(seed, passage), passage.text)
                        ledger.execute("INSERT INTO questions VALUES (?, ?, ?)", row)


def main() -> None:
    give_way()
    try:
        answer = asdict(survey(SurveyJob(**json.load(sys.stdin))))
    except Unsearchable as refusal:
        answer = {"error": refusal.error, "message": str(refusal)}
    except (OSError, sqlite3.Error) as error:
        answer = {"error": "store_error", "message": f"Cannot keep the list of notes: {error}."}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
