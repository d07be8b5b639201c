"""Memory that the long-running process need not hold."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

_M_ARENA_MAX = -8


def skip_httpx_command() -> None:
    """httpx imports Rich, Click and Pygments for its own command whenever those are installed.

    It has no setting against that, so the only way is Python's documented one of making an import fail.
    """
    modules: dict[str, Any] = sys.modules
    modules.setdefault("httpx._main", None)


def skip_optional_imports() -> None:
    """The same for structlog. With uvicorn's command, they save 7 MiB of code that is never called."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("uvicorn.main", SimpleNamespace(Server=None, main=None, run=None))
    absent = [name for name in ("rich", "greenlet") if name not in modules]
    modules.update(dict.fromkeys(absent))
    import_module("structlog")
    for name in absent:
        del modules[name]


@contextmanager
def without_collections() -> Iterator[None]:
    """Imports make many objects and little garbage, and a fifth of their time would go on looking for it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def share_one_heap() -> None:
    """glibc gives each thread a heap of its own, which keeps the most that the thread ever used."""
    _glibc("mallopt", _M_ARENA_MAX, 1)


def freeze_heap() -> None:
    """Later collections are then too short to show in a timing."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    return_free_memory()


def return_free_memory() -> None:
    _glibc("malloc_trim", 0)


def _glibc(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)
