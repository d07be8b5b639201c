"""What `study` and `compare` share: their progress, and the copies of their reports."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from soakd.common.terminal import printable
from soakd.daemon.cli.formats import ReportFormat
from soakd.storage.files import STUDIES_SUFFIX, beside, make_private_folder, private_mode

_LOG_EVERY_S = 30


class Renderable(Protocol):
    def markdown(self) -> str: ...
    def html(self) -> str: ...
    def json(self) -> str: ...


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def progress() -> Iterator[Callable[[str, float, float], None]]:
    """A bar on a terminal, and else a line now and then. Call it with a text, the part done and the whole."""
    console, logged = Console(stderr=True), -math.inf
    columns = (BarColumn(20), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=console, disable=not console.is_terminal, auto_refresh=False) as bar:
        task = bar.add_task("warming up", total=None)

        def update(text: str, done: float, total: float) -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total, description=printable(text), refresh=True)
            if not console.is_terminal and time.monotonic() - logged > _LOG_EVERY_S:
                logged = time.monotonic()
                tell(text)

        bar.refresh()
        yield update
        bar.update(task, visible=False, refresh=True)


def in_each_format(report: Renderable) -> dict[ReportFormat, str]:
    return {
        ReportFormat.MD: report.markdown(),
        ReportFormat.HTML: report.html(),
        ReportFormat.JSON: report.json(),
    }


def keep_copies(texts: dict[ReportFormat, str], name: str, database: Path) -> Path:
    """Do this first, so that a slip in --output cannot lose hours. Returns their path, less the suffix."""
    folder = make_private_folder(beside(database, STUDIES_SUFFIX))
    for kind, text in texts.items():
        (file := folder / f"{name}.{kind}").touch(private_mode())
        file.write_text(text, "utf-8")
    return folder / name
