"""The machine is someone's working server."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from soakd.common.units import GIB, MINUTE
from soakd.daemon.execution.sharing.visits import PATIENCE_S
from tests.support import owner
from tests.support.daemon_configs import SLOW_8B, canary, one_canary, tier


def host_with(folder, available_bytes):
    (folder / "proc").mkdir(parents=True, exist_ok=True)
    (draft := folder / "draft").write_text(
        f"MemTotal: {8 * 2**20} kB\nMemAvailable: {available_bytes >> 10} kB\n"
    )
    draft.replace(folder / "proc/meminfo")
    return {"root": str(folder)}


def test_it_gives_way_while_the_owner_uses_the_server(daemon, scripted):
    server = daemon.share_clock_with(scripted("llama-server", busy=True, **SLOW_8B))
    one_canary(daemon, server, every="1h").start().run_for(5 * MINUTE)
    assert not server.calls
    assert len(daemon.rows("events", kind="giving_way")) == 1

    server.busy = False
    daemon.run_for(9 * MINUTE)
    assert not server.calls
    daemon.run_for(2 * MINUTE)
    (task,), (call,) = daemon.wait_for("tasks"), daemon.rows("calls")
    assert (task.outcome, call.contended) == ("pass", False)
    assert task.queue_s > 4 * MINUTE > task.duration_s > call.ttft_s


def test_work_that_waits_for_the_owner_shares_one_light_look_at_the_server(daemon, scripted):
    server = scripted(shows_use=True)
    triage = {"workload": "triage", "tiers": ["small"], "every": "1m"}
    schedules = {"canary": canary("small", every="1m")} | dict.fromkeys("abcd", triage)
    daemon.configure(
        tiers={"small": tier(server)}, schedules=schedules, host={"every": "1h"}, investigate=False
    )
    daemon.start().wait_for("tasks", schedule="canary")
    daemon.run_for(20)
    owner.chat(server.url)
    daemon.run_for(2 * MINUTE)
    assert daemon.rows("events", kind="giving_way")

    server.requests.clear()
    daemon.run_for(5 * MINUTE)
    asked = Counter(request.path for request in server.requests)
    assert 18 <= asked.pop("/api/ps") <= 22
    assert asked.keys() == {"/api/version", "/api/tags"} and max(asked.values()) <= 3


def test_a_server_that_is_always_busy_gets_one_call_marked_contended(daemon, scripted):
    server = daemon.share_clock_with(scripted("llama-server", busy=True, **SLOW_8B))
    one_canary(daemon, server, every="2m", host={"every": "1h"}).start().run_for(PATIENCE_S + 5 * MINUTE)
    assert [call.contended for call in daemon.rows("calls")] == [True]


def test_a_call_that_the_owner_overlapped_is_contended(daemon, scripted):
    def reply(asked):
        server.generated_tokens += 100 * (asked.number == 2)
        return asked.prompt

    server = scripted("llama-server", reply=reply)
    calls = one_canary(daemon, server).start().wait_for("calls", 3)
    assert [call.contended for call in calls[:3]] == [False, True, False]


def test_ollama_is_known_to_be_busy_by_its_runners_cpu_time(daemon, scripted, tmp_path):
    """The runner is a fixture on an overloaded host: it gets a tenth of a core, and waits for more."""
    host = host_with(tmp_path / "host", 4 * GIB)
    for pid, parent, command in ((100, 1, "ollama\0serve"), (101, 100, "ollama\0runner")):
        (folder := tmp_path / f"host/proc/{pid}").mkdir()
        (folder / "cmdline").write_text(command)
        (folder / "stat").write_text(f"{pid} (ollama) S {parent} {'0 ' * 20}")
    prelude = (
        "import os, soakd.daemon.execution.tiers.server_view as view\n"
        "from soakd.daemon.samplers.server_time import Spent\n"
        f"is_busy = lambda: os.path.exists('{tmp_path}/busy')\n"
        "view.TreeTimes.since = lambda *_: Spent(0.2, 0.02 * is_busy(), 0.1, 0, 0, 0)"
    )
    (tmp_path / "busy").touch()
    server = scripted()
    one_canary(daemon, server, every="1h", host=host, watch={"ollama": {"match": "ollama serve"}})
    daemon.start(prelude=prelude).run_for(2 * MINUTE)
    assert not server.calls
    (tmp_path / "busy").unlink()
    daemon.run_for(11 * MINUTE)
    assert daemon.rows("tasks", outcome="pass")


def test_work_is_skipped_while_memory_is_low(daemon, scripted, tmp_path):
    server = scripted()
    one_canary(daemon, server, host=host_with(tmp_path / "host", GIB // 8)).start()
    daemon.wait_for("tasks", 2, outcome="skipped", reason="low_memory")
    assert not server.calls
    host_with(tmp_path / "host", 4 * GIB)
    daemon.wait_for("tasks", outcome="pass")


def test_it_does_not_load_a_model_that_would_evict_the_owners(daemon, scripted, tmp_path):
    expiry = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    server = scripted(
        models=["tiny", "theirs"], loaded=["theirs"], expires_at={"theirs": expiry}, size=3 * GIB
    )
    one_canary(daemon, server, host=host_with(tmp_path / "host", 2 * GIB)).start()
    daemon.run_until("tasks", 2, outcome="skipped", reason="would_evict")
    assert not server.loads
    server.loaded = []
    daemon.run_until("tasks", outcome="pass")
    assert not {"num_ctx", "keep_alive"} & {*server.calls[0].body, *server.calls[0].body["options"]}
