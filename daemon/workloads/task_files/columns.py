"""Which of a record's keys holds what. Eval files have many names for the same thing."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import Any

from pydantic import Field

from soakd.common.errors import SoakdError
from soakd.daemon.support.fields import OneOrMore, Section
from soakd.storage.records import Json

_MOST_LABELS, _LONGEST_LABEL = 20, 200
# For each key of a task: its usual names, and after the bar those that count only if none is used.
_NAMES = {
    "prompt": "prompt question input user_input user_prompt | query problem instruction text user q",
    "expect": "expect answer answers expected ideal target expected_answer expected_output correct_answer "
    "answer_key ground_truth | reference gold correct solution output response completion label result",
    "context": "| context passage",
    "system": "system system_prompt system_message |",
    "messages": "messages | conversation",
    "choices": "choices options |",
    "tools": "tools functions |",
    "expected_call": "expected_call expect_call expected_calls expected_tool_call expected_tool_calls "
    "expected_tool tool_call tool_calls |",
    "id": "id |",
    "grade": "grade |",
    "tolerance": "tolerance |",
    "max_tokens": "max_tokens |",
    "level": "level |",
    "not_contains": "not_contains |",
    "contains": "contains |",
    "regex": "regex |",
    "checks": "checks |",
    "assert": "assert _expected |",
}
_USUAL, _SPARE = ({key: names.split("|")[n].split() for key, names in _NAMES.items()} for n in (0, 1))
_CHANGE_A_GRADE = {
    **{name: key for key in _NAMES.keys() - {"id", "level", "context"} for name in _USUAL[key]},
    **dict.fromkeys(("grader", "grading", "grade_type"), "grade"),
    **dict.fromkeys(("must_not_contain", "forbidden"), "not_contains"),
    "tol": "tolerance",
    "must_contain": "contains",
    "assertions": "assert",
}
_NEAR = 0.82
_OPTION = re.compile(r"(?:(?:option|choice|answer)_?)?([a-j])|(?:option|choice)_?(\d)")


class Columns(Section):
    """A workload's `columns` option, for names that soakd does not know."""

    prompt: str | None = None
    expect: str | None = None
    context: str | None = None
    system: str | None = None
    messages: str | None = None
    id: str | None = None
    choices: OneOrMore[str] | None = None
    labels: list[str] = Field(default_factory=list)  # never anything else, whatever their names


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name.strip().rstrip(":"))).lower()


class KeyRoles:
    """The meaning of one set of keys."""

    def __init__(self, keys: Iterable[str], columns: Columns) -> None:
        self._free: dict[str, str] = {}
        for key in keys:
            if self._free.setdefault(plain_name(key), key) is not key:
                raise SoakdError(f"{key}: is given twice")
        self.labels = [key for name in columns.labels if (key := self._free.pop(plain_name(name), ""))]
        named = columns.model_dump(exclude={"choices", "labels"}, exclude_none=True)
        self.roles = {
            role: key for role, name in named.items() if (key := self._free.pop(plain_name(name), ""))
        }
        self.options = [
            key for name in columns.choices or () if (key := self._free.pop(plain_name(name), ""))
        ]
        self.options = self.options or self._option_columns()
        if self._free.keys() >= {"instruction", "input"} and "prompt" not in named:
            self.roles |= {"context": self._free.pop("instruction"), "prompt": self._free.pop("input")}
        for role in _NAMES:
            if role not in self.roles and role not in named and (claimed := self._claim(role)):
                self.roles[role] = claimed

    def _option_columns(self) -> list[str]:
        found = sorted((m[1] or m[2], name) for name in self._free if (m := _OPTION.fullmatch(name)))
        is_a_list = len(found) > 1 and (found[0][0], found[1][0]) in (("a", "b"), ("0", "1"), ("1", "2"))
        return [self._free.pop(name) for _, name in found] if is_a_list else []

    def _claim(self, role: str) -> str | None:
        usual = [name for name in _USUAL[role] if name in self._free]
        if len(usual) > 1 and usual[0] != role:
            first, second = (self._free[name] for name in usual[:2])
            raise SoakdError(
                f"either {first!r} or {second!r} could be `{role}`. "
                f'Say which in the schedule, as in columns = {{ {role} = "{first}" }}'
            )
        spare = [
            *_SPARE[role],
            *(["a"] if role == "expect" and self.roles.get("prompt", "").lower() == "q" else []),
        ]
        return next((self._free.pop(name) for name in (*usual, *spare) if name in self._free), None)

    @property
    def is_a_header(self) -> bool:
        return len(self.roles) > 1 and not self.roles.keys().isdisjoint(("prompt", "messages"))

    def refuse_near_misses(self) -> None:
        """A misspelt key must not silently change a grade."""
        for name, key in self._free.items():
            close = difflib.get_close_matches(name[:100], _CHANGE_A_GRADE, 1, _NEAR)
            if close and (role := _CHANGE_A_GRADE[close[0]]) not in self.roles:
                raise SoakdError(
                    f"{key}: unknown key. Did you mean `{role}`? "
                    f'If it is only a label, add columns = {{ labels = ["{key}"] }} to the schedule'
                )

    def read(self, record: Json) -> Json:
        task = {role: record[key] for role, key in self.roles.items() if _is_given(role, record[key])}
        if options := [record[key] for key in self.options if _is_given("choices", record[key])]:
            task["choices"] = options[0] if len(self.options) == 1 else options
        labels = [key for key in (*self.labels, *self._free.values()) if key and _is_given("", record[key])]
        task["labels"] = {key[:_LONGEST_LABEL]: as_label(record[key]) for key in labels[:_MOST_LABELS]}
        return task


def _is_given(role: str, value: Any) -> bool:
    return value is not None and (value != "" or role in ("prompt", "expect"))


def as_label(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))[
        :_LONGEST_LABEL
    ]
