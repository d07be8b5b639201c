"""No stored series is passed over in silence."""

import sqlalchemy as sa

from soakd.exporters.wording.not_judged import COLUMNS, not_judged
from soakd.storage import schema
from soakd.storage.records import FolderSample, ProcessSample, Recall, Traffic
from tests.support.runs import GIB, Run, times

NO_MEASUREMENTS = {"runners", "events", "decisions", "texts", "passages", "restarts"} | {
    "verdicts",
    "incidents",
    "investigations",
}


def test_every_stored_number_is_judged_or_has_a_reason():
    stored = {
        f"{table.name}.{column.name}"
        for table in schema.metadata.tables.values()
        for column in table.columns
        if table.name not in NO_MEASUREMENTS and isinstance(column.type, sa.Integer | sa.REAL)
    }
    assert set(COLUMNS) == stored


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
        run.task(ts, call={"gpu_ratio": 1.0})
        run.task(ts + 1, arm="hit", call={"cached_tokens": 199, "ttft_s": 0.05})
        run.task(ts + 2, schedule="agent", workload="command", item="one", duration_s=3.0)
        run.host(ts, gpu_used_bytes=GIB, gpu_total_bytes=8 * GIB, disk_free_bytes=90 * GIB)
        run.add(
            ProcessSample(ts=ts, name="server", runners=1, loaded_models=1, server_vram_bytes=GIB, **tree),
            Traffic(ts=ts, gateway="home", ttft_s=0.1, decode_tps=30.0, **tokens),
            Traffic(ts=ts + 1, gateway="home", total_s=2.0, output_tokens=9, **tokens),
            FolderSample(ts=ts, name="notes", files=3, size_bytes=900, scan_s=0.01),
            Recall(
                ts=ts, store="files", arm="probe", kind="plain", fact_age_s=60, retrieved=True, assemble_s=0.2
            ),
        )
    named = {fate for fate in COLUMNS.values() if isinstance(fate, str)}
    assert named - {verdict.signal for verdict in run.judge()} == set()
