"""Runs in the sandbox, as `main.py`. It reports what each call gave, and never learns what was expected."""

import ast
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _names_and_imports(source: str, file: str) -> tuple[list[str], list[str]]:
    names, imports = [], []
    for node in ast.walk(ast.parse(source, file)):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                names.append(name)
            case ast.Import():
                imports += [alias.name for alias in node.names]
            case ast.ImportFrom(module=str(module), level=0):
                imports.append(module)
    return sorted(set(names)), imports


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:200]


def _outcome(call: str, scope: dict[str, Any]) -> dict[str, Any]:
    try:
        value = eval(call, scope)
    except ValueError as error:
        return {"value": {"raises": "ValueError"}, "shown": f"raised {_described(error)}"}
    except BaseException as error:
        return {"shown": f"raised {_described(error)}"}
    shown = {"shown": "returned a value that cannot be shown"}
    try:
        shown = {"shown": f"returned {value!r:.300}"}
        return shown | {"value": json.loads(json.dumps(value)[:2000])}
    except (TypeError, ValueError, RecursionError):
        return shown


def main(report: Callable[[Any], Any]) -> None:
    job = json.loads(Path("job.json").read_text("utf-8"))
    scope: dict[str, Any] = {}
    try:
        # Reported before any of the model's code has run.
        report({"uses": [_names_and_imports(Path(file).read_text("utf-8"), file) for file in job["written"]]})
        exec(job["imports"], scope)
    except BaseException as error:
        report({"broken": _described(error)})
        return
    for call in job["calls"]:
        report(_outcome(call, scope))


if __name__ == "__main__":
    main(globals()["ask_soakd"])
