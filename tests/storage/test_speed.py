"""Views, metrics, status and analysis give one figure for speed."""

import random

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from soakd.exporters.metrics import LiveMetrics
from soakd.health.snapshot import take_snapshot
from soakd.storage import history
from soakd.storage.connection import reading
from soakd.storage.records import Call, Task
from soakd.storage.speed import speed_of, stored_speeds
from soakd.storage.traits import Traits, traits_record
from tests.support.runs import START, Run

REPLY = {"ttft_s": 1, "total_s": 2, "decode_tps": 30, "output_tokens": 40}
TIMEOUT = {"outcome": "error", "reason": "timeout"}
# The task, its calls, and the first token and decoding speed that count.
CASES = {
    "warm": ({}, [REPLY], 1, 30),
    "a wrong answer": ({"outcome": "fail", "reason": "wrong"}, [REPLY], 1, 30),
    "a short reply": ({}, [REPLY | {"output_tokens": 3}], 1, None),
    "tokens not reported": ({}, [REPLY | {"output_tokens": None}], 1, 30),
    "no first token seen": ({}, [REPLY | {"ttft_s": None}], None, 30),
    "several calls": ({}, [REPLY, REPLY | {"ttft_s": 9, "decode_tps": 9}], 1, 30),
    "a timeout": (TIMEOUT, [{"error": "timeout", "total_s": 120}], 120, None),
    "a timeout of unknown length": (TIMEOUT | {"duration_s": 90}, [{"error": "timeout"}], 90, None),
    "a stall": (TIMEOUT, [REPLY | {"error": "timeout"}], 1, None),
    "a later timeout": (TIMEOUT, [REPLY, {"error": "timeout", "total_s": 120}], 1, 30),
    "a cold timeout": (TIMEOUT, [{"error": "timeout", "total_s": 120, "cold": True}], None, None),
    "an error, then a timeout": (
        TIMEOUT,
        [REPLY | {"error": "cut_stream"}, {"error": "timeout"}],
        None,
        None,
    ),
    "a retry": ({}, [{"error": "rate_limited", "total_s": 1}, REPLY], None, None),
    "a later error": (
        {"outcome": "error", "reason": "cut_stream"},
        [REPLY, {"error": "cut_stream"}],
        None,
        None,
    ),
    "no call": (TIMEOUT | {"duration_s": 90}, [], None, None),
    "cold": ({}, [REPLY | {"cold": True}], None, None),
    "contended": ({}, [REPLY | {"contended": True}], None, None),
    "degenerate": ({"outcome": "fail", "reason": "degenerate"}, [REPLY], None, None),
    "skipped": ({"outcome": "skipped", "reason": "interrupted"}, [REPLY], None, None),
    "a study": ({"study": "envelope"}, [REPLY], None, None),
}


def records_of(case, number, scale=1, workload="canary", arm="miss"):
    fields, calls, *_ = CASES[case]
    usual = {"schedule": "s", "workload": workload, "arm": arm, "tier": "small", "outcome": "pass"}
    task = Task(id=number, ts=START + number, **usual | fields)
    task.duration_s = task.duration_s and task.duration_s * scale
    records = [task]
    for place, call in enumerate(calls, start=1):
        scaled = {name: call[name] * scale for name in ("ttft_s", "total_s", "decode_tps") if call.get(name)}
        records.append(Call(task_id=number, number=place, ts=task.ts, tier="small", **call | scaled))
    return records


def count_and_mean(metrics, name, **labels):
    count, total = (
        sum(
            sample.value
            for family in text_string_to_metric_families(metrics.render().decode())
            for sample in family.samples
            if sample.name == f"soakd_{name}_{part}" and labels.items() <= sample.labels.items()
        )
        for part in ("count", "sum")
    )
    return count, total / count


