"""What a gateway reads from a call."""

import gzip
import json
import sys

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.daemon.gateway.counts import RecentPrompts, chunks_of
from soakd.daemon.gateway.reply_reader import ReplyReader
from soakd.daemon.gateway.request_reader import read_request
from soakd.daemon.gateway.routes import ROUTES
from tests.support import owner
from tests.support.gateway_rig import Rig, assistant, user
from tests.support.scripted import Answer, Raw

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESS = {b"GZIP": gzip.compress, b"br": brotli.compress, b"zstd": zstd.compress, None: bytes}
RESPONSE = {
    "object": "response",
    "status": "completed",
    "output": [{"type": "function_call"}],
    "usage": {"input_tokens": 30, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 20}},
}
WHOLE_REPLIES = {
    b"/api/generate": {"response": "é", "done": True, "prompt_eval_count": 30, "eval_count": 7},
    b"/chat/completions": {
        "choices": [{"message": {"content": "é"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 30, "completion_tokens": 7},
    },
    b"/completions": {
        "choices": [{"text": "é", "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 30, "completion_tokens": 7},
    },
    b"/infill": {"content": "é", "stop": True, "timings": {"cache_n": 9, "prompt_n": 21, "predicted_n": 7}},
    b"/responses": RESPONSE,
    b"/v1/messages": {
        "type": "message",
        "content": [{"type": "text", "text": "é"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 7},
    },
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                "model messages content choices usage type delta response message options".split()
            ),
            inner,
        )
    ),
    max_leaves=12,
)


@pytest.mark.parametrize("api", owner.PATHS)
def test_a_streamed_call_gets_its_figures_and_leaves_no_text(gateway_to, scripted, api):
    answer = Answer("my secret reply of several words", tool_calls=[("open_safe", '{"code": "secret"}')])
    server = scripted("llama-server", reply=answer, first_token_s=0.05, decode_tps=100)
    gateway, headers = (
        gateway_to(server.url),
        {"user-agent": "butler/1.2 (x)", "authorization": "Bearer secret"},
    )
    for text in ("one", "two"):
        assert "secret" in owner.chat(gateway.url, api, text, headers).text
    first, row = gateway.row(), gateway.row()
    assert (row.client, row.model, row.status, row.error, row.tool_calls) == ("butler", "tiny", 200, None, 1)
    # Ollama holds a reply back while it may be a tool call, and gives its own timings.
    assert row.server_prefill_s is not None if api == "ollama" else 0.05 <= row.ttft_s < row.total_s
    assert (row.output_tokens, row.truncated, first.repeated_tokens) == (7, False, None)
    assert row.repeated_tokens == pytest.approx(row.prompt_tokens, rel=0.06)
    assert b"secret" not in gateway.said and (row.kind, row.system_chars) == ("turn", len(owner.SYSTEM))


def test_usage_that_a_reply_omits_is_unknown(gateway_to, scripted):
    frame = {"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]}
    gateway = gateway_to(scripted(reply=Raw([f"data: {json.dumps(frame)}\n\ndata: [DONE]\n\n"])).url)
    owner.chat(gateway.url, "openai")
    row = gateway.row()
    assert (row.error, row.finish_reason) == (None, "stop")
    assert (row.prompt_tokens, row.output_tokens, row.cached_tokens, row.truncated) == (None,) * 4


def test_a_prompt_that_is_silently_cut_and_a_load_are_marked(gateway_to, scripted):
    gateway = gateway_to(scripted(context=128, overflow="half", load_s=2, time_scale=100).url)
    owner.chat(gateway.url)
    row = gateway.row()
    assert (row.truncated, row.cold, row.load_s) == (True, True, 2)


def test_an_error_is_recorded_without_its_text(gateway_to, scripted):
    gateway = gateway_to(scripted().url)
    assert owner.chat(gateway.url, model="absent").status_code == 404
    assert (gateway.row().error, b"not found" in gateway.said) == ("model_not_found", False)


@pytest.mark.parametrize("encoding", COMPRESS)
@given(st.sampled_from(list(WHOLE_REPLIES)), st.sampled_from([None, 2]), st.integers(1, 40))
def test_a_whole_reply_reads_the_same_however_it_is_split_or_compressed(encoding, path, indent, size):
    data = COMPRESS[encoding](json.dumps(WHOLE_REPLIES[path], indent=indent, ensure_ascii=False).encode())
    reader = ReplyReader(ROUTES[path], 200, encoding)
    for start in range(0, len(data), size):
        reader.feed(data[start : start + size], 1.0)
    reply = reader.finish()
    assert (reply.prompt_tokens, reply.output_tokens, reply.error, reader.complete) == (30, 7, None, True)


def test_a_streamed_response_is_timed_from_its_first_delta():
    reader = ReplyReader(ROUTES[b"/responses"], 200)
    frames = [
        {"type": "response.created", "response": {}},
        {"type": "response.output_text.delta", "delta": "a"},
        {"type": "response.completed", "response": RESPONSE},
    ]
    for at, frame in enumerate(frames, 1):
        reader.feed(f"event: x\r\ndata: {json.dumps(frame)}\r\n\r\n".encode(), at)
    reply = reader.finish()
    assert (reply.ttft_s, reply.cached_tokens, len(reply.tool_calls)) == (2, 20, 1)


@given(st.sampled_from(list(ROUTES.values())), JSON)
def test_json_of_any_shape_is_read_without_a_fault(route, value):
    reader, data = ReplyReader(route, 200), json.dumps(value).encode()
    reader.feed(b"data: %s\n\n" % data, 1.0)
    assert reader.finish().output_tokens is None
    assert (read_request(route, data)[0].words or 0) <= len(data)


def test_a_repeat_is_unknown_where_servers_differ_in_what_they_keep():
    prompts, one = RecentPrompts(), chunks_of(owner.SYSTEM)
    other = bytes(255 - byte for byte in one)
    shares = [prompts.repeated_share("m", each) for each in (one, one, other, one)]
    assert shares == [(None, False), (1, False), (0, False), (0, True)]


def test_no_cached_tokens_in_a_response_count_only_from_a_server_that_has_counted_some(gateway_to, scripted):
    server = scripted()
    gateway, stored = gateway_to(server.url), []
    for cached in (0, 20, 0):
        usage = RESPONSE["usage"] | {"input_tokens_details": {"cached_tokens": cached}}
        server.routes = {"/v1/responses": RESPONSE | {"usage": usage}}
        with owner.client() as http:
            http.post(f"{gateway.url}/v1/responses", json={"model": "tiny", "input": "Hello"})
        stored.append(gateway.row().cached_tokens)
    assert stored == [None, 20, 0]


def test_a_stream_may_be_one_zstd_frame_for_each_event():
    reader, frames = (
        ReplyReader(ROUTES[b"/api/generate"], 200, b"zstd"),
        [{"response": "a"}, WHOLE_REPLIES[b"/api/generate"]],
    )
    reader.feed(b"".join(zstd.compress(json.dumps(frame).encode() + b"\n") for frame in frames), 1.0)
    assert (reader.finish().output_tokens, reader.frames) == (7, 2)


@pytest.mark.parametrize("encoding", [*filter(None, COMPRESS), b"compress"])
def test_a_reply_that_inflates_past_the_limit_or_cannot_be_undone_is_left_unread(encoding):
    reader = ReplyReader(ROUTES[b"/api/chat"], 200, encoding)
    reader.feed(COMPRESS.get(encoding, bytes)(b"\n" * 5 * 2**20 + b'{"done": true}'), 1.0)
    assert (reader.finish().error, reader.skipped, reader.complete) == (None, True, False)


def test_other_work_for_a_model_gets_a_row_and_names_stay_whole(gateway_to, scripted):
    gateway, seen = gateway_to(scripted().url), []
    for path, model, client in [
        ("/api/embed", "org/nomic:v1", "OpenAI/Python 2.24.0"),
        ("/v1/embeddings", "a\x1b]0;b\x07", "OpenAI/JS 7.15.0"),
        ("/v1/rerank", "absent", "ollama/v0.24.0 (amd64)"),
    ]:
        with owner.client() as http:
            http.post(
                gateway.url + path, json={"model": model, "input": "Hi"}, headers={"user-agent": client}
            )
        row = gateway.row()
        seen.append((row.route, row.model, row.client, row.status, row.error, row.total_s > 0))
    assert seen == [
        ("embeddings", "org/nomic:v1", "OpenAI/Python", 200, None, True),
        ("embeddings", "a\\x1b]0;b\\x07", "OpenAI/JS", 200, None, True),
        ("rerank", "absent", "ollama", 404, "bad_request", True),
    ]


def test_a_tool_call_that_the_server_cannot_parse_is_the_models_mistake(gateway_to, scripted):
    gateway = gateway_to(scripted(reply=Raw([{"error": "XML syntax error on line 3"}])).url)
    owner.chat(gateway.url, tools=[{"type": "function"}])
    owner.chat(gateway.url)
    assert [gateway.row().error, gateway.row().error] == ["bad_tool_call", "server_error"]


@pytest.mark.parametrize(
    ("counts", "cut"),
    [
        ([1200, 2400, 1240, 1260, 1280], []),  # one count is inflated
        ([2400, 1220, 1240, 1260, 1280], [1]),  # with no earlier one to hold it against
        ([1200, 1220, 1240, 1000, 1020, 1040, 900], [3, 4, 5, 6]),  # old messages are dropped
        ([1200, 1000], [1]),
    ],
)
@pytest.mark.parametrize("has_clock", [False, True])
async def test_a_prompt_was_cut_if_it_has_fewer_tokens_than_the_one_that_it_continues(
    monkeypatch, counts, cut, has_clock
):
    rig, messages, found = Rig(monkeypatch), [], []
    for number, count in enumerate(counts):
        messages += [user(f"five more words, number {number}")]
        system = f"It is 10:0{number * has_clock}. {owner.SYSTEM}"
        found += [number] * rig.call(messages, system=system, counted=count).truncated
        messages += [assistant(f"ok {number}")]
    assert found == cut


def test_nothing_is_learnt_from_a_call_in_which_the_server_searches(gateway_to, scripted):
    counts = iter([2400, 1220])
    server = scripted(reply=lambda _: Raw([{"done": True, "prompt_eval_count": next(counts)}]))
    gateway = gateway_to(server.url)
    for _ in range(2):
        owner.chat(gateway.url, tools=[{"type": "web_search_20250305"}])
    assert [(row.prompt_tokens, row.truncated) for row in (gateway.row(), gateway.row())] == [
        (2400, None),
        (1220, None),
    ]
