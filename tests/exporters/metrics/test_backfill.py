import io
import itertools
import math

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics
from prometheus_client.parser import text_string_to_metric_families as parse_scrape

from soakd.common.errors import SoakdError
from soakd.exporters.metrics import LiveMetrics
from soakd.exporters.metrics.backfill import write_openmetrics
from soakd.storage.records import Call, Event, HostSample, Recall, Task, Verdict

START = 1_700_000_000
HOUR = 3600
TARGET = {"job": "soakd", "instance": 'nuc "1"\\'}


def an_hour(start, first_id):
    for minute in range(60):
        ts, number = start + 60 * minute, first_id + minute
        yield HostSample(ts=ts, swap_used_bytes=number)
        yield Task(
            id=number,
            ts=ts,
            schedule="c",
            workload="canary",
            arm="miss",
            tier="t",
            outcome="pass",
            duration_s=2,
        )
        yield Call(task_id=number, ts=ts, tier="t", ttft_s=0.1 * (1 + minute % 7), decode_tps=20)


def exported(writer, **options):
    """Read by a strict parser, which refuses interleaved series and samples out of order."""
    text = io.StringIO()
    written = write_openmetrics(writer.path, text, TARGET, **options)
    samples = [sample for family in parse_openmetrics(text.getvalue()) for sample in family.samples]
    assert written.samples == len(samples)
    return samples


def points(samples, name, **labels):
    chosen = [
        each for each in samples if each.name == f"soakd_{name}" and labels.items() <= each.labels.items()
    ]
    return [(float(each.timestamp), each.value) for each in chosen]


def test_it_ends_where_the_live_endpoint_begins(writer):
    writer.write(
        [
            *an_hour(START, 1),
            Verdict(ts=START + 99, subject="t", signal="memory", state="stable", explanation=""),
        ]
    )
    ends = {(sample.name, *sorted(sample.labels.items())): sample.value for sample in exported(writer)}
    scraped = {
        (sample.name, *sorted((sample.labels | TARGET).items())): sample.value
        for family in parse_scrape(LiveMetrics(writer.path).render().decode())
        for sample in family.samples
        if sample.name != "soakd_build_info"
    }
    assert len(scraped) > 200
    assert scraped.items() <= ends.items()


def test_counters_start_at_zero_never_fall_and_count_a_task_once_it_has_ended(writer):
    writer.write(an_hour(START, 1))
    samples = exported(writer)
    passes = points(samples, "tasks_total", outcome="pass")
    assert (passes[0][1], passes[-1][1]) == (0, 60)
    assert all(count == min(60, math.floor((ts - START - 2) / 60) + 1) for ts, count in passes[1:])
    assert points(samples, "canary_ttft_seconds_bucket", le="+Inf")[0][1] == 0


def test_gaps_stay_gaps(writer):
    writer.write([*an_hour(START, 1), *an_hour(START + 5 * HOUR, 61)])
    times = [ts - START for ts, _ in points(exported(writer), "host_swap_used_bytes")]
    assert [round(gap / HOUR) for a, b in itertools.pairwise(times) if (gap := b - a) > 300] == [4]


def test_a_stopped_daemon_is_not_scraped(writer):
    events = [
        Event(ts=START + ts, kind=kind, subject="soakd", message="")
        for ts, kind in ((10, "stopped"), (290, "started"))
    ]
    writer.write([HostSample(ts=START), *events])
    assert not [ts for ts, _ in points(exported(writer), "observed_seconds_total") if 30 < ts - START < 290]


def test_until_leaves_out_what_came_later(writer):
    writer.write(an_hour(START, 1))
    samples = exported(writer, until=START + 1810)
    assert max(float(sample.timestamp) for sample in samples) <= START + 1810
    assert points(samples, "tasks_total", outcome="pass")[-1][1] == 31


def test_rows_with_only_the_public_columns_are_counted(writer):
    writer.write(
        [
            Task(id=1, ts=START, schedule="r", workload="recall", tier="t", outcome="pass"),
            Recall(task_id=1, store="s", fact_age_s=1, retrieved=True),
            Recall(store="s", fact_age_s=1, retrieved=True),
            Call(task_id=99, ts=START, tier="t"),
        ]
    )
    samples = exported(writer)
    assert points(samples, "retrievals_total", schedule="r", result="found")[-1][1] == 1
    assert points(samples, "calls_total", condition="warm")[-1][1] == 1


def test_an_empty_database_is_refused(writer):
    with pytest.raises(SoakdError, match="nothing to export"):
        exported(writer)
