"""Memory that the long-running process need not hold."""

import ctypes
import sys
from importlib import import_module
from typing import Any

_M_ARENA_MAX = -8


def skip_optional_imports() -> None:
    """httpx and structlog load Rich, Click and Pygments if they can: 5 MiB for what soakd never calls."""
    modules: dict[str, Any] = sys.modules  # None makes an import fail
    modules.setdefault("httpx._main", None)
    if "rich" not in modules:
        modules["rich"] = None
        import_module("structlog")
        del modules["rich"]


def share_one_heap() -> None:
    """glibc gives each thread a heap of its own, which keeps the most that the thread ever used."""
    _glibc("mallopt", _M_ARENA_MAX, 1)


def return_free_memory() -> None:
    _glibc("malloc_trim", 0)


def _glibc(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)
