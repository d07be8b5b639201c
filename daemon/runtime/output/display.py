"""What the daemon shows as it works: lines for a person in a terminal, and JSON for anything else."""

import sys
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

import structlog
from structlog.typing import EventDict, ExcInfo

from soakd.daemon.support.secrets import diagnosis, scrub
from soakd.daemon.support.systemd import notify
from soakd.storage.event_kinds import EventKind
from soakd.storage.private_text.hiding import HIDDEN_NOTE
from soakd.storage.records import GRADED, Call, Event, Json, Passage, Record, Task

log = structlog.get_logger()


class Display(Protocol):
    def say(self, topic: str, message: str, **fields: Any) -> None: ...

    def task(self, task: Task, first_call: Call | None, explanation: str) -> None: ...

    def event(self, event: Event) -> None: ...

    def download(self, model: str, progress: Json) -> None: ...


class RecordLog:
    """Shows tasks and events once they are stored, and keeps systemd's status line current."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self._outcomes = Counter[str]()

    def show(self, records: Sequence[Record]) -> None:
        first_calls = {r.task_id: r for r in records if isinstance(r, Call) and r.number == 1}
        grades = {r.task_id: r.text for r in records if isinstance(r, Passage) and r.role == "grade"}
        for record in records:
            if isinstance(record, Task):
                self._display.task(
                    record, first_calls.get(record.id), _why(record, grades.get(record.id, ""))
                )
            elif isinstance(record, Event):
                is_typed = record.kind == EventKind.NOTE and not record.detail
                self._display.event(replace(record, message=HIDDEN_NOTE) if is_typed else record)
        if tasks := [record for record in records if isinstance(record, Task) and not record.study]:
            self._outcomes.update(task.outcome for task in tasks)
            counts = ", ".join(f"{count} {outcome}" for outcome, count in self._outcomes.most_common())
            notify(f"STATUS=Tasks since the start: {counts}. Last: {tasks[-1].schedule} on {tasks[-1].tier}.")


def _why(task: Task, grade: str) -> str:
    """Why it has no grade. A grade quotes the reply, and an exception may."""
    if task.reason == "internal_error":
        return diagnosis(grade)
    return "" if task.outcome in GRADED else grade


class JsonDisplay:
    def __init__(self) -> None:
        self._downloads: dict[str, tuple[str, float]] = {}

    def say(self, topic: str, message: str, **fields: Any) -> None:
        log.info(topic, message=message, **fields)

    def task(self, task: Task, first_call: Call | None, explanation: str) -> None:
        names = ("id", "schedule", "workload", "arm", "item", "tier", "outcome", "reason", "duration_s")
        timing = {"ttft_s": first_call.ttft_s, "decode_tps": first_call.decode_tps} if first_call else {}
        why = {"message": explanation} if explanation else {}
        log.info("task", **{name: getattr(task, name) for name in names}, **timing, **why)

    def event(self, event: Event) -> None:
        log.info(event.kind, subject=event.subject, message=event.message)

    def download(self, model: str, progress: Json) -> None:
        step, logged_at = self._downloads.get(model, ("", 0))
        if step != progress["step"] or time.monotonic() - logged_at > 10:
            self._downloads[model] = progress["step"], time.monotonic()
            log.info("model", model=model, **progress)


class _Lines:
    """A log that cannot be written (a full disk, a closed pipe) must not end the run."""

    def _write(self, line: str) -> None:
        with suppress(OSError):
            print(line, flush=True)

    info = warning = error = exception = _write


def _scrubbed(_: Any, __: str, entry: EventDict) -> EventDict:
    return {key: scrub(value) for key, value in entry.items()}


def _traceback(exc_info: ExcInfo) -> str:
    """An exception's text may hold what was being worked on, such as a prompt."""
    kind, error, frames = exc_info
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else filter(None, [error.__cause__])
    causes = [_traceback((type(each), each, each.__traceback__)) for each in inner]
    where = "".join(traceback.format_tb(frames))
    return "\n".join(
        [*causes, f"Traceback (most recent call last):\n{where}{kind.__name__}: {diagnosis(str(error))}"]
    )


def open_display() -> Display:
    steps: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.ExceptionRenderer(_traceback),
        _scrubbed,
    ]
    display: Display
    if sys.stdout.isatty():
        from soakd.daemon.runtime.output.console import (
            ConsoleDisplay,  # Rich costs memory that a service need not spend
        )

        display = console = ConsoleDisplay()
        steps.append(console.log_entry)
    else:
        display = JsonDisplay()
        steps += [structlog.processors.TimeStamper("iso"), structlog.processors.JSONRenderer()]
    structlog.configure(steps, logger_factory=lambda *_: _Lines())
    return display
