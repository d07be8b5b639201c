"""The real daemon, and a server in a process of its own that hangs."""

import sys

import httpx
import pytest

from soakd.common.units import HOUR, MINUTE
from tests.support.daemon_configs import canary
from tests.support.scripted import spawned

# The server's timeouts pass on the daemon's clock, and the restart command takes real time.
PRELUDE = """
import __main__
from soakd.daemon.runtime.restarts import restarter
__main__._count_calls(restarter, "run_restart")
"""
CURE = """
import sys, urllib.request
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
direct.open(sys.argv[1] + "/_script", sys.argv[2].encode())
"""


@pytest.fixture
def server(tmp_path):
    with spawned(kind="ollama", shows_use=True, version=tmp_path.name) as process:
        process.mark = tmp_path.name
        yield process


def script(server, **settings):
    httpx.post(f"{server.url}/_script", json=settings, trust_env=False, verify=False)


def hang(daemon, server, cure='{"fault": null}', **watch):
    restart = [sys.executable, "-S", "-c", CURE, server.url, cure]
    deadlines = {"first_token_timeout": "200ms"}
    daemon.configure(
        host={"every": "30s"},
        tiers={"small": {"api": "ollama", "url": server.url, "model": "tiny", **deadlines}},
        watch={"server": {"match": f"scripted .*{server.mark}", "restart": restart, **watch}},
        schedules={"canary": canary("small", every="5m")},
    )
    daemon.start(prelude=PRELUDE).run_until("tasks", outcome="pass")
    script(server, fault="hang")
    return daemon


def test_a_hang_is_cured_and_the_owners_model_gets_its_window_and_pin_back(daemon, server):
    owners = {"model": "tiny", "messages": [{"role": "user", "content": "Hi"}], "keep_alive": -1}
    httpx.post(f"{server.url}/api/chat", json=owners | {"options": {"num_ctx": 8192}}, trust_env=False)
    hang(daemon, server, '{"fault": null, "loaded": [], "windows": {}, "keep_alives": {}, "expires_at": {}}')

    (judged,) = daemon.run_until("events", kind="restart_judged")

    (restart,) = daemon.rows("restarts")
    assert (restart.reason, restart.before, restart.after, restart.helped) == ("hang", 0, 1, 1)
    assert judged.message.startswith("Restarting server helped") and daemon.rows("incidents")
    assert len(daemon.sql("SELECT * FROM calls WHERE error = 'timeout' AND ts < ?", restart.ts)) >= 2
    (model,) = httpx.get(f"{server.url}/api/ps", trust_env=False).json()["models"]
    assert model["context_length"] == 8192 and model["expires_at"] > "2050"


def test_restarts_are_an_hour_apart_across_a_kill_and_stop_after_two_in_vain(daemon, server):
    hang(daemon, server, "{}").run_until("restarts")
    daemon.kill()

    daemon.start(prelude=PRELUDE).run_until("restarts", helped=False)
    daemon.run_for(6 * MINUTE)
    daemon.clock.skip(HOUR / 2)
    daemon.run_until("restarts", 2, helped=False)
    daemon.clock.skip(2 * HOUR)
    daemon.run_for(6 * MINUTE)

    first, second = daemon.rows("restarts")
    assert second.ts - first.ts >= HOUR
    assert "soakd has stopped restarting it" in " ".join(daemon.command("status").stdout.split())


def test_a_mute_holds_a_restart_back_and_a_dry_run_only_says_so(daemon, server):
    hang(daemon, server, restart_dry_run=True)
    daemon.command("decide", "server", "--mute", "25m")
    (mute,) = daemon.wait_for("decisions")

    (restart,) = daemon.run_until("restarts")

    assert restart.dry_run and restart.ts > mute.mute_until_ts
    assert daemon.rows("events", kind="restart_ordered")[0].message.startswith("Dry run")
    daemon.run_until("tasks", len(daemon.rows("tasks", outcome="error")) + 1, outcome="error")
