"""The tasks and the well-known formats that soakd cannot grade as their files mean them to be."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from soakd.common.errors import SoakdError
from soakd.common.terminal import one_line
from soakd.daemon.workloads.task_files.columns import Columns, plain_name

_MOST_NAMED = 5
_OWN_CHECKS = {"expect", "expected_call", "regex", "contains", "not_contains", "checks", "assert"}
_BY_CODE = 'is graded by running its tests, which a task file cannot do. Use workload = "command" and `check`'
_BY_A_MODEL = (
    "is graded by a model, so soakd cannot grade it. Write the tasks that have one short answer with "
    "`prompt` and `expect`"
)
# Each is known by keys that its records all have.
_FORMATS = {
    "question function": "BFCL, whose answers are in another file. Write each task with the first list in "
    "`question` as `messages`, `function` as `tools`, and the call from its possible_answer file as "
    "`expected_call`, with one value for each argument",
    "instruction_id_list": "IFEval, which is graded by its own code, so soakd cannot grade it. Keep the "
    "prompts whose rules you can write as `regex`, `contains` or `not_contains`, and add those keys",
    "qa conversation": "LoCoMo, which asks many questions of one long conversation. For a `recall` schedule, "
    "write each turn's text on a line of `facts`, and each entry of `qa` as a task in `questions`",
    "haystack_sessions": "LongMemEval, whose questions need their sessions. For a `recall` schedule, write "
    "each turn on a line of `facts`, and keep only `question` and `answer` in `questions`",
    "entry_point test": f"HumanEval, which {_BY_CODE}",
    "test_list": f"MBPP, which {_BY_CODE}",
    "problem_statement patch": f"SWE-bench, which {_BY_CODE}",
    "question_id turns": f"MT-Bench, which {_BY_A_MODEL}",
    "instruction output generator": f"AlpacaEval, which {_BY_A_MODEL}",
}


class LeftOut(Exception):
    """The message names what soakd cannot do, and then says what to do instead."""


class Omissions(dict[str, dict[str, None]]):
    """For each cause, the places in the file that it kept out."""

    def add(self, cause: str, place: str) -> None:
        self.setdefault(cause, {})[place] = None

    @contextmanager
    def noting(self, place: str) -> Iterator[None]:
        try:
            yield
        except LeftOut as cause:
            self.add(str(cause), place)

    def sentences(self) -> Iterator[str]:
        for cause, places in self.items():
            named = ", ".join(one_line(place, 80) for place in list(places)[:_MOST_NAMED])
            more = f" and {len(places) - _MOST_NAMED:,} more" if len(places) > _MOST_NAMED else ""
            yield f"Left out {named}{more}: {one_line(cause, 400)}."


def refuse_other_formats(keys: Iterable[str], columns: Columns) -> None:
    """Unless its owner has said how to grade it, or that a telling key is only a label."""
    names = set(map(plain_name, keys)) - set(map(plain_name, columns.labels))
    if columns.expect or names & _OWN_CHECKS:
        return
    for marks, description in _FORMATS.items():
        if names.issuperset(marks.split()):
            raise SoakdError(f"this looks like {description}.")
