"""Replies whose thoughts come in a server's own way."""

import pytest

from soakd.daemon.providers import figures
from soakd.daemon.providers.chat import Request
from soakd.daemon.providers.dialect import Draft, Target
from soakd.daemon.providers.ollama import Ollama
from soakd.daemon.providers.openai import OpenAI

SECOND = 10**9


def read(dialect, frames):
    """They arrive at 50 a second."""
    draft = Draft()
    for number, frame in enumerate(frames):
        draft.now = 1 + number / 50
        dialect.read(frame, draft)
    return draft.finish()


def last_frame(prompt_tokens, tokens, total_s, **more):
    counts = {"prompt_eval_count": prompt_tokens, "eval_count": tokens}
    times = {"prompt_eval_duration": SECOND, "eval_duration": tokens / 50 * SECOND}
    return {"done": True, "total_duration": total_s * SECOND} | counts | times | more


THOUGHTS_THEN_ANSWER = [{"message": {"thinking": "hm "}}] * 500 + [{"message": {"content": "a"}}] * 20


def test_ollamas_second_pass_gives_the_speed_and_no_wait():
    reply = read(Ollama(), [*THOUGHTS_THEN_ANSWER, last_frame(600, 20, total_s=11.4)])
    assert (figures.decode_tps(reply), figures.server_wait_s(reply)) == (50, 0)
    assert (reply.prompt_tokens, reply.output_tokens, reply.reasoning_tokens) == (None, 520, 500)
    assert figures.prefill_tps(Request([], 9, uncached=True), reply, cold=False) is None


def test_one_pass_keeps_its_counts_and_its_wait():
    reply = read(Ollama(), [*THOUGHTS_THEN_ANSWER, last_frame(100, 520, total_s=16.4)])
    assert (figures.decode_tps(reply), figures.server_wait_s(reply)) == pytest.approx((50, 5))
    assert (reply.prompt_tokens, reply.output_tokens) == (100, 520)


def test_two_passes_that_were_not_streamed_have_no_counts():
    message = {"thinking": "hm " * 500, "content": "a" * 20}
    reply = read(Ollama(), [last_frame(600, 20, total_s=11.4, message=message)])
    assert (figures.decode_tps(reply), reply.prompt_tokens, reply.output_tokens) == (50, None, None)


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def test_two_passes_on_ollamas_openai_route_give_no_speed():
    usage = {"system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": 600, "completion_tokens": 20}}
    reply = read(OpenAI(), [*[delta(reasoning="hm ")] * 500, *[delta(content="a")] * 20, usage])
    assert (figures.decode_tps(reply), reply.prompt_tokens, reply.output_tokens) == (None, None, 520)


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


def test_mistrals_parts_are_answer_and_reasoning_and_go_back_as_they_came():
    reference = {"type": "reference", "reference_ids": [1]}
    call = {"index": 0, "id": "c", "function": {"name": "look", "arguments": "{}"}}
    frames = [
        delta(content=[thinking("Let me ")]),
        delta(content=[thinking("see."), {"type": "text", "text": "Par"}, reference]),
        delta(content="is"),
        delta(content=[], tool_calls=[call]),
    ]
    reply = read(OpenAI(), frames)
    assert (reply.reasoning, reply.text) == ("Let me see.", "Paris")
    (sent,) = OpenAI().body(Target("", "m"), Request([reply.as_message()], 9))["messages"]
    assert sent["content"] == [thinking("Let me see."), {"type": "text", "text": "Paris"}]
    assert sent.keys() == {"role", "content", "tool_calls"}
