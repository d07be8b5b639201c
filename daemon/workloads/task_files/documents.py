"""JSON, JSON Lines and YAML, read as records."""

import datetime
import io
import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from soakd.common.errors import SoakdError
from soakd.common.terminal import one_line
from soakd.common.units import MIB
from soakd.storage.records import Json

MAX_LINE_CHARACTERS = 1_000_000
MAX_YAML_CHARACTERS = MIB
_MOST_YAML_VALUES = 1_000_000  # once its aliases are spelt out
_MOST_BRACKETS = 1_000_000  # each may be a list, which takes thirty times the memory of its text
_ONE_TO_A_LINE = 'Each line is one task, such as {"prompt": "What is 8 + 9?", "expect": "17"}'

Placed = tuple[str, Json]  # a record, after where it stands in its file


def parse_json(text: str, source: str | Path, advice: str = "") -> Any:
    if text.count("[") + text.count("{") > _MOST_BRACKETS:
        raise SoakdError(f"{source}: has more than the limit of {_MOST_BRACKETS:,} brackets. Use JSON Lines.")
    try:
        from_json(text, allow_inf_nan=False)  # its errors are the clearer, and it bounds the nesting
        return json.loads(text, object_pairs_hook=partial(_without_repeats, source))
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "nested too deeply")
        cause = cause if "\n" in text else cause.replace("line 1 ", "")
        raise SoakdError(f"{source}: is not JSON ({cause}). {advice}".rstrip()) from None


def _without_repeats(source: str | Path, pairs: list[tuple[str, Any]]) -> Json:
    if len(record := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise SoakdError(f"{source}: has the key {one_line(key)!r} twice in one object. Remove one.")
    return record


def is_json_lines(text: str, path: Path) -> bool:
    """As against one object that spans the file."""
    first, _, rest = text.strip().replace("\r", "\n").partition("\n")
    if rest and first.rstrip().endswith("}"):
        return True
    return path.suffix.lower() != ".json" and first.strip() != "{"


def json_lines(text: str, path: Path) -> Iterator[Placed]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        source = f"{path}, line {number}"
        if len(line.rstrip()) > MAX_LINE_CHARACTERS:
            raise SoakdError(f"{source}: is longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
        if not line.isspace():
            if not isinstance(record := parse_json(line.rstrip(), source, _ONE_TO_A_LINE), dict):
                raise SoakdError(f"{source}: is not a JSON object. {_ONE_TO_A_LINE}")
            yield source, record


def listed_records(document: Any, path: Path) -> Iterator[Placed]:
    """A list of them, which may be wrapped, as in {"examples": [...]}; or one by itself."""
    if isinstance(document, dict):
        lists = [
            document[key]
            for key in ("tasks", "examples", "data", "questions", "items", "cases", "samples", "evals")
            if key in document
        ]
        document = lists[0] if len(lists) == 1 and isinstance(lists[0], list) else [document]
    for number, record in enumerate(document if isinstance(document, list) else [document], 1):
        if not isinstance(record, dict):
            raise SoakdError(f"{path}, task {number}: should have keys, such as `prompt` and `expect`.")
        yield f"{path}, task {number}", record


def parse_yaml(text: str, path: Path) -> Any:
    """YAML 1.2, as promptfoo reads it: `no` is a word."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if len(text) > MAX_YAML_CHARACTERS:
        raise SoakdError(
            f"{path} is larger than the limit of 1 MiB for YAML. Put its tests in JSON Lines or CSV."
        )
    left = _MOST_YAML_VALUES

    def as_json(value: Any) -> Any:
        nonlocal left
        if (left := left - 1 - (len(value) // 16 if isinstance(value, str) else 0)) < 0:
            raise SoakdError(
                f"{path}: its aliases stand for more than the limit of {_MOST_YAML_VALUES:,} values."
            )
        if isinstance(value, dict):
            return {as_json(str(key)): as_json(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [as_json(inner) for inner in value]
        if isinstance(value, str):  # an emoji may be escaped as its two halves, and half of one is refused
            return value.encode("utf-16", "surrogatepass").decode("utf-16")
        return str(value) if isinstance(value, datetime.date | bytes | set | tuple) else value

    try:
        return as_json(YAML(typ="safe", pure=True).load(text))
    except RecursionError:
        raise SoakdError(f"{path}: is nested too deeply.") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise SoakdError(f"{path}: is not YAML ({one_line(' '.join(str(error).split()), 300)}).") from None
