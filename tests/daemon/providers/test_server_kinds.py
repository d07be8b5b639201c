"""Each kind of server is told by what it says of itself, and read as its own source words things."""

import json
from pathlib import Path

import pytest

from soakd.daemon.execution.sharing.owner import Owner, OwnerUse
from soakd.daemon.execution.tiers.loaded_models import LoadedModels, was_replaced
from soakd.daemon.execution.tiers.server_view import ServerView
from soakd.daemon.install.discovery import running_servers
from soakd.daemon.providers.call import Deadlines, StreamedCall
from soakd.daemon.providers.chat import Message, Request
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.table import APIS
from soakd.daemon.samplers.trees import Tree, matching
from tests.support.daemon_configs import canary, prompts, tier
from tests.support.scripted import Raw
from tests.support.scripted_frames import OllamaFrames, OpenAIFrames, Usage, sse
from tests.support.scripted_host import Host

OLLAMA, OPENAI = OllamaFrames("tiny", ""), OpenAIFrames("tiny", "")


def target(server):
    return Target(APIS[server.api].base_url(server.url), "tiny")


async def reply_to(server):
    request = Request([Message("user", "Hello")], 100)
    return await StreamedCall(APIS[server.api].dialect, target(server), request, Deadlines(60, 60, 60)).run()


def listing(owner, **states):
    return {
        "data": [
            {"id": name, "owned_by": owner, "status": {"value": state}} for name, state in states.items()
        ]
    }


ROUTER = {
    "/props": {"role": "router", "max_instances": 1, "default_generation_settings": {"n_ctx": 0}},
    "/v1/models": listing("llamacpp", tiny="unloaded", owners="loaded"),
    "/slots?model=owners&autoload=false": [{"id": 0, "id_task": 4, "is_processing": True}],
}
SWAP = {
    "/api/version": {"version": "250", "commit": "abc"},
    "/v1/models": listing("llama-swap", tiny="unloaded", owners="loaded"),
    "/running": {"running": [{"model": "owners", "state": "ready"}]},
}
STUDIO = {
    "/api/v1/models": {
        "models": [
            {"key": "tiny", "type": "llm", "size_bytes": 1, "loaded_instances": []},
            {"key": "large", "type": "llm", "loaded_instances": [{"id": "owners"}]},
        ]
    }
}


@pytest.mark.parametrize(
    ("routes", "product"), [(ROUTER, "llama-server"), (SWAP, "llama-swap"), (STUDIO, "LM Studio")]
)
async def test_a_server_that_swaps_models_does_not_lose_its_owners_to_soakd(scripted, routes, product):
    server = scripted("openai", routes=routes)

    facts = await ServerView("openai", None).look(target(server))

    (models := LoadedModels()).see(facts, set())
    assert (facts.product, facts.loaded, facts.context_tokens) == (product, False, None)
    assert models.at_risk(facts, 2**40, 2**40) == "owners"
    assert not any("tiny" in asked.path or "upstream" in asked.path for asked in server.requests)
    assert (facts.busy, facts.use_marks) == ((True, {"owners": 4}) if routes is ROUTER else (None, None))


async def test_old_weights_that_stay_loaded_under_a_name_hide_no_call_and_fake_none(scripted):
    def resident(digest, minute):
        return {"name": "tiny:latest", "digest": digest, "expires_at": f"2099-01-01T00:{minute}:00Z"}

    async def look(*residents):
        listed = {"/api/tags": {"models": [resident("new", 10)]}, "/api/ps": {"models": list(residents)}}
        return await ServerView("ollama", None).look(target(scripted("ollama", routes=listed)))

    old, use = resident("old", 10), OwnerUse(Owner())
    alone, called, called_again = [
        await look(*each) for each in ([old], [resident("new", 20), old], [resident("new", 30), old])
    ]

    seen = [use.see(facts) for facts in (alone, called, called, called_again, alone)]

    assert [bool(each) for each in seen] == [False, True, False, True, False]
    assert was_replaced(alone, called, load_s=0.5) and not was_replaced(called, called_again, load_s=0.5)


