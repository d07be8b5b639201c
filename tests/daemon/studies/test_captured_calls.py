"""From a request in each API to a line of a capture, and from that line to a request and a grade."""

import base64
import json
import os
import random
from collections import Counter

import pytest

from soakd.common.errors import SoakdError
from soakd.daemon.config.plan import Plan
from soakd.daemon.providers.chat import Message, Reply, Request, Tool, ToolCall
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.responses import Responses
from soakd.daemon.providers.table import APIS
from soakd.daemon.studies.arms import own_schedules
from soakd.daemon.studies.capturing.private_file import PrivateFile
from soakd.daemon.studies.capturing.records import NotReplayable, record_of
from soakd.daemon.studies.capturing.spread import KeptCall, Spread
from soakd.daemon.studies.comparing.call_order import in_threads
from soakd.daemon.studies.comparing.replay import likeness
from soakd.daemon.workloads.task_files.captured import CapturedCall, read_capture
from soakd.daemon.workloads.task_files.loading import read_task_file
from soakd.storage.connection import reading
from soakd.storage.records import Traffic
from soakd.storage.tier_advice import KindUse, recent_use
from soakd.storage.writer import Writer
from tests.support.captures import PARAMETERS, records, write

FIRST, SECOND = ToolCall("a", "read", '{"path": "é"}'), ToolCall("b", "read", '{"path": "2"}')
ASKED = Request(
    [
        Message("system", "Be brief."),
        Message("user", "Read both."),
        Message("assistant", "Reading.", [FIRST, SECOND]),
        Message("tool", "Two", answers=SECOND),
        Message("tool", "One", answers=FIRST),
        Message("user", "Go on."),
    ],
    77,
    [Tool("read", "Reads.", PARAMETERS)],
)
DIALECTS = {name: APIS[name].dialect for name in ("ollama", "openai", "anthropic")} | {
    "responses": Responses()
}


def recorded(request):
    call = dict.fromkeys("gateway client model conversation flaw prompt_tokens output_tokens".split())
    call |= {
        "ts": 1.5,
        "kind": "tool",
        "may_be_silent": False,
        "text": "<think>Hm.</think>Done.",
        "tool_calls": [],
    }
    return record_of({"call": call, "request": base64.b64encode(json.dumps(request).encode())})


@pytest.mark.parametrize("api", DIALECTS)
def test_a_request_in_any_api_is_sent_again_as_it_was(api):
    call = CapturedCall(**recorded(DIALECTS[api].body(Target("", "m"), ASKED)))
    again = call.request()
    assert (again.messages, again.tools, again.max_tokens) == (ASKED.messages, ASKED.tools, 77)
    assert call.reply.content == "Done."


@pytest.mark.parametrize("api", ["ollama", "openai", "responses"])
def test_its_schema_and_temperature_are_kept(api):
    body = DIALECTS[api].body(Target("", "m", temperature=0.4), Request(ASKED.messages, 9, schema=PARAMETERS))
    again = CapturedCall(**recorded(body)).request()
    assert (again.schema, again.captured.temperature) == (PARAMETERS, 0.4)


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "not_text"),
        ({"prompt": "Look.", "images": ["abc"]}, "not_text"),
        ({"input": "And then?", "previous_response_id": "r1"}, "stored"),
        ({"input": "Search.", "tools": [{"type": "web_search"}]}, "providers_tool"),
        ({"messages": [7]}, "unread"),
    ],
)
def test_what_cannot_be_sent_again_is_left_out(request_, reason):
    with pytest.raises(NotReplayable, match=reason):
        recorded(request_)


