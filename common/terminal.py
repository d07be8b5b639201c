"""Text from users and models, made safe to print."""

import re
import time
from collections.abc import Sequence

OUTCOME_STYLES = {"pass": "green", "fail": "red", "abstain": "yellow", "error": "bold red", "skipped": "dim"}

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells out control characters, so that text cannot move the cursor or retitle the window."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 200) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def say(text: str) -> None:
    print(printable(text), flush=True)


def local_time(ts: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ts))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:.5g}"
    return "NULL" if value is None else one_line(str(value), 2000)


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]], indent: str = "") -> None:
    """Never wrapped or squeezed to the window: a number cut short is a wrong number."""
    lines = [[_cell(value) for value in row] for row in [columns, *rows]]
    widths = [min(max(map(len, cells)), 60) for cells in zip(*lines, strict=True)]
    for line in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        print(
            indent + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        )
