"""Support tickets to classify and extract to JSON: the easy bulk that a small tier should own."""

import json
import random
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import Field

from soakd.daemon.providers.chat import Message, Request
from soakd.daemon.workloads import grading, words
from soakd.daemon.workloads.base import (
    TOKENS_PER_ESTIMATE,
    Agent,
    Grade,
    Item,
    Levelled,
    Load,
    Round,
    Workload,
    require_room,
    seeded,
)
from soakd.daemon.workloads.grading import grade_json, passed
from soakd.storage.records import Json

_COMPLAINTS = {
    "billing": ("I was charged twice for the {}.", "The invoice for the {} shows the wrong price."),
    "delivery": ("The {} has still not arrived.", "The courier took the {} to the wrong address."),
    "damage": ("The {} is broken.", "There is a long crack across the {}."),
}
_ASIDES = {
    "billing": "The invoice was correct, by the way.",
    "delivery": "The courier was on time, by the way.",
    "damage": "Nothing else that I bought from you has ever broken.",
}
_URGENT_DAYS = 7
_REFUND_DAYS = 30
_FIELDS = {
    "name": (1, {"type": "string"}, "the customer's first name"),
    "order": (1, {"type": "integer"}, "the number of the order that the ticket is about"),
    "category": (2, {"enum": list(_COMPLAINTS), "type": "string"}, "billing, delivery or damage"),
    "urgent": (3, {"type": "boolean"}, f"true if the customer has waited more than {_URGENT_DAYS} days"),
    "refund": (
        4,
        {"type": "integer"},
        f"euros owed: quantity times price, summed over the returned lines that were bought at most "
        f"{_REFUND_DAYS} days ago and are not marked as a gift. A later correction replaces what it corrects",
    ),
}
_LINES_AND_CORRECTIONS = {4: (4, 1), 5: (40, 15)}


@dataclass(frozen=True)
class Ticket:
    text: str
    expected: Json

    def request(self, *, constrained: bool) -> Request:
        keys = "\n".join(f"- {key}: {_FIELDS[key][2]}" for key in self.expected)
        system = f"Read the ticket. Reply with one JSON object that has these keys:\n{keys}"
        schema = {
            "type": "object",
            "properties": {key: _FIELDS[key][1] for key in self.expected},
            "required": list(self.expected),
            "additionalProperties": False,
        }
        messages = [Message("system", system), Message("user", self.text)]
        return Request(messages, 40 + 10 * len(self.expected), schema=schema if constrained else None)


def ticket(seed: int, level: int, number: int) -> Ticket:
    chance = seeded("triage", seed, level, number)
    name, colleague = chance.sample(words.NAMES, 2)
    order, mistaken, earlier = chance.sample(range(1000, 10_000), 3)
    category, other = chance.sample(list(_COMPLAINTS), 2)
    days = chance.choice([2, 3, 5, 7, 8, 10, 14, 21])
    parts = [
        f"Hello, my name is {name}. This is about order {mistaken if level >= 4 else order}.",
        chance.choice(_COMPLAINTS[category]).format(chance.choice(words.THINGS)),
    ]
    values: Json = {"name": name, "order": order, "category": category, "urgent": days > _URGENT_DAYS}
    if level >= 3:
        parts += [
            f"I have waited {days} days for an answer.",
            f"Your colleague {colleague} sorted out order {earlier} last year.",
            _ASIDES[other],
        ]
    if level >= 4:
        returns, values["refund"] = _returns(chance, *_LINES_AND_CORRECTIONS[level])
        parts += [f"\nI am returning:\n{returns}\nSorry, the order is {order}, and not {mistaken}."]
    return Ticket(" ".join(parts), {key: values[key] for key, field in _FIELDS.items() if field[0] <= level})


def _returns(chance: random.Random, count: int, corrections: int) -> tuple[str, int]:
    goods = chance.sample([f"{colour} {thing}" for colour in words.COLOURS for thing in words.THINGS], count)
    lines, quantities, owed_each = [], {}, {}
    for good in goods:
        quantities[good], price = chance.randint(1, 9), chance.randint(3, 97)
        age, gift = chance.choice([4, 12, 19, 30, 31, 45]), chance.random() < 0.2
        owed_each[good] = price if age <= _REFUND_DAYS and not gift else 0
        note = ", a gift" if gift else ""
        lines.append(f"- {quantities[good]} x {good} at {price} euros, bought {age} days ago{note}")
    for good in chance.choices(goods, k=corrections):
        quantities[good] = chance.randint(0, 9)
        lines.append(f"Correction: the quantity of the {good} is {quantities[good]}.")
    return "\n".join(lines), sum(quantities[good] * owed_each[good] for good in goods)


class TriageOptions(Levelled):
    #: Whether to send the JSON schema.
    constrained: bool = True
    #: Tickets in one task.
    branches: Annotated[int, Field(gt=0, le=64)] = 1
    #: How many of them are in flight together.
    at_once: Annotated[int, Field(gt=0, le=64)] = 1


class Triage(Workload[TriageOptions]):
    Options = TriageOptions
    version = 1
    grader_version = grading.VERSION

    def load(self) -> Load:
        options = self.options
        requests = [ticket(options.seed, level, 0).request(constrained=False) for level in options.levels]
        tokens = TOKENS_PER_ESTIMATE * sum(request.estimated_tokens() for request in requests) / len(requests)
        return Load(tasks=1, prompt_tokens=tokens * options.branches, output_tokens=30 * options.branches)

    def sample_requests(self, *, has_native_tools: bool) -> list[Request]:
        first = ticket(self.options.seed, self.options.levels[0], 0)
        return [first.request(constrained=True)] if self.options.constrained else []

    async def play(self, round: Round) -> None:
        seed, branches = self.options.seed, self.options.branches
        level, number = self.options.pick(round.number)
        tickets = [ticket(seed, level, number * branches + branch) for branch in range(branches)]
        name = f"ticket-{seed}-{level}-{number}" + (f"x{branches}" if branches > 1 else "")
        await round.attempt(Item(name, partial(self._attempt, tickets), level=level))

    async def _attempt(self, tickets: list[Ticket], agent: Agent) -> Grade:
        requests = [each.request(constrained=self.options.constrained) for each in tickets]
        await require_room(agent, max(requests, key=Request.estimated_tokens))
        if len(tickets) == 1:
            return grade_json((await agent.ask(requests[0])).text, tickets[0].expected)
        replies = await agent.ask_together(requests, self.options.at_once)
        grades = [grade_json(reply.text, each.expected) for reply, each in zip(replies, tickets, strict=True)]
        failures = [grade for grade in grades if grade.outcome != "pass"]
        agent.notes.detail["branches_passed"] = len(grades) - len(failures)
        expected = json.dumps([each.expected for each in tickets])
        return failures[0] if failures else passed("Every branch has every expected value.", expected)
