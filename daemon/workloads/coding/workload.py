import re
import textwrap
from functools import partial
from statistics import mean
from typing import Annotated

from pydantic import Field

from soakd.daemon.providers.chat import OUTPUT_CAP_ENDINGS, Message, Reply, Request
from soakd.daemon.sandbox import run as sandbox
from soakd.daemon.sandbox.limits import Limits
from soakd.daemon.workloads import grading
from soakd.daemon.workloads.base import (
    Agent,
    Grade,
    Item,
    Levelled,
    Load,
    Place,
    Round,
    Ungraded,
    Workload,
    seeded,
)
from soakd.daemon.workloads.coding import functions, language, shop
from soakd.daemon.workloads.coding.exercise import SOLUTION, Exercise
from soakd.daemon.workloads.coding.judging import Fault, first_fault
from soakd.daemon.workloads.sandboxed import TaskSandbox

_FAMILIES = (
    functions.ONE_LINE,
    functions.ONE_LOOP,
    functions.CONSTRAINED,
    [shop.exercise],
    [language.exercise],
)
_MAX_TOKENS = {1: 160, 2: 256, 3: 640, 4: 1536, 5: 4096}
_USUAL_TOKENS = {1: (130, 40), 2: (250, 120), 3: (500, 500), 4: (1000, 900), 5: (1800, 2500)}  # in, out
_SYSTEM = "You are a Python programmer. Reply with code in a code block, and no explanation."
_WHOLE_FILES = (
    "For each file that you change, give its path on a line, and then the whole file in a code block."
)
# Without it, a small model spends most of its reply on prose.
_EXAMPLE = (
    Message("user", "Write a Python function `negate(x)` that returns x with the opposite sign."),
    Message("assistant", "```python\ndef negate(x):\n    return -x\n```"),
)
_FENCE = re.compile(r"(?<!`)`{3,}+([^`\n]*+)\n")
_FILE_NAME = re.compile(r"\b(\w{1,40}\.py)\b")
_LABEL = re.compile(r"(?:# ?)?(?:[\w.]{1,40}/)?(\w{1,40}\.py):?")


def exercise(seed: int, level: int, number: int) -> Exercise:
    families = _FAMILIES[level - 1]
    return families[number % len(families)](seeded("coding", seed, level, number))


def as_reply(files: dict[str, str]) -> str:
    return "\n\n".join(f"{name}\n```python\n{source}```" for name, source in files.items())


def _opening(exercise: Exercise) -> list[Message]:
    parts = [as_reply(exercise.given), exercise.task, exercise.constraint.wording]
    task = Message("user", "\n\n".join(filter(None, [*parts, _WHOLE_FILES if exercise.given else ""])))
    return [Message("system", _SYSTEM), *(() if exercise.given else _EXAMPLE), task]


class CodingOptions(Levelled):
    #: After a failed try, the model sees how many tests failed, and two of them.
    tries: Annotated[int, Field(ge=1, le=10)] = 3
    #: The sandbox's limits.
    limits: Limits = Field(default_factory=Limits)


class Coding(Workload[CodingOptions]):
    Options = CodingOptions
    version = 1

    def __init__(self, options: CodingOptions, place: Place) -> None:
        super().__init__(options, place)
        self._sandbox = TaskSandbox(options.limits)

    def load(self) -> Load:
        prompt, output = (
            mean(_USUAL_TOKENS[level][part] for level in self.options.levels) for part in (0, 1)
        )
        return Load(tasks=1, prompt_tokens=prompt, output_tokens=output, cached_tokens=prompt / 2)

    async def check(self) -> str | None:
        return await sandbox.problem(self.options.limits)

    async def play(self, round: Round) -> None:
        seed, (level, number) = self.options.seed, self.options.pick(round.number)
        attempt = partial(self._attempt, exercise(seed, level, number), _MAX_TOKENS[level])
        await round.attempt(Item(f"coding-{seed}-{level}-{number}", attempt, level=level))

    async def _attempt(self, exercise: Exercise, max_tokens: int, agent: Agent) -> Grade:
        await self._sandbox.require(agent)
        messages, notes = _opening(exercise), agent.notes
        written: dict[str, str] = {}
        grade: Grade | None = None
        for tries in range(1, self.options.tries + 1):
            try:
                reply = await agent.ask(Request(list(messages), max_tokens))
            except Ungraded as ungraded:
                if grade and ungraded.grade.reason == "context_overflow":
                    break  # no room for another try, so the last one stands
                raise
            notes.tries = tries
            written |= (files := files_in(reply.text, exercise))
            fault = (
                await first_fault(exercise, written, self._sandbox, agent) if files else _no_code(exercise)
            )
            cases = len(exercise.cases)
            notes.detail.update(cases=cases, cases_passed=fault.cases_passed if fault else cases)
            if not fault:
                return grading.passed(f"All {cases} hidden tests pass, on try {tries}.")
            grade = _missed(reply, fault, has_code=bool(files))
            said = Message("assistant", reply.text.strip() or "(nothing)")  # some APIs refuse an empty turn
            messages += [said, Message("user", f"{fault.feedback}\nFix the code.")]
        assert grade
        return grade


def _no_code(exercise: Exercise) -> Fault:
    return Fault(
        "no_code", f"No code was found in the reply. {_WHOLE_FILES if exercise.given else ''}".strip()
    )


def _missed(reply: Reply, fault: Fault, *, has_code: bool) -> Grade:
    if not has_code and (grade := grading.missed(reply.text, "")).reason != "wrong":
        return grade
    if reply.finish_reason in OUTPUT_CAP_ENDINGS and fault.reason in ("no_code", "broken_code"):
        return Grade("fail", "output_cap", f"The reply was cut off at the output cap. {fault.feedback}")
    return Grade("fail", fault.reason, fault.feedback)


def files_in(text: str, exercise: Exercise) -> dict[str, str]:
    blocks = _blocks(text.replace("\r\n", "\n") + "\n")
    if not exercise.given:
        name = exercise.imports.rpartition(" ")[2]
        codes = [code for _, code in blocks] or [textwrap.dedent(text)]
        # The last definition is the model's final word; a block that only shows its use is no part of it.
        defining = [code for code in codes if re.search(rf"^(def {name}\b|{name} *=)", code, re.M)]
        candidates = defining or [code for code in codes if "def " in code]
        return {SOLUTION: candidates[-1]} if candidates else {}
    package = next(iter(exercise.given)).partition("/")[0]
    files = {}
    for heading, code in blocks:
        first, _, rest = code.partition("\n")
        if label := _LABEL.fullmatch(first.strip()):
            files[f"{package}/{label[1]}"] = rest
        elif named := _FILE_NAME.findall(heading) or _FILE_NAME.findall(
            first if first.startswith("#") else ""
        ):
            files[f"{package}/{named[-1]}"] = code
    return files


def _blocks(text: str) -> list[tuple[str, str]]:
    """Each fenced block, with the line before it. The last may lack its closing fence."""
    pieces = _FENCE.split(text)  # prose, opening fence's label, code, closing fence's label, prose, ...
    return [
        (f"{pieces[n - 2].strip().rpartition(chr(10))[2]} {pieces[n - 1]}", textwrap.dedent(pieces[n]))
        for n in range(2, len(pieces), 4)
    ]