def test_a_full_capture_keeps_a_spread_of_kinds_and_conversations():
    spread, (title, _, step) = Spread(30, 10**6, random.Random(1)), records("a")
    for n in range(400):  # one endless conversation, and then twenty short ones
        record = title if n % 40 == 39 else step
        said = {"messages": [{"role": "user", "content": str(n)}], "id": str(n)}
        spread.offer(record | said | {"conversation": 1 + max(0, n - 299) // 5})
    assert Counter(call.kind for call in spread.kept) == {"side": 10, "tool": 20}
    assert len({call.conversation for call in spread.kept if call.kind == "tool"}) == 20
    assert spread.left_out == {"full": 370}


def test_a_capture_keeps_to_its_size():
    spread = Spread(100, 9000)
    for record in records(*"abcdef", "long " * 2000):
        spread.offer(record)
    assert 6000 < spread.size_bytes <= 9000 and spread.left_out["too_large"] == 3


def test_the_file_stays_private_and_whole_and_replaces_no_other(tmp_path, monkeypatch):
    a, b, c = (KeptCall("turn", 1, line, 0) for line in (b"a\n", b"b\n", b"ccc\n"))
    (file := PrivateFile(path := tmp_path / "calls")).keep_up([a, b])
    file.keep_up([b], is_last=True)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"b\n", 0o600)

    def disk_fills(descriptor, data, write=os.write):
        write(descriptor, data[:1])
        raise OSError

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", disk_fills)
        with pytest.raises(OSError):
            file.keep_up([b, c])
    path.rename(moved := tmp_path / "moved")
    path.write_text("another")
    file.keep_up([c], is_last=True)
    file.close()
    assert (moved.read_bytes(), path.read_text(), len([*tmp_path.glob(".soakd*")])) == (b"b\n", "another", 0)


def test_a_file_as_people_save_it_and_its_damage(tmp_path):
    first, second, third = (json.dumps(each).encode() for each in records("secret"))
    lines = [b"\xef\xbb\xbf" + first, b"", second[:99], b"\xff", b"x" * 700_000, first, third]
    (path := tmp_path / "calls.jsonl").write_bytes(b"\r\n".join(lines))
    file = read_capture(path)
    assert [call.line for call in file.calls] == [1, 7]
    assert [*file.left_out.sentences()] == [
        "Left out line 3, line 4: it is damaged, and no whole JSON object.",
        "Left out line 5: it is longer than the limit of 640 KiB.",
        "Left out line 6: an earlier line has the same `id`.",
    ]
    assert read_capture(write(path, [{"prompt": 'The word "captured"', "expect": "reply"}])) is None


@pytest.mark.parametrize("text", [json.dumps(records("a")[0]), json.dumps(records("a"), indent=1)])
def test_no_other_reader_takes_a_captured_call(tmp_path, text):
    with pytest.raises(SoakdError, match="this is a captured call"):
        read_task_file(write(tmp_path / "calls.jsonl", [text]))


def test_calls_that_start_alike_are_neighbours(tmp_path):
    lines = records("b", "a")
    random.Random(1).shuffle(lines)
    threads = in_threads(read_capture(write(tmp_path / "calls.jsonl", lines)).calls)
    assert [[each.call.id[5:] for each in thread] for thread in threads] == [
        ["1-side"],
        ["0-side"],
        ["1-turn", "1-tool"],
        ["0-turn", "0-tool"],
    ]
    turn, step = threads[2]
    assert turn.fresh_tokens(step) == 0 < step.fresh_tokens(turn) < step.fresh_tokens(None) / 10


@pytest.mark.parametrize(
    ("cap", "words", "reason"), [(None, 20, "output_cap"), (None, 40, "token_limit"), (20, 20, "token_limit")]
)
def test_soakds_own_cap_is_no_flaw_unless_the_model_rambles(cap, words, reason):
    call = CapturedCall(**records("a")[2] | {"options": {"max_tokens": cap}})
    text = " ".join(f"w{n}" for n in range(words))
    assert call.grade(Reply(text, finish_reason="length", output_tokens=words)).reason == reason


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([SECOND, ToolCall("x", "read", '{ "path":"\\u00e9" }')], "same"),
        ([FIRST, FIRST], "other_arguments"),
        ([FIRST, ToolCall("x", "write", "{}")], "other_tool"),
        ([], "other_action"),
    ],
)
def test_likeness(calls, expected):
    assert likeness(ASKED.messages[2], Message("assistant", "Other words.", calls)) == expected


def test_a_schedule_needs_leave_for_a_remote_tier_and_passes_it_to_no_study(daemon):
    tiers = {"far": {"api": "openai", "url": "https://models.example/v1", "model": "m"}}
    file = str(write(daemon.folder / "calls.jsonl", records("a")))
    schedule = {"workload": "prompts", "file": file, "tiers": ["far"], "every": "1h"}
    with pytest.raises(SoakdError, match="add send_to_remote = true"):
        Plan.load(daemon.configure(tiers=tiers, schedules={"mine": schedule}).config)
    daemon.configure(tiers=tiers, schedules={"mine": schedule | {"send_to_remote": True}})
    assert "send_to_remote" not in own_schedules(Plan.load(daemon.config).config)["mine"]


def test_recent_use_is_of_the_gateways_chats_in_its_last_week(tmp_path):
    def row(day, kind, **more):
        usual = {"gateway": "home", "route": "chat", "model": "m", "total_s": 5, "cost_usd": 0.5}
        return Traffic(ts=day * 86400, kind=kind, **usual | more)

    waits = {"displaced": [3, "title"], "queue": [4, "soakd"]}
    with Writer(database := tmp_path / "soakd.db") as writer:
        writer.write([row(1, "turn"), row(10, "side"), row(11, "side", route="embeddings")])
        writer.write([row(12, "turn", waited_s=9, waits=waits), row(13, "turn", model="other")])
        writer.write([row(30, "turn", gateway="away")])
    with reading(database) as connection:
        use, none = (recent_use(connection, [name], "big", "m:latest") for name in ("home", "new"))
    assert use.kinds["turn"] == KindUse(calls=2, old_calls=1, old_s=2, old_usd=0.5) and none is None
    assert (use.days, use.kinds["side"].calls, use.waited_s, use.displaced_s, use.queued_s) == (3, 1, 9, 3, 0)
