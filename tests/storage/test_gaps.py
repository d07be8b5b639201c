import pytest

from soakd.storage.connection import reading
from soakd.storage.gaps import GapFinder
from soakd.storage.records import State
from soakd.storage.scope import read_scope
from tests.support.runs import START, Run


@pytest.mark.parametrize(("calls", "reason"), [(1, "not_yet"), (2, "not_yet"), (3, "contended")])
def test_a_new_lane_is_not_blamed_for_its_first_contended_calls(tmp_path, calls, reason):
    (run := Run(tmp_path)).tier()
    run.add(State(key="schedule/canary", value={"workload": "canary", "tiers": ["small"], "every_s": 120}))
    for number in range(calls):
        run.task(START + number, call={"contended": True})
    with reading(run.write()) as connection:
        gaps = GapFinder(connection, read_scope(connection), START + 20, running=True).measurements()
    assert [gap.reason for gap in gaps] == [reason]
