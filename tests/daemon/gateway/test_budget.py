"""An agent's calls under a daily budget, on every route."""

from contextlib import asynccontextmanager, nullcontext
from types import SimpleNamespace

import httpx
import pytest

from soakd.daemon.config.tier import TierConfig
from soakd.daemon.execution.agent_calls import AgentCalls
from soakd.daemon.execution.cost import Budget
from soakd.daemon.gateway.private import private_gateway
from tests.support.recorders import Memory
from tests.support.scripted import Raw

HELLO = {"model": "tiny", "messages": [{"role": "user", "content": "Hello"}], "stream": True}
PAID = {"api": "openai", "model": "tiny", "price": {"input": 10, "output": 1000}, "daily_budget": 1}


@asynccontextmanager
async def metered(server):
    """A dollar pays for a thousand tokens of output."""
    config, budget, rows = TierConfig(url=server.url, **PAID), Budget("paid", 1, Memory()), []
    tier = SimpleNamespace(
        name="paid", config=config, budget=budget, target=config.target(), served_model=None
    )
    calls = AgentCalls(1, tier, rows, [])
    async with (
        private_gateway(server.url, calls) as url,
        httpx.AsyncClient(base_url=url, trust_env=False, verify=False) as http,
    ):
        yield SimpleNamespace(http=http, calls=calls, rows=rows, spent=lambda: 1 - budget.left_usd())


async def test_what_cannot_be_metered_is_refused_and_what_is_free_passes(scripted):
    server = scripted("openai")
    unknown = ["/v1/responses/compact", "/v1/images/generations", "/v1/audio/speech", "/v1/batches"]
    changes = [
        {"model": "dearer"},
        {"tools": [{"type": "web_search"}]},
        {"background": True},
        {"previous_response_id": "elsewhere"},
        {"input": [{"type": "input_file", "file_id": "long"}]},
    ]
    async with metered(server) as agent:
        refused = [await agent.http.post(path, json=HELLO) for path in unknown]
        refused += [await agent.http.post("/v1/responses", json=HELLO | change) for change in changes]
        refused += [
            await agent.http.get("/v1/realtime", headers={"upgrade": "websocket", "connection": "upgrade"})
        ]
        assert {reply.status_code for reply in refused} == {402} and not server.requests
        assert "daily_budget" in str(agent.calls.refusal)
        assert (await agent.http.get("/v1/models")).is_success
        assert (await agent.http.post("/v1/chat/completions", json=HELLO)).is_success
    assert agent.calls.refusal is None


@pytest.mark.parametrize(
    ("path", "limits"),
    [
        ("/v1/completions", {"max_tokens": 2000}),
        ("/v1/completions", {"max_tokens": 400, "prompt": ["a", "b", "c"]}),
        ("/v1/chat/completions", {"max_tokens": 400, "n": 3}),
        ("/v1/chat/completions", {"max_tokens": 1, "max_completion_tokens": 2000}),
    ],
)
async def test_all_the_output_that_a_call_may_get_has_to_fit(scripted, path, limits):
    async with metered(server := scripted("openai")) as agent:
        assert (await agent.http.post(path, json=HELLO | limits)).status_code == 402
    assert not server.requests


@pytest.mark.parametrize("fault", [None, "runaway"])
async def test_a_call_with_no_limit_ends_at_the_budget_and_is_not_graded(scripted, fault):
    async with metered(server := scripted("openai", reply="word " * 5000, fault=fault)) as agent:
        with pytest.raises(httpx.TransportError) if fault else nullcontext():
            await agent.http.post("/v1/chat/completions", json=HELLO)
    assert 990 < server.calls[0].max_tokens < 1000 and server.calls[0].prompt == "Hello"
    assert agent.calls.refusal.grade.reason == "budget" and agent.spent() > 0.99
    assert fault or agent.spent() <= 1


async def test_a_cache_that_lasts_an_hour_costs_twice_the_input(scripted):
    writes = {"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 2000}}
    usage = {"input_tokens": 0, "output_tokens": 0} | writes
    server = scripted(
        "anthropic",
        context=10**6,
        reply=Raw([{"type": "message", "stop_reason": "end_turn", "usage": usage}]),
    )
    async with metered(server) as agent:
        await agent.http.post("/v1/messages", json=HELLO | {"max_tokens": 1})
        assert agent.rows[0].cost_usd == pytest.approx((2 * 2000 + 1.25 * 1000) * 10 / 1e6)
        long = HELLO | {"max_tokens": 1, "system": "a " * 30_000}
        for ttl, status in (("5m", 200), ("1h", 402)):
            reply = await agent.http.post("/v1/messages", json=long | {"cache_control": {"ttl": ttl}})
            assert reply.status_code == status


def test_a_tiers_extra_body_cannot_lift_what_a_call_costs():
    with pytest.raises(ValueError, match="daily_budget would not hold"):
        TierConfig(url="http://127.0.0.1:1", extra_body={"n": 5}, **PAID)
