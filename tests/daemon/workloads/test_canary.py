import pytest

from soakd.daemon.workloads.canary import grade, packing_list, sentence
from tests.support.agents import FakeRound, build

THINGS = packing_list(1, 0)


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (sentence(THINGS), "pass"),
        (f"Here it is: {sentence(THINGS).upper()}", "pass"),
        (sentence(THINGS[:-1]), "fail"),
        (sentence(THINGS[::-1]), "fail"),
        (" ", "abstain"),
    ],
)
def test_grades(reply, outcome):
    assert grade(reply, THINGS).outcome == outcome


async def test_a_miss_starts_with_new_text_and_a_hit_repeats_it(tmp_path):
    tasks = await FakeRound(lambda request: request.messages[-1].content).play(build("canary", tmp_path), 9)
    miss, hit, next_miss = (tasks[n].agent.requests[0] for n in (0, 1, 16))
    assert [task.item.arm for task in tasks[:2]] == ["miss", "hit"]
    assert {task.grade.outcome for task in tasks} == {"pass"}
    assert hit.messages == miss.messages
    assert next_miss.messages[1:] == miss.messages[1:]
    assert next_miss.messages[0] != miss.messages[0]
