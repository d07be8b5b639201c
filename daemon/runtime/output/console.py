"""The daemon's output in a terminal."""

import time
from contextlib import suppress
from typing import Any, NoReturn

import structlog
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TextColumn, TransferSpeedColumn
from rich.text import Text
from structlog.typing import EventDict

from soakd.common.formatting import format_duration
from soakd.common.terminal import OUTCOME_STYLES, one_line, printable
from soakd.storage.records import Call, Event, Json, Task


class ConsoleDisplay:
    def __init__(self) -> None:
        self._console = Console(highlight=False, soft_wrap=True)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            DownloadColumn(),
            TransferSpeedColumn(),
        )
        self._progress = Progress(*columns, console=self._console, transient=True, auto_refresh=False)
        self._bars: dict[str, TaskID] = {}

    def _print(self, *parts: str | tuple[str, str]) -> None:
        with suppress(OSError):  # the terminal may be gone while the run goes on
            self._console.print(Text.assemble(*parts))

    def say(self, topic: str, message: str, **fields: Any) -> None:
        self._print(printable(message))

    def task(self, task: Task, first_call: Call | None, explanation: str) -> None:
        what = "/".join(filter(None, [task.schedule, task.arm]))
        if task.outcome in ("error", "skipped"):
            facts = [one_line(explanation, 300)]
        else:
            facts = [format_duration(task.duration_s or 0), *_timing(first_call)]
        self._print(
            (f"{_clock(task.ts)} #{task.id:<4} ", "dim"),
            f"{task.tier:<8} {printable(what):<15} ",
            (f"{' '.join(filter(None, [task.outcome, task.reason])):<12}", OUTCOME_STYLES[task.outcome]),
            (f" {', '.join(facts)}", "dim"),
        )

    def event(self, event: Event) -> None:
        self._print(
            (f"{_clock(event.ts)} ", "dim"), (f"{event.subject}: {one_line(event.message, 600)}", "cyan")
        )

    def log_entry(self, _: Any, __: str, entry: EventDict) -> NoReturn:
        self._print((printable(str(entry.get("message") or entry.get("exception") or entry["event"])), "red"))
        raise structlog.DropEvent

    def download(self, model: str, progress: Json) -> None:
        if progress["step"] in ("ready", "stopped"):
            if model in self._bars:
                self._progress.remove_task(self._bars.pop(model))
            self._progress.stop()
            return
        if model not in self._bars:
            self._progress.start()
            self._bars[model] = self._progress.add_task(model)
        description = f"{progress['step'].capitalize()} {model}"
        self._progress.update(
            self._bars[model],
            description=description,
            completed=progress["done"],
            total=progress["total"],
            refresh=True,
        )


def _clock(ts: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(ts))


def _timing(call: Call | None) -> list[str]:
    if not call:
        return []
    facts = [
        call.ttft_s is not None and f"first token {format_duration(call.ttft_s)}",
        call.decode_tps and f"{call.decode_tps:.0f} tokens/s",
        call.cold and "cold",
        call.contended and "contended",
    ]
    return [fact for fact in facts if isinstance(fact, str)]
