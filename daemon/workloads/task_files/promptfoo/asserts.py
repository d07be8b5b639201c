"""A test's assertions, if soakd can grade them all. To pass on some of them would be no pass."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from soakd.common.errors import SoakdError
from soakd.daemon.workloads.task_files.assertions import KINDS, verify_value
from soakd.daemon.workloads.task_files.left_out import LeftOut, Omissions
from soakd.daemon.workloads.task_files.promptfoo.sources import FILE, Sources
from soakd.daemon.workloads.task_files.promptfoo.templates import rendered
from soakd.storage.records import Json

NO_ASSERTION = "it has no assertion that soakd can grade. Add one, such as `icontains`"
_OF_CODE = ("javascript", "python", "ruby", "webhook", "fn", "eval")
_OF_MODELS = tuple(
    "llm-rubric model-graded factuality similar g-eval answer-relevance context- select-best classifier "
    "moderation grade search-rubric agent-rubric conversation-relevance".split()
)
_OF_OTHERS = tuple(
    "latency cost perplexity rouge bleu gleu meteor finish-reason is- contains- max-score guardrails "
    "tool-call- skill-used trajectory trace-".split()
)
_OF_THE_PROVIDER = ("latency", "cost")  # they say nothing of the reply
_IN_A_CELL = re.compile(r"([a-z][a-z\d-]*?)(?:\(([\d.]+)\))?(?::(.*))?", re.S)
_DISTANCE_IN_A_CELL = 0.75
_WAYS_OUT = "Replace it, or give it `weight: 0` to be graded without it"


def in_a_cell(cell: str) -> Json:
    """A CSV's `__expected`: "contains: Paris", or a bare text that must be equalled."""
    if cell.startswith(FILE) and not cell.endswith((".txt", ".json", ".yaml", ".yml")):
        return {"type": "python" if ".py" in cell else "javascript"}
    found = _IN_A_CELL.fullmatch(cell)
    kind = found[1].removeprefix("not-") if found else ""
    is_typed = kind in (*KINDS, "pi") or kind.startswith((*_OF_CODE, *_OF_MODELS, *_OF_OTHERS))
    if not found or not is_typed or (cell == found[1] and not kind.startswith(("is-", "contains-"))):
        return {"type": "equals", "value": cell}
    value = found[3] and (found[3] if kind.endswith("-json") else found[3].strip())
    return {"type": found[1], "value": value, "threshold": found[2] or _DISTANCE_IN_A_CELL}


def _why_not(assertion: Json) -> str | None:
    name = str(assertion["type"])
    kind = name.removeprefix("not-")
    if kind in KINDS:
        return f"{name} has a `transform`, which is code" if assertion.get("transform") else None
    if kind.startswith(_OF_CODE):
        return f"{name} needs code to grade"
    return f"{name} needs a model to grade" if kind.startswith(_OF_MODELS) else f"soakd does not grade {name}"


def _value(stated: Any, variables: Json, sources: Sources) -> Any:
    """Only a text is a template: by itself or in a list, but not in a file or an object."""
    if isinstance(stated, list):
        return [_value(each, variables, sources) if isinstance(each, str) else each for each in stated]
    if not isinstance(stated, str):
        return stated
    return sources.resolved(stated) if stated.startswith((FILE, "package:")) else rendered(stated, variables)


def gradable(
    stated: Any, variables: Json, sources: Sources, left_out: Omissions, place: str
) -> Iterator[Json]:
    for assertion in stated if isinstance(stated, list) else [stated]:
        if not isinstance(assertion, dict) or "type" not in assertion:
            raise SoakdError("assert: each one needs a `type`")
        name = str(assertion["type"])
        if name == "assert-set":
            if assertion.get("threshold") is not None:
                raise LeftOut(
                    "an assert-set passes by a weighted `threshold`. Remove that, so that all must hold"
                )
            yield from gradable(assertion.get("assert", []), variables, sources, left_out, place)
        elif name in _OF_THE_PROVIDER:
            left_out.add(
                "soakd grades only the reply, and judges speed and cost by itself", f"`{name}` of {place}"
            )
        elif assertion.get("weight") != 0:  # which cannot fail a test
            if why := _why_not(assertion):
                raise LeftOut(f"{why}. {_WAYS_OUT}")
            yield _as_graded(
                name, _value(assertion.get("value"), variables, sources), assertion.get("threshold")
            )


def _as_graded(name: str, value: Any, threshold: Any) -> Json:
    with suppress(ValueError, TypeError):  # a mistake is reported with its task
        verify_value(name.removeprefix("not-"), value)
    with suppress(ValueError, TypeError, OverflowError):
        threshold = math.floor(float(threshold))
    has_distance = "levenshtein" in name and threshold is not None
    return {"type": name, "value": value} | ({"threshold": threshold} if has_distance else {})
