"""When the owner's calls count as hung."""

import json

import pytest

from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.runtime.gateways.stalls import StallWatch

LONG_PROMPT = 14_400  # eight minutes on a CPU


class Agent:
    def __init__(self, prefill_tps=None):
        self.stalls, self.now = StallWatch({}), 1e9
        if prefill_tps:
            self.call(100 / prefill_tps, prompt_tokens=900, cached_tokens=800, ttft_s=100 / prefill_tps)

    def seen(self, **figures):
        return SeenCall(ts=self.now, gateway="home", **{"model": "tiny", "tier": "small"} | figures)

    def call(self, seconds, together=1, **figures):
        calls = [self.seen(total_s=seconds, **figures) for _ in range(together)]
        for call in calls:
            self.stalls.hear(call, {})
        self.now += seconds
        return calls[0].error

    def give_up(self, seconds, tokens=300, **figures):
        return self.call(
            seconds, **{"error": "cancelled", "silent_s": seconds, "tokens_to_read": tokens} | figures
        )

    def wait(self, seconds, **figures):
        self.stalls.waiting["process"] = [(self.seen(silent_s=seconds, **figures), self.now + seconds)]

    @property
    def hung(self):
        return [model for model, _ in self.stalls.hung({})]


@pytest.mark.parametrize(
    ("prefill_tps", "tokens", "patience_s", "told_after_s"),
    [
        (2000, 3000, 3, 15),
        (2000, 3000, 60, 300),
        (2000, 3000, 600, 600),
        (30, LONG_PROMPT, 60, 1020),
        (None, LONG_PROMPT, 600, 1800),
        (None, 30, 0.25, 5.25),
    ],
)
def test_calls_that_are_given_up_hang_once_their_prompt_cannot_explain_it(
    prefill_tps, tokens, patience_s, told_after_s
):
    agent = Agent(prefill_tps)
    began = agent.now
    while not agent.hung:
        agent.give_up(patience_s, tokens, tokens_to_write=8192 * (patience_s < 600))
    assert agent.now - began == told_after_s
    agent.call(1)
    assert not agent.hung


@pytest.mark.parametrize(
    ("minutes", "figures", "is_hung"),
    [
        (8, {"tokens_to_read": 300}, False),
        (9, {"tokens_to_read": 300}, True),
        (20, {"tokens_to_read": LONG_PROMPT}, False),
        (25, {"tokens_to_read": LONG_PROMPT}, True),
        (40, {"tokens_to_write": 8192}, False),
    ],
)
def test_a_call_that_nobody_gives_up_hangs_too(minutes, figures, is_hung):
    (agent := Agent(30)).wait(60 * minutes, **figures)
    assert bool(agent.hung) == is_hung


def test_one_cancelled_call_is_no_failure_and_a_run_of_them_is():
    agent = Agent(2000)
    assert [agent.give_up(30) for _ in range(3)] == ["cancelled", "abandoned", "abandoned"]


def test_overdue_calls_between_finished_ones_fail_too():
    agent = Agent(2000)
    errors = [(agent.give_up(30), agent.call(1))[0] for _ in range(3)]
    assert errors == ["cancelled", "abandoned", "abandoned"] and not agent.hung


def test_calls_that_are_cancelled_together_or_while_tokens_flow_do_not_hang():
    agent = Agent(2000)
    assert agent.give_up(30, together=25) == "cancelled" and not agent.hung
    assert {agent.give_up(30, silent_s=0.1, ttft_s=1) for _ in range(25)} == {"cancelled"} and not agent.hung


def test_a_stall_outlasts_a_restart_and_another_models_calls_and_ends_with_a_canary():
    agent = Agent(2000)
    for _ in range(5):
        agent.give_up(30)
        agent.call(1, model="embedder", tier=None)
    agent.stalls = StallWatch(json.loads(json.dumps(agent.stalls.as_saved())))
    assert agent.hung == ["tiny"]
    agent.stalls.tier_answered("small", agent.now)
    assert not agent.hung
    agent.now += 2 * 86400
    assert agent.give_up(30) == "cancelled" and not agent.hung


def test_the_tiers_speed_stands_in_for_a_model_whose_calls_have_shown_none():
    agent = Agent()
    for _ in range(5):
        agent.give_up(10, LONG_PROMPT)
    assert not agent.hung and list(agent.stalls.hung({"small": Speed(prefill_tps=2000)}))
