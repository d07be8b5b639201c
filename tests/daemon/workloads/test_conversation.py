import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.daemon.providers.chat import Message, Request
from soakd.daemon.workloads.base import TOKENS_PER_ESTIMATE, Ungraded
from soakd.daemon.workloads.conversation.history import Turn
from soakd.daemon.workloads.conversation.script import OPENING, Script
from tests.support.agents import FakeRound, build
from tests.support.readers import conversation_partner, whole


@given(st.integers(), st.integers(0, 10**5), st.integers(0, 300), st.integers(1, 5), st.integers(0, 5))
def test_every_question_can_be_answered_from_the_turns_before_it(seed, first, length, level, lap):
    script, now = Script(seed), first + length
    told = [Turn(note=script.note(n), tool_result=script.tool_result(n)).told for n in range(first, now + 1)]
    question = script.question(now, first, level, lap)
    request = Request([Message("user", "\n".join([*told, f"Question: {question.text}"]))], 10)
    assert question.grade(conversation_partner(request)).outcome == "pass"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Noted: {city}.", None),
        ("**Noted:** it is {city}", None),
        ("{city}.", "broke_format"),
        ("Noted: the Capital is {city}.", "forbidden_word"),
        ("Noted: Lyon.", "wrong"),
        ("", "empty"),
    ],
)
def test_rules(reply, reason):
    question = Script(1).question(5, 0, level=2, lap=1)
    city = conversation_partner(Request([Message("user", f"Question: {question.text}")], 10))[7:-1]
    assert question.grade(reply.format(city=city)).reason == reason


async def test_acknowledging_the_new_fact_is_no_second_answer(tmp_path):
    def chatty(request):
        news = re.findall(r"locker (\d{4})", request.messages[-1].content)
        return f"{conversation_partner(request)} I have noted locker {news[0]}."

    tasks = await FakeRound(chatty).play(build("conversation", tmp_path, levels=1), rounds=8)
    assert {task.grade.outcome for task in tasks} == {"pass"}


async def test_it_goes_on_after_a_restart_and_each_tier_has_its_own(tmp_path):
    await FakeRound(lambda _: "Noted: first life.").play(build("conversation", tmp_path), rounds=3)
    (same,) = await FakeRound(conversation_partner).play(build("conversation", tmp_path))
    (other,) = await FakeRound(conversation_partner, "big").play(build("conversation", tmp_path))
    assert [whole(task.agent.requests[0]).count("first life") for task in (same, other)] == [3, 0]
    assert [task.agent.notes.records[0].turn for task in (same, other)] == [4, 1]


@pytest.mark.parametrize("compaction", ["drop_oldest", "clear_tool_results", "summary", "none"])
async def test_the_context_stays_within_its_limit_and_the_rules_stay_in_it(tmp_path, compaction):
    round = FakeRound(conversation_partner)
    workload = build("conversation", tmp_path, compaction=compaction, max_context=1500, levels=[1, 2, 3])
    tasks = await round.play(workload, rounds=120)
    requests = [task.agent.requests[0] for task in tasks]
    assert max(TOKENS_PER_ESTIMATE * request.estimated_tokens() for request in requests) <= 1500
    assert all(OPENING in whole(request) for request in requests)
    last = round.records[-1]
    assert (last.conversation > 1, last.compactions > 0) == (compaction == "none", compaction != "none")
    assert {task.grade.reason for task in tasks} == {None} | (
        {"compacted_away"} if last.compactions else set()
    )
    assert [row.context_tokens for row in round.records] == [r.estimated_tokens() for r in requests]


async def test_each_way_of_compacting_keeps_what_it_should(tmp_path):
    kept = {}
    for compaction in ("drop_oldest", "clear_tool_results", "summary"):
        round = FakeRound(conversation_partner, compaction)
        workload = build("conversation", tmp_path, compaction=compaction)
        while not round.records or not round.records[-1].compactions:
            (task,) = await round.play(workload)
        assert round.records[-1].turns_since_compaction == 0
        script, messages = Script(1), task.agent.requests[0].messages
        text = "\n".join(message.content for message in messages if message.role == "user")
        kept[compaction] = [str(script._code(what, 1)) in text for what in ("locker", "parcel")]
    assert kept == {
        "drop_oldest": [False, False],
        "clear_tool_results": [True, False],
        "summary": [True, True],
    }


async def test_a_failed_call_is_no_turn_and_a_truncated_one_shortens_the_history(tmp_path):
    workload = build("conversation", tmp_path)
    await FakeRound(conversation_partner).play(workload, rounds=6)
    sizes = []
    for reason in ("timeout", "truncated", "timeout"):

        def failing(_, reason=reason):
            raise Ungraded("error", reason, "")

        (task,) = await FakeRound(failing).play(workload)
        assert (task.item.name, task.grade.outcome) == ("turn-1-6", "error")
        sizes.append(len(task.agent.requests[0].messages))
    assert sizes == [sizes[0], sizes[0], sizes[0] - 6]
