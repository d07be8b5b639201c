"""The stream parsers, fed bytes and times directly."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soakd.daemon.providers import figures
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.stream import MAX_LINE_BYTES, StreamReader
from soakd.daemon.providers.table import APIS
from tests.support.scripted_calls import QUESTION
from tests.support.scripted_frames import AnthropicFrames, OllamaFrames, OpenAIFrames, Usage, sse

FRAMES = {
    "ollama": OllamaFrames("tiny", "ollama"),
    "openai": OpenAIFrames("tiny", "llama-server"),
    "anthropic": AnthropicFrames("tiny", "anthropic"),
}
USAGE = Usage(prompt=30, cached=10, output=60)
DONE = "data: [DONE]\n\n"
REASONS = {"server_error", "cut_stream", "runaway", "rate_limited", "context_overflow", "no_credit"}
CAPTURED = [
    path.read_text().partition("\n\n")[2].encode()
    for path in sorted(Path(__file__).with_name("captures").glob("*.http"))
]


def read(api, *chunks, max_tokens=100):
    """A number among the chunks is when the next ones arrive."""
    reader, now = StreamReader(APIS[api].dialect, max_tokens), 1.0
    try:
        for chunk in chunks:
            if isinstance(chunk, int | float):
                now = chunk
            else:
                reader.feed(chunk if isinstance(chunk, bytes) else chunk.encode(), now)
        reader.close()
    except CallError as error:
        reader.draft.reply.error = error
    return reader.finish()


def stream(api, pieces):
    frames = FRAMES[api]
    return frames.start(USAGE) + "".join(map(frames.text, pieces)) + frames.end("stop", USAGE)


def delta(finish_reason=None, usage=None, **fields):
    return sse({"choices": [{"delta": fields, "finish_reason": finish_reason}], "usage": usage})


def comparable(reply):
    return replace(reply, error=reply.error and (reply.error.reason, reply.error.message))


apis = st.sampled_from(sorted(FRAMES))
_KEYS = """message content thinking tool_calls function name arguments done eval_count choices delta usage
    index finish_reason timings cache_n prompt_ms type error content_block partial_json input_tokens model"""
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("tool_use"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS.split()), inner),
    max_leaves=8,
)
odd_frames = st.dictionaries(st.sampled_from(_KEYS.split()), values, max_size=3).map(json.dumps)
scraps = st.sampled_from(["data: ", "\n", "\r\n", "error:", ": ping\n", DONE, "{", "}", " ", '"\\ud800"'])
lines = st.sampled_from([line for body in CAPTURED for line in body.splitlines(keepends=True)])
garbage = st.lists(
    st.binary(max_size=20) | lines | (scraps | odd_frames.map("{}\n".format)).map(str.encode), max_size=8
).map(b"".join)


@settings(max_examples=300)
@given(apis, st.sampled_from(CAPTURED) | garbage, st.lists(st.integers(0, 1000), max_size=8))
def test_any_bytes_give_one_classified_result_however_they_are_split(api, data, thousandths):
    whole = read(api, data)
    assert whole.error is None or whole.error.reason in REASONS
    edges = [0, *sorted(len(data) * share // 1000 for share in thousandths), len(data)]
    assert comparable(read(api, *(data[start:end] for start, end in pairwise(edges)))) == comparable(whole)


@given(apis, st.lists(st.text(min_size=1, max_size=6) | st.just("a\u2028b\x85"), min_size=1), st.booleans())
def test_text_survives_arriving_byte_by_byte(api, pieces, crlf):
    data = stream(api, pieces).replace("\n", "\r\n" if crlf else "\n").encode()
    reply = read(api, *(bytes([byte]) for byte in data))
    assert (reply.error, reply.text) == (None, "".join(pieces))
    assert (reply.prompt_tokens, reply.output_tokens) == (30, 60)


@pytest.mark.parametrize("api", FRAMES)
def test_a_stream_cut_anywhere_before_its_end_marker_is_no_success(api):
    frames = FRAMES[api]
    before_end = frames.start(USAGE) + frames.text("17") + frames.end("stop", USAGE)[:40]
    for length in range(len(before_end)):
        reply = read(api, before_end[:length])
        assert reply.error.reason == "cut_stream", before_end[:length]
        assert reply.output_tokens is figures.decode_tps(reply) is None


def test_a_cut_stream_keeps_its_text_and_counts_its_frames():
    reply = read("ollama", FRAMES["ollama"].text("@") * 20)
    assert reply.text == "@" * 20
    assert "after 20 frames" in reply.error.message


def test_a_whole_body_that_is_not_done_is_cut():
    assert read("ollama", '{"message": {"content": "17"}, "done": false}').error.reason == "cut_stream"


@pytest.mark.parametrize("tokens_before", [0, 3])
@pytest.mark.parametrize(
    ("api", "error"),
    [
        ("ollama", '{"error": "out of memory"}\n'),
        ("openai", '{"error": {"message": "out of memory"}}'),
        ("openai", json.dumps({"error": {"message": "out of memory"}}, indent=2)),
        ("openai", 'error: {"code": 500, "message": "out of memory"}\n\n' + DONE),
        ("openai", sse({"error": {"message": "out of memory"}}) + DONE),
        ("openai", sse({"error_type": "internal", "error_message": "out of memory"}) + DONE),
        ("openai", sse({"object": "error", "message": "out of memory"}) + DONE),
        ("anthropic", FRAMES["anthropic"].error("out of memory")),
    ],
)
def test_an_error_under_status_200(api, error, tokens_before):
    reply = read(api, FRAMES[api].text(" a") * tokens_before, error)
    assert reply.error.reason == "server_error"
    assert "out of memory" in reply.error.message


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ({"type": "overloaded_error", "message": "Overloaded"}, "server_error"),
        ({"message": "the request exceeds the available context size"}, "context_overflow"),
        ({"type": "rate_limit_error", "message": "slow down"}, "rate_limited"),
    ],
)
def test_overload_is_told_from_overflow(error, reason):
    assert read("anthropic", sse({"type": "error", "error": error})).error.reason == reason


@pytest.mark.parametrize("ending", ["error", "abort"])
def test_a_finish_reason_that_is_a_failure(ending):
    assert read("openai", delta(content="17"), delta(ending), DONE).error.reason == "server_error"


def test_pings_and_empty_frames_are_no_error_and_no_token():
    noise = ": ping\n\ndata:\n\ndata: \n\nevent: ping\nid: 4\n\n"
    reply = read("openai", 0.1, noise, 0.5, delta(content="17"), 0.9, noise, delta("stop"), DONE)
    assert (reply.error, reply.text, reply.ttft_s, reply.last_token_s) == (None, "17", 0.5, 0.5)


def test_a_web_page_is_not_a_stream():
    assert "Not a stream" in read("openai", "<html>\n<body>Sign in</body>\n</html>").error.message


def test_deep_nesting_is_an_error_of_the_servers():
    assert read("ollama", '{"a":' * 100_000 + "\n").error.reason == "server_error"


COUNTS = {"prompt_tokens": 30, "completion_tokens": 60}


@pytest.mark.parametrize(
    ("ending", "output_tokens", "decode_tps"),
    [
        (delta("stop"), None, None),
        (delta("stop", {"prompt_tokens": 0, "completion_tokens": 0}), None, None),
        (delta("stop", COUNTS), 60, 59 / 19),
        (delta("stop") + sse({"choices": [], "usage": COUNTS}), 60, 59 / 19),
        (delta("stop") + delta(usage=COUNTS), 60, 59 / 19),
    ],
)
def test_tokens_are_counted_by_the_server_or_not_at_all(ending, output_tokens, decode_tps):
    timed = [part for second in range(1, 21) for part in (second, delta(content=" a b c"))]
    reply = read("openai", *timed, ending, DONE)
    assert (reply.error, reply.output_tokens, figures.decode_tps(reply)) == (None, output_tokens, decode_tps)


def test_anthropic_counts_are_cumulative_and_do_not_overlap():
    first = {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    reply = read(
        "anthropic",
        sse({"type": "message_start", "message": {"usage": first | {"output_tokens": 1}}}),
        sse({"type": "something_new"}),
        sse({"type": "message_delta", "usage": {"output_tokens": 4}}),
        sse({"type": "message_delta", "usage": {"input_tokens": 5, "output_tokens": 9}}),
        sse({"type": "message_stop"}),
    )
    assert (reply.error, reply.prompt_tokens, reply.cached_tokens, reply.output_tokens) == (None, 125, 100, 9)


THINKING = [
    *((api, frames.reasoning("It is 17.")) for api, frames in FRAMES.items()),
    ("openai", delta(reasoning="It is 17.")),
    ("openai", delta(content="<think>") + delta(content="It is 17.</think>\n\n")),
    ("ollama", FRAMES["ollama"].text("It is 17.</think>")),
]


@pytest.mark.parametrize(("api", "thought"), THINKING)
def test_reasoning_is_the_first_token_but_not_the_answer(api, thought):
    frames = FRAMES[api]
    reply = read(api, 0.01, frames.start(USAGE), 0.3, thought, 2, frames.text("9"), frames.end("stop", USAGE))
    assert (reply.reasoning, reply.text, reply.ttft_s, reply.first_answer_s) == ("It is 17.", "9", 0.3, 2)
    assert figures.hidden_fault(QUESTION, reply, None) is None


@pytest.mark.parametrize("ending", ["length", "stop"])
@pytest.mark.parametrize(("api", "thought"), [*THINKING, ("openai", delta(content="<think>It is 17."))])
def test_reasoning_with_no_answer(api, thought, ending):
    reply = read(api, thought, FRAMES[api].end(ending, USAGE))
    fault = figures.hidden_fault(QUESTION, reply, None)
    assert (fault.reason, reply.text, reply.first_answer_s) == ("reasoning_only", "", None)
    assert "max_output_tokens" in fault.message


def test_hidden_reasoning_is_not_counted_as_decoded_between_visible_tokens():
    usage = {"completion_tokens": 111, "completion_tokens_details": {"reasoning_tokens": 100}}
    reply = read("openai", 5, delta(content="a"), 6, delta("stop", usage, content="b"), DONE)
    assert figures.decode_tps(reply) == 10


def test_a_megabyte_of_blanks_is_read_in_linear_time():
    pieces = ["\n" * 1000] * 1000
    assert read("ollama", stream("ollama", pieces), max_tokens=100_000).text == "".join(pieces)


def test_the_line_limit_is_exact():
    assert read("ollama", " " * MAX_LINE_BYTES + "\n", stream("ollama", ["17"])).error is None
    assert read("ollama", " " * (MAX_LINE_BYTES + 1)).error.reason == "runaway"
