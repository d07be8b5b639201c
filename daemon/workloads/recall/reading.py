"""The tasks in which a model answers from what a store found, or from the right facts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from soakd.daemon.workloads.base import Agent, Grade, Item, Ungraded, require_room, seeded
from soakd.daemon.workloads.recall.questions import Question
from soakd.daemon.workloads.recall.stores.base import MARK
from soakd.storage.records import Json, Recall


@dataclass(frozen=True)
class Reading:
    question: Question
    memories: Sequence[str]
    row: Recall
    detail: Json = field(default_factory=dict)
    failure: Ungraded | None = None  # the store's
    user: str | None = None

    @property
    def item(self) -> Item:
        return Item(self.question.name, self._attempt, level=self.question.level, arm=self.row.arm)

    async def _attempt(self, agent: Agent) -> Grade:
        agent.notes.records.append(replace(self.row, task_id=agent.task_id))
        agent.notes.detail |= self.detail
        if self.failure:
            return self.failure.grade
        request = replace(self.question.request(self.memories), user=self.user)
        await require_room(agent, request)
        grade = self.question.grade((await agent.ask(request)).text)
        if self.row.retrieved is False and grade.outcome == "fail" and grade.reason != "stale":
            return Grade("fail", "not_retrieved", "The store did not find the fact.", grade.expected)
        return grade


def without_owners_notes(question: Question, memories: Sequence[str]) -> list[str]:
    """Only what soakd told may reach a prompt and its trace. A store may have reworded that."""

    def is_ours(memory: str) -> bool:
        facts = filter(None, (*question.needs, question.rival))
        has_the_answer = question.position_in([memory]) is not None
        return MARK in memory or has_the_answer or any(fact.is_in(memory) for fact in facts)

    return [memory if is_ours(memory) else "(another note)" for memory in memories]


def control(question: Question, row: Recall) -> Reading:
    """The right facts are handed over, with their nearest rival."""
    memories = [fact.text for fact in (*question.needs, question.rival) if fact]
    seeded("control", question.name).shuffle(memories)
    position = question.position_in(memories)
    row = replace(row, arm="control", position=position, retrieved=None, assemble_s=None, error=None)
    return Reading(question, memories, row)
