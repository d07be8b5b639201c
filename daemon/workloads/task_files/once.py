"""Reads each file of a config once."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
_already_read = ContextVar[dict[Hashable, Any] | None]("already_read", default=None)


@contextmanager
def reading_each_once() -> Iterator[None]:
    """Lets the schedules of one config share the tasks of a file. A reload reads it afresh."""
    token = _already_read.set({})
    try:
        yield
    finally:
        _already_read.reset(token)


def once(key: Hashable, read: Callable[[], T]) -> T:
    if (known := _already_read.get()) is None:
        return read()
    if key not in known:
        known[key] = read()
    found: T = known[key]
    return found
