"""Calls into turns and conversations. Each call is told as its conversation, its turn and its kind."""

import base64
import json
import random

import h11
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.daemon.gateway.request_body import RequestBody
from tests.support.gateway_rig import SYSTEM, Rig, assistant, result, tools, user

TOOLS = tools("read", "write", "task")


@pytest.fixture
async def rig(monkeypatch):
    return Rig(monkeypatch)


def told(rig):
    """Such as "A1 A1t A2 As": the second is a tool's call, and the last a side call."""
    rows = sorted(rig.rows, key=lambda row: row.ts)
    conversations = list(dict.fromkeys(row.conversation for row in rows if row.conversation))
    marks = []
    for row in rows:
        turns = list(dict.fromkeys(x.turn for x in rows if x.conversation == row.conversation and x.turn))
        letter = "ABCDEF"[conversations.index(row.conversation)] if row.conversation else "-"
        number = turns.index(row.turn) + 1 if row.turn else ""
        marks.append(f"{letter}{number}{ {'turn': '', 'tool': 't', 'side': 's'}[row.kind] }")
    return " ".join(marks)


def turn(rig, history, text, *, ending=(), **request):
    """A question, one tool call, and the answer."""
    rig.now += 20
    history.append(user(text))
    rig.call([*history, *ending], tool="read", **{"tools": TOOLS} | request)
    history += [assistant(calls=text), result(f"about {text}")]
    rig.call([*history, *ending], **{"tools": TOOLS} | request)
    history.append(assistant(f"Done with {text}"))


@pytest.mark.parametrize("ending", [[], [user("Context: nothing is running.")]])
async def test_conversations_that_take_turns_stay_apart(rig, ending):
    one, other = [], []
    for history, text in ((one, "cats"), (other, "dogs"), (one, "mice"), (other, "bones"), ([], "cats")):
        turn(rig, history, text, ending=ending)
    assert told(rig) == "A1 A1t B1 B1t A2 A2t B2 B2t C1 C1t"


async def test_a_changing_system_prompt_or_a_trimmed_history_is_the_same_conversation(rig):
    history = []
    for minute in range(4):
        turn(rig, history, f"topic {minute}", system=f"It is 10:0{minute}.\n{SYSTEM}")
        history = history[-6:]
    assert told(rig) == "A1 A1t A2 A2t A3 A3t A4 A4t"


async def test_a_retry_and_a_nudge_belong_to_their_turn(rig):
    history = [user("cats")]
    rig.call(history, tools=TOOLS, status=500)
    rig.now += 3
    rig.call(history, tools=TOOLS)
    rig.call([*history, assistant("Hm"), user("[System: Continue now.]")], tools=TOOLS)
    assert told(rig) == "A1 A1 A1t"
    assert rig.rows[1].waits["abandoned"] == [3, "retry"]


async def test_an_agents_own_id_holds_its_title_and_its_compactions(rig):
    session = {"headers": {"x-session-id": "one"}}
    rig.call([user("Name this"), user("cats")], system="You are a title generator.", **session)
    turn(rig, [], "cats", **session)
    turn(rig, [user("Here is what we did."), assistant("Cats.")], "mice", **session)
    turn(rig, [], "cats", headers={"x-session-id": "other"})
    assert told(rig) == "As A1 A1t A2 A2t B1 B1t"


async def test_a_summary_in_mid_turn_is_a_side_call_and_the_turn_goes_on_after_it(rig):
    turn(rig, history := [], "cats " * 500)
    rig.call([*history, user("mice")], tools=TOOLS, tool="read")
    summary = rig.call([user(f"Summarize this conversation: {history}")], system=None)
    row = rig.call([user("Earlier, we spoke of cats. " * 20), user("mice")], tools=TOOLS)
    assert told(rig) == "A1 A1t A2 As A2t"
    assert row.waits["queue"] == [pytest.approx(summary.total_s), "summary"] and "compacted" in row.waits


async def test_a_person_who_asks_for_a_title_or_a_summary_has_a_turn(rig):
    rig.call(history := [user("cats")])
    rig.call([*history, assistant("Cats."), user("Summarize our conversation, and give the chat a title.")])
    assert told(rig) == "A1 A2"


async def test_sub_agents_are_part_of_the_turn_and_their_overlap_counts_once(rig):
    began, history = rig.now, [user("cats")]
    rig.call(history, tools=TOOLS, tool="task")
    rig.now += 2
    helpers = [rig.begin([user(job)], system="You are a helper.", tools=tools("read")) for job in "ab"]
    for call in helpers:
        rig.answer(call)
    rig.now += 1
    rig.call([*history, assistant(calls="ab"), result("done")], tools=TOOLS)
    assert told(rig) == "A1 A1t A1t A1t"
    assert sum(row.waited_s for row in rig.rows) == pytest.approx(rig.now - began, abs=0.01)
    assert sum(row.waits.get("tools", [0])[0] for row in rig.rows) == 3


async def test_a_sub_agent_that_nobody_waits_for_makes_side_calls(rig):
    rig.call(history := [user("cats")], tools=TOOLS, tool="delegate_task")
    rig.call([*history, assistant(calls="a"), result("dispatched")], tools=TOOLS)
    helper = {"system": "You are a helper.", "tools": tools("read")}
    rig.call([user("a")], tool="read", **helper)
    rig.now += 600
    rig.call([user("a"), assistant(calls="b"), result("c")], **helper)
    assert told(rig) == "A1 A1t As As"


