"""From a declared chart to its points, for the page and the report alike."""

import pytest

from soakd.analysis.judging.chart import Chart
from soakd.analysis.signals.catalogue import SIGNALS
from soakd.common.units import DAY, GIB, HOUR
from soakd.exporters import charting
from soakd.exporters.charting import Plotter
from soakd.exporters.report.charts import draw
from soakd.storage import series
from soakd.storage.connection import reading
from soakd.storage.records import HostSample, ProcessSample, Traffic, Verdict
from tests.support.runs import Run, day

SPAN = (day(0), day(1))
HOURS = [day(0) + n * HOUR for n in range(24)]


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def plot_of(run, subject, signal, name=None, verdicts=(), span=SPAN):
    with reading(run.write()) as connection:
        return next(Plotter(connection, span, verdicts).evidence([(subject, signal, name)]))


def values(line):
    return {value for _, value in line.points}


def test_every_signal_has_a_chart():
    assert [name for name in SIGNALS if not charting.charts_by_signal().get(name)] == []


def test_every_declared_figure_can_be_read(run):
    with reading(run.write()) as connection:
        signs = [("small", signal, "canary") for signal in charting.charts_by_signal()]
        assert list(Plotter(connection, SPAN, []).evidence(signs)) == []


def test_a_stored_column_needs_only_its_declaration(run, monkeypatch):
    chart = Chart(
        title="load",
        unit="°C",
        source=series.HOST,
        lines={"a": "swap_in_bytes_per_s"},
        limit="swap_out_bytes_per_s",
    )
    monkeypatch.setattr(charting, "charts_by_signal", lambda: {"new": (chart,)})
    run.add(*(HostSample(ts=ts, swap_in_bytes_per_s=70, swap_out_bytes_per_s=95) for ts in HOURS))

    plot = plot_of(run, "host", "new")

    assert (values(plot.lines[0]), plot.limit, plot.signals) == ({70}, 95, ["new"])
    drawn = draw(plot, SPAN)
    assert (drawn.description, drawn.limit.label) == ("Load: from 70.0 °C to 70.0 °C", "95.0 °C")


@pytest.mark.parametrize(
    ("zram_gib", "cgroup_gib", "limit_gib"),
    [(0, None, 3 + 2 + 4), (4, None, 3 + 2 + 4 * 0.6), (4, 4, 4)],  # zram keeps 40% of what it stores in RAM
)
def test_the_memory_limit_is_the_walls(run, zram_gib, cgroup_gib, limit_gib):
    swap = {"swap_total_bytes": 4 * GIB, "swap_used_bytes": 0, "zram_size_bytes": zram_gib * GIB}
    cgroup = {"cgroup_bytes": 3 * GIB, "cgroup_limit_bytes": cgroup_gib and cgroup_gib * GIB}
    for ts in HOURS:
        run.add(HostSample(ts=ts, mem_available_bytes=2 * GIB, **swap))
        run.add(ProcessSample(ts=ts, name="server", processes=2, anon_bytes=3 * GIB, **cgroup))
    verdicts = [
        Verdict(
            ts=day(1),
            subject="server",
            signal="memory",
            series=part,
            state="stable",
            baseline=GIB,
            explanation="",
        )
        for part in ("a model", "rest of the tree", "its cgroup")
    ]

    plot = plot_of(run, "server", "memory", verdicts=verdicts)

    assert (plot.limit, plot.baseline) == pytest.approx((limit_gib * GIB, 2 * GIB))


@pytest.mark.parametrize(("subject", "signal"), [("host", "gpu_growth"), ("server", "gpu_memory")])
def test_gpu_memory_includes_what_is_shared(run, subject, signal):
    run.add(*(HostSample(ts=ts, gpu_used_bytes=500, gpu_shared_bytes=4000) for ts in HOURS))
    assert values(plot_of(run, subject, signal).lines[0]) == {4500}


def test_the_model_of_a_verdict_is_drawn_though_others_are_busier(run):
    for ts in HOURS:
        run.add(*(Traffic(ts=ts, gateway="home", model=f"busy{n % 4}", total_s=1) for n in range(8)))
        run.add(Traffic(ts=ts, gateway="home", model="rare:latest", total_s=9))
    first, *others = plot_of(run, "home", "traffic_duration", "rare").lines
    assert (first.name, values(first), len(others)) == ("rare", {9}, 3)


def test_a_call_that_was_cancelled_neither_finished_nor_failed(run):
    errors = (None, None, None, "server_error", "cancelled")
    run.add(*(Traffic(ts=HOURS[1], gateway="home", model="m", error=error) for error in errors))
    assert values(plot_of(run, "home", "traffic_errors").lines[0]) == {0.75}


@pytest.mark.parametrize(("silent_days", "stretches"), [(0, 1), (1, 2)])
def test_a_gap_stays_a_gap(run, silent_days, stretches):
    span = (day(0), day(30))
    for ts in (day(0) + n * 3 * HOUR for n in range(240)):
        if not day(10) < ts < day(10) + silent_days * DAY:
            run.task(ts, call={"ttft_s": 0.5})
    drawn = draw(plot_of(run, "small", "ttft", span=span), span)
    assert (drawn.lines["median"].count("M"), drawn.band.count("M")) == (stretches, stretches)
