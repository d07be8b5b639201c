import sqlite3
from contextlib import closing

import numpy as np
import pytest

from soakd.storage import schema
from soakd.storage.records import Decision, Event, FolderSample, ProcessSample, Recall
from tests.support.runs import DAY, GIB, HOUR, MIB, START, Run, day, times
from tests.support.turns import turn


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def rows(run, view):
    with closing(sqlite3.connect(run.write())) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(f"SELECT * FROM {view}")]


def nearest_rank(values, share):
    return np.quantile(values, share, method="inverted_cdf")


@pytest.mark.parametrize("view", schema.view_definitions())
def test_a_view_works_on_an_empty_database(run, view):
    assert rows(run, view) == ([{"ts": None}] if view == "run_start" else [])


@pytest.mark.parametrize("n", [1, 2, 3, 20, 41])
@pytest.mark.parametrize(("view", "arm"), [("latency_curve", "miss"), ("cache_curve", "hit")])
def test_latency_percentiles_are_numpys(run, view, arm, n):
    for second in range(n):
        run.task(START + second, arm=arm)
    waits = [record.ttft_s for record in run.records[1::2]]
    (row,) = rows(run, view)
    assert (row["day"], row["time"], row["n"], row["vs_baseline"]) == (0, "2027-01-15 08:00:00", n, 1)
    assert (row["p50_ttft_s"], row["p95_ttft_s"]) == pytest.approx(
        (np.median(waits), nearest_rank(waits, 0.95))
    )


def test_latency_keeps_timeouts_and_counts_what_it_leaves_out(run):
    for _ in range(9):
        run.task(START)
    run.task(START, outcome="error", reason="timeout", call={"total_s": 60})
    run.task(START, outcome="error", reason="unreachable")
    for left_out in ({"cold": True}, {"contended": True}):
        run.task(START, call={"ttft_s": 900} | left_out)
    for left_out in ({"study": "s"}, {"arm": "hit"}, {"outcome": "fail", "reason": "degenerate"}):
        run.task(START, call={"ttft_s": 900}, **left_out)
    (row,) = rows(run, "latency_curve")
    expected = {"n": 10, "p95_ttft_s": 60, "timeouts": 1, "errors": 1, "cold": 1, "contended": 1}
    assert row.items() >= expected.items()


def test_the_baseline_is_the_first_day_with_data_until_a_rebaseline(run):
    for ts in times(6):
        run.task(ts, call={"ttft_s": 1 if ts < day(2) else 2, "cold": ts < day(1)})
    run.add(Decision(ts=day(3.5), subject="small", decision="fine", rebaseline=True))
    run.add(Decision(ts=day(1.5), subject="other", decision="fine", rebaseline=True))
    ratios = [row["vs_baseline"] for row in rows(run, "latency_curve")]
    assert ratios == pytest.approx([None, 1, 2, 2, 1, 1], abs=0.06)


@pytest.mark.parametrize(("view", "arm"), [("latency_curve", "miss"), ("cache_curve", "hit")])
def test_rebaselining_a_schedule_resets_its_curve_and_no_other(run, view, arm):
    for ts in times(4):
        for schedule in ("accepted", "other"):
            run.task(ts, schedule=schedule, arm=arm, call={"ttft_s": 1 if ts < day(1) else 2})
    run.add(Decision(ts=day(1.5), subject="accepted", decision="fine", rebaseline=True))
    ratios = [row["vs_baseline"] for row in rows(run, view)]
    assert ratios == pytest.approx([1, 2, 1, 1, 1, 2, 2, 2], abs=0.06)


def test_memory_is_anonymous_plus_swapped(run):
    for n, ts in enumerate(times(2)):
        run.add(ProcessSample(ts=ts, name="a", anon_bytes=GIB, swap_bytes=n * 10 * MIB, file_bytes=9 * GIB))
        run.add(ProcessSample(ts=ts, name="a", anon_bytes=0, processes=0))
    first, second = rows(run, "memory_curve")
    held = GIB + 10 * MIB * np.arange(96)
    assert (first["n"], first["p50_bytes"], first["p95_bytes"]) == (96, *nearest_rank(held, [0.5, 0.95]))
    assert second["vs_baseline"] == pytest.approx(1 + 960 * MIB / first["p50_bytes"], abs=0.001)


def test_pressure_has_percentiles_and_keeps_unknown_unknown(run):
    for n in range(1, 101):
        run.host(START + n, mem_available_bytes=n * GIB, memory_stall_ratio=n / 1000, oom_kills=int(n < 3))
        run.host(day(1.5) + n, mem_available_bytes=25 * GIB if n % 2 else None)
    first, second = rows(run, "pressure_curve")
    expected = {
        "p50_available_bytes": 50 * GIB,
        "p50_stall_ratio": 0.05,
        "p95_stall_ratio": 0.095,
        "oom_kills": 2,
    }
    assert first.items() >= expected.items()
    assert (
        second.items() >= {"n": 100, "vs_baseline": 0.5, "p95_stall_ratio": None, "oom_kills": None}.items()
    )


