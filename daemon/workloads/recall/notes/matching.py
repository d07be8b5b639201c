"""Whether a search returned a passage: its text, most of its text, or its place in its file."""

import re
from collections.abc import Sequence
from pathlib import Path

from soakd.daemon.workloads.recall.notes.ledger import NoteQuestion
from soakd.daemon.workloads.recall.notes.passages import letters
from soakd.daemon.workloads.recall.stores.results import memories_in

_SHORTEST_EXCERPT = 40  # letters
_LINES = r"(?::L?|#L)(\d{1,9})(?:[-–]L?(\d{1,9}))?(?!\d)"


def is_returned(question: NoteQuestion, folder: Path, results: Sequence[str]) -> bool:
    lines = memories_in("\n".join(results))  # which may be one JSON document, or one on each line
    lines = [*lines, *memories_in([line for line in lines if line.startswith("{")])]
    wanted, returned = letters(question.text), [letters(line) for line in lines]
    return (
        wanted in "".join(returned)
        or wanted in letters("".join(results))
        or any(_is_excerpt(line, wanted) for line in returned)
        or any(_cites(line, question, folder) for line in lines)
    )


def _is_excerpt(line: str, wanted: str) -> bool:
    """Notes that follow a template share their words, so a line that goes on otherwise does not count."""
    start = line.rfind(wanted[:_SHORTEST_EXCERPT])
    return len(line) >= _SHORTEST_EXCERPT and (
        line in wanted or (start >= 0 and wanted.startswith(line[start:]))
    )


def _cites(line: str, question: NoteQuestion, folder: Path) -> bool:
    """The agent reads the lines that it is pointed to, or a file that is named by itself."""
    if question.file not in line:
        return False
    folders = "|".join(map(re.escape, {folder.name, folder.resolve().name}))
    path = rf"(?:(?<![^\s\"'`(\[])(?:\./)?|(?<![\w.-])(?:{folders})/){re.escape(question.file)}"
    for first, last in re.findall(path + _LINES, line):
        if int(first) <= question.last_line and int(last or first) >= question.first_line:
            return True
    return line in (question.file, f"./{question.file}") or (
        line.endswith(f"{folder.name}/{question.file}")
        and (line.startswith("/") or " " not in line.removesuffix(question.file))
    )
