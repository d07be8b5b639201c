"""Values and regular expressions as JavaScript has them, since promptfoo is written in it."""

import json
import re
from typing import Any

from soakd.daemon.workloads.task_files.left_out import LeftOut

_WORD = "A-Za-z0-9_"
_EDGE = rf"(?:(?<=[{_WORD}])(?![{_WORD}])|(?<![{_WORD}])(?=[{_WORD}]))"
_IN_A_SET = {r"\d": "0-9", r"\w": _WORD, r"\D": r"\P{PosixDigit}", r"\W": r"\x00-/:-@\[-^`{-\U0010ffff"}
_IN_A_SET |= {"[": r"\["}
_OUTSIDE = {shorthand: f"[{members}]" for shorthand, members in _IN_A_SET.items()} | {
    r"\b": _EDGE,
    r"\B": f"(?!{_EDGE})",
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "{": r"\{",
    "[^]": r"[\s\S]",
    "[]": "(?!)",
}
_PIECE = re.compile(
    r"\\k<\w+>|\\p\{[\w=]+\}|\\.|\[(?:\\.|[^\]\\])*\]|\(\?(?:<\w+>|<?[=!]|:|.)|(?:[*+?]|\{\d+(?:,\d*)?\})\+?|.",
    re.S,
)
# Python reads these, and JavaScript refuses them or takes them for plain letters.
_ONLY_IN_PYTHON = re.compile(r"\\(?![bBdDsSwWfnrtvxu]|k<)[A-Za-z].*|\(\?[^:=!]|[*+?{].*\+")


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_whole_numbers, value)]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e21 else value


def stringify(value: Any, indent: int | None = None, *, sort_keys: bool = False) -> str:
    separators = (",", ": " if indent else ":")
    return json.dumps(
        _whole_numbers(value), ensure_ascii=False, indent=indent, separators=separators, sort_keys=sort_keys
    )


def string(value: Any) -> str:
    if isinstance(value, dict):
        raise LeftOut(
            'an object where text belongs, which promptfoo writes as "[object Object]". Use `| dump`'
        )
    if isinstance(value, list):
        return ",".join("" if each is None else string(each) for each in value)
    return value if isinstance(value, str) else stringify(value)


def python_pattern(pattern: str, *, has_properties: bool = False) -> str:
    """One that matches the same texts. Only a schema's pattern has properties, such as \\p{L}."""

    def translated(piece: str, table: dict[str, str]) -> str:
        if _ONLY_IN_PYTHON.fullmatch(piece) and not (has_properties and piece.startswith(r"\p{")):
            raise LeftOut(
                f"a pattern with {piece}, which promptfoo does not read as Python does. Write it as "
                "JavaScript has it, with no flags; for any letter case, use `icontains` or [Aa]"
            )
        if piece.startswith(r"\k<"):
            return f"(?P={piece[3:-1]})"
        if piece not in table and piece.startswith("[") and len(piece) > 1:
            members = re.findall(r"\\p\{[\w=]+\}|\\.|.", piece[1:-1], re.S)
            return f"[{''.join(translated(member, _IN_A_SET) for member in members)}]"
        return piece if piece == "[" and table is _OUTSIDE else table.get(piece, piece)

    return "".join(translated(piece, _OUTSIDE) for piece in _PIECE.findall(pattern))