async def test_a_compaction_after_a_refused_prompt_is_held_against_the_last_that_was_read(rig):
    turn(rig, history := [], "cats " * 500)
    rig.call([*history, user("mice")], tools=TOOLS, status=400)
    rig.call([user(f"Summarize this conversation: {history}")], system=None)
    row = rig.call([user("Earlier, we spoke of cats. " * 20), user("mice")], tools=TOOLS)
    assert told(rig) == "A1 A1t A2 As A2" and {"compacted", "queue"} <= row.waits.keys()


async def test_agents_with_one_user_agent_are_told_apart(rig):
    sdk = {"headers": {"user-agent": "OpenAI/Python 2.24.0"}}
    for system, own in [
        ("You are Hermes Agent.", TOOLS),
        (SYSTEM, tools("mail", "calendar")),
        (SYSTEM, tools("ls", "run_a_shell")),
        (SYSTEM, tools("mail", "calendar", "a_new_tool")),
    ]:
        turn(rig, [], "cats", system=system, tools=own, **sdk)
    assert [row.client for row in rig.rows[::2]] == [
        "hermes",
        "OpenAI/Python",
        "OpenAI/Python #2",
        "OpenAI/Python",
    ]


def in_other_apis(path, step):
    if path == "/v1/messages":
        mark = {"cache_control": {"type": "ephemeral"}}
        said = [
            {"role": "user", "content": [{"type": "text", "text": "cats"} | mark] if step == 1 else "cats"},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "read", "input": {"a": 1}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "purr"}]},
            assistant("Cats purr."),
            user("mice"),
        ]
        return {"system": [{"type": "text", "text": SYSTEM}], "messages": said[:step], "tools": TOOLS}
    if path == "/v1/responses":
        said = [
            user("cats"),
            {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "purr"},
            assistant("Cats purr."),
            user("mice"),
        ]
        return {"instructions": SYSTEM, "input": said[:step], "tools": TOOLS}
    said = [user("cats"), assistant(calls={"a": 1}), result("purr"), assistant("Cats purr."), user("mice")]
    return {"messages": [{"role": "system", "content": SYSTEM}, *said[:step]], "tools": TOOLS}


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/responses", "/api/chat"])
async def test_every_api_gives_the_same_turns_and_sizes(rig, path):
    for step in (1, 3, 5):
        rig.send(in_other_apis(path, step), path).ended("finished", rig.now)
        rig.now += 1
    assert told(rig) == "A1 A1t A2"
    assert {(row.system_chars, row.changed) for row in rig.rows} == {(len(SYSTEM), None)}
    assert rig.rows[0].history_chars == 4 and rig.rows[0].tools_chars > 1000
    assert rig.rows[0].sent_tokens >= len(SYSTEM.split()) + 3 * 80


async def test_a_response_that_names_the_last_continues_it(rig):
    first = rig.send({"input": "cats"}, "/v1/responses")
    first.response_began(h11.Response(status_code=200, headers=[]))
    first.response_data(b'{"object": "response", "id": "r1", "status": "completed"}', rig.now)
    first.ended("finished", rig.now)
    output = [{"type": "function_call_output", "output": "purr"}]
    rig.send({"input": output, "previous_response_id": "r1"}, "/v1/responses").ended("finished", rig.now)
    assert told(rig) == "A1 A1t"


async def test_a_request_with_large_images_is_read_and_one_that_is_no_json_says_so(rig):
    image = base64.b64encode(random.Random(0).randbytes(9_000_000)).decode()
    history = [{"role": "user", "content": "Look", "images": [image, image[8:]]}]
    first = rig.call(history)
    second = rig.call([*history, assistant("A cat."), user("Thanks")])
    assert told(rig) == "A1 A2" and first.history_chars < 100 and second.changed is None
    for body, why in (
        (b"<xml>", "not_json"),
        (json.dumps({"model": "m", "a": image * 3}).encode(), "too_large"),
    ):
        rig.send(body).ended("finished", rig.now)
        assert (rig.rows[-1].unread, rig.rows[-1].kind, rig.rows[-1].waits) == (why, None, None)


@given(
    st.lists(st.sampled_from(["a" * 5000, "b" * 4000, "é\n", " ", '"', "c"]), max_size=8),
    st.integers(1, 6000),
)
def test_a_body_reads_the_same_however_it_comes(parts, size):
    data, streamed, whole = json.dumps(parts and "".join(parts)).encode(), RequestBody(0), RequestBody(10**6)
    whole.add(data)
    for start in range(0, len(data), size):
        streamed.add(data[start : start + size])
    assert (text := streamed.text()) == whole.text() and streamed.files == whole.files
    assert type(json.loads(text)) is type(json.loads(data)) and b"a" * 4096 not in text


@pytest.mark.parametrize("is_stamped", [False, True])
async def test_a_job_that_repeats_word_for_word_has_a_turn_for_each_run(rig, is_stamped):
    history = [user("Check the mail."), assistant(calls="{}"), result("No mail.")]
    for _ in range(3):
        rig.now += 120
        rig.call([history[0], *[user(f"It is {rig.now}.")] * is_stamped], tools=TOOLS, tool="read")
        rig.call([*history, *[user(f"It is {rig.now}.")] * is_stamped], tools=TOOLS)
    assert told(rig) == "A1 A1t B1 B1t C1 C1t"


async def test_a_job_that_loops_until_it_is_cut_off_has_a_turn_for_each_run(rig):
    for calls in (4, 3):
        for done in range(calls):
            history = [user("Check the mail."), *[assistant(calls="{}"), result("No mail.")] * done]
            rig.call(history, tools=TOOLS, tool="read")
    assert told(rig) == "A1 A1t A1t A1t B1 B1t B1t"
