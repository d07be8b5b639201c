from datetime import UTC, datetime

from soakd.common.units import DAY, HOUR, MINUTE
from tests.support.daemon_configs import canary, one_canary, tier


def test_the_first_task_comes_at_once_and_a_restart_replays_no_backlog(daemon, scripted):
    one_canary(daemon, scripted(loaded=["tiny"]), every="10m").start().wait_for("tasks")
    daemon.stop()

    daemon.start().run_for(5 * MINUTE)
    assert len(daemon.rows("tasks")) == 1  # the interval goes on where it was
    daemon.run_for(6 * MINUTE)
    assert len(daemon.rows("tasks")) == 2
    daemon.stop()

    daemon.clock.skip(3 * DAY)
    daemon.start().run_for(9 * MINUTE)
    assert [task.item for task in daemon.rows("tasks")] == ["copy-1-0", "copy-1-1", "copy-1-2"]


def test_sunday_is_0_and_7_in_a_cron_line(daemon, scripted):
    daemon.environment["TZ"] = "UTC"
    daemon.clock.set(datetime(2027, 1, 3, 1, 55, tzinfo=UTC))  # a Sunday
    schedules = {f"day{day}": canary("small", cron=f"0 2 * * {day}") for day in (0, 1, 6, 7)}
    daemon.configure(tiers={"small": tier(scripted("anthropic"))}, schedules=schedules).start()
    daemon.run_for(10 * MINUTE)
    tasks = daemon.rows("tasks")
    assert sorted(task.schedule for task in tasks) == ["day0", "day7"]
    assert {f"{datetime.fromtimestamp(task.ts, UTC):%H:%M}" for task in tasks} == {"02:00"}


def test_a_pause_stops_tasks_but_not_samples_and_outlasts_a_restart(daemon, scripted):
    one_canary(daemon, scripted("anthropic"), every="1m").start().wait_for("tasks")
    assert daemon.command("pause", "10m").returncode == 0
    daemon.stop()
    done, sampled = len(daemon.rows("tasks")), len(daemon.rows("host_samples"))
    daemon.start().run_for(7 * MINUTE)
    assert len(daemon.rows("tasks")) == done
    assert len(daemon.rows("host_samples")) > sampled + 10
    daemon.run_for(4 * MINUTE)
    assert done < len(daemon.rows("tasks")) < done + 5


def test_a_run_of_a_set_length_ends_with_verdicts(daemon, scripted):
    one_canary(daemon, scripted("anthropic"), every="1m").start("--for", "10m")
    daemon.clock.wind(HOUR)
    assert daemon.wait() == 0
    assert len(daemon.rows("tasks")) in (10, 11)
    assert daemon.rows("events", kind="stopped")[0].message == "Stopped: its time is up."
    assert daemon.rows("verdicts", subject="small")