def test_recall_is_by_age_with_the_reader_apart(run):
    for ts, age_s, retrieved, outcome in [
        (START, 5, True, "pass"),
        (START, 5, True, "fail"),
        (START, 2 * HOUR, False, "fail"),
        (day(1), 5, False, "fail"),
        (day(1), 5, True, "error"),
        (day(1), 20 * DAY, True, "pass"),
    ]:
        task = run.task(ts, schedule="recall", workload="recall", outcome=outcome)
        run.add(Recall(task_id=task.id, store="s", fact_age_s=age_s, retrieved=retrieved))
    columns = ("fact_age", "day", "retrieved_ratio", "vs_baseline", "answered_ratio")
    assert [tuple(map(row.get, columns)) for row in rows(run, "recall_curve")] == [
        ("under 10 min", 0, 1, 1, 0.5),
        ("under 10 min", 1, 0.5, 0.5, None),
        ("1-6 h", 0, 0, None, None),
        ("over 14 d", 1, 1, 1, 1),
    ]


def test_economics_pays_for_errors_and_leaves_unpriced_tiers_unknown(run):
    for outcome, reason, took_s in [
        ("pass", None, 1),
        ("pass", None, 2),
        ("fail", None, 3),
        ("error", "timeout", 30),
    ]:
        run.task(START, tier="paid", outcome=outcome, reason=reason, duration_s=took_s, cost_usd=0.5)
        run.task(START, tier="unpriced", outcome=outcome, reason=reason, duration_s=took_s)
    paid, unpriced = rows(run, "tier_economics")
    expected = {"n": 3, "pass_rate": 2 / 3, "errors": 1, "p50_duration_s": 2, "p95_duration_s": 30}
    assert paid.items() >= (expected | {"cost_per_pass_usd": 1, "passes_per_hour": 200}).items()
    assert (unpriced["cost_usd"], unpriced["cost_per_pass_usd"]) == (None, None)


def test_the_pass_rate_is_of_graded_tasks_and_starts_afresh_with_a_new_grader(run):
    for number, outcomes in enumerate(
        ["pass pass pass abstain error skipped", "pass fail", "pass fail", "pass"]
    ):
        for outcome in outcomes.split():
            run.task(day(number), outcome=outcome)
    run.task(day(0), outcome="fail", study="compare")
    run.add(Event(ts=day(1.5), kind="grader_changed", subject="canary", message=""))
    curve = rows(run, "pass_rate_curve")
    assert [(row["n"], row["pass_rate"], row["vs_baseline"]) for row in curve] == [
        (4, 0.75, 1),
        (2, 0.5, 0.667),
        (2, 0.5, 1),
        (1, 1, 2),
    ]
    assert (curve[0]["abstentions"], curve[0]["errors"], curve[0]["skipped"]) == (1, 1, 1)


def test_a_folder_is_set_against_the_first_day_on_which_it_held_anything(run):
    for number, size in enumerate([0, 100, None, 300]):
        run.add(FolderSample(ts=day(number), name="notes", size_bytes=size))
    curve = [(row["n"], row["max_bytes"], row["vs_baseline"]) for row in rows(run, "folder_curve")]
    assert curve == [(1, 0, 0), (1, 100, 1), (0, None, None), (1, 300, 3)]


def test_an_hour_is_set_against_the_first_24(run):
    for hour, ttft_s in ((0, 1), (23, 3), (24, 8)):
        run.task(START + hour * HOUR, call={"ttft_s": ttft_s})
    waits = [record.ttft_s for record in run.records[1::2]]
    curve = [(row["hour"], row["ts"], row["vs_baseline"]) for row in rows(run, "latency_curve_hourly")]
    ratios = [round(wait / np.mean(waits[:2]), 3) for wait in waits]
    assert curve == [
        (hour, START + hour * HOUR, ratio) for hour, ratio in zip((0, 23, 24), ratios, strict=True)
    ]


def test_a_cause_is_judged_by_its_seconds_in_a_turn(run):
    for ts, waited_s in ((START, 10), (START + 60, 30), (START + DAY, 60)):
        run.add(*turn(ts, waited_s))
    curve = [(row["seconds"], row["seconds_per_turn"], row["vs_baseline"]) for row in rows(run, "wait_curve")]
    assert curve == [(40, 20, 1), (60, 60, 3)]
