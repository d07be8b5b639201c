"""The user's own questions, and the facts that they are about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.daemon.providers.chat import Request
from soakd.daemon.support.fields import read_text
from soakd.daemon.workloads import grading
from soakd.daemon.workloads.base import Grade
from soakd.daemon.workloads.recall.questions import OWN, Question
from soakd.daemon.workloads.task_files import documents
from soakd.daemon.workloads.task_files.check import Check
from soakd.daemon.workloads.task_files.columns import plain_name
from soakd.daemon.workloads.task_files.loading import MAX_FILE_BYTES, MAX_TASKS, TaskFile
from soakd.daemon.workloads.task_files.prompt import Prompt
from soakd.daemon.workloads.task_files.tables import Table

_FACT_COLUMNS = ("fact", "facts", "memory", "text")
_ANSWER_TOKENS = 128


@dataclass(frozen=True, kw_only=True)
class OwnQuestion(Question):
    task: Prompt

    @property
    def has_a_fact(self) -> bool:
        return True

    def position_in(self, memories: Sequence[str]) -> float | None:
        checks = self.task.every_check
        wanted = [check for check in checks if check.grade != "not_contains"]
        places = [next((n for n, memory in enumerate(memories) if _holds(c, memory)), None) for c in wanted]
        forbidden = (text for check in checks if check not in wanted for text in check.answers)
        if None in places or any(grading.contains(memory, text) for text in forbidden for memory in memories):
            return None
        return (places[-1] or 0) / max(1, len(memories) - 1)

    def request(self, memories: Sequence[str]) -> Request:
        return replace(super().request(memories), max_tokens=_ANSWER_TOKENS)

    def grade(self, reply: str) -> Grade:
        return self.task.judge(reply)


def _holds(check: Check, memory: str) -> bool:
    if check.grade in ("answer", "number") and not check.as_json:
        return any(grading.mentions(memory, answer) for answer in check.answers)
    return check.judge(memory).outcome == "pass"


def own_questions(file: TaskFile) -> list[OwnQuestion]:
    for task in file.tasks:
        if task.choices or task.tools or all(check.grade == "not_contains" for check in task.every_check):
            raise SoakdError(
                f"{file.path}: the question {task.text[:60]!r} needs an answer that a memory would hold, "
                "and no options or tools."
            )
    return [
        OwnQuestion(task.name, OWN, task.level or 1, task.text, None, (), task=task) for task in file.tasks
    ]


def read_facts(path: Path) -> list[str]:
    facts = list(dict.fromkeys(fact for text in _facts_in(path) if (fact := " ".join(text.split()))))
    if not facts:
        raise SoakdError(f"{path} has no facts. Put one on each line, or in a column called `fact`.")
    if len(facts) > MAX_TASKS:
        raise SoakdError(f"{path} has more than the limit of {MAX_TASKS:,} facts.")
    return facts


def _fact_column(names: Sequence[str]) -> str | None:
    return next((name for wanted in _FACT_COLUMNS for name in names if plain_name(name) == wanted), None)


def _facts_in(path: Path) -> Iterator[str]:
    text = read_text(path, MAX_FILE_BYTES)
    match path.suffix.lower():
        case ".csv" | ".tsv" if text.strip():
            records = Table(text, path, lambda names: bool(_fact_column(names)), "`fact`").records()
        case ".jsonl":
            records = documents.json_lines(text, path)
        case ".json":
            listed = documents.parse_json(text, path)
            listed = (
                [{"fact": x} if isinstance(x, str) else x for x in listed]
                if isinstance(listed, list)
                else listed
            )
            records = documents.listed_records(listed, path)
        case _:
            records = (("", {"fact": line.removeprefix("- ")}) for line in text.splitlines())
    for _, record in records:
        if (column := _fact_column(list(record))) and record[column] is not None:
            yield str(record[column])
