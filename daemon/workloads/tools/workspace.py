"""The files that the tools work on. They exist only in memory."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field

MAX_FILE_CHARACTERS = 20_000
_MAX_FILES = 100


class ToolError(Exception):
    """What the model is told in place of a result."""


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    text: str


@dataclass(frozen=True)
class Lines:
    """A result that knows where it came from."""

    lines: Sequence[Line]
    scattered: bool = False  # so each line needs its place beside it
    notable: Sequence[Line] | None = None  # what a filter keeps

    def text(self) -> str:
        return "\n".join(map(self.show, self.lines))

    def show(self, line: Line) -> str:
        return f"{line.file}:{line.number}: {line.text}" if self.scattered else line.text


@dataclass(frozen=True)
class Failures:
    """Each strikes once, says so, and is cured by trying again."""

    busy_call: int | None = None  # counted from 1
    short_write: bool = False


@dataclass
class Workspace:
    files: dict[str, str]
    failures: Failures = field(default_factory=Failures)
    calls: int = 0
    failures_met: int = 0
    saved: set[str] = field(default_factory=set)  # files written whole
    _written: bool = False

    def admit_call(self) -> None:
        self.calls += 1
        if self.calls == self.failures.busy_call:
            self.failures_met += 1
            raise ToolError("the service is busy. Make the same call again.")

    def existing(self, file: str) -> str:
        if (name := _plain(file)) not in self.files:
            raise ToolError(f"there is no such file. The files are: {', '.join(self.files)}")
        return name

    def text(self, file: str) -> str:
        return self.files[self.existing(file)]

    def lines(self, file: str) -> list[Line]:
        name = self.existing(file)
        return [Line(name, number, text) for number, text in enumerate(self.files[name].splitlines(), 1)]

    def write(self, file: str, text: str) -> str:
        name = _plain(file)
        if len(text) > MAX_FILE_CHARACTERS or len(name) > 100 or len({*self.files, name}) > _MAX_FILES:
            raise ToolError("the workspace has no room for that.")
        first, self._written = not self._written, True
        if first and self.failures.short_write:
            self.failures_met += 1
            self.files[name] = text[: len(text) // 2]
            raise ToolError(f"only part of the text reached {name}. Write it again.")
        self.files[name] = text
        self.saved.add(name)
        return f"Wrote {name}."

    def delete(self, file: str) -> str:
        del self.files[name := self.existing(file)]
        return f"Deleted {name}."


def _plain(file: str) -> str:
    return posixpath.normpath(file.strip()).lstrip("/")
