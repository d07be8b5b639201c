"""An Ollama runner that stays busy after its reply is the server's fault, and not the owner's use."""

from types import SimpleNamespace

import pytest

from soakd.daemon.execution.sharing import shared_server
from soakd.daemon.execution.sharing.owner import Owner
from soakd.daemon.execution.sharing.shared_server import SharedServer
from soakd.daemon.execution.tiers import server_view
from soakd.daemon.execution.tiers.server_view import ServerView
from soakd.daemon.providers.chat import Reply
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.servers import ollama
from soakd.daemon.samplers.server_time import Spent
from soakd.daemon.samplers.trees import Tree, matching
from tests.support.daemon_configs import one_canary
from tests.support.scripted_host import Host

OURS, THEIRS = 101, 102


@pytest.mark.parametrize(
    ("loaded", "working", "expiry_moves", "is_busy"),
    [
        (["tiny"], {OURS}, True, False),
        (["tiny"], {OURS}, False, True),
        (["tiny", "theirs"], {OURS}, True, False),
        (["tiny", "theirs"], {THEIRS}, True, True),
    ],
    ids=["spinning", "another call is open", "spinning beside another model", "the other model is in use"],
)
async def test_whose_work_it_is(tmp_path, monkeypatch, loaded, working, expiry_moves, is_busy):
    host, state, events = Host(tmp_path), SimpleNamespace(calls=0, working=set()), []
    host.run(100, "ollama serve")
    for pid, weights in zip((OURS, THEIRS), ["aa", "bb"][: len(loaded)], strict=False):
        host.run(pid, f"ollama runner --model /blobs/sha256-{weights}", parent=100)

    async def fetch(target, path, shape, body=None):
        seconds = {"tiny": state.calls * expiry_moves, "theirs": 0}
        models = [{"name": name, "expires_at": f"2100-01-01T00:00:0{seconds[name]}Z"} for name in loaded]
        return shape.model_validate({"version": "0.24", "modelfile": "FROM sha256-aa", "models": models})

    def spent(times, _):
        return Spent(0.2, 0.2 * bool(times.processes.keys() & state.working), 0, 0, 0, 0)

    monkeypatch.setattr(ollama, "fetch", fetch)
    monkeypatch.setattr(server_view.TreeTimes, "since", spent)
    monkeypatch.setattr(server_view, "_CPU_WINDOW_S", 0)
    monkeypatch.setattr(shared_server, "_SETTLING_S", 0)
    monkeypatch.setattr(shared_server, "_SPINNING_S", 0)
    recorder = SimpleNamespace(state=lambda _: {}, event=lambda kind, *_: events.append(kind))
    server = SharedServer("key", Owner(), recorder)
    view = ServerView("ollama", Tree("ollama", tmp_path, matching("ollama serve"), {}, lambda: 1))
    view.spinning, target = server.spinning, Target("http://127.0.0.1", "tiny")
    tier = SimpleNamespace(name="t", config=target, server=view, left_work_behind=False)
    tier.look = lambda: view.look(target)

    for state.calls in (0, 1, 2):
        before = await tier.look()
        state.calls, state.working = state.calls + 1, working
        assert (await server.look_after(tier, before, Reply())).busy == is_busy
    assert (await tier.look()).busy == is_busy
    assert events == ["runner_spins"] * (not is_busy)

    for state.working in (set(), {OURS}):  # once it has rested, its work is a call again
        assert (await tier.look()).busy == bool(state.working)


def test_its_calls_go_on_and_count(daemon, scripted, tmp_path):
    host, spinning = Host(tmp_path / "host"), tmp_path / "spinning"
    host.run(100, "ollama serve")
    host.run(OURS, "ollama runner", parent=100)
    prelude = (
        "import os, soakd.daemon.execution.tiers.server_view as view\n"
        f"view.TreeTimes.since = lambda *_: view.Spent(0.2, 0.2 * os.path.exists('{spinning}'), 0, 0, 0, 0)"
    )
    server = scripted(shows_use=True, reply=lambda asked: spinning.touch() or asked.prompt)
    watch = {"ollama": {"match": "ollama serve"}}
    one_canary(daemon, server, every="1s", host={"root": str(host.root)}, watch=watch).start(prelude=prelude)
    assert not any(call.contended for call in daemon.run_until("calls", 4))
    assert [event.kind for event in daemon.rows("events")] == ["started", "runner_spins"]
