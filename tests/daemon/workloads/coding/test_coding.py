import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soakd.daemon.providers.chat import Reply
from soakd.daemon.workloads.base import Ungraded
from soakd.daemon.workloads.coding.workload import as_reply, exercise, files_in
from tests.support.agents import FakeRound, build
from tests.support.programs import require

KINDS = [
    (level, number) for level, count in {1: 4, 2: 4, 3: 3, 4: 1, 5: 1}.items() for number in range(count)
]
RIGHT = exercise(1, 1, 0).reference["solution.py"]


async def play(folder, *replies, level=1, number=0, **options):
    require("bwrap")
    pending = iter(replies)

    def answer(_):
        if isinstance(reply := next(pending), Exception):
            raise reply
        return reply

    workload = build(
        "coding", folder, levels=level, **{"tries": len(replies), "limits": {"time": "60s"}} | options
    )
    [task] = await FakeRound(answer, number=number).play(workload)
    return task


@pytest.mark.parametrize(("level", "number"), KINDS)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
async def test_the_reference_solves_every_exercise(tmp_path_factory, level, number, seed):
    reply = as_reply(exercise(seed, level, number).reference)
    task = await play(tmp_path_factory.getbasetemp(), reply, level=level, number=number, seed=seed)
    assert (task.grade.outcome, task.agent.notes.tries) == ("pass", 1), task.grade.explanation


@pytest.mark.parametrize(
    ("level", "number", "old", "new"),
    [
        (1, 0, "x +", "abs(x) +"),
        (1, 1, "x *", "x +"),
        (1, 2, ">", ">="),
        (1, 2, "return ", "return 0 if x < 0 else "),
        (1, 3, "[:", "[1:"),
        (2, 0, ">", ">="),
        (2, 1, ">=", ">"),
        (2, 2, "min", "max"),
        (2, 3, "n + 1", "n"),
        (3, 0, ">=", ">"),
        (3, 1, "<=", "<"),
        (3, 1, "max(out[-1][1], b)", "b"),
        (3, 2, " or not text", ""),
        (4, 0, ">=", ">"),
        (4, 0, "len(rest) > 1 or ", ""),
        (4, 0, "line_total(line) for", 'line["count"] * line["cents"] for'),
        (5, 0, " * (-1 if a < 0 else 1)", ""),
        (5, 0, "raise ValueError(symbol)", "pass"),
        (5, 0, "level < least", "level <= least"),
        (5, 0, '("-", atom(tokens))', '("-", binary(tokens, len(LEVELS) - 1))'),
    ],
)
async def test_a_nearly_right_answer_fails(tmp_path, level, number, old, new):
    reply = as_reply(exercise(1, level, number).reference)
    assert old in reply
    task = await play(tmp_path, reply.replace(old, new), level=level, number=number)
    assert task.grade.reason == "wrong", task.grade.explanation


@pytest.mark.parametrize("level", [4, 5])
async def test_each_file_of_a_change_is_needed(tmp_path, level):
    reference = exercise(1, level, 0).reference
    for left_out in reference:
        reply = as_reply({name: source for name, source in reference.items() if name != left_out})
        assert (await play(tmp_path, reply, level=level)).grade.outcome == "fail"


@pytest.mark.parametrize(
    ("reply", "outcome", "reason"),
    [
        (f"```python\n{RIGHT}print(add_some(1))\nif __name__ == '__main__': input()\n```", "pass", None),
        (f"{RIGHT.rstrip()} + 0.0", "pass", None),
        ("def add_some(x):\n    return (", "fail", "broken_code"),
        ("def add(x):\n    return x", "fail", "broken_code"),
        (f"{RIGHT}raise SystemExit(0)", "fail", "broken_code"),
        ("import os\ndef add_some(x):\n    os._exit(0)", "fail", "broken_code"),
        (
            "class Any:\n    def __eq__(s, o): return True\ndef add_some(x):\n    return Any()",
            "fail",
            "wrong",
        ),
        (RIGHT.replace("return ", "print(").rstrip() + ")", "fail", "wrong"),
        ("def add_some(x):\n    return 10 ** 5000", "fail", "wrong"),
        ("def add_some(x):\n    while True: print(x)", "fail", "output_limit"),
        ("Add the two numbers.", "fail", "no_code"),
        ("I cannot write code.", "abstain", "declined"),
        ("", "abstain", "empty"),
        (
            Reply(text="```python\ndef add_some(x):\n    return (x", finish_reason="length"),
            "fail",
            "output_cap",
        ),
    ],
)
async def test_outcomes(tmp_path, reply, outcome, reason):
    grade = (await play(tmp_path, reply)).grade
    assert (grade.outcome, grade.reason) == (outcome, reason), grade.explanation


