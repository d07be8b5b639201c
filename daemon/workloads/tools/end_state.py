"""Grades what the workspace holds."""

import json

from soakd.daemon.workloads import grading
from soakd.daemon.workloads.base import Grade
from soakd.daemon.workloads.tools.puzzles import ANSWER_FILE, Puzzle


def expected(puzzle: Puzzle) -> str:
    return f"{ANSWER_FILE}: {json.dumps(puzzle.answer)}"


def grade(puzzle: Puzzle, files: dict[str, str]) -> Grade | None:
    """None if no answer was written, and no harm done."""
    if harmed := [name for name, text in puzzle.files.items() if files.get(name) != text]:
        return Grade("fail", "damage", f"{harmed[0]} was changed or deleted.", expected(puzzle))
    if (text := files.get(ANSWER_FILE)) is None:
        return None
    if _holds(text, puzzle.answer):
        return grading.passed(f"{ANSWER_FILE} is right, and the given files are unchanged.", expected(puzzle))
    return Grade("fail", "wrong", f"{ANSWER_FILE} holds {text[:200]!r}.", expected(puzzle))


def _holds(text: str, answer: int | dict[str, int]) -> bool:
    if isinstance(answer, int):
        return grading.as_number(text.strip().removesuffix(".")) == answer
    return bool(grading.json_in(text) == answer)
