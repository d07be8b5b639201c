"""Holds a tool call's arguments to the tool's JSON Schema, in bounded time.

The `jsonschema` package would add a fifth to a gateway's memory, and runs any pattern or recursion that it
is given. Here, what is not checked counts as fitting: patterns, formats, conditions, and other documents.
"""

import operator
from itertools import takewhile
from typing import Any

from soakd.storage.records import Json

_MOST_STEPS, _MOST_DEPTH = 5000, 32
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "null": (type(None),),
    "number": (int, float),
    "integer": (int,),
}
_NUMBER_LIMITS = {
    "minimum": operator.lt,
    "maximum": operator.gt,
    "exclusiveMinimum": operator.le,
    "exclusiveMaximum": operator.ge,
}
_LIMITS = {
    int: _NUMBER_LIMITS,
    float: _NUMBER_LIMITS,
    str: {"minLength": operator.lt, "maxLength": operator.gt},
    list: {"minItems": operator.lt, "maxItems": operator.gt},
}


class SchemaCheck:
    """For the calls of one reply, which share its allowance of steps."""

    def __init__(self) -> None:
        self._root: Json = {}
        self._steps = 0

    def breaks(self, value: Any, schema: Json) -> bool:
        self._root = schema
        return self._breaks(value, schema, 0)

    def _breaks(self, value: Any, schema: Any, depth: int) -> bool:
        self._steps += 1
        if not isinstance(schema, dict) or depth > _MOST_DEPTH or self._steps > _MOST_STEPS:
            return schema is False
        if value is None and schema.get("nullable"):
            return False
        if self._breaks_own_rules(value, schema):
            return True
        for key in ("anyOf", "oneOf"):
            choices = self._list(schema, key)
            if choices and all(self._breaks(value, choice, depth + 1) for choice in choices):
                return True
        parts = [(value, each) for each in self._list(schema, "allOf")] + _parts(value, schema)
        parts += [(value, self._referred_to(schema["$ref"]))] if "$ref" in schema else []
        self._steps += len(parts) // 8
        allowed = takewhile(lambda _: self._steps <= _MOST_STEPS, parts)
        return any(self._breaks(part, rule, depth + 1) for part, rule in allowed)

    def _list(self, schema: Json, key: str) -> list[Any]:
        listed = found if isinstance(found := schema.get(key), list) else []
        self._steps += len(listed) // 8
        return listed

    def _breaks_own_rules(self, value: Any, schema: Json) -> bool:
        kinds = self._list(schema, "type") or [schema.get("type")]
        if not any(_is_of_type(value, kind) for kind in kinds):
            return True
        allowed = [schema["const"]] if "const" in schema else self._list(schema, "enum")
        if allowed and value not in allowed:
            return True
        if isinstance(value, dict):
            return any(isinstance(key, str) and key not in value for key in self._list(schema, "required"))
        size = len(value) if isinstance(value, str | list) else value
        limits = _LIMITS.get(type(value), {}).items()
        return any(type(schema.get(key)) in (int, float) and past(size, schema[key]) for key, past in limits)

    def _referred_to(self, reference: Any) -> Any:
        start, *path = str(reference)[:500].split("/")
        found: Any = self._root if start == "#" else None
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found


def _is_of_type(value: Any, kind: Any) -> bool:
    if not isinstance(kind, str) or kind not in _TYPES:
        return True
    return type(value) in _TYPES[kind] or (kind == "integer" and type(value) is float and value.is_integer())


def _parts(value: Any, schema: Json) -> list[tuple[Any, Any]]:
    """The members of an object or an array, each with its schema."""
    if isinstance(value, list) and "prefixItems" not in schema:
        return [(item, schema.get("items")) for item in value]
    if not isinstance(value, dict):
        return []
    named = found if isinstance(found := schema.get("properties"), dict) else {}
    others = None if "patternProperties" in schema else schema.get("additionalProperties")
    return [(member, named.get(key, others)) for key, member in value.items()]
