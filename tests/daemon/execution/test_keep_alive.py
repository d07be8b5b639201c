"""What a server says about how long it keeps a model."""

from types import SimpleNamespace

import pytest

from soakd.daemon.execution.tiers.server_view import KeepAlive, ServerView, note_weights
from soakd.daemon.providers.inspection import Facts, LoadedModel
from soakd.daemon.providers.servers.llama_server import LlamaServer
from soakd.daemon.samplers.processes import Process
from soakd.storage.records import Call
from tests.support.scripted_calls import target

NOW = 1_800_000_000


def call_at(ts):
    return Call(task_id=1, tier="t", ts=ts, total_s=2)


def listing(**expiries):
    return Facts(own_name="ours", residents={n: LoadedModel(n, ts, False) for n, ts in expiries.items()})


@pytest.mark.parametrize(
    ("after", "keep_alive_s"),
    [
        (listing(ours=NOW + 62), 60),
        (listing(), 0),
        (listing(theirs=NOW + 300), None),  # pushed out
        (listing(ours=0), None),  # it does not say
        (listing(ours=NOW - 3600), None),  # another clock
        (Facts(), None),
    ],
)
def test_ollama_states_an_expiry(after, keep_alive_s):
    assert KeepAlive(None).after(call_at(NOW), listing(), after, None) == keep_alive_s


@pytest.mark.parametrize(("stated", "keep_alive_s"), [("10", 10), ("-1", None)])
def test_llama_server_states_it_in_a_flag(tmp_path, stated, keep_alive_s):
    (tmp_path / "proc/7").mkdir(parents=True)
    (tmp_path / "proc/7/cmdline").write_text(f"llama-server\0--sleep-idle-seconds\0{stated}\0")
    keep_alive = KeepAlive(SimpleNamespace(members=[Process(tmp_path, 7)]))
    assert keep_alive.after(call_at(NOW), Facts(), Facts(), LlamaServer()) == keep_alive_s


def test_a_server_found_asleep_keeps_its_model_no_longer_than_it_was_idle():
    keep_alive = KeepAlive(None)
    found = [
        keep_alive.after(call_at(NOW + at), Facts(sleeping=sleeping), Facts(), None)
        for at, sleeping in [(0, False), (120, True), (123, False), (1000, False)]
    ]
    assert found == [None, 118, 118, None]


@pytest.mark.anyio
@pytest.mark.parametrize("sleeping", [True, False])
async def test_a_look_does_not_wake_llama_server(scripted, sleeping):
    props = {"default_generation_settings": {}, "is_sleeping": sleeping}
    server = scripted("llama-server", routes={"/props": props})
    facts = await ServerView("openai", None).look(target(server))
    assert facts.loaded is not sleeping
    assert any(asked.path in ("/slots", "/metrics") for asked in server.requests) is not sleeping


@pytest.mark.anyio
async def test_other_weights_at_the_same_path_are_an_event(scripted):
    server, seen, events = scripted("llama-server"), {}, []
    recorder = SimpleNamespace(event=lambda kind, _, message, **__: events.append((kind, message)))
    for size in (1400, 1400, None, 900):
        server.routes["/v1/models"] = {"data": [{"id": "m.gguf", "meta": {"n_params": 135, "size": size}}]}
        note_weights(seen, "t", (await ServerView("openai", None).look(target(server))).weights, recorder)
    change = "135 parameters in 1,400 bytes → 135 parameters in 900 bytes"
    assert events == [("digest_changed", f"The model changed: {change}")]
