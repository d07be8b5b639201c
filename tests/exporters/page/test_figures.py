"""The figures that the page shows: waits, counts, cost, the memory held, and the room that is left."""

import json
import os
from collections import Counter
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from soakd.exporters.page.exchange import PageRequest
from soakd.exporters.page.routes import respond
from soakd.exporters.report import contents
from soakd.health.waits.periods import periods
from soakd.storage.records import ProcessSample, State, Verdict
from soakd.storage.writer import Writer
from tests.exporters.page.turns import slow_turn, usual_turn
from tests.support.clock import stopped_at
from tests.support.runs import DAY, GIB, HOUR, MINUTE, START, Run, day, times

NOW = START + 10 * MINUTE


def api(run, address, now=NOW, **live):
    route, _, query = address.partition("?")
    request = PageRequest(
        path=f"/api/v1/{route}",
        query=query,
        takes_gzip=False,
        may_read_text=False,
        running=True,
        unsaved={},
        **live,
    )
    with stopped_at(now):
        return json.loads(respond(run.write(), request).body)


def seconds(causes):
    return {each["cause"]: each["seconds"] for each in causes}


@pytest.mark.parametrize("zone", ["Asia/Kathmandu", "Mars/Olympus&utc_offset=%2B05:45"])
@pytest.mark.parametrize(("since", "step"), [(day(0.3), "day"), (day(2.1), "hour")])
def test_each_bar_has_the_calls_of_its_own_day_or_hour_though_hours_are_summed(tmp_path, zone, since, step):
    run, calls = Run(tmp_path), [call for ts in times(3, 7 * MINUTE) for call in usual_turn(ts)]
    run.add(*calls)
    with Writer(run.write()) as writer:
        writer.age_traffic()

    found = api(run, f"waits?since={since}&zone={zone}", day(3))

    expected, form = Counter(), {"day": "%d", "hour": "%d %H"}[step]
    for call in (call for call in calls if call.ts >= since):
        expected[f"{datetime.fromtimestamp(call.ts, ZoneInfo('Asia/Kathmandu')):{form}}"] += call.waited_s
    assert (found["step"], [bar["waited_s"] for bar in found["bars"]]) == (step, list(expected.values()))
    assert found["waited_s"] == sum(seconds(found["causes"]).values()) == expected.total()


def test_bars_lose_no_second_where_old_rows_were_thinned(tmp_path):
    (run := Run(tmp_path)).add(*(call for ts in times(3, 7 * MINUTE) for call in usual_turn(ts)))
    run.host(START)
    with Writer(run.write()) as writer:
        writer.age_traffic(whole_rows=200)
    found = api(run, "waits?zone=Asia/Kathmandu", day(3))
    assert sum(bar["waited_s"] for bar in found["bars"]) == found["waited_s"] == 617 * 10
    assert (found["turns"], api(run, "turns", day(3))["are_thinned"]) == (617, True)
    assert not api(run, "turns?since=1h", day(3))["are_thinned"]


def test_a_day_runs_from_midnight_to_midnight_when_the_clocks_change():
    start = datetime(2027, 3, 26, tzinfo=ZoneInfo("Europe/Paris"))
    edges = periods(start.timestamp(), start.timestamp() + 4 * DAY, start.tzinfo).edges
    assert [(end - begin) / HOUR for begin, end in pairwise(edges)] == [24, 24, 23, 24, 1]


def test_a_range_lists_whole_turns_with_the_slowest_first(tmp_path):
    (run := Run(tmp_path)).add(*usual_turn(START), *slow_turn(START + 100), *usual_turn(START + 500))
    found = api(run, f"turns?sort=slowest&since={START + 101}")
    assert (found["total"], found["began_earlier"]) == (2, 1)
    assert [(row["waited_s"], row["calls"], row["finished"]) for row in found["rows"]] == [
        (140, 3, 0),
        (10, 2, 1),
    ]
    assert [row["ts"] for row in api(run, "turns")["rows"]] == [START + 500, START + 100, START]
    assert [row["ts"] for row in api(run, "turns?sort=slowest&cause=writing")["rows"]][-1] == START + 100
    (call,) = api(run, "traffic?sort=slowest&limit=1")["rows"]
    assert (call["total_s"], seconds(call["causes"])["system_changed"]) == (93, 90)


