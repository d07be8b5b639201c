"""Bursts in the real daemon, against a server as slow as an 8B model on a CPU."""

from itertools import pairwise

from soakd.common.units import HOUR
from tests.support.daemon_configs import canary, prompts, tier

SELDOM = {"every": "30m"}


def test_a_slow_tier_takes_its_baseline_within_max_busy_and_across_a_restart(daemon, scripted):
    server = daemon.share_clock_with(scripted("llama-server", prefill_tps=18, decode_tps=6.5))
    schedules = {
        "canary": canary("big", every="2m", repeat=True),
        "mine": prompts(daemon, ["one two three " * 6 + "four"], "big", every="1m"),
    }
    tables = {"host": SELDOM, "tiers": {"big": tier(server)}, "schedules": schedules}
    daemon.configure(investigate=True, max_busy=0.1, **tables).start()
    daemon.run_until("tasks", 2, investigation=1)
    daemon.stop()
    daemon.start().run_until("events", kind="investigated")
    daemon.stop()

    (baseline,) = daemon.rows("investigations")
    assert baseline.answer == "baseline"
    assert baseline.ended_ts - baseline.started_ts < 2 * HOUR
    tasks = daemon.rows("tasks", outcome="pass")
    assert sum(task.duration_s for task in tasks if task.ts < tasks[0].ts + HOUR) <= 0.1 * HOUR
    canaries = daemon.rows("tasks", schedule="canary", outcome="pass")
    rests = [b.ts - a.ts - a.duration_s for a, b in pairwise(canaries) if b.investigation and b.arm == "miss"]
    assert min(rests) >= 19
    scheduled = daemon.rows("tasks", arm="miss", investigation=None, outcome="pass")
    assert [task.item for task in scheduled[:3]] == ["copy-1-0", "copy-1-1", "copy-1-2"]
    assert daemon.sql("SELECT sum(n) n FROM latency_curve WHERE schedule = 'canary'")[0].n == len(scheduled)


def test_a_paid_tier_gets_no_burst_and_turning_investigations_off_ends_its_own(daemon, scripted):
    paid = tier(scripted("anthropic"), price={"input": 1, "output": 1}, daily_budget=5)
    tables = {"host": SELDOM, "tiers": {"paid": paid}, "schedules": {"canary": canary("paid", every="2m")}}
    daemon.configure(investigate=True, **tables).start().run_for(400)
    assert [row.burst for row in daemon.wait_for("investigations")] == [False]
    assert {task.investigation for task in daemon.rows("tasks")} == {None}
    daemon.configure(**tables).reload()
    daemon.wait_for("investigations", answer="cannot_tell")
