"""The figures that the page works out: cost, the memory held, and the room that is left."""

import json

import pytest

from soakd.exporters.page.exchange import PageRequest
from soakd.exporters.page.routes import respond
from soakd.storage.records import ProcessSample
from tests.support.clock import stopped_at
from tests.support.runs import GIB, MINUTE, START, Run

NOW = START + 10 * MINUTE


def api(run, route):
    request = PageRequest(
        path=f"/api/v1/{route}", query="", takes_gzip=False, may_read_text=False, running=True, unsaved={}
    )
    with stopped_at(NOW):
        return json.loads(respond(run.write(), request).body)


def test_failures_are_paid_for_and_a_pass_bears_their_cost(tmp_path):
    (run := Run(tmp_path)).tier()
    for outcome, cost_usd in [("pass", 1), ("pass", 2), ("fail", 4), ("error", 8)]:
        run.task(START, outcome=outcome, cost_usd=cost_usd, duration_s=3)
    (work,) = api(run, "status")["work"]
    assert (work["cost_usd"], work["cost_per_pass_usd"], work["busy_per_pass_s"]) == (15, 7.5, 6)


@pytest.mark.parametrize(
    ("cgroup_limit_gib", "limit_gib"),
    [(None, 3 + 8 + 3), (64, 3 + 8 + 3), (5, 3 + 1)],
    ids=["no cgroup", "the host is nearer", "the cgroup is nearer"],
)
def test_swapped_memory_is_held_and_its_limit_is_the_nearest(tmp_path, cgroup_limit_gib, limit_gib):
    run = Run(tmp_path)
    cgroup = {"cgroup_bytes": 4 * GIB, "cgroup_limit_bytes": cgroup_limit_gib and cgroup_limit_gib * GIB}
    for ts in (START, NOW - 1):
        run.host(ts, mem_available_bytes=8 * GIB, swap_total_bytes=4 * GIB, swap_used_bytes=GIB)
        run.add(
            ProcessSample(ts=ts, name="server", processes=1, anon_bytes=2 * GIB, swap_bytes=GIB, **cgroup)
        )
    (chart,) = (each for each in api(run, "charts")["charts"] if each["subject"] == "server")
    assert chart["lines"][0]["points"][-1][1] == pytest.approx(3 * GIB, rel=1e-4)
    assert chart["limit"] == limit_gib * GIB
