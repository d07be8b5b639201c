"""The page's own files."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8"}


def _known() -> dict[str, Traversable]:
    own = {each.name: each for each in (files(__package__) / "static").iterdir()}
    return own | {"report.css": files("soakd.exporters") / "report/templates/page.css"}


def scripts() -> list[str]:
    return sorted(name for name in _known() if name.endswith(".js"))


def asset(name: str) -> tuple[str, bytes] | None:
    """Its type and content."""
    kind, file = _TYPES.get(PurePath(name).suffix), _known().get(name)
    return (kind, file.read_bytes()) if kind and file else None
