"""The shape of a Python name, as JSON, and what a later shape has broken of it."""

import inspect
import pkgutil
import re
from typing import Protocol

from pydantic import BaseModel

_LITERALS = (bool, int, float, str, type(None))


def _parameters(function):
    """`name`, `name=default` and the markers of a `def`. A default that is no literal is `...`."""
    written = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(name.startswith("*") for name in written):
            written.append("*")
        name = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "") + each.name
        if each.default is not each.empty:
            name += f"={each.default!r}" if isinstance(each.default, _LITERALS) else "=..."
        written.append(name)
    return written


def _member(value):
    if not inspect.isroutine(value):
        return {}
    return {"async": inspect.iscoroutinefunction(value), "parameters": _parameters(value)}


def _members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("soakd.")]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    return {name: _member(getattr(cls, name, None)) for name in sorted(names) if not name.startswith("_")}


def shape(name):
    value = pkgutil.resolve_name(name)
    if not inspect.isclass(value):
        return _member(value)
    found = {"members": _members(value)}
    # A protocol is never called, and an error takes anything. A model takes its members.
    if not (Protocol in value.__bases__ or issubclass(value, BaseModel | Exception)):
        found["parameters"] = _parameters(value)
    return found


def as_documented(name, docs):
    """Its shape, less the members that the docs do not name, and a constructor that they do not call."""
    found, words = shape(name), set(re.findall(r"\w+", docs))
    if "members" in found:
        found["members"] = {member: each for member, each in found["members"].items() if member in words}
        if not re.search(rf"(?<!class )\b{name.partition(':')[2]}[(`]", docs):
            found.pop("parameters", None)
    return found


def _split(parameters):
    """Those that may be given by position, and the rest."""
    end = next((at for at, name in enumerate(parameters) if name.startswith("*")), len(parameters))
    return parameters[:end], [name for name in parameters[end:] if name != "*"]


def _accepts(old, new):
    """A parameter may gain a default, and may not lose or change one."""
    return new == old or ("=" not in old and new.startswith(f"{old}="))


def _still_callable(released, today):
    (old_first, old_rest), (new_first, new_rest) = _split(released), _split(today)
    others = [*new_first[len(old_first) :], *new_rest]
    added = [new for new in others if not any(_accepts(old, new) for old in old_rest)]
    return (
        len(new_first) >= len(old_first)
        and all(map(_accepts, old_first, new_first))
        and len(others) - len(added) == len(old_rest)
        and all("=" in new or new.startswith("*") for new in added)
    )


def breaks(name, released, today):
    """What code written for the released shape would trip over."""
    if "parameters" in released:
        old, new = released["parameters"], today.get("parameters")
        if new is None or not _still_callable(old, new):
            yield f"{name} took {old}, and now takes {new}"
    if released.get("async", today.get("async")) != today.get("async"):
        yield f"{name} is {'no longer' if released['async'] else 'now'} async"
    for member, was in released.get("members", {}).items():
        if member in today.get("members", {}):
            yield from breaks(f"{name}.{member}", was, today["members"][member])
        else:
            yield f"{name}.{member} is gone"
