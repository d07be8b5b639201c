"""Signals are declared in full, and no series is passed over."""

import importlib
import pkgutil
import subprocess
import sys

import pytest
import sqlalchemy as sa

from soakd.analysis import Drift, signals
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals.catalogue import SIGNALS
from soakd.health.not_judged import REASONS, not_judged
from soakd.health.signal_traits import JUDGED_COLUMNS
from soakd.storage import schema
from soakd.storage.records import FolderSample, NoteSample, ProcessSample, Recall, Traffic
from soakd.storage.restarts import HOLDINGS
from tests.support.runs import GIB, Run, times

NO_MEASUREMENTS = {"runners", "events", "decisions", "texts", "passages", "restarts"} | {
    "verdicts",
    "incidents",
    "investigations",
}


def test_every_declared_signal_is_in_the_catalogue():
    files = pkgutil.walk_packages(signals.__path__, f"{signals.__name__}.")
    declared = [each for file in files for each in vars(importlib.import_module(file.name)).values()]
    assert {each.name for each in declared if isinstance(each, Signal)} == set(SIGNALS)


@pytest.mark.parametrize("signal", SIGNALS.values(), ids=SIGNALS)
def test_a_signal_has_a_chart_and_advice(signal):
    finding = Finding(kind=signal, subject="small", drift=Drift(state="degrading", samples=1), summary="")
    assert signal.charts
    assert finding.usual_advice()[0].isupper()


def test_signals_that_are_named_elsewhere_exist():
    groups = {signal.group for signal in SIGNALS.values()}
    assert {name for signal in SIGNALS.values() for name in signal.echoes} <= {*SIGNALS, *groups}
    assert {signal for signal, _ in HOLDINGS.values()} <= set(SIGNALS)


def test_any_column_of_the_hosts_samples_can_be_read(tmp_path):
    run = Run(tmp_path)
    run.host(1, power_watts=65.0)
    assert run.history().host.column("power_watts").tolist() == [65.0]


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("soakd.common.formatting", "numpy"),
        ("soakd.health.not_judged", "numpy"),
        ("soakd.analysis.signals", "soakd.exporters"),
    ],
)
def test_a_module_imports_no_more_than_it_needs(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    assert unwanted not in subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()


def test_every_stored_number_is_judged_or_has_a_reason():
    stored = {
        f"{table.name}.{column.name}"
        for table in schema.metadata.tables.values()
        for column in table.columns
        if table.name not in NO_MEASUREMENTS and isinstance(column.type, sa.Integer | sa.REAL)
    }
    assert {*REASONS, *JUDGED_COLUMNS} == stored


def test_the_list_has_series_and_no_labels():
    listed = {column for columns in not_judged().values() for column in columns}
    assert listed & {"host_samples.wal_bytes", "host_samples.ts", "calls.ttft_s"} == {
        "host_samples.wal_bytes"
    }


def test_every_signal_that_is_named_is_produced(tmp_path):
    run = Run(tmp_path)
    run.tier()
    run.probes(2)
    tree = {"anon_bytes": GIB, "processes": 2, "threads": 9, "descriptors": 12, "restarts": 0}
    tokens = {"prompt_tokens": 99, "cached_tokens": 90, "repeated_tokens": 90}
    for ts in times(2):
        turn = {"turn": round(ts), "step": 1, "resent": 0, "waited_s": 1.0}
        run.task(ts, call={"gpu_ratio": 1.0})
        run.task(ts + 1, arm="hit", call={"cached_tokens": 199, "ttft_s": 0.05})
        run.task(ts + 2, schedule="agent", workload="command", item="one", duration_s=3.0)
        run.host(ts, gpu_used_bytes=GIB, gpu_total_bytes=8 * GIB, disk_free_bytes=90 * GIB, hot_gpus=0)
        run.add(
            ProcessSample(ts=ts, name="server", runners=1, loaded_models=1, server_vram_bytes=GIB, **tree),
            Traffic(ts=ts, gateway="home", ttft_s=0.1, decode_tps=30.0, gpu_ratio=1.0, **tokens | turn),
            Traffic(ts=ts + 1, gateway="home", total_s=2.0, output_tokens=9, **tokens),
            FolderSample(ts=ts, name="notes", files=3, size_bytes=900, scan_s=0.01),
            NoteSample(ts=ts, schedule="notes", store="command", waiting_s=0),
            Recall(
                ts=ts, store="files", arm="probe", kind="plain", fact_age_s=60, retrieved=True, assemble_s=0.2
            ),
        )
    named = {signal.name for signal in SIGNALS.values() if signal.columns}
    assert named - {verdict.signal for verdict in run.judge()} == set()
