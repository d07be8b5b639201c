"""One lesser series that slows by itself has more to prove before it is an incident."""

import pytest

from soakd.analysis.problems import confirmation
from soakd.analysis.signals import judge_history
from soakd.storage.records import State
from tests.support.runs import Run, day, times


@pytest.mark.parametrize(
    ("factor", "days", "is_incident"), [(1.5, 1.5, False), (1.5, 3, True), (2.2, 1.5, True)]
)
def test_a_schedule_that_slows_while_the_canary_does_not(tmp_path, factor, days, is_incident):
    run = Run(tmp_path)
    run.tier()
    for ts in times(10 + days):
        run.task(ts)
        ttft_s = 0.5 * (factor if ts >= day(10) else 1)
        run.task(ts + 9, schedule="mine", workload="prompts", item="one", call={"ttft_s": ttft_s})
    history = run.history()
    (slower,) = (finding for finding in judge_history(history).findings if finding.state == "degrading")
    assert confirmation(history)([slower]) == is_incident


@pytest.mark.parametrize(("slowed", "is_incident"), [(["tools"], False), (["tools", "triage"], True)])
def test_a_synthetic_schedule_opens_no_incident_alone(tmp_path, slowed, is_incident):
    run = Run(tmp_path)
    run.tier()
    run.add(*(State(key=f"schedule/{name}", value={"is_synthetic": True}) for name in slowed))
    for ts in times(14, 1800):
        run.task(ts)
        for name in slowed:
            run.task(
                ts + 9, schedule=name, workload=name, item="one", call={"ttft_s": 1 + 2 * (ts >= day(10))}
            )
    history = run.history()
    slower = [finding for finding in judge_history(history).findings if finding.state == "degrading"]
    assert len(slower) == len(slowed) and confirmation(history)(slower) == is_incident
