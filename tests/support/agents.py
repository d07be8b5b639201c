"""Plays a workload in this process, with a function in place of the model."""

from contextlib import nullcontext
from dataclasses import dataclass, field

from soakd.daemon.providers.chat import Reply
from soakd.daemon.providers.embedder import Embedder
from soakd.daemon.workloads.base import Grade, Item, Notes, Place, Result, Ungraded
from soakd.daemon.workloads.table import WORKLOADS


class FakeAgent:
    """`answer` takes a request, and returns text or a reply, or raises `Ungraded`."""

    has_budget = False

    def __init__(self, answer, *, task_id=1, tier="small", context=8192, native_tools=False):
        self.task_id, self.tier_name, self.notes = task_id, tier, Notes()
        self.tier_environment = {"SOAKD_TIER": tier, "SOAKD_MODEL": "fake", "SOAKD_API": "openai"}
        self.requests, self.traced = [], []
        self._answer, self._context, self._native_tools = answer, context, native_tools

    async def context_tokens(self):
        return self._context

    async def has_native_tools(self):
        return self._native_tools

    async def ask(self, request):
        self.requests.append(request)
        reply = self._answer(request)
        if isinstance(reply, str):
            return Reply(text=reply, prompt_tokens=request.estimated_tokens(), finish_reason="stop")
        return reply

    async def ask_together(self, requests, at_once):
        return [await self.ask(request) for request in requests]

    def turn(self, limit_s):
        return nullcontext()

    def trace(self, role, text):
        self.traced.append((role, text))


@dataclass
class Played:
    item: Item
    grade: Grade
    agent: FakeAgent


@dataclass
class FakeRound:
    """One object stands for all of a lane's rounds, and keeps what they record."""

    answer: object
    tier_name: str = "small"
    number: int = 0
    agent_options: dict = field(default_factory=dict)
    played: list = field(default_factory=list)
    records: list = field(default_factory=list)
    counts: dict = field(default_factory=dict)
    losses: list = field(default_factory=list)

    async def attempt(self, item):
        task_id = len(self.played) + 1
        agent = FakeAgent(self.answer, task_id=task_id, tier=self.tier_name, **self.agent_options)
        try:
            grade = await item.attempt(agent)
        except Ungraded as ungraded:
            grade = ungraded.grade
        self.played.append(Played(item, grade, agent))
        await self.record(*agent.notes.records)
        return Result(grade.outcome, cold=False)

    def back_to_back(self):
        return nullcontext()

    def turn(self, limit_s):
        return nullcontext()

    def searching(self, limit_s, *, may_call_a_model):
        return nullcontext()

    def embedding(self, endpoint):
        return nullcontext(Embedder(endpoint.api, endpoint.target()))

    async def record(self, *records):
        self.records += records

    def expected_count(self, name):
        return self.counts.get(name, 0)

    async def note_count(self, name, count, loss=None):
        self.counts[name] = count
        self.losses += [loss] if loss else []

    async def play(self, workload, rounds=1):
        """Returns the tasks of these rounds."""
        first = len(self.played)
        for _ in range(rounds):
            await workload.play(self)
            self.number += 1
        return self.played[first:]


def build(name, folder, **options):
    kind = WORKLOADS[name]
    return kind(kind.Options.model_validate(options, context={"folder": folder}), Place(name, folder / name))
