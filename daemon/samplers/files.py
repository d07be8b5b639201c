"""Reading /proc and /sys, where any file may be missing or forbidden."""

import re
import time
from collections.abc import Iterable
from pathlib import Path

Reading = dict[str, float | None]  # by the names of `HostSample`'s fields
REAL_ROOT = Path("/")
HAS_PROC = (REAL_ROOT / "proc/self").exists()


def lacks_proc(root: Path) -> bool:
    """As on a Mac."""
    return not HAS_PROC and root == REAL_ROOT


def text(path: Path | str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - Path interns the name of every pid
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def number(path: Path | str) -> int | None:
    content = text(path).strip()
    return int(content) if content.removeprefix("-").isdecimal() else None


def numbers(root: Path, pattern: str) -> list[int]:
    return [value for path in root.glob(pattern) if (value := number(path)) is not None]


def table(path: Path | str, *names: str) -> dict[str, int]:
    """Lines of a name and a number, as in meminfo: all, or those named. Sizes come out in bytes."""
    wanted = "|".join(names) or r"\S+?"
    rows = re.findall(rf"\n({wanted}):?[ \t]+(\d+)( kB)?$", f"\n{text(path)}", re.M)
    return {name: int(value) * (1024 if unit else 1) for name, value, unit in rows}


def total(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


class Counter:
    """Turns a count since boot into its growth since the last reading."""

    def __init__(self) -> None:
        self._value: float | None = None
        self._read_at = self._elapsed_s = 0.0

    def growth(self, value: float | None) -> float | None:
        before, now = self._value, time.monotonic()
        self._value, self._read_at, self._elapsed_s = value, now, now - self._read_at
        return None if value is None or before is None or value < before else value - before

    def rate(self, value: float | None, scale: float = 1) -> float | None:
        growth = self.growth(value)
        return None if growth is None or not self._elapsed_s else growth * scale / self._elapsed_s
