"""The columns `flaw`, `repeats`, `resent` and `truncated`."""

import json
import uuid

import h11
import pytest

from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.providers.errors import classify
from soakd.daemon.providers.servers.ollama import OllamaModel
from soakd.daemon.runtime.gateways.residents import Residents
from tests.support.gateway_rig import Rig, assistant, result, tools, user

READ = {"name": "read", "parameters": {"type": "object", "required": ["path"]}}
CHAT = {"messages": [user("Look it up.")], "tools": [{"type": "function", "function": READ}]}


def chat_frames(*deltas, ending="stop"):
    frames = [{"choices": [{"delta": delta}]} for delta in deltas]
    return frames + [{"choices": [{"finish_reason": ending}]}] * bool(ending)


def piece(arguments, call_id=None):
    function = {"name": call_id and "read", "arguments": arguments}
    return {"tool_calls": [{"index": 0, "id": call_id, "function": function}]}


def replies(arguments):
    """One call of `read`, as each API sends it."""
    text, use = json.dumps(arguments), {"type": "tool_use", "id": "c", "name": "read"}
    item = {"type": "function_call", "call_id": "c", "name": "read"}
    response = {"object": "response", "status": "completed", "output": [item | {"arguments": text}]}
    message = {"tool_calls": [{"function": {"name": "read", "arguments": arguments}}]}
    return [
        ("/api/chat", [{"message": message, "done": True}]),
        ("/v1/chat/completions", chat_frames(piece(text[:3], "c"), piece(text[3:]))),
        ("/v1/chat/completions", chat_frames(piece('{"path": 1}', "b"), piece(text, "c"))),
        ("/v1/chat/completions", [{"choices": [{"message": piece(text, "c"), "finish_reason": "stop"}]}]),
        ("/v1/messages", [{"type": "message", "content": [use | {"input": arguments}]}]),
        (
            "/v1/messages",
            [
                {"index": 0, "content_block": {"type": "server_tool_use", "id": "s", "name": "web_search"}},
                {"index": 0, "delta": {"type": "input_json_delta", "partial_json": "{}"}},
                {"index": 1, "content_block": use | {"input": {}}},
                {"index": 1, "delta": {"type": "input_json_delta", "partial_json": text}},
                {"type": "message_stop"},
            ],
        ),
        ("/v1/responses", [response]),
        (
            "/v1/responses",
            [
                {"type": "response.output_item.added", "item": item},
                {"type": "response.function_call_arguments.delta", "delta": text},
                {"type": "response.completed", "response": response},
            ],
        ),
    ]


def row_of(rig, request, frames, path="/v1/chat/completions", how="finished"):
    call = rig.send(request, path)
    call.response_began(h11.Response(status_code=200, headers=[]))
    for frame in frames:
        call.response_data(b"data: %s\n\n" % json.dumps(frame).encode(), rig.now)
    call.ended(how, rig.now)
    assert not (call.reply.text or call.reply.tool_calls or call.asked.tools_json)
    return call.row


@pytest.mark.parametrize(("arguments", "flaw"), [({"path": "a"}, None), ({"file": "a"}, "bad_arguments")])
async def test_arguments_are_checked_in_every_api_streamed_or_not(monkeypatch, arguments, flaw):
    rows = [row_of(Rig(monkeypatch), CHAT, frames, path) for path, frames in replies(arguments)]
    assert [(row.flaw, row.tool_calls) for row in rows] == [(flaw, n) for n in (1, 1, 2, 1, 1, 1, 1, 1)]


@pytest.mark.parametrize(
    ("text", "flaw"), [("Hello.", None), ("", "empty"), ("read(path=1)", "tool_as_text")]
)
async def test_the_text_of_a_whole_response_is_read(monkeypatch, text, flaw):
    response = {"object": "response", "output": [{"type": "message", "content": [{"text": text}]}]}
    assert row_of(Rig(monkeypatch), CHAT, [response], "/v1/responses").flaw == flaw


@pytest.mark.parametrize("word", ["Again and again. " * 400, "ha"], ids=["long", "one token"])
async def test_a_reply_that_repeats_until_its_client_gives_up_did_not_finish(monkeypatch, word):
    row = row_of(
        Rig(monkeypatch), CHAT, chat_frames(*[{"content": word}] * 200, ending=None), how="cancelled"
    )
    assert (row.flaw, row.error) == ("repeat_limit", "cancelled")


async def test_arguments_past_the_limit_are_left_unchecked(monkeypatch):
    frames = chat_frames(piece('{"text": "', "c"), *[piece("a b " * 50_000)] * 3, piece('"}'))
    row = row_of(Rig(monkeypatch), CHAT, frames)
    assert (row.flaw, row.tool_calls) == (None, 1)


@pytest.mark.parametrize(
    ("said", "text", "tool", "flaw"),
    [
        ("Tell Ada.", "", "message", None),
        ("Note that.", "Noted.", "memory", None),
        ("Anything due? If not, reply HEARTBEAT_OK.", "", None, None),
        ("Note that.", "", "memory", "empty"),
        ("Look it up.", "Let me look.", "read", "empty"),
        ("Look it up.", "", None, "empty"),
    ],
)
async def test_a_model_that_has_had_its_say_may_be_silent(monkeypatch, said, text, tool, flaw):
    called = assistant(text) | {"tool_calls": [{"function": {"name": tool, "arguments": "{}"}}]}
    messages = [user(said), *([called, result("Done.")] if tool else [])]
    assert row_of(Rig(monkeypatch), CHAT | {"messages": messages}, chat_frames()).flaw == flaw


