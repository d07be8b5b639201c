"""promptfoo's templates, which are Nunjucks. Jinja reads nearly all of that, given JavaScript's values."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, Undefined
from jinja2.exceptions import SecurityError
from jinja2.sandbox import SandboxedEnvironment

from soakd.daemon.workloads.task_files.documents import MAX_LINE_CHARACTERS
from soakd.daemon.workloads.task_files.left_out import LeftOut
from soakd.daemon.workloads.task_files.promptfoo.javascript import string, stringify
from soakd.storage.records import Json

_SHARED_FILTERS = "default first last length lower replace safe trim upper capitalize int".split()


class _Missing(Undefined):
    def __str__(self) -> str:
        raise LeftOut(f"there is no variable `{self._undefined_name}`. Give it a value, if only an empty one")


class _Array(list[Any]):
    def __bool__(self) -> bool:
        return True


class _Object(dict[str, Any]):
    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items())


def _as_in_javascript(value: Any) -> Any:
    if isinstance(value, dict):
        return _Object({key: _as_in_javascript(inner) for key, inner in value.items()})
    return _Array(map(_as_in_javascript, value)) if isinstance(value, list) else value


def _as_written(value: Any) -> Any:
    return value if isinstance(value, Undefined) else "" if value is None else string(value)


def _joined(items: Any, between: str = "") -> str:
    return between.join(map(_as_written, items))


class _Templates(SandboxedEnvironment):
    """What could take any time or memory is not offered."""

    intercepted_binops = frozenset(("*", "**", "%"))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> NoReturn:
        raise SecurityError(f"it uses {operator}")

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, dict):  # whose `items` is a key, and no method
            return obj.get(attribute, self.undefined(name=attribute))
        if isinstance(obj, list | str):
            return len(obj) if attribute == "length" else self.undefined(name=attribute)
        return super().getattr(obj, attribute)


@lru_cache(maxsize=64)
def _compiled(template: str) -> Template:
    templates = _Templates(undefined=_Missing, keep_trailing_newline=True, finalize=_as_written)
    templates.globals = {"null": None}
    templates.filters = {name: templates.filters[name] for name in _SHARED_FILTERS} | {
        "dump": stringify,
        "load": lambda text: _as_in_javascript(json.loads(text)),
        "string": _as_written,
        "join": _joined,
        "title": lambda text: " ".join(word.capitalize() for word in str(text).split(" ")),
    }
    return templates.from_string(template)


def _pieces(template: str, variables: Json) -> Iterator[str]:
    length = 0
    for piece in _compiled(template).generate({name: _as_in_javascript(v) for name, v in variables.items()}):
        if (length := length + len(piece) + 1) > MAX_LINE_CHARACTERS:
            raise LeftOut(f"a template comes to over {MAX_LINE_CHARACTERS:,} characters. Shorten it")
        yield piece


def rendered(value: Any, variables: Json) -> Any:
    if isinstance(value, list):
        return [rendered(each, variables) for each in value]
    if isinstance(value, dict):
        return {key: rendered(each, variables) for key, each in value.items()}
    if not isinstance(value, str) or not any(mark in value for mark in ("{{", "{%", "#}")):
        return value
    try:
        return "".join(_pieces(value, variables))
    except (TemplateError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        raise LeftOut(f"soakd cannot fill in a template ({error}). Write that part out") from None
