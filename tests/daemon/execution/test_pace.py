"""`max_busy`, against a server as slow as an 8B model on a CPU."""

import anyio
import pytest

from soakd.common.units import HOUR, MINUTE
from soakd.daemon.execution.machine.leases import Machine, Shift
from soakd.daemon.execution.machine.pace import Demand, Pace, stretch
from tests.support.daemon_configs import SLOW_8B, canary, one_canary, prompts, tier

SELDOM = {"every": "10m"}


def busiest_hour_s(tasks):
    def busy_s(start):
        ends = ((max(task.ts, start), min(task.ts + task.duration_s, start + HOUR)) for task in tasks)
        return sum(max(0, end - begin) for begin, end in ends)

    return max(busy_s(task.ts) for task in tasks)


def test_work_that_fits_or_has_no_limit_is_not_stretched():
    assert stretch([Demand(5, 120)], 0.1) == stretch([Demand(100, 120)], None) == 1


def test_cron_lines_keep_their_times_and_the_rest_make_room():
    assert stretch([Demand(10, 100), Demand(4, 100, elastic=False)], 0.1) == pytest.approx(2)


def test_the_pace_stretches_to_stay_within_max_busy(daemon, scripted):
    server = daemon.share_clock_with(scripted("llama-server", **SLOW_8B))
    schedules = {
        "canary": canary("big", every="30s", repeat=True),
        "mine": prompts(daemon, ["one two three " * 6 + "four"], "big", every="1m"),
    }
    daemon.configure(max_busy=0.1, host=SELDOM, tiers={"big": tier(server)}, schedules=schedules).start()
    daemon.run_for(2 * HOUR)
    daemon.stop()

    tasks = daemon.rows("tasks", outcome="pass")
    assert {task.reason for task in daemon.rows("tasks")} <= {None, "interrupted"}
    assert 0.08 * HOUR < busiest_hour_s(tasks) <= 0.1 * HOUR
    canaries, mine = daemon.rows("tasks", arm="miss"), daemon.rows("tasks", schedule="mine")
    assert len(canaries) / len(mine) == pytest.approx(2, rel=0.15)
    assert "max_busy" in daemon.rows("events", kind="pace_stretched")[0].message
    assert daemon.rows("host_samples")[-1].busy_ratio == pytest.approx(0.09, abs=0.012)


def test_a_round_longer_than_the_allowance_waits_and_a_restart_does_not_renew_it(daemon, scripted):
    server = daemon.share_clock_with(scripted("anthropic", first_token_s=50))
    schedules = {"long": prompts(daemon, list("abcdefghij"), "big", every="1m", batch=10)}
    daemon.configure(max_busy=0.05, host=SELDOM, tiers={"big": tier(server)}, schedules=schedules).start()
    daemon.wait_for("tasks", 4)
    daemon.run_for(5 * MINUTE)
    daemon.stop()
    daemon.start().run_for(5 * MINUTE)
    assert len(server.calls) == 4  # 180 s, to within one call


def test_without_a_limit_a_round_that_outlasts_its_interval_is_on_record(daemon, scripted):
    server = daemon.share_clock_with(scripted("anthropic", first_token_s=50))
    one_canary(daemon, server, every="20s").start().run_for(170)
    skipped = daemon.wait_for("tasks", 2, outcome="skipped")
    assert {(task.reason, task.detail) for task in skipped} == {("overlap", '{"rounds": 2}')}
    first, second, *_ = daemon.rows("tasks", outcome="pass")
    assert second.ts - first.ts == pytest.approx(60, abs=5)


def test_no_demand_stretches_the_canary_below_its_share():
    demands = [Demand(4, 120, control=True), *[Demand(600, 600)] * 10]
    assert stretch(demands, 0.1, control=True) == pytest.approx(1)
    assert 4 / 120 + 10 / stretch(demands, 0.1) == pytest.approx(0.09)


def test_others_leave_room_for_the_canary_and_for_a_burst():
    pace = Pace()
    pace.max_busy = 0.1
    pace.spend(200)
    assert not pace.wait_s(50)
    pace.reserved_s["burst"] = 120
    assert pace.wait_s(50)
    assert not pace.wait_s(50, "burst")
    pace.demands["canary"] = Demand(4, 120, control=True)
    assert pace.wait_s(50, "burst")
    assert not pace.wait_s(50, "control")


def test_the_canary_goes_on_after_one_turn_has_used_up_the_hour(daemon, scripted):
    slow = daemon.share_clock_with(scripted("anthropic", first_token_s=100))
    quick = daemon.share_clock_with(scripted("anthropic", first_token_s=0.5))
    schedules = {"canary": canary("quick", every="2m"), "slow": prompts(daemon, ["a"], "slow", every="1m")}
    tiers = {"quick": tier(quick), "slow": tier(slow)}
    daemon.configure(max_busy=0.02, host=SELDOM, tiers=tiers, schedules=schedules).start()
    daemon.run_for(20 * MINUTE)
    assert len(slow.calls) == 1
    assert len(quick.calls) >= 9


def test_the_pace_says_while_work_waits_for_it():
    async def waiting_then_not():
        machine = Machine()
        machine.pace.max_busy = 0.1
        machine.pace.spend(400)

        async def work():
            async with Shift("late").lease(machine):
                pass

        async with anyio.create_task_group() as group:
            group.start_soon(work)
            await anyio.wait_all_tasks_blocked()
            waiting = machine.pace.waiting
            group.cancel_scope.cancel()
        return waiting, machine.pace.waiting

    assert anyio.run(waiting_then_not) == (True, False)
