import dataclasses
import itertools
import math
import random
import subprocess
import time
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from soakd.exporters.metrics import LiveMetrics, catalog, fold
from soakd.exporters.metrics.family import Family
from soakd.exporters.metrics.totals import HistoryCount
from soakd.storage import replay
from soakd.storage.connection import connect_read_only
from soakd.storage.records import Call, Event, HostSample, ProcessSample, Recall, State, Task, Verdict
from soakd.storage.traits import Traits, traits_record
from tests.support.programs import require
from tests.support.runs import START
from tests.support.turns import turn


def task(number, **fields):
    usual = {"ts": time.time(), "schedule": "canary", "workload": "canary", "arm": "miss", "tier": "small"}
    return Task(id=number, **{**usual, "outcome": "pass", **fields})


def call(number, **fields):
    return Call(task_id=number, ts=time.time(), tier="small", **fields)


def verdict(ts, **fields):
    return Verdict(
        ts=ts, explanation="", **{"subject": "small", "signal": "ttft", "state": "stable", **fields}
    )


class Daemon:
    def __init__(self, writer):
        self.writer = writer
        self.restart()

    def restart(self, most_rows=math.inf):
        self.metrics = LiveMetrics(self.writer.path, most_rows)

    def commit(self, *records):
        self.writer.write(records)
        self.metrics.observe(records)

    def count(self):
        return HistoryCount(self.writer.path, self.metrics.uncounted, self.metrics.counted_from)

    def select(self, query):
        with closing(connect_read_only(self.writer.path)) as database:
            return database.execute(f"SELECT {query}").fetchone()[0]

    def values(self, name, **labels):
        return [
            sample.value
            for family in text_string_to_metric_families(self.metrics.render().decode())
            for sample in family.samples
            if sample.name == f"soakd_{name}" and labels.items() <= sample.labels.items()
        ]


@pytest.fixture
def daemon(writer):
    return Daemon(writer)


