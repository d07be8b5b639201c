"""Which timings of a study count."""

import pytest

from soakd.analysis.studies.results import ArmSpec, Design, Results
from soakd.exporters.study.tables import gaps
from soakd.storage.connection import reading
from soakd.storage.records import Call
from soakd.storage.studies import observations
from tests.support.runs import START, Run


@pytest.mark.parametrize(
    ("second_call_after_s", "marks", "is_timed"),
    [
        (3, {}, True),
        (3, {"contended": True}, False),
        (0.1, {"contended": True}, True),
        (0.1, {"contended": True, "neighbour": "ffmpeg"}, False),
    ],
    ids=["alone", "beside other work", "its own calls at once", "those, and a neighbour"],
)
def test_timings_beside_other_work_are_left_out_and_that_is_said(
    tmp_path, second_call_after_s, marks, is_timed
):
    run = Run(tmp_path)
    task = run.task(START, study="kv", detail={"run": "one"}, duration_s=5, call={"total_s": 2})
    run.add(Call(task_id=task.id, number=2, ts=START + second_call_after_s, tier="small", total_s=2, **marks))
    with reading(run.write()) as connection:
        (row,) = observations(connection, "kv", "one")

    assert [name in row.figures for name in ("ttft_s", "decode_tps", "duration_s")] == [is_timed] * 3
    assert row.figures["pass_rate"] == 1
    design = Design(arms=[ArmSpec("miss", "miss")], figures=["pass_rate"], tiers=["small"])
    note = "Timings are left out for 1 of 1 task, which ran beside other work on the server."
    assert gaps(Results(design, [row])) == [note] * (not is_timed)
