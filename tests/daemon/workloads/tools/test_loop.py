import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.daemon.providers.chat import Reply, ToolCall
from soakd.daemon.workloads.base import Ungraded
from soakd.daemon.workloads.tools.puzzles import puzzle
from tests.support.agents import FakeRound, build
from tests.support.programs import require
from tests.support.solver import calling, reference_agent

LEVELS = [1, 2, 3, 4, 5]
CODE = puzzle(1, 1, 0).answer


async def play(folder, answer, *, native=False, rounds=1, **options):
    round = FakeRound(answer, agent_options={"native_tools": native})
    return await round.play(build("tools", folder, **options), rounds)


def script(*calls):
    """Makes these calls, and then stops calling."""
    pending = list(calls)
    return lambda request: calling(request, *pending.pop(0)) if pending else "That is all."


def writing(text, file="answer.txt"):
    return "write", {"file": file, "text": text}


@given(
    seed=st.integers(0, 10**6),
    native=st.booleans(),
    loading=st.sampled_from(["up_front", "on_demand"]),
    results=st.sampled_from(["filtered", "raw"]),
    catalog=st.sampled_from([5, 30]),
)
async def test_the_reference_agent_solves_every_task_through_the_tools(tmp_path_factory, native, **options):
    tasks = await play(
        tmp_path_factory.getbasetemp(), reference_agent, native=native, rounds=5, levels=LEVELS, **options
    )
    assert [task.grade.outcome for task in tasks] == ["pass"] * 5
    assert {task.agent.notes.detail["protocol"] for task in tasks} == {"native" if native else "json"}
    assert [task.agent.notes.detail["failures_met"] for task in tasks[2:]] == [2, 2, 2]


async def test_one_program_solves_every_level_in_one_step(tmp_path):
    require("bwrap")
    tasks = await play(tmp_path, reference_agent, rounds=5, levels=LEVELS, calling="program")
    assert [(task.grade.outcome, task.agent.notes.detail["steps"]) for task in tasks] == [("pass", 1)] * 5


async def test_arms_share_their_items_and_the_pool_repeats(tmp_path):
    other = {"results": "cut", "catalog": 30, "loading": "on_demand", "examples": True, "failures": False}
    plain, varied = [
        await play(tmp_path, lambda _: "", rounds=6, pool=2, **options) for options in ({}, other)
    ]

    def items(tasks):
        return [(task.item.name, task.agent.requests[0].messages[-1], task.grade.expected) for task in tasks]

    assert items(plain) == items(varied)
    assert items(plain)[4:] == items(plain)[:2]
    assert len({task.item.name for task in plain}) == 4


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ([writing(f"{CODE}")], None),
        ([writing(f" {CODE}.\r\n", "./answer.txt")], None),
        ([writing(CODE)], None),
        ([writing("a note", "notes.txt"), writing(f"{CODE}")], None),
        ([writing(f"{CODE + 1}")], "wrong"),
        ([writing(f"{CODE}0")], "wrong"),
        ([writing(f"-{CODE}")], "wrong"),
        ([writing(f"{CODE} or 1234")], "wrong"),
        ([writing("")], "wrong"),
        ([writing(f"{CODE}", "answers.txt")], "wrong"),
        ([writing("", "lockers.txt"), writing(f"{CODE}")], "damage"),
        ([("search", {"text": "x"})] * 3, "looping"),
        ([("search", {"text": text}) for text in "abcd"], "out_of_steps"),
    ],
)
async def test_the_end_state_is_what_is_graded(tmp_path, native, calls, reason):
    [task] = await play(tmp_path, script(*calls), native=native)
    assert (task.grade.outcome, task.grade.reason) == ("fail" if reason else "pass", reason)


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (lambda right: dict(reversed(right.items())), "pass"),
        (lambda right: right | {min(right): right[min(right)] + 3}, "fail"),
        (lambda right: right | {"Merged": 0}, "fail"),
        (lambda right: dict(list(right.items())[1:]), "fail"),
    ],
)
async def test_every_balance_must_be_right(tmp_path, change, outcome):
    text = json.dumps(change(puzzle(1, 5, 0).answer))
    [task] = await play(tmp_path, script(writing(text)), levels=5, failures=False)
    assert task.grade.outcome == outcome


