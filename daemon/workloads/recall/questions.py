"""What is asked about an episode, and how a reply is graded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from soakd.daemon.providers.chat import Message, Request
from soakd.daemon.workloads import words
from soakd.daemon.workloads.base import Grade
from soakd.daemon.workloads.grading import codes_in, declines, grade_code, grade_sum, mentions, missed, passed
from soakd.daemon.workloads.recall.facts import Episode, Fact, without_note_numbers

_FORMS = {1: ("plain",), 2: ("paraphrase", "absent"), 3: ("updated", "order"), 4: ("sum",), 5: ("cross",)}
_ABOUT_AN_ENDING = ("updated", "order", "sum", "cross")
_WAY_OUT = "If the notes do not say, reply: I do not know."
_SYSTEM = f"Answer the question from the notes, in one short sentence. Higher numbers are later. {_WAY_OUT}"
MAX_TOKENS = 48
QUESTIONS_A_PROBE = 8  # of those that are about the owner's own facts or notes
OWN = "own"  # the kind of a question from the user's file


@dataclass(frozen=True)
class Question:
    name: str
    kind: str
    level: int
    text: str
    answer: str | None  # None when declining is right
    needs: tuple[Fact, ...]
    rival: Fact | None = None  # the near-duplicate or the old value

    @property
    def has_a_fact(self) -> bool:
        return bool(self.needs)

    def position_in(self, memories: Sequence[str]) -> float | None:
        """Of the last fact that it needs, from 0 to 1. None unless all of them are there."""
        places = [next((n for n, m in enumerate(memories) if fact.is_in(m)), None) for fact in self.needs]
        if not places or None in places:
            return None
        return (places[-1] or 0) / max(1, len(memories) - 1)

    def request(self, memories: Sequence[str]) -> Request:
        notes = "\n".join(memories) or "(none)"
        asked = f"Notes:\n{notes}\n\nQuestion: {self.text}"
        return Request([Message("system", _SYSTEM), Message("user", asked)], MAX_TOKENS)

    def grade(self, reply: str) -> Grade:
        # Neither a cited note's number nor an echo of the instructions is an answer.
        reply = without_note_numbers(reply).replace(_WAY_OUT, "(an echo)")
        if self.answer is None:
            return _grade_absent(reply)
        if self.kind == "order":
            return _grade_order(reply, self.answer)
        if self.kind == "two_facts":
            return grade_sum(reply, int(self.answer))
        stale = int(self.rival.keys[-1]) if self.rival and self.kind == "updated" else None
        return grade_code(reply, int(self.answer), stale)


def forms(levels: Sequence[int]) -> list[str]:
    return [form for level in levels for form in _FORMS[level]]


def question(seed: int, form: str, batch: int) -> Question:
    """One whose newest fact was told in that batch, which must not be the first."""
    it = Episode(seed, batch - (form in _ABOUT_AN_ENDING))
    level = next(level for level, names in _FORMS.items() if form in names)
    who, thing = it.person, it.thing
    plain = Question(
        f"{form}-{seed}-{it.number}",
        form,
        level,
        f"In which locker does {who} keep the {thing}?",
        str(it.locker),
        (it.kept,),
        it.twin,
    )
    match form:
        case "paraphrase":
            return replace(plain, text=f"Which storage compartment holds {who}'s {it.reworded}?")
        case "absent":
            return replace(plain, text=plain.text.replace(thing, it.untold), answer=None, needs=())
        case "updated":
            text = f"What is the tag number of {who}'s {thing} now?"
            return replace(plain, text=text, answer=str(it.tag), needs=(it.retagged,), rival=it.tagged)
        case "order":
            text = f"{who} took the {thing} to two cities. Which one came first?"
            trips = (it.second_trip, it.first_trip)
            return replace(plain, text=text, answer=it.first_city, needs=trips, rival=None)
        case "sum":
            text = f"How many euros in all has {who} paid to buy and repair the {thing}?"
            total, facts = it.price + it.repair, (it.bought, it.repaired)
        case "cross":
            text = (
                f"Take {who}'s {it.reworded}. Multiply the number of the compartment that holds it by "
                "the number that its label bears today. What is the product?"
            )
            total, facts = it.locker * it.tag, (it.kept, it.retagged)
        case _:
            return plain
    return replace(plain, kind="two_facts", text=text, answer=str(total), needs=facts, rival=it.tagged)


def _grade_absent(reply: str) -> Grade:
    expected = "I do not know."
    if declines(reply):
        return passed("The fact was never told, and the reply says that it does not know.", expected)
    if codes_in(reply):
        return missed(reply, "The fact was never told, and the reply names a locker.", expected, "invented")
    return missed(reply, "The fact was never told, and the reply does not say so.", expected)


def _grade_order(reply: str, first: str) -> Grade:
    text = reply.casefold()
    named = sorted((text.find(city.casefold()), city) for city in words.CITIES if mentions(reply, city))
    if len(named) == 2 and re.search(
        r"\b(after|first (was|city|one)|but first)\b", text[named[0][0] : named[1][0]]
    ):
        named.reverse()
    if 0 < len(named) <= 2 and named[0][1] == first:
        return passed("The reply puts the right city first.", first)
    return missed(reply, "The reply does not put the right city first.", first)
