"""What is read every minute, and by `soakd status`, takes SQLite as many steps on any day of a run."""

import pytest

from soakd.common.units import HOUR
from soakd.health import agent_figures
from soakd.health.snapshot import take_snapshot
from soakd.storage import overview, queries
from soakd.storage.connection import keeping_a_reader, reading
from soakd.storage.records import HostSample, ProcessSample, Recall, State, TrafficHour
from soakd.storage.writer import Writer
from tests.support.runs import Run, day, times
from tests.support.turns import turn


def steps_of_a_snapshot(folder, days):
    folder.mkdir()
    (run := Run(folder)).tier()
    for name in ("canary", "added", "added_search"):
        facts = {"workload": name, "tiers": ["small"], "every_s": HOUR, "calls_models": "search" not in name}
        run.add(State(key=f"schedule/{name}", value=facts))
    run.add(State(key="simulated", value={"seed": 1}))
    for ts in times(100, HOUR, from_day=100 - days):
        run.task(ts)
        run.host(ts)
        run.event(ts, "visited", "small", "")
        run.add(ProcessSample(ts=ts, name="server"), Recall(schedule="recall", store="fts5"), *turn(ts, 20))
        run.add(TrafficHour(ts=ts, gateway="home", calls=1))
    with Writer(run.write()) as writer:
        writer.age_traffic()
    with reading(run.path) as connection:
        steps = []
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 10)
        gaps = take_snapshot(connection, running=True).health.gaps
    assert {"added", "added_search"} <= {gap.schedule or gap.subject for gap in gaps}
    return len(steps)


def test_a_snapshot_with_new_schedules_reads_no_more_of_a_long_run(tmp_path, monkeypatch):
    monkeypatch.setattr(overview, "MOST_TASKS", 50)
    monkeypatch.setattr(agent_figures, "_MOST_USUAL_CALLS", 100)
    short, long = (steps_of_a_snapshot(tmp_path / str(days), days) for days in (10, 40))
    assert long == pytest.approx(short, rel=0.02)


def test_a_kept_reader_is_not_held_in_the_past_by_rows_that_were_left_unread(tmp_path):
    with Writer(tmp_path / "soakd.db") as writer, keeping_a_reader(writer.path):
        writer.write([HostSample(ts=day(number)) for number in range(5)])
        with reading(writer.path) as connection:
            next(unfinished := queries.read(connection, HostSample))
        writer.write([HostSample(ts=day(5))])
        assert writer.checkpoint()
        with reading(writer.path) as connection:
            assert queries.newest(connection, HostSample)[0].ts == day(5)
    unfinished.close()