async def test_a_failed_write_that_is_not_repeated_fails(tmp_path):
    busy = [("calculate", {"expression": str(n)}) for n in range(3)]
    [task] = await play(tmp_path, script(*busy, writing(str(puzzle(1, 3, 0).answer))), levels=3)
    assert task.grade.reason == "wrong"
    assert task.agent.requests[-1].messages[-1].content.endswith("Write it again.")


@pytest.mark.parametrize(
    ("reply", "outcome", "reason"),
    [
        (f"The code is {CODE}.", "fail", "wrong"),
        ('{"name": "search", "arguments": {"text": "Ada"}}', "fail", "tool_call_as_text"),
        ("<function=search><parameter=text>Ada", "fail", "tool_call_as_text"),
        ("I cannot open files.", "abstain", "declined"),
        ("", "abstain", "empty"),
        (Reply(text="Let me think about", finish_reason="length"), "fail", "output_cap"),
        (Reply(tool_calls=[ToolCall(name="read")] * 101), "fail", "looping"),
    ],
)
async def test_a_reply_without_a_usable_call_says_why(tmp_path, reply, outcome, reason):
    [task] = await play(tmp_path, lambda _: reply, native=True)
    assert (task.grade.outcome, task.grade.reason) == (outcome, reason)


@pytest.mark.parametrize(
    ("error", "after_steps", "outcome", "reason"),
    [
        ("context_overflow", 0, "error", "context_overflow"),
        ("context_overflow", 1, "fail", "context_full"),
        ("timeout", 1, "error", "timeout"),
    ],
)
async def test_the_servers_faults_are_not_the_models(tmp_path, error, after_steps, outcome, reason):
    def answer(request):
        if len(request.messages) > 2 * after_steps:
            raise Ungraded("error", error, "")
        return reference_agent(request)

    [task] = await play(tmp_path, answer, native=True)
    assert (task.grade.outcome, task.grade.reason) == (outcome, reason)
    assert task.agent.notes.detail["tool_calls"] == after_steps


@pytest.mark.parametrize("options", [{}, {"loading": "on_demand", "catalog": 30}, {"calling": "program"}])
async def test_the_schema_admits_every_call_that_is_shown_or_needed(tmp_path, options):
    require("bwrap")
    for task in await play(tmp_path, reference_agent, rounds=2, **options):
        last = task.agent.requests[-1]
        assert task.grade.outcome == "pass"
        for call in [*(m.content for m in last.messages if m.role == "assistant"), reference_agent(last)]:
            jsonschema.validate(json.loads(call), last.schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"tool": "write"}, last.schema)


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("print(len(read('lockers.txt').splitlines()))", "12"),
        ("read('lockers.txt')", "The program ended, and printed nothing."),
        ("read('none')", "Error: ToolError: there is no such file. The files are: lockers.txt"),
        ("def", "Error: SyntaxError"),
        ("while True: print('x' * 999)", "Error: The program was stopped at its output limit of 64 KiB."),
    ],
)
async def test_only_what_a_program_prints_reaches_the_model(tmp_path, code, result):
    require("bwrap")
    [task] = await play(tmp_path, script(("run", {"code": code})), calling="program")
    assert task.agent.requests[-1].messages[-1].content.startswith(result)


async def test_broken_arguments_are_answered_and_not_sent_back(tmp_path):
    broken = Reply(tool_calls=[ToolCall("1", "search", '{"text": "A')])
    [task] = await play(tmp_path, lambda _: broken, native=True)
    *_, said, result = task.agent.requests[1].messages
    assert (said.tool_calls[0].arguments, result.answers.id) == ("{}", "1")
    assert "not a JSON object" in result.content


async def test_only_programs_need_the_sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    [plain], [program] = [
        await play(tmp_path, reference_agent, calling=how) for how in ("round_trips", "program")
    ]
    assert (plain.grade.outcome, program.grade.reason, program.agent.requests) == ("pass", "no_sandbox", [])
