"""The owner's next call is as fast as if soakd were not there."""

import json

import pytest

from soakd.common.units import HOUR, MINUTE
from tests.support import owner
from tests.support.daemon_configs import one_canary

PINNED_WIDE = {"keep_alive": -1, "options": {"num_ctx": 8192}}
QUIET_HOST = {"every": "10m"}


def own_calls(server):
    return [asked for asked in server.calls if not owner.is_owners(asked)]


def test_a_loaded_model_keeps_its_window_and_its_pin(daemon, scripted):
    server = scripted(shows_use=True, load_s=0.2, weights=1)
    owner.chat(server.url, **PINNED_WIDE)
    one_canary(daemon, server, every="1m", limits={"context": 2048, "keep_alive": "1m"}).start()
    daemon.run_until("tasks", 3, outcome="pass")
    assert daemon.command("check").returncode == 0
    assert server.fingerprints
    assert (server.loads, server.windows, server.keep_alives) == (["tiny"], {"tiny": 8192}, {"tiny": -1})


def test_a_reload_that_soakd_causes_is_its_own_fault_and_not_repeated(daemon, scripted):
    server, options = scripted(shows_use=True, load_s=0.2), {"keep_alive": -1, "options": {"num_thread": 3}}
    owner.chat(server.url, **options)
    one_canary(daemon, server, every="1m").start()
    (event,) = daemon.run_until("events", kind="disturbed")
    assert event.message.startswith("soakd's own call reloaded tiny")
    daemon.stop()  # or a call of its own may be under way
    owner.chat(server.url, **options)
    loads = len(server.loads)
    daemon.start().run_until("tasks", 2, reason="would_reload")
    assert len(server.loads) == loads
    assert "reloaded a model of the owner's 1 time" in daemon.command("report", "--format", "md").stdout


@pytest.mark.parametrize("kind", ["ollama", "llama-server"])
def test_it_stays_away_until_the_server_has_been_idle(daemon, scripted, kind):
    server = scripted(kind, shows_use=True)
    owner.chat(server.url, server.api, keep_alive=-1)
    one_canary(daemon, server, every="1m", host=QUIET_HOST).start().wait_for("events", kind="giving_way")
    for _ in range(45):
        owner.chat(server.url, server.api)
        daemon.run_for(20)
    daemon.run_for(9 * MINUTE)
    assert not own_calls(server)
    assert "soakd is waiting" in daemon.command("status").stdout
    daemon.run_for(2 * MINUTE)
    daemon.wait_for("tasks", outcome="pass")
    assert not daemon.rows("incidents")


def test_a_first_watch_that_saw_nobody_does_not_blame_the_owner(daemon, scripted):
    server = scripted(shows_use=True)
    owner.chat(server.url, keep_alive=-1)
    one_canary(daemon, server, every="1m", host=QUIET_HOST).start().wait_for("events", kind="giving_way")
    daemon.run_until("tasks", outcome="pass")
    assert not daemon.rows("state", key="gave_way/small")


def test_an_owner_who_is_never_idle_gets_few_visits_whose_cost_is_told(daemon, scripted):
    server = scripted("llama-server", shows_use=True)
    owner.chat(server.url, "openai")
    limits = {"visits_a_day": 96}
    one_canary(daemon, server, every="5m", limits=limits, host=QUIET_HOST).start()
    daemon.wait_for("events", kind="giving_way")
    for _ in range(11):
        owner.chat(server.url, "openai")
        daemon.run_for(5 * MINUTE)
    visits = [json.loads(event.detail) for event in daemon.rows("events", kind="visited")]
    assert [visit["is_short"] for visit in visits] == [True] * 3
    assert len(own_calls(server)) == 3
    assert "soakd made 3 short visits" in daemon.command("report", "--format", "md").stdout


def test_a_tier_that_is_kept_from_its_server_is_unknown_and_no_incident(daemon, scripted):
    server = scripted("llama-server")
    limits = {"visits_a_day": 0}
    one_canary(daemon, server, every="1m", limits=limits, host=QUIET_HOST).start().wait_for("tasks")
    server.busy = True

    def unknown():
        return [
            line
            for line in daemon.scrape().splitlines()
            if line.startswith("soakd_unknown") and "small" in line
        ]

    daemon.run_for(5 * MINUTE)
    assert "giving_way" in daemon.wait_until(unknown)[0]
    daemon.clock.skip(12 * HOUR)
    daemon.run_for(20 * MINUTE)
    assert not daemon.rows("incidents")


def test_the_canary_leaves_few_prompts_in_a_cache_that_keeps_each(daemon, scripted):
    server = scripted("llama-server", shows_use=True)
    calls = one_canary(daemon, server).start().wait_for("calls", 30)
    assert len({asked.text for asked in server.calls}) == 8
    assert {call.cached_tokens for call in calls} == {0}


def test_it_keeps_its_nonce_where_nothing_else_forces_a_miss(daemon, scripted):
    server = scripted()
    one_canary(daemon, server).start().wait_for("calls", 12)
    assert len({asked.text for asked in server.calls[:12]}) == 12


def test_check_takes_turns_with_the_daemon_and_is_not_taken_for_the_owner(daemon, scripted):
    overlaps = []

    def reply(asked):
        overlaps.append(server.generating)
        return asked.prompt

    server = scripted("llama-server", shows_use=True, parallel=True, first_token_s=0.3, reply=reply)
    one_canary(daemon, server).start().wait_for("tasks", 2)
    checked = daemon.command("check")
    assert checked.returncode == 0
    assert "soakd stays away until the server has been idle for 10 min" in checked.stdout
    daemon.wait_for("tasks", len(daemon.rows("tasks")) + 3)
    assert not any(overlaps)
    assert not daemon.rows("events", kind="giving_way")