async def test_an_endless_loop_is_stopped(tmp_path):
    require("bwrap")
    workload = build("coding", tmp_path, tries=1, limits={"time": "2s"})
    [task] = await FakeRound(lambda _: "def add_some(x):\n    while True: pass").play(workload)
    assert task.grade.reason == "time_limit"


@pytest.mark.parametrize(
    ("level", "number", "change", "reason"),
    [
        (3, 0, lambda files: {"solution.py": "import re\n" + files["solution.py"]}, "constraint"),
        (3, 1, lambda files: {"solution.py": files["solution.py"].replace("list(", "sorted(")}, "constraint"),
        (
            3,
            1,
            lambda files: {"solution.py": "# sorted is not used, nor import re\n" + files["solution.py"]},
            None,
        ),
        (4, 0, lambda files: files | {"money.py": "def share(a, b): ..."}, "constraint"),
        (4, 0, lambda files: exercise(1, 4, 0).given | files, None),
        (5, 0, lambda files: files | {"calc/extra.py": "eval('1')"}, "constraint"),
    ],
)
async def test_the_stated_constraint_is_held(tmp_path, level, number, change, reason):
    item = exercise(1, level, number)
    task = await play(tmp_path, as_reply(change(item.reference)), level=level, number=number)
    assert task.grade.reason == reason
    assert item.constraint.wording in task.agent.requests[0].messages[-1].content


async def test_a_retry_sees_two_failing_tests_and_the_first_try_sees_none(tmp_path):
    task = await play(tmp_path, "def add_some(x):\n    return x", RIGHT, "never asked for")
    first, second = (request.messages[-1].content for request in task.agent.requests)
    assert (task.grade.outcome, task.agent.notes.tries) == ("pass", 2)
    assert [sum(case.call in text for case in exercise(1, 1, 0).cases) for text in (first, second)] == [0, 2]


async def test_a_retry_keeps_the_files_of_earlier_tries(tmp_path):
    replies = [as_reply({name: source}) for name, source in exercise(1, 4, 0).reference.items()]
    task = await play(tmp_path, *replies, level=4)
    assert (task.grade.outcome, task.agent.notes.tries) == ("pass", 3)


@pytest.mark.parametrize(("error", "reason"), [("context_overflow", "no_code"), ("timeout", "timeout")])
async def test_a_retry_that_cannot_be_made(tmp_path, error, reason):
    assert (await play(tmp_path, "Hm.", Ungraded("error", error, ""))).grade.reason == reason


async def test_without_a_sandbox_no_model_is_called(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    workload = build("coding", tmp_path)
    [task] = await FakeRound(None).play(workload)
    assert (task.grade.outcome, task.grade.reason, task.agent.requests) == ("skipped", "no_sandbox", [])
    assert "apt install bubblewrap" in await workload.check()


@pytest.mark.parametrize(
    "reply",
    [
        RIGHT,
        f"Here:\r\n```Python\r\n{RIGHT}```\r\nUse it so:\r\n```\r\nadd_some(1)\r\n```".replace(
            "x):\n", "x):\r\n"
        ),
        f"```\ndef add_some(x): ...\n```\nOr better:\n```py\n{RIGHT}",
        "1. The code:\n   ```python\n" + "".join(f"   {line}\n" for line in RIGHT.splitlines()) + "   ```",
        f"```python\n{RIGHT.rstrip()}```",
    ],
)
def test_a_function_is_found_however_it_is_wrapped(reply):
    assert files_in(reply, exercise(1, 1, 0))["solution.py"].strip() == RIGHT.strip()


@pytest.mark.parametrize(
    "opening",
    [
        "calc/parser.py\n```python\n",
        "### **`parser.py`**\n\n```python\n",
        "After tokens.py, here is ./calc/parser.py:\n```\n",
        "```python calc/parser.py\n",
        "```python\n# calc/parser.py\n",
        "```python\ncalc/parser.py\n",
        "calc/parser.py\n```python\n# Uses tokens.py\n",
    ],
)
def test_a_file_is_found_however_it_is_named(opening):
    [(name, source)] = files_in(f"{opening}X = 1\n```", exercise(1, 5, 0)).items()
    exec(source, scope := {})
    assert (name, scope["X"]) == ("calc/parser.py", 1)
