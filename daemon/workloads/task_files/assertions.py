"""promptfoo's deterministic assertions, with promptfoo's own meaning: most of them mind letter case."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, Self

from pydantic import JsonValue, model_validator

from soakd.daemon.support.fields import Section, mistake_at
from soakd.daemon.workloads import grading
from soakd.daemon.workloads.base import Grade
from soakd.daemon.workloads.task_files import patterns
from soakd.daemon.workloads.task_files.left_out import LeftOut
from soakd.daemon.workloads.task_files.promptfoo import json_replies
from soakd.daemon.workloads.task_files.promptfoo.javascript import python_pattern, string, stringify
from soakd.daemon.workloads.task_files.promptfoo.refusals import is_refusal

_WITHOUT_A_VALUE = ("is-json", "contains-json", "is-refusal")
_USUAL_DISTANCE = 5
_FIELD = re.compile(r'"((?:\\["\\]|""|[^"])*+)"\s*(?:,|\Z)|([^,\s][^,]*)')


def _texts(value: JsonValue) -> list[str]:
    """A list, or one text with commas between its fields, which may be quoted."""
    if isinstance(value, list):
        return [*map(string, value)]
    fields = _FIELD.findall(string(value))
    if any(bare.startswith('"') for _, bare in fields):
        raise ValueError("has a quote that does not close just before a comma")
    return [bare.strip() or re.sub(r'\\(["\\])|"(")', r"\1\2", quoted) for quoted, bare in fields]


def _equals(reply: str, value: JsonValue) -> bool:
    if not isinstance(value, dict | list):
        return reply == string(value)
    wanted = stringify(value, sort_keys=True)
    return any(stringify(found, sort_keys=True) == wanted for found in json_replies.whole(reply))


def _any_fits(values: Any, schema: JsonValue) -> bool:
    return any(not schema or json_replies.fits(value, schema) for value in values)


def _word_bounds(wanted: Any) -> tuple[float, float]:
    bounds = wanted if isinstance(wanted, dict) else {"min": wanted, "max": wanted}
    least, most = float(bounds.get("min", 0)), float(bounds.get("max", math.inf))
    if bounds.keys().isdisjoint(("min", "max")) or least > most:
        raise ValueError("should be a number of words, or a `min` and a `max` that is no smaller")
    return least, most


def _has_words(reply: str, wanted: JsonValue) -> bool:
    least, most = _word_bounds(wanted)
    return least <= len(reply.split()) <= most


def _is_within(reply: str, wanted: str, edits: int) -> bool:
    """In UTF-16 units, as JavaScript counts. Only the band around the diagonal is worked out."""
    first, second = (memoryview(t.encode("utf-16-le", "surrogatepass")).cast("H") for t in (reply, wanted))
    if abs(len(first) - len(second)) > edits:
        return False
    row, far = {n: n for n in range(min(edits, len(second)) + 1)}, edits + 1
    for at, unit in enumerate(first, 1):
        above, row = row, {}
        for n in range(max(0, at - edits), min(len(second), at + edits) + 1):
            swapped = above.get(n - 1, far) + (n == 0 or unit != second[n - 1])
            row[n] = min(swapped, above.get(n, far) + 1, row.get(n - 1, far) + 1)
    return row[len(second)] <= edits


_TESTS: dict[str, Callable[[str, JsonValue], bool]] = {
    "equals": _equals,
    "contains": lambda reply, v: string(v) in reply,
    "icontains": lambda reply, v: string(v).lower() in reply.lower(),
    "contains-any": lambda reply, v: any(text in reply for text in _texts(v)),
    "contains-all": lambda reply, v: all(text in reply for text in _texts(v)),
    "icontains-any": lambda reply, v: any(text.lower() in reply.lower() for text in _texts(v)),
    "icontains-all": lambda reply, v: all(text.lower() in reply.lower() for text in _texts(v)),
    "starts-with": lambda reply, v: reply.startswith(string(v)),
    "regex": lambda reply, v: patterns.is_found(python_pattern(string(v)), reply),
    "is-json": lambda reply, v: _any_fits(json_replies.whole(reply), v),
    "contains-json": lambda reply, v: _any_fits(json_replies.objects_in(reply), v),
    "is-refusal": lambda reply, _: is_refusal(reply),
    "word-count": _has_words,
}
KINDS = frozenset([*_TESTS, "levenshtein"])


def verify_value(kind: str, value: Any) -> None:
    """Raises `ValueError` or `TypeError` for a mistake, and `LeftOut` for what soakd cannot grade."""
    if kind in _WITHOUT_A_VALUE:
        if value and kind != "is-refusal":
            json_replies.read_schema(value)
    elif value is None or (value == "" and kind not in ("equals", "levenshtein")):
        raise ValueError(f"is missing: {kind} needs it")
    elif kind == "word-count":
        _word_bounds(value)
    elif kind.endswith(("-any", "-all")):
        if not (texts := _texts(value)) or not all(texts):
            raise ValueError("has an empty text, which every reply contains")
    elif kind != "equals" and isinstance(value, dict | list):
        raise ValueError("should be one text. For several, use contains-any or contains-all")
    elif kind == "regex":
        patterns.verify(python_pattern(string(value)))


class Assertion(Section):
    type: str
    value: JsonValue = None
    threshold: int = _USUAL_DISTANCE

    @property
    def kind(self) -> str:
        return self.type.removeprefix("not-")

    @model_validator(mode="after")
    def _gradable(self) -> Self:
        if self.kind not in KINDS:
            raise mistake_at("type", f"{self.type!r} is not known")
        try:
            verify_value(self.kind, self.value)
        except (ValueError, TypeError, LeftOut) as error:
            raise mistake_at("value", str(error)) from None
        return self

    def __str__(self) -> str:
        shown = self.value if isinstance(self.value, str) else json.dumps(self.value, ensure_ascii=False)
        return self.type if self.value is None else f"{self.type}: {shown}"

    def judge(self, reply: str) -> Grade:
        """An empty reply is a refusal. It passes nothing else, or a dead model would pass every `not-`."""
        if self.kind == "levenshtein":
            holds = _is_within(reply, string(self.value), self.threshold)
        else:
            holds = _TESTS[self.kind](reply, self.value)
        if holds == (self.kind == self.type) and (reply.strip() or self.kind == "is-refusal"):
            return grading.passed(f"The assertion {self.type} holds.", str(self))
        return grading.missed(reply, f"The assertion {self.type} does not hold.", str(self))
