"""The clock steps, daylight saving begins or ends, or the machine sleeps."""

import json
from datetime import UTC, datetime

import pytest

from soakd.common.units import DAY, HOUR, MINUTE
from tests.support.daemon_configs import canary, one_canary, tier


@pytest.mark.parametrize("step_s", [-HOUR, 30 * DAY])
def test_a_clock_step_is_on_record_and_changes_no_pace(daemon, scripted, step_s):
    schedules = {"interval": canary("small", every="10s"), "cron": canary("small", cron="* * * * *")}
    daemon.configure(tiers={"small": tier(scripted("anthropic"))}, schedules=schedules).start().run_for(25)
    before = {name: len(daemon.rows("tasks", schedule=name)) for name in schedules}
    daemon.clock.step(step_s)
    daemon.run_for(2 * MINUTE)
    added = {name: len(daemon.rows("tasks", schedule=name)) - before[name] for name in schedules}
    assert added == {"interval": pytest.approx(12, abs=1), "cron": pytest.approx(2, abs=1)}
    assert {task.outcome for task in daemon.rows("tasks")} == {"pass"}
    (event,) = daemon.rows("events", kind="clock_stepped")
    assert json.loads(event.detail)["seconds"] == pytest.approx(step_s, abs=1)


def test_a_step_during_a_call_spoils_no_timing(daemon, scripted):
    def reply(asked):
        daemon.clock.step(30 * DAY * (asked.number == 1))
        return asked.prompt

    one_canary(daemon, scripted(reply=reply), every="1ms").start()
    assert daemon.wait_for("tasks", 5)[0].outcome == "pass"
    assert daemon.rows("calls")[0].total_s < MINUTE


@pytest.mark.parametrize(
    ("change", "line"),
    [
        (datetime(2027, 3, 14, 7, tzinfo=UTC), "1 2 * * *"),
        (datetime(2027, 11, 7, 6, tzinfo=UTC), "1 1 * * *"),
    ],
    ids=["the hour is left out", "the hour comes twice"],
)
def test_over_daylight_saving_a_nightly_line_runs_once_and_intervals_keep_time(
    daemon, scripted, change, line
):
    daemon.environment["TZ"] = "America/New_York"
    daemon.clock.set(change)
    daemon.clock.step(-HOUR - MINUTE)
    schedules = {
        "nightly": canary("small", cron=line),
        "hourly": canary("small", cron="1 * * * *"),
        "interval": canary("small", every="10m"),
    }
    tiers = {"small": tier(scripted("anthropic"))}
    daemon.configure(host={"every": "1d"}, tiers=tiers, schedules=schedules).start().run_for(65 * MINUTE)
    counts = {name: len(daemon.rows("tasks", schedule=name)) for name in schedules}
    assert counts == {"nightly": 1, "hourly": 2, "interval": 7}
    assert not daemon.rows("events", kind="clock_stepped")


def test_a_suspend_in_the_middle_of_a_call_voids_that_task_alone(daemon, scripted):
    def reply(asked):
        daemon.clock.suspend(8 * HOUR * (asked.number == 2))
        return asked.prompt

    one_canary(daemon, scripted("anthropic", reply=reply), every="10s").start().run_for(35)
    assert [task.reason for task in daemon.rows("tasks")] == [None, "suspended", None, None]
    task, call = daemon.rows("tasks")[1], daemon.rows("calls")[1]
    assert (task.outcome, task.duration_s, call.ttft_s, call.decode_tps) == ("skipped", None, None, None)
    (event,) = [event for event in daemon.rows("events") if event.subject == "host" and event.detail]
    assert (event.kind, round(json.loads(event.detail)["seconds"] / HOUR)) == ("suspended", 8)
