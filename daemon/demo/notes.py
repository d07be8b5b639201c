"""A simulated folder of notes. It grows, crowds out its old notes, and slows the agent's search."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, pairwise

from soakd.common.note_ages import OLD_NOTE_S
from soakd.common.units import DAY, HOUR
from soakd.daemon.demo.attempts import Schedule
from soakd.daemon.demo.story import DemoPace, Story, ticks
from soakd.storage.records import NOTE_QUESTION, NoteSample, Recall, Record, State

_SCHEDULE, _STORE, _EVERY_S, _ASKED, _LIMIT_S = "notes", "command", HOUR, 8, 30
_FIRST_AGES_D = (0, 1, 3, 7, 14, 30, 90, 200)


@dataclass
class _SimulatedQuestion:
    name: str
    born: float
    difficulty: float
    asked_ts: float = 0
    is_found: bool | None = None
    was_found: bool = False


class SimulatedNotes:
    def __init__(self, story: Story, pace: DemoPace) -> None:
        self._story, self._tiers, self._random, self._numbers = (
            story,
            pace.tiers[:1],
            random.Random(1),
            count(),
        )
        self._panel = [
            self._question(story.start - DAY * self._random.uniform(young, old))
            for young, old in pairwise(_FIRST_AGES_D)
            for _ in range(min(32, 4 * (old - young)))
        ]

    def state(self) -> State:
        schedule = Schedule(name=_SCHEDULE, workload="recall", every_s=_EVERY_S, tiers=self._tiers)
        return State(key=f"schedule/{_SCHEDULE}", value=schedule.state() | {"calls_models": False})

    def rounds(self, start: float, end: float) -> Iterator[Record]:
        for ts in ticks(self._story.start + 150, _EVERY_S, start, end):
            yield from self._round(ts)

    def _question(self, born: float) -> _SimulatedQuestion:
        return _SimulatedQuestion(f"note-{next(self._numbers):012x}", born, self._random.random())

    def _round(self, ts: float) -> Iterator[Record]:
        chance, progress, panel = self._random, self._story.progress(ts), self._panel
        notes = int(300 + 1500 * progress)
        if has_news := chance.random() < 1 / 6:
            panel.append(self._question(ts - chance.uniform(0.1, 0.9) * _EVERY_S))
        fresh_s = ts - panel[-1].born if has_news else None
        edit = chance.choices((None, "deleted", "rewritten"), (96, 1, 3))[0]
        if edit:
            panel.pop(chance.randrange(len(panel)))
        search_s = (2 + 0.009 * notes) * chance.lognormvariate(0, 0.06)
        for question in sorted(panel, key=lambda question: question.asked_ts)[:_ASKED]:
            age_s = ts - question.born
            is_found = question.difficulty < 0.9 - 0.3 * max(0, progress - 0.35) - 0.3 * min(
                1, age_s / (200 * DAY)
            )
            question.asked_ts, question.is_found = ts, is_found
            question.was_found |= is_found
            yield Recall(
                ts=ts,
                schedule=_SCHEDULE,
                arm="probe",
                store=_STORE,
                store_owner="user",
                kind=NOTE_QUESTION,
                item=question.name,
                fact_age_s=age_s,
                store_items=notes,
                retrieved=is_found,
                assemble_s=search_s * chance.lognormvariate(0, 0.05),
                lost="crowded_out" if question.was_found and not is_found else None,
            )
        asked = [question for question in panel if question.is_found is not None]
        yield NoteSample(
            ts=ts,
            schedule=_SCHEDULE,
            store=_STORE,
            notes=notes,
            old_notes=int(300 * min(1, (200 * DAY + ts - self._story.start - OLD_NOTE_S) / (200 * DAY))),
            size_bytes=5200 * notes,
            skipped=0,
            questions=len(panel),
            found_ratio=sum(bool(question.is_found) for question in asked) / len(asked),
            found_once=sum(question.was_found for question in asked),
            crowded_out=sum(question.was_found and not question.is_found for question in asked),
            dropped=0,
            deleted=int(edit == "deleted"),
            rewritten=int(edit == "rewritten"),
            fresh_s=fresh_s,
            waiting_s=0,
            search_s=search_s,
            limit_s=_LIMIT_S,
        )
