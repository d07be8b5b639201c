"""One task of a task file."""

from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from string import ascii_uppercase
from typing import Annotated, Self

import anyio
from pydantic import Field, JsonValue, ValidationError, model_validator

from soakd.daemon.providers.chat import Message, Request, estimate_tokens
from soakd.daemon.providers.errors import BAD_TOOL_CALL
from soakd.daemon.support.fields import OneOrMore, Section, first_mistake, mistake_at
from soakd.daemon.workloads import grading
from soakd.daemon.workloads.base import Agent, Grade, fingerprint
from soakd.daemon.workloads.task_files import expected_calls
from soakd.daemon.workloads.task_files.assertions import Assertion
from soakd.daemon.workloads.task_files.chat_shapes import ChatTurn, OfferedTool, WrittenCall, as_messages
from soakd.daemon.workloads.task_files.check import Check, Grader, Tolerance

_SYSTEM = "You are a helpful assistant. Answer briefly."
_WHERE_THE_ANSWER_IS = 'If another key holds the answer, add columns = { expect = "NAME" } to the schedule'
_ASK_FOR_A_LETTER = "Answer with the letter of the right option."
# A series goes by a hash of these keys, in this order, and of the others only where they are used.
_FIRST_KEYS = {"prompt", "expect", "grade", "tolerance", "id", "system", "max_tokens", "level"}
Text = Annotated[str, Field(pattern=r"\S", coerce_numbers_to_str=True)]


class Prompt(Section):
    prompt: Text | None = None
    expect: JsonValue = None
    grade: Grader = "answer"
    tolerance: Tolerance = Decimal(0)
    id: Annotated[str, Field(min_length=1, max_length=100, coerce_numbers_to_str=True)] | None = None
    system: Text | None = _SYSTEM
    max_tokens: Annotated[int, Field(gt=0)] = 10**6  # the tier's cap applies too
    level: Annotated[int, Field(ge=0, le=100)] | None = None

    messages: list[ChatTurn] = Field(default_factory=list)  # they come before `prompt`
    choices: Annotated[list[Text], Field(max_length=len(ascii_uppercase))] = Field(default_factory=list)
    tools: list[OfferedTool] = Field(default_factory=list)
    expected_call: OneOrMore[WrittenCall] | None = None
    not_contains: OneOrMore[Text] | None = None
    checks: list[Check] = Field(default_factory=list)
    assertions: list[Assertion] = Field(default_factory=list)
    labels: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.prompt and not self.messages:
            raise mistake_at("prompt", "is missing: add it")
        try:
            is_graded = self.every_check or self.assertions or self.expected_call
        except ValidationError as error:
            raise first_mistake(error) from None
        if not is_graded:
            raise mistake_at("expect", f"is missing: add it. {_WHERE_THE_ANSWER_IS}")
        offered = {tool.name for tool in self.tools}
        if stray := next((call.name for call in self.expected_call or () if call.name not in offered), None):
            raise mistake_at("tools", f"has no {stray!r}, which the task expects a call of")
        return self

    @cached_property
    def every_check(self) -> list[Check]:
        own = (
            []
            if self.expect is None
            else [Check(expect=self.expect, grade=self.grade, tolerance=self.tolerance)]
        )
        forbidden = [Check(expect=[*self.not_contains], grade="not_contains")] if self.not_contains else []
        return [*own, *forbidden, *self.checks]

    @property
    def _further_keys(self) -> set[str]:
        return {
            key for key in type(self).model_fields.keys() - _FIRST_KEYS - {"labels"} if getattr(self, key)
        }

    @property
    def content(self) -> str:
        """All that decides what is asked, and how it is graded."""
        return self.model_dump_json(include=_FIRST_KEYS | self._further_keys)

    @property
    def name(self) -> str:
        # From the content, so that an edited task is a new item and a moved one is not.
        further = [self.model_dump_json(include=keys)] if (keys := self._further_keys) else []
        return self.id or fingerprint((self.system, self.prompt, self.expect, *further))

    def request(self) -> Request:
        turns = [*self.messages, *([ChatTurn(role="user", content=self.prompt)] if self.prompt else [])]
        messages = as_messages(turns)
        if self.choices:
            listed = (
                f"{letter}. {text}" for letter, text in zip(ascii_uppercase, self.choices, strict=False)
            )
            messages[-1] = Message("user", "\n".join([messages[-1].content, *listed, _ASK_FOR_A_LETTER]))
        if self.system and messages[0].role != "system":
            messages.insert(0, Message("system", self.system))
        return Request(messages, self.max_tokens, [tool.as_tool() for tool in self.tools])

    @property
    def text(self) -> str:
        """All that is asked, for an agent that takes one text."""
        said = [each for each in self.request().messages if each.content != _SYSTEM]
        return said[0].content if len(said) == 1 else "\n\n".join(f"{m.role}: {m.as_text()}" for m in said)

    def expectations(self) -> list[str]:
        calls = [f"calls {call}" for call in self.expected_call or ()]
        return [*calls, *(each.description for each in self.every_check), *map(str, self.assertions)]

    def doubts(self) -> Iterator[str]:
        """Why hardly any reply could pass."""
        forbidden = [
            text for each in self.every_check if each.grade == "not_contains" for text in each.answers
        ]
        for check in self.every_check:
            yield from check.doubts()
            if check.grade in ("not_contains", "regex") or check.as_json:
                continue
            if min(map(estimate_tokens, check.answers)) > self.max_tokens:
                yield "Its answer is longer than its `max_tokens`."
            if all(any(grading.contains(answer, text) for text in forbidden) for answer in check.answers):
                yield "Its answer holds text that `not_contains` forbids."

    def judge(self, text: str) -> Grade:
        """Of what a program printed, whose last newline is no part of its answer."""
        return self._judge(text.strip(), self._grade_written_calls(text))

    def _grade_written_calls(self, text: str) -> Grade | None:
        if not self.expected_call:
            return None
        return expected_calls.grade_calls(list(expected_calls.calls_in(text)), self.expected_call, text)

    def _judge(self, text: str, of_calls: Grade | None) -> Grade:
        text, question = grading.answer_part(text), self.request().messages[-1].content
        grades = [
            *([of_calls] if of_calls else []),
            *(check.judge(text, question, self.choices) for check in self.every_check),
            *(assertion.judge(text) for assertion in self.assertions),
        ]
        if miss := next((grade for grade in grades if grade.outcome != "pass"), None):
            return miss
        expected = "; ".join(self.expectations())
        return grades[0] if len(grades) == 1 else grading.passed(f"All {len(grades)} checks hold.", expected)

    async def attempt(self, agent: Agent) -> Grade:
        agent.notes.detail |= {"labels": self.labels} if self.labels else {}
        request = self.request()
        if request.tools and not await agent.has_native_tools():
            request = expected_calls.without_native_tools(request)
        reply = await agent.ask(request)
        if reply.finish_reason == BAD_TOOL_CALL:
            return Grade("fail", BAD_TOOL_CALL, "The server could not parse the model's tool call.")
        of_calls = (
            expected_calls.grade_native_calls(reply, self.expected_call)
            if request.tools and self.expected_call
            else self._grade_written_calls(reply.text)
        )
        # A slow pattern must not delay another tier's timestamps.
        return await anyio.to_thread.run_sync(self._judge, reply.text, of_calls)