@pytest.mark.parametrize("route", ["/api/version", "/version"])
async def test_one_route_that_answers_identifies_nothing(scripted, route):
    server = scripted("openai", routes={route: {"version": "1.0"}})
    assert (await ServerView("openai", None).look(target(server))).product is None


async def test_vllm_is_busy_with_calls_that_only_wait(scripted):
    metrics = 'vllm:num_requests_running 0.0\nvllm:num_requests_waiting{engine="0"} 2.0\n'
    server = scripted("vllm", routes={"/metrics": metrics})
    assert (await ServerView("openai", None).look(target(server))).busy


def test_discovery_knows_llama_serve_and_takes_llama_swap_for_its_children(tmp_path):
    host = Host(tmp_path)
    host.run(10, "/usr/bin/llama serve -m a.gguf --port 8001")
    host.run(20, "/opt/llama-swap --config c.yaml --listen :9292")
    host.run(21, "llama-server -m b.gguf --port 5800", parent=20)
    assert sorted((found.kind.title, found.url) for found in running_servers(host.table)) == [
        ("llama-server", "http://127.0.0.1:8001/v1"),
        ("llama-swap", "http://127.0.0.1:9292/v1"),
    ]


async def test_llama_swaps_progress_is_a_load_and_no_first_token(scripted):
    notices = [sse({"choices": [{"delta": {"reasoning_content": text}}]}) for text in ("━━━━━\n", "Done!")]
    chunks = [notices[0], 0.05, notices[1], OPENAI.text("Hi"), OPENAI.end("stop", Usage(5, 0, 1))]

    reply = await reply_to(scripted("openai", reply=Raw(chunks)))

    assert (reply.text, reply.reasoning) == ("Hi", "") and reply.ttft_s >= reply.load_s >= 0.05


@pytest.mark.parametrize(
    ("chunks", "ending"),
    [
        ([OLLAMA.text("So"), *[OLLAMA.text(" no")] * 31], "repeat_limit"),
        ([OLLAMA.text("So"), OLLAMA.error("error parsing tool call: raw='{', err=EOF")], "bad_tool_call"),
        ([OLLAMA.text(" no")] * 20, None),
    ],
)
async def test_a_models_mistake_is_no_error_of_ollamas(scripted, chunks, ending):
    reply = await reply_to(scripted(reply=Raw(chunks)))
    assert (reply.finish_reason, reply.error and reply.error.reason) == (
        ending,
        None if ending else "cut_stream",
    )


def test_ollamas_cloud_models_are_warm_and_its_old_counts_are_not_truncation(daemon, scripted):
    def answer(**counts):
        return lambda asked: Raw([OLLAMA.text(asked.prompt[:20]), json.dumps({"done": True, **counts})])

    cloud = scripted(models=["big:cloud"], reply=answer(prompt_eval_count=200, prompt_eval_cached_count=150))
    old = scripted(version="0.1.20", loaded=["tiny"], reply=answer(prompt_eval_count=9))
    schedules = {"canary": canary("cloud"), "mine": prompts(daemon, [], "old")}
    Path(schedules["mine"]["file"]).write_text(json.dumps({"prompt": "word " * 400, "expect": "word"}))
    daemon.configure(tiers={"cloud": tier(cloud), "old": tier(old)}, schedules=schedules).start()

    assert {(call.cold, call.cached_tokens) for call in daemon.wait_for("calls", 2, tier="cloud")} == {
        (0, 150)
    }
    assert {(call.error, call.prompt_tokens) for call in daemon.wait_for("calls", tier="old")} == {
        (None, None)
    }


def test_ollama_serve_is_not_taken_for_llama_serve(tmp_path):
    host = Host(tmp_path)
    host.run(10, "/usr/bin/ollama serve")
    host.run(11, "/usr/bin/ollama runner --model a", parent=10)
    (tree := Tree("ollama", tmp_path, matching("ollama serve"), {}, int)).refresh(host.table)
    assert [runner.pid for runner in tree.runners()] == [11] and tree.members[0].prompt_cache_bytes() is None