def test_a_timeline_has_each_call_in_its_place_and_where_its_prompt_changed(tmp_path):
    (run := Run(tmp_path)).add(*(calls := slow_turn(START)))
    found = api(run, f"turns/{calls[0].turn}")
    assert [(row["start_s"], list(seconds(row["causes"]))) for row in found["rows"]] == [
        (0, ["queue", "load", "reading", "writing"]),
        (30, ["tools", "system_changed", "reading", "writing"]),
        (128, ["tools", "abandoned"]),
    ]
    assert [row["changed"] for row in found["rows"]] == [None, {"part": "system", "position": 1000}, None]
    assert (found["cost_usd"], found["priced_calls"], found["calls"]) == (0.02, 2, 3)
    assert api(run, f"turns/{calls[0].turn}?offset=2")["rows"] == found["rows"][2:]


def test_the_run_has_one_start_and_one_count_of_tasks(tmp_path):
    (run := Run(tmp_path)).tier()
    run.add(ProcessSample(ts=START - 5, name="soakd", processes=1, anon_bytes=GIB))
    for fields in ({}, {}, {"outcome": "skipped"}, {"investigation": 1}, {"study": "kv"}):
        run.task(START, **fields)
    status, listed = api(run, "status"), api(run, "tasks?kind=scheduled")
    with stopped_at(NOW):
        report = contents.build(run.path)
    assert status["began_ts"] == status["range"]["since"] == report.span[0] == START - 5
    counts = [sum(each["outcomes"].values()) for each in (*status["tiers"], *status["work"])]
    assert [*counts, listed["total"], report.tasks] == [3] * 4


def test_a_tiers_speed_is_of_the_range(tmp_path):
    (run := Run(tmp_path)).tier()
    for ts in times(2):
        run.task(ts, call={"ttft_s": 0.5 if ts < day(1) else 2})
        run.task(ts, arm="hit", call={"ttft_s": 0.01})
    speeds = [api(run, f"tiers?{end}={day(1)}", day(2))["speeds"]["small"] for end in ("until", "since")]
    assert [each["ttft_s"] for each in speeds] == pytest.approx([0.5, 2], rel=0.03)


def test_soakds_own_cost_counts_all_its_work_and_leaves_the_unknown_unknown(tmp_path):
    run = Run(tmp_path)
    run.task(START, duration_s=20, cost_usd=0.5)
    run.task(START, duration_s=40, study="kv")
    run.task(START, duration_s=500, outcome="skipped")
    run.host(START, database_bytes=3000, wal_bytes=500)
    found = api(run, "footprint")
    (tier,) = found["tiers"]
    assert (found["busy_s"], found["cost_usd"], found["database_bytes"]) == (60, 0.5, 3500)
    assert (tier["busy_ratio"], tier["priced_tasks"], tier["tasks"]) == (0.1, 1, 2)
    assert (found["memory_bytes"], found["processes"]) == (None, None)
    assert api(run, "footprint", daemon_pid=os.getpid())["processes"]["cpu_ratio"] > 0


def test_a_young_run_says_what_works_and_when_each_first_verdict_is_due(tmp_path):
    run = Run(tmp_path)
    for name in ("down", "idle", "small"):
        run.tier(name)
    run.task(NOW - 9)
    run.task(NOW - 9, tier="down", outcome="error", reason="unreachable")
    run.add(State(key="analysis", value={"ts": NOW}))
    for signal, series, due_ts in [
        ("ttft", "a", 9),
        ("ttft", "b", 7),
        ("decode", "a", 8),
        ("decode", "b", None),
    ]:
        state, detail = ("too_early", {"expected_by": day(due_ts)}) if due_ts else ("stable", None)
        run.add(
            Verdict(
                ts=NOW,
                subject="small",
                signal=signal,
                series=series,
                state=state,
                explanation="",
                detail=detail,
            )
        )
    found = api(run, "progress")
    assert {part["name"]: part["works"] for part in found["parts"]} == {
        "down": False,
        "idle": None,
        "small": True,
    }
    dates = {each["subject"]: each["due_ts"] for each in found["awaited"] if each["noun"] == "first token"}
    assert (dates, len(found["awaited"])) == ({"small": day(7), "down": None, "idle": None}, 3)
    assert found["next_step"].endswith("as every task ended in an error. `soakd trace 2` has the details.")
    assert [api(run, "status", now)["is_young"] for now in (NOW, day(4))] == [True, False]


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