@pytest.mark.parametrize("case", [name for name, (_, calls, *_) in CASES.items() if calls])
def test_what_counts(case):
    task, first, *later = records_of(case, 1)
    speed = speed_of(task, first)
    assert ((speed.ttft_s, speed.decode_tps) if speed else (None, None)) == CASES[case][2:]
    assert not any(speed_of(task, call) for call in later)


@pytest.mark.parametrize(("seed", "workload", "hit"), [(0, "canary", "hit"), (1, "plugged_in", "again")])
def test_views_metrics_status_and_analysis_agree(tmp_path, seed, workload, hit):
    chance, run = random.Random(seed), Run(tmp_path)
    live = LiveMetrics(run.path)
    if workload != "canary":
        run.add(traits_record(workload, Traits(control=True, cache_hit_arm=hit)))
    waits, speeds = {"miss": [], hit: []}, {"miss": [], hit: []}
    for number in range(1, 601):
        case, arm, scale = chance.choice(list(CASES)), chance.choice(["miss", hit]), chance.uniform(0.5, 2)
        run.add(*records_of(case, number, scale, workload, arm))
        for counted, figure in zip((waits, speeds), CASES[case][2:], strict=True):
            counted[arm] += [figure * scale] if figure else []
    live.observe(run.records)
    with reading(run.write()) as connection:
        attempts = history.read(connection).attempts
        (status,) = take_snapshot(connection, running=False).tiers
        (latency,) = connection.exec_driver_sql("SELECT n, p50_ttft_s, mean_decode_tps FROM latency_curve")
        (cache,) = connection.exec_driver_sql("SELECT n, p50_ttft_s FROM cache_curve")

    def same(*figures):
        return pytest.approx(figures, rel=1e-6)

    misses, hits = attempts[attempts.control & ~attempts.cache_hit], attempts[attempts.cache_hit]
    for arm, rows, view in (("miss", misses, latency), (hit, hits, cache)):
        expected = same(len(waits[arm]), np.median(waits[arm]))
        assert (view.n, view.p50_ttft_s) == expected
        assert (np.isfinite(rows.timed_ttft_s).sum(), np.nanmedian(rows.timed_ttft_s)) == expected
    assert (latency.mean_decode_tps, np.nanmean(misses.timed_decode_tps)) == same(
        *[np.mean(speeds["miss"])] * 2
    )
    assert (status.ttft_s.of_the_day, status.decode_tps.of_the_day) == same(
        np.median(waits["miss"]), np.median(speeds["miss"])
    )
    for metrics in (live, LiveMetrics(run.path)):
        for name, labels, figures in (
            ("canary_ttft_seconds", {"arm": "miss"}, waits["miss"]),
            ("canary_ttft_seconds", {"arm": hit}, waits[hit]),
            ("ttft_seconds", {}, waits["miss"] + waits[hit]),
            ("canary_decode_tokens_per_second", {}, speeds["miss"] + speeds[hit]),
        ):
            assert count_and_mean(metrics, name, **labels) == same(len(figures), np.mean(figures))


def test_status_shows_the_wait_when_most_calls_time_out(tmp_path):
    run = Run(tmp_path)
    for number in range(1, 11):
        run.add(*records_of("a timeout" if number <= 6 else "warm", number))
    with reading(run.write()) as connection:
        assert take_snapshot(connection, running=False).tiers[0].ttft_s.of_the_day == 120
        assert connection.exec_driver_sql("SELECT p50_ttft_s FROM latency_curve").scalar() == 120


def test_records_in_memory_give_what_their_rows_give(tmp_path):
    run = Run(tmp_path)
    tasks = [records_of(case, number) for number, case in enumerate(CASES, start=1)]
    run.add(*(record for records in tasks for record in records))
    in_memory = [(task.id, speed_of(task, call)) for task, *calls in tasks for call in calls]
    with reading(run.write()) as connection:
        assert list(stored_speeds(connection)) == [(number, speed) for number, speed in in_memory if speed]