def play(rig, messages, steps):
    """Each step is a call's arguments and its result."""
    rows = [rig.call(messages, tool="read", tools=tools("read"))]
    for arguments, said in steps:
        call_id = str(uuid.uuid4())
        messages += [assistant(f"Try {len(messages)}.", arguments), result(said) | {"tool_call_id": call_id}]
        messages[-2]["tool_calls"][0]["id"] = call_id
        rows.append(rig.call(messages, tool="read", tools=tools("read")))
    return [row.repeats for row in rows]


A, B = ('{"a": 1, "b": 2}', "Nothing."), ('{"a": 2}', "Nothing.")


@pytest.mark.parametrize(
    ("steps", "repeats"),
    [
        ([A, A, A, B, A], [1, 2, 3, 1, 1]),
        ([A, B] * 3, [1, 1, 1, 2, 2, 3]),
        ([A, ('{"b":2,"a":1}', "Nothing.")], [1, 2]),
        ([(A[0], f"{n}% done") for n in range(3)], [1, 1, 1]),
        ([(A[0], f"Job {uuid.UUID(int=n)} failed.") for n in range(3)], [1, 2, 3]),
        ([A, *((A[0], f"Nothing.\n\n[Tool loop warning: count={n}]") for n in (2, 3))], [1, 2, 3]),
    ],
)
async def test_the_same_call_with_the_same_result_is_counted(monkeypatch, steps, repeats):
    assert play(Rig(monkeypatch), [user("Go.")], steps) == [None, *repeats]


async def test_a_new_turn_counts_afresh_and_a_retry_is_resent_but_no_repeat(monkeypatch):
    rig, messages = Rig(monkeypatch), [user("Go.")]
    assert play(rig, messages, [A, A]) == [None, 1, 2]
    messages += [assistant("Nothing is due."), user("Go again.")]
    assert play(rig, messages, [A]) == [None, 1]
    messages += [assistant("", A[0]), result(A[1])]
    tries = []
    for status in (503, 503, 200):
        tries.append(rig.call(messages, status=status, tools=tools("read")))
        rig.call([user(f"At {rig.now}")], system="Another", headers={"user-agent": "other"})
    assert [(row.repeats, row.resent) for row in tries] == [(2, 0), (2, 1), (2, 2)]
    assert sum(row.resent for row in rig.rows) == 3


@pytest.mark.parametrize(("ending", "kind"), [("cancelled", "turn"), ("empty", "turn"), ("tool", "tool")])
async def test_a_message_after_a_turn_that_was_given_up_starts_another(monkeypatch, ending, kind):
    """The agent drops a reply that was stopped or empty, so the message follows a tool's result."""
    rig, messages = Rig(monkeypatch), [user("Go."), assistant("", A[0]), result(A[1])]
    row_of(rig, CHAT | {"messages": messages[:1]}, chat_frames(piece("{}", "c")))
    frames = {"cancelled": [], "empty": chat_frames(), "tool": chat_frames(piece("{}", "d"))}[ending]
    last = row_of(rig, CHAT | {"messages": messages}, frames, how="finished" if frames else ending)
    messages += [assistant("", B[0]), result(B[1])] * (ending == "tool")
    row = row_of(rig, CHAT | {"messages": [*messages, user("Try the other file.")]}, chat_frames())
    assert (row.kind, row.turn == last.turn, row.conversation) == (kind, kind == "tool", last.conversation)


@pytest.mark.parametrize(
    ("sent", "read", "window", "error", "cut"),
    [
        (3300, 4096, 4096, None, True),
        (3300, 2050, 4096, None, True),  # newer releases keep half
        (4200, 4050, 4096, None, True),  # an old message was dropped
        (3900, 3300, 4096, None, True),
        (9000, None, 4096, "cancelled", True),
        (9000, None, 4096, "server_error", None),
        (3000, None, 4096, None, None),
        (1900, 2050, 4096, None, False),
        (3900, 4090, 4096, None, False),
        (9000, 11_000, 4096, None, False),  # another client has changed the window since
        (3300, 4096, 65_536, None, False),
    ],
)
def test_ollamas_window_shows_a_cut(sent, read, window, error, cut):
    row = SeenCall(ts=0, gateway="home", model="tiny", sent_tokens=sent, prompt_tokens=read, error=error)
    row.truncated, residents = False if read else None, Residents("http://127.0.0.1:1")
    row.status = 200
    listed = OllamaModel(name="tiny", context_length=window, size=100, size_vram=60)
    residents._ever_listed = listing = {"tiny:latest": listed}
    residents.fill_in(row, None, listing)
    assert (row.truncated, row.context_tokens, row.gpu_ratio) == (cut, window, 0.6)


@pytest.mark.parametrize(("counted", "cut"), [(4096, True), (2050, True), (3000, False)])
async def test_tools_count_toward_a_cut_only_at_a_usual_window(monkeypatch, counted, cut):
    """A server may drop the tools, and that is no cut."""
    offered = tools(*(f"tool{n}" for n in range(60)))
    assert Rig(monkeypatch).call([user("Go.")], tools=offered, counted=counted).truncated == cut


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        (
            "The decoder prompt (length 9000) is longer than the maximum model length of 4096",
            "context_overflow",
        ),
        ("Input length (9000 tokens) exceeds the maximum allowed length (4090 tokens)", "context_overflow"),
        ("The input token count (9000) exceeds the maximum number of tokens allowed", "context_overflow"),
        ("This model's maximum prompt length is 4096", "context_overflow"),
        ("input length and `max_tokens` exceed context limit", "context_overflow"),
        ("Input is too long for requested model.", "context_overflow"),
        ("max_tokens must be at least 1", "bad_request"),
    ],
)
def test_each_servers_refusal_for_the_window_is_an_overflow(said, reason):
    assert classify(400, {"error": {"message": said}}, {}).reason == reason
