import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.daemon.workloads.grading import grade_json
from soakd.daemon.workloads.triage import ticket
from tests.support.agents import FakeRound, build
from tests.support.readers import triager


@given(st.integers(), st.integers(1, 5), st.integers(0, 10_000))
def test_every_ticket_can_be_solved_from_its_text(seed, level, number):
    made = ticket(seed, level, number)
    assert grade_json(triager(made.request(constrained=True)), made.expected).outcome == "pass"


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (lambda right: f"```json\n{json.dumps(right)}\n```", "pass"),
        (lambda right: json.dumps(right | {"name": right["name"].upper(), "extra": 1}), "pass"),
        (lambda right: json.dumps(right | {"order": right["order"] + 1}), "fail"),
        (lambda right: json.dumps(right | {"urgent": int(right["urgent"])}), "fail"),
        (lambda right: json.dumps(right)[:-1], "fail"),
        (lambda right: "", "abstain"),
    ],
)
async def test_grades(tmp_path, change, outcome):
    round = FakeRound(lambda request: change(json.loads(triager(request))))
    (task,) = await round.play(build("triage", tmp_path, levels=3))
    assert task.grade.outcome == outcome


async def test_levels_take_turns_and_the_pool_repeats(tmp_path):
    tasks = await FakeRound(triager).play(build("triage", tmp_path, levels=[1, 4], pool=2), rounds=6)
    assert [task.item.level for task in tasks] == [1, 4] * 3
    assert [task.item.name for task in tasks[4:]] == [task.item.name for task in tasks[:2]]
    assert tasks[0].agent.requests == tasks[4].agent.requests != tasks[2].agent.requests


async def test_one_wrong_branch_fails_the_task(tmp_path):
    replies = iter([triager, lambda _: "{}", triager])
    round = FakeRound(lambda request: next(replies)(request))
    (task,) = await round.play(build("triage", tmp_path, branches=3))
    assert (task.grade.outcome, task.agent.notes.detail) == ("fail", {"branches_passed": 2})


async def test_a_ticket_that_cannot_fit_is_not_sent(tmp_path):
    round = FakeRound(triager, agent_options={"context": 512})
    (task,) = await round.play(build("triage", tmp_path, levels=5))
    assert (task.grade.outcome, task.grade.reason, task.agent.requests) == ("skipped", "context_overflow", [])
