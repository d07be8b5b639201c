"""Earlier releases stored whole command lines and errors, and quoted them, and notes, in their sentences.

The same SQL hides that from a reader of such a file, and removes it when the file is upgraded.
"""

import json
import re
import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Any

from soakd.storage.event_kinds import EventKind
from soakd.storage.private_text.command_lines import known_flags
from soakd.storage.private_text.diagnoses import reduced

_OTHER_FLAGS = "Launch flags changed"
_BEFORE_AN_ERROR = re.compile(
    r"HTTP \d{3}: |Not a stream of this API: |The store failed: (?:its \w+ ended with status -?\d+\. )?"
    r"|exited with status \d+\. |killed by signal \d+\. |^\w+(?:Error|Exception): "
)
_QUOTATIONS = (
    (re.compile(r"the note “.{0,141}”", re.DOTALL), "a note"),
    (re.compile(r"“Launch flags: .{0,127}”|Launch flags: .*", re.DOTALL), f"“{_OTHER_FLAGS}”"),
    (
        re.compile(
            r" restarted with(?:out)? (?:.*(?=: (?:no change|worse|better|cannot tell))|.*)", re.DOTALL
        ),
        " restarted with other flags",
    ),
)
_TYPED = f"kind IN ('{EventKind.NOTE}', '{EventKind.DECISION}')"
_OF_FLAGS = f"kind = '{EventKind.FLAGS_CHANGED}'"
_OF_A_GRADE = "id IN (SELECT text_id FROM main.passages WHERE role = 'grade')"

# For each table, the SQL that stands in for a column.
STAND_INS = {
    "runners": {"command": "clean_command(command)"},
    "events": {
        "message": f"""CASE WHEN {_TYPED} THEN message WHEN {_OF_FLAGS} THEN clean_change(detail)
            ELSE clean_text(message) END""",
        "detail": f"iif({_OF_FLAGS}, clean_commands(detail), clean_json(detail))",
    },
    "verdicts": {"explanation": "clean_text(explanation)"},
    "incidents": {
        **{column: f"clean_text({column})" for column in ("title", "advice", "explanation")},
        "evidence": "clean_json(evidence)",
    },
    "investigations": {"explanation": "clean_text(explanation)", "detail": "clean_json(detail)"},
    "restarts": {"error": "clean_text(error)"},
    "state": {"value": "iif(key LIKE 'tree/%' OR key = 'notices', clean_json(value), value)"},
    "texts": {
        "body": f"iif({_OF_A_GRADE}, clean_text(body), body)",
        "hash": f"iif({_OF_A_GRADE} AND clean_text(body) != body, CAST(id AS BLOB), hash)",
    },
}


def define_functions(connection: sqlite3.Connection) -> None:
    functions: dict[str, Callable[[str | None], str | None]] = {
        "clean_command": _command,
        "clean_text": _text,
        "clean_json": partial(_in_json, _value),
        "clean_commands": partial(_in_json, _commands),
        "clean_change": lambda stored: _change(_commands(json.loads(stored or "{}"))),
    }
    for name, function in functions.items():
        connection.create_function(name, 1, function, deterministic=True)


def clean(connection: sqlite3.Connection) -> None:
    define_functions(connection)
    connection.execute("PRAGMA secure_delete = ON")  # or the old text would stay in the file's free space
    for table, columns in STAND_INS.items():
        changes = ", ".join(f"{column} = {sql}" for column, sql in columns.items())
        differs = " OR ".join(f"{column} IS NOT {sql}" for column, sql in columns.items())
        connection.execute(f"UPDATE {table} SET {changes} WHERE {differs}")


def _in_json(change: Callable[[Any], Any], stored: str | None) -> str | None:
    before = json.loads(stored or "null")
    return json.dumps(after) if before and (after := change(before)) != before else stored


def _command(line: str | None) -> str | None:
    return line and known_flags(line.split())


def _commands(detail: dict[str, str]) -> dict[str, str | None]:
    return {side: _command(line) for side, line in detail.items()}


def _change(detail: dict[str, str | None]) -> str:
    before, after = detail.get("before"), detail.get("after")
    return _OTHER_FLAGS if before == after else f"Launch flags: {before} → {after}"


def _text(text: str | None) -> str | None:
    if text is None:
        return None
    for quotation, stand_in in _QUOTATIONS:
        text = quotation.sub(stand_in, text)
    if opening := _BEFORE_AN_ERROR.search(text):
        return text[: opening.end()] + reduced(text[opening.end() :])
    return text


def _value(value: Any) -> Any:
    if isinstance(value, list):
        return [_value(each) for each in value]
    if not isinstance(value, dict):
        return _text(value) if isinstance(value, str) else value
    if value.get("kind") == EventKind.FLAGS_CHANGED:
        detail = _commands(value.get("detail") or {})
        return value | {"message": _change(detail), "detail": detail}
    return {key: _command(each) if key == "flags" else _value(each) for key, each in value.items()}
