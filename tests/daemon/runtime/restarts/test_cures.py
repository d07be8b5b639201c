"""What counts as a reason to restart, and the limits on restarts."""

import pytest

from soakd.common.units import DAY, HOUR
from soakd.daemon.runtime.restarts import cures
from soakd.health.state import HealthNow
from soakd.storage import restarts
from soakd.storage.connection import reading
from soakd.storage.gaps import Gap
from soakd.storage.records import Incident, Restart
from tests.support.runs import START, Run

NOW = START + DAY


def incident(key, source="verdict", **fields):
    words = dict.fromkeys(("subject", "title", "advice", "explanation"), "")
    return Incident(id=1, opened_ts=START, evidence={key: {"source": source}}, **words, **fields)


def reasons(each, *gaps):
    found = cures.ailments(HealthNow([each], list(gaps), []), "server", ["local"], NOW)
    return {(ailment.reason, ailment.is_urgent) for ailment in found}


@pytest.mark.parametrize(
    ("each", "expected"),
    [
        (incident("server/memory/m", wall_ts=NOW + 3 * DAY), set()),
        (incident("server/memory/m", wall_ts=NOW + 5 * HOUR), {("wall", False)}),
        (incident("server/descriptors/", wall_ts=NOW + HOUR / 2), {("wall", True)}),
        (incident("other/memory/m", wall_ts=NOW + 1), set()),
        (incident("host/disk/", wall_ts=NOW + 1), set()),
        (incident("local/uptime/canary"), {("uptime", False)}),
        (incident("local/streak/"), {("garbage", False)}),
        (incident("local/availability/", "fact"), {("hang", True)}),
        (incident("local/ttft/canary"), set()),
    ],
)
def test_only_what_a_restart_can_cure_is_a_reason(each, expected):
    assert reasons(each) == expected


def test_a_verdict_on_what_is_unknown_is_no_reason():
    assert not reasons(incident("local/streak/"), Gap(subject="local", reason="giving_way"))


SILENT = {"error": "timeout", "ttft_s": None, "total_s": 180, "server_cpu_s": 0.1}
UNSENT = {"error": "unreachable", "ttft_s": None, "total_s": None, "server_cpu_s": 0}


@pytest.mark.parametrize(
    ("calls", "is_hung"),
    [
        ([SILENT, SILENT], True),
        ([{}, SILENT], False),
        ([SILENT, SILENT | {"server_cpu_s": 170}], False),  # a long prefill
        ([SILENT, SILENT | {"ttft_s": 3}], False),
        ([SILENT, UNSENT], True),  # its backlog is full
        ([UNSENT | {"duration_s": 0.01}] * 2, False),  # it refused
        ([UNSENT | {"server_cpu_s": None}] * 2, False),  # it has no process
    ],
)
def test_hung_means_two_missed_deadlines_with_no_token_and_no_work(tmp_path, calls, is_hung):
    run = Run(tmp_path)
    for number, call in enumerate(calls, 1):
        own = {key: value for key, value in call.items() if key != "duration_s"}
        run.task(START + 600 * number, tier="local", duration_s=call.get("duration_s", 15), call=own)
    ailment = cures.Ailment(incident(""), "hang", "finished_ratio", "local")
    with reading(run.write()) as connection:
        assert (cures.present_figure(connection, ailment, "server", NOW) is not None) == is_hung


@pytest.mark.parametrize(
    ("hours_ago", "may"),
    [([], True), ([0.9], False), ([1.1, 5], True), ([2, 5, 23], False), ([2, 5, 25], True), ([-0.5], False)],
)
def test_one_an_hour_and_three_a_day(hours_ago, may):
    fields = {"id": 1, "watch": "server", "incident_id": 1, "reason": "hang", "measure": "", "dry_run": False}
    assert (
        restarts.is_within_limits([Restart(ts=NOW - ago * HOUR, **fields) for ago in hours_ago], NOW) == may
    )
