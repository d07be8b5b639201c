"""The model server dies, hangs, restarts or comes up late."""

import math
from itertools import pairwise

from soakd.common.units import MIB, MINUTE
from soakd.daemon.runtime.investigations.investigator import KEPT_READINGS
from tests.support.daemon_configs import canary, one_canary, tier
from tests.support.scripted import Answer, Raw, echo


def incidents(daemon):
    return [event.kind for event in daemon.rows("events") if event.kind.startswith("tier_")]


def test_a_server_that_comes_up_late_dies_in_a_call_and_restarts(daemon, scripted):
    server = scripted()
    server.stop()
    one_canary(daemon, server).start()
    assert "Not reachable" in daemon.wait_for("events", kind="tier_down")[0].message
    server.start()
    daemon.wait_for("tasks", outcome="pass")

    stalled = []
    server.reply = lambda asked: stalled.append(asked) or Answer(asked.prompt, fault="stall")
    daemon.wait_until(lambda: stalled and stalled[0].first_token)
    server.stop()
    daemon.wait_for("events", 2, kind="tier_down")
    server.reply, server.version = echo, "2.0.0"
    server.start()
    daemon.wait_for("events", kind="server_version_changed")
    assert incidents(daemon) == 2 * ["tier_down", "tier_up"]
    assert {task.reason for task in daemon.rows("tasks", outcome="error")} == {"unreachable", "cut_stream"}


def test_a_dead_tier_is_backed_off_and_reported_once_even_across_a_restart(daemon, scripted):
    tiers = {"dead": tier(scripted("anthropic", fault="server_error")), "well": tier(scripted("anthropic"))}
    daemon.configure(tiers=tiers, schedules={"canary": canary(*tiers, every="10s")}).start()
    daemon.run_for(10 * MINUTE)
    errors = daemon.rows("tasks", outcome="error")
    assert [round((b.ts - a.ts) / 10) for a, b in pairwise(errors)][:7] == [1, 1, 2, 4, 8, 16, 16]
    assert len(daemon.rows("tasks", tier="well", outcome="pass")) >= 59
    daemon.stop()
    daemon.start().run_for(MINUTE)
    assert incidents(daemon) == ["tier_down"]


def test_a_hung_tier_holds_up_the_others_for_one_timeout_and_takes_none_of_their_hour(daemon, scripted):
    def hang(_):
        daemon.clock.sleep(5 * MINUTE)
        return Raw(then="hang")

    hung = scripted("llama-server", reply=hang)
    tiers = {"hung": tier(hung, timeout="5m"), "well": tier(scripted("anthropic"))}
    schedules = {"canary": canary(*tiers, every="1m")}
    daemon.configure(max_busy=0.05, host={"every": "1h"}, tiers=tiers, schedules=schedules).start()
    (event,) = daemon.run_until("events", kind="tier_down")
    assert "Reachable but not generating" in event.message
    first, *_ = timeouts = daemon.rows("tasks", tier="hung", outcome="error")
    assert {task.reason for task in timeouts} == {"timeout"}
    beside = [task for task in daemon.rows("tasks", tier="well", outcome="pass") if task.ts > first.ts]
    assert len(beside) >= 10
    assert max(b.ts - a.ts for a, b in pairwise(beside)) < 70

    hung.reply = echo
    daemon.run_until("events", kind="tier_up")
    assert daemon.rows("calls", tier="hung", error=None)[0].contended  # it may have queued behind the last


def test_a_thousand_timeouts_in_a_row_leave_descriptors_and_memory_flat(daemon, scripted):
    def time_out(_):
        daemon.clock.sleep(0.45)
        return Raw(then="hang")

    def footprint():
        process = daemon.inspected
        return process.num_fds(), process.num_threads(), process.memory_info().rss

    server = scripted("anthropic", reply=time_out)
    no_backoff = "import soakd.daemon.execution.tiers.health as health; health._LONGEST_BACKOFF_S = 0"
    one_canary(daemon, server, every="1s", limits={"timeout": "450ms"}, host={"every": "1d"})
    daemon.start(prelude=no_backoff).clock.wind(math.inf)
    daemon.wait_until(lambda: len(server.calls) > 300)
    daemon.wait_until(lambda: len(server.calls) > KEPT_READINGS)
    before = footprint()
    for count in range(KEPT_READINGS + 250, KEPT_READINGS + 1001, 250):
        daemon.wait_until(lambda count=count: len(server.calls) > count)
    descriptors, threads, memory = (b - a for a, b in zip(before, footprint(), strict=True))
    assert descriptors <= 3 and threads <= 2 and memory < 2 * MIB
    assert len(daemon.rows("tasks", reason="timeout")) > 1000
    assert incidents(daemon) == ["tier_down"]
    server.reply = echo
    daemon.wait_for("tasks", outcome="pass")