def test_every_family_passes_promtool(daemon):
    for family in catalog.FAMILIES:
        daemon.metrics._registry.declare(family, *['a "name"\\\nwith é'] * len(family.labels))
    text = daemon.metrics.render()
    assert text.count(b"# TYPE") == len(catalog.FAMILIES)
    checked = subprocess.run([require("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


def test_no_label_clashes_with_a_scrape():
    assert not {label for family in catalog.FAMILIES for label in family.labels} & {"job", "instance"}


def test_declared_series_start_at_zero_and_keep_their_counts(daemon):
    daemon.metrics.declare([("canary", "canary", "small")])
    assert daemon.values("tasks_total") == [0] * 5
    assert daemon.values("canary_ttft_seconds_count") == [0, 0]
    daemon.commit(task(1))
    daemon.metrics.declare([("canary", "canary", "small")])
    assert daemon.values("tasks_total", outcome="pass") == [1]


@pytest.mark.parametrize("seed", range(3))
def test_counters_equal_the_rows_across_crashes_with_tasks_ending_out_of_order(daemon, seed):
    chance, running, committed = random.Random(seed), [], 0
    for _ in range(80):
        running.append(max([committed, *running]) + 1)
        if len(running) > 3:
            number = running.pop(chance.randrange(len(running)))
            daemon.commit(task(number), call(number, ttft_s=0.5))
            committed = max(committed, number)
        if chance.random() < 0.3:
            daemon.commit(daemon.metrics.snapshot())
        if chance.random() < 0.1:
            running.clear()
            daemon.restart()
    daemon.restart()
    rows = daemon.select("count(*) FROM tasks")
    assert rows > 20
    assert sum(daemon.values("tasks_total")) == sum(daemon.values("canary_ttft_seconds_count")) == rows


def test_a_start_folds_only_what_came_after_the_snapshot(daemon, monkeypatch):
    daemon.commit(*(task(number) for number in range(1, 200)), *(HostSample(ts=ts) for ts in range(200)))
    daemon.commit(daemon.metrics.snapshot())
    daemon.commit(task(200))
    folded, original = [], fold.fold
    monkeypatch.setattr(fold, "fold", lambda *given: (folded.append(given[1]), original(*given)))
    daemon.restart()
    assert [record.id for record in folded if isinstance(record, Task | HostSample)] == [200]
    assert daemon.values("tasks_total", outcome="pass") == [200]


def test_a_snapshot_of_other_metrics_is_not_trusted(daemon):
    daemon.commit(task(1))
    snapshot = daemon.metrics.snapshot()
    snapshot.value.update(counted=["of another release"], series=[("soakd_tasks", list("abcd"), [7])])
    daemon.commit(snapshot)
    daemon.restart()
    assert sum(daemon.values("tasks_total")) == 1


@pytest.mark.parametrize("kind", ["gauge", "counter"])
def test_a_new_metric_leaves_the_others_as_they_were(daemon, monkeypatch, kind):
    daemon.commit(task(1))
    snapshot = daemon.metrics.snapshot()
    marked = [(name, labels, [7] * len(values)) for name, labels, values in snapshot.value["series"]]
    snapshot.value["series"] = [*marked, ("soakd_gone", [], [1]), ("soakd_tier_up", ["small", "old"], [1])]
    daemon.commit(snapshot)
    monkeypatch.setattr(catalog, "FAMILIES", [*catalog.FAMILIES, new := Family("soakd_new", kind, "New.")])
    daemon.restart(most_rows=0)
    assert daemon.metrics.uncounted == ({new} if kind == "counter" else set())
    assert daemon.values("tasks_total", outcome="pass") == daemon.values("tier_up") == [7]


def test_totals_of_a_long_history_are_absent_until_they_are_whole(daemon):
    daemon.commit(
        task(1, outcome="error"), HostSample(ts=100), Event(ts=5, kind="note", subject="", message="")
    )
    for number in (2, 3):  # the second time from a snapshot that was saved meanwhile
        daemon.restart(most_rows=0)
        daemon.metrics.declare([("added", "canary", "small")])
        daemon.commit(task(number, outcome="error"), HostSample(ts=100 * number))
        daemon.commit(daemon.metrics.snapshot())
        assert daemon.values("tier_up") == [0]
        for name in ("tasks_total", "tier_error_streak", "first_sample_timestamp_seconds"):
            assert daemon.values(name) == []
    daemon.metrics.adopt(daemon.count().finish())
    assert daemon.values("tasks_total", outcome="error") == [3, 0]
    assert daemon.values("tier_error_streak") + daemon.values("observed_seconds_total") == [3, 200]
    assert daemon.values("first_sample_timestamp_seconds") == [100]
    assert daemon.values("event_last_timestamp_seconds") == [5]


@pytest.mark.parametrize("seed", range(4))
def test_a_count_beside_commits_and_kills_ends_with_each_row_once(daemon, monkeypatch, seed):
    monkeypatch.setattr(replay, "PAGE_ROWS", 7)
    chance, numbers, running = random.Random(seed), itertools.count(1), []

    def work():
        running.append(next(numbers))
        if len(running) > 3:
            number = running.pop(chance.randrange(len(running)))
            ts = START + 600 * number
            owners = [dataclasses.replace(x, status=200) for x in turn(ts, 20, waits={"writing": [5]})]
            daemon.commit(task(number), call(number, ttft_s=0.5), HostSample(ts=ts), *owners)

    def totals_shown():
        names = {family.name for family in catalog.FAMILIES if family.kind != "gauge"}
        families = text_string_to_metric_families(daemon.metrics.render().decode())
        return {(x.name, str(x.labels)): x.value for f in families if f.name in names for x in f.samples}

    for _ in range(40):
        work()
    daemon.writer.age_traffic(whole_rows=30)
    snapshot = daemon.metrics.snapshot()
    snapshot.value["counted"] = chance.sample(snapshot.value["counted"], 10 * seed)
    daemon.commit(snapshot)
    for steps in (chance.randrange(30), chance.randrange(30), None):
        running.clear()
        numbers = itertools.count(daemon.select("max(id) FROM tasks") + 1)
        daemon.restart(most_rows=0)
        uncounted, count = daemon.metrics.uncounted, daemon.count()
        for _ in itertools.islice(count.steps(), 0, steps, 10):
            work()
            daemon.commit(daemon.metrics.snapshot())
        assert not [
            name for name, _ in totals_shown() if name.removesuffix("_total") in {f.name for f in uncounted}
        ]
    daemon.metrics.adopt(count.finish())
    for _ in range(5):
        work()
    daemon.commit(daemon.metrics.snapshot())
    adopted, tasks = totals_shown(), daemon.select("count(*) FROM tasks")
    for name in ("tasks_total", "calls_total", "canary_ttft_seconds_count", "agent_turns_total"):
        assert sum(daemon.values(name)) == tasks
    assert sum(daemon.values("traffic_calls_total")) == 2 * tasks
    daemon.restart(most_rows=0)
    assert totals_shown() == adopted


def test_every_sampled_column_of_the_host_has_a_metric(daemon):
    columns = [field.name for field in dataclasses.fields(HostSample) if field.name != "ts"]
    shown = []
    daemon.commit(HostSample(ts=time.time()))
    for count in range(len(columns) + 1):
        daemon.commit(HostSample(ts=time.time(), **dict.fromkeys(columns[:count], 1)))
        shown.append(daemon.metrics.render().count(b"# TYPE"))
    assert [
        name for name, before, after in zip(columns, shown[:-1], shown[1:], strict=True) if after <= before
    ] == []


def test_a_snapshot_under_another_speed_rule_has_only_its_speeds_recounted(daemon):
    daemon.commit(task(1), call(1, ttft_s=2))
    snapshot = daemon.metrics.snapshot()
    del snapshot.value["speed_rule"]
    snapshot.value["series"] = [
        (name, labels, [7] * len(values)) for name, labels, values in snapshot.value["series"]
    ]
    daemon.commit(snapshot, task(2), call(2, ttft_s=3))
    daemon.restart()
    assert daemon.values("ttft_seconds_sum") + daemon.values("canary_ttft_seconds_sum") == [5, 5]
    assert daemon.values("tasks_total", outcome="pass") == [8]


def test_a_control_is_declared_when_its_traits_arrive(daemon):
    daemon.metrics.declare([("mine", "plugged_in", "small")])
    assert daemon.values("canary_ttft_seconds_count") == []
    daemon.commit(traits_record("plugged_in", Traits(control=True, cache_hit_arm="again")))
    assert daemon.values("canary_ttft_seconds_count", arm="again") == [0]


def test_a_scrape_does_not_grow_with_the_history(daemon):
    def lines_after(numbers):
        daemon.commit(*(row for n in numbers for row in (task(n, item=f"item {n}"), call(n, ttft_s=n / 100))))
        return daemon.metrics.render().count(b"\n")

    assert lines_after(range(1, 3)) == lines_after(range(3, 500))


def test_latency_keeps_timeouts_and_sets_aside_cold_contended_and_study_calls(daemon):
    daemon.commit(
        *(task(1), call(1, ttft_s=1), task(2), call(2, ttft_s=9, cold=True)),
        *(task(3), call(3, ttft_s=5, contended=True), task(4, study="envelope"), call(4, ttft_s=7)),
        *(task(5, outcome="error", reason="timeout"), call(5, error="timeout", total_s=60)),
        *(task(6, outcome="error", reason="cut_stream"), call(6, error="cut_stream", ttft_s=2)),
    )
    assert daemon.values("canary_ttft_seconds_sum") == [61]
    assert daemon.values("canary_ttft_seconds_bucket", le="1.0") == [1]
    assert daemon.values("canary_set_aside_ttft_seconds_sum") == [9, 5]


@pytest.mark.parametrize("family", [catalog.CANARY_TTFT, catalog.CANARY_DECODE])
def test_a_ten_percent_drift_always_changes_bucket(family):
    assert max(high / low for low, high in itertools.pairwise(family.bounds[:-1])) < 1.10


def test_unknown_is_absent_not_zero(daemon):
    daemon.commit(task(1), HostSample(ts=time.time(), swap_used_bytes=0, zram_ram_bytes=5))
    daemon.commit(HostSample(ts=time.time(), swap_used_bytes=0, cpu_ratio=math.nan))
    assert daemon.values("host_swap_used_bytes") == [0]
    for name in ("host_zram_ram_bytes", "host_cpu_ratio", "host_oom_kills_total", "cost_usd_total"):
        assert daemon.values(name) == []


def test_a_reading_is_withdrawn_when_its_samples_stop(daemon):
    now = time.time()
    daemon.commit(
        *(ProcessSample(ts=now - age_s, name="gone", anon_bytes=1) for age_s in (1030, 1000)),
        *(ProcessSample(ts=now - age_s, name="hourly", anon_bytes=2) for age_s in (4600, 1000)),
    )
    assert daemon.values("process_anon_bytes") == [2]


def test_coverage_leaves_out_gaps(daemon):
    daemon.commit(*(HostSample(ts=ts) for ts in (1000, 1030, 1060, 9000, 9030)))
    assert daemon.values("observed_seconds_total") == [90]


def test_an_analysis_replaces_all_of_the_last(daemon):
    daemon.commit(verdict(1, subject="removed"), verdict(1, signal="memory", wall_earliest_ts=99))
    daemon.commit(verdict(2, state="degrading", provisional=True, change=0.38), verdict(2, signal="memory"))
    for _ in range(2):
        assert daemon.values("verdict_state") == [3, 2]
        assert daemon.values("verdict_provisional") == [1]
        assert daemon.values("verdict_change_ratio") == [0.38]
        assert daemon.values("verdict_wall_earliest_timestamp_seconds") == [math.inf]
        daemon.commit(daemon.metrics.snapshot())
        daemon.restart()


def test_a_tier_is_up_by_its_generations_and_stops_alerting_once_removed(daemon):
    daemon.commit(task(1, outcome="fail"), State(key="tier/small", value={"daily_budget": 0.5}))
    assert daemon.values("tier_up") + daemon.values("tier_daily_budget_usd") == [1, 0.5]
    daemon.commit(task(2, outcome="error"), task(3, outcome="skipped"), task(4, outcome="error"))
    assert daemon.values("tier_up") + daemon.values("tier_error_streak") == [0, 2]
    daemon.commit(State(key="tier/small", value={}))
    assert daemon.values("tier_error_streak") + daemon.values("tier_daily_budget_usd") == []


def test_store_and_reader_are_counted_apart(daemon):
    asked = {"schedule": "recall", "store": "fts5", "fact_age_s": 7200}
    daemon.commit(
        Recall(**asked, arm="probe", retrieved=False),
        task(1, schedule="recall", workload="recall", outcome="fail"),
        Recall(**asked, task_id=1, arm="reader", retrieved=True, position=0.5),
    )
    assert daemon.values("retrievals_total", age="1-6h") == [1, 1]
    assert daemon.values("recall_readings_total", position="middle", result="wrong") == [1]


def test_what_a_person_types_reaches_no_label(daemon):
    daemon.commit(Event(ts=5, kind="note", subject="my secret plan", message="my secret plan"))
    assert b"secret" not in daemon.metrics.render()
    assert daemon.values("event_last_timestamp_seconds", kind="note") == [5]


def test_the_heartbeat_is_not_carried_over_a_restart(daemon):
    daemon.metrics.beat(123, 4)
    assert daemon.values("progress_timestamp_seconds") + daemon.values("unsaved_records") == [123, 4]
    daemon.commit(daemon.metrics.snapshot())
    daemon.restart()
    assert daemon.values("unsaved_records") == []
