"""JSON in a reply, as promptfoo finds it and holds it to a schema."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from soakd.common.errors import SoakdError
from soakd.daemon.workloads.base import Ungraded
from soakd.daemon.workloads.task_files import patterns
from soakd.daemon.workloads.task_files.documents import parse_yaml
from soakd.daemon.workloads.task_files.left_out import LeftOut
from soakd.daemon.workloads.task_files.promptfoo.javascript import python_pattern
from soakd.storage.records import Json

_MOST_PARSED_CHARACTERS = 500_000  # in all tries together
_TEXT_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"?|(?<![A-Za-z])'(?:\\.|[^'\\\n])*'?|://[^\s"]*|//""")
_UNCHECKED_KEYWORDS = frozenset(
    "$schema $id $comment $defs definitions title description default examples deprecated readOnly writeOnly "
    "then else contentMediaType contentEncoding minContains maxContains".split()
)
_INSTEAD = {"format": "Use a `pattern`", "nullable": 'Add "null" to the `type`'}


def whole(reply: str) -> list[Any]:
    """Its one value, or none."""
    try:
        return [from_json(reply, allow_inf_nan=False)]
    except ValueError:
        return []


def _closed(reply: str, start: int) -> str:
    """From an opening brace to its partner, which is made up where the reply ends first."""
    depth = 0
    for brace in re.finditer("[{}]", reply[start:]):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return reply[start : start + brace.end()]
    return reply[start:] + "}" * depth


def _as_yaml(piece: re.Match[str]) -> str:
    return "#" if piece[0] == "//" else piece[0]


def objects_in(reply: str) -> Iterator[Json]:
    """They are read as YAML, so quotes are optional, and a comment or a last comma does no harm."""
    start, left = reply.find("{"), _MOST_PARSED_CHARACTERS
    while 0 <= start < len(reply) - 1:
        text = _closed(reply, start)
        (found,) = whole(text) or [None]
        # YAML's time grows with the square of the nesting.
        left -= len(text) + (0 if found else (text.count("{") + text.count("[")) ** 2)
        if left < 0:
            raise Ungraded("skipped", "grader_timeout", "The reply has too many braces to search for JSON.")
        with suppress(SoakdError):
            found = found or parse_yaml(_TEXT_OR_COMMENT.sub(_as_yaml, text), Path())
        if isinstance(found, dict):
            yield found
        start = reply.find("{", start + (len(text) if isinstance(found, dict) else 1))


def read_schema(stated: Any) -> Json:
    """Raises `ValueError` for a mistake, and `LeftOut` for what soakd would check differently."""
    from jsonschema import Draft7Validator, SchemaError, validators
    from referencing.jsonschema import DRAFT7

    with suppress(SoakdError):
        stated = parse_yaml(stated, Path()) if isinstance(stated, str) else stated
    if not isinstance(stated, dict):
        raise ValueError("should be a JSON schema")
    if re.search(r'"\$ref": "(?!#)', json.dumps(stated)):
        raise ValueError("refers to another schema, which soakd does not fetch")
    draft: Any = validators.validator_for(stated, Draft7Validator)
    try:
        draft.check_schema(stated, format_checker=None)
    except SchemaError as error:
        raise ValueError(f"is not a JSON schema: {error.message}") from None
    parts: list[Any] = [stated]
    for part in parts:
        for key in part if isinstance(part, dict) else ():
            if key in _INSTEAD or key not in {*draft.VALIDATORS, *_UNCHECKED_KEYWORDS}:
                advice = _INSTEAD.get(key, "Mend its spelling, or remove it")
                raise LeftOut(f"a schema with `{key}`, which soakd does not check. {advice}")
            if key == "pattern":
                patterns.verify(python_pattern(part[key], has_properties=True))
            parts += part[key].values() if key == "$defs" and isinstance(part[key], dict) else ()
        parts += DRAFT7.subresources_of(part)
    return stated


def fits(value: Any, stated: Any) -> bool:
    from jsonschema import Draft7Validator, ValidationError, validators
    from referencing import Registry

    def pattern(_: Any, wanted: str, text: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(text, str) and not patterns.is_found(python_pattern(wanted, has_properties=True), text):
            yield ValidationError(wanted)

    schema = dict(read_schema(stated))
    draft = validators.validator_for(schema, Draft7Validator)
    schema.pop("$schema", None)
    # Built afresh, it also checks the keywords beside a `$ref`. With an empty registry, none is fetched.
    kind = validators.create(draft.META_SCHEMA, {**draft.VALIDATORS, "pattern": pattern})
    return bool(kind(schema, registry=Registry()).is_valid(value))
