"""A study that ran beside other work."""

import pytest

from soakd.analysis.studies import routing
from soakd.analysis.studies.results import ArmSpec, Design, Results
from soakd.storage.connection import reading
from soakd.storage.studies import observations
from tests.support.runs import START, Run


@pytest.mark.parametrize(("undisturbed", "seconds"), [(4, 2), (0, None)])
def test_its_grades_count_and_its_timings_do_not(tmp_path, undisturbed, seconds):
    run = Run(tmp_path)
    for number in range(6):
        is_contended = number >= undisturbed
        trial = {"study": "s", "arm": "a", "item": str(number), "detail": {"run": "r"}}
        run.task(
            START + number, duration_s=90 if is_contended else 2, call={"contended": is_contended}, **trial
        )
    with reading(run.write()) as connection:
        rows = observations(connection, "s", "r")
    results = Results(Design(arms=[ArmSpec("a", "a")], figures=["duration_s"], tiers=["small"]), rows)
    figures = routing.judge(results).routes[0].tiers["small"]
    assert (figures.pass_rate.n, figures.p95_duration_s, figures.busy_per_pass_s) == (6, seconds, seconds)
    assert len(results.sample("ttft_s").values) == undisturbed
