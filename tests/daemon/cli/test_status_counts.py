"""Status and verdicts count what their words say: the schedules' tasks, and every gateway."""

import time

import pytest
import typer

from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.problems import FindingGroup
from soakd.analysis.signals.catalogue import SIGNALS
from soakd.daemon.cli import build_app
from soakd.daemon.runtime.control import channel as control
from soakd.health.facts import dead_gateway
from soakd.health.tracker import IncidentTracker
from soakd.storage import overview
from soakd.storage.records import State, Traffic
from tests.support.runs import DAY, START, Run

COMPARED = {"study": "compare", "schedule": "study:compare"}


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path)
    run.tier()
    for number in range(7):
        run.task(START + 60 * number)
    return run


@pytest.fixture
def status(run, monkeypatch, capsys):
    def at(seconds):
        monkeypatch.setattr(time, "time", lambda: START + seconds)
        monkeypatch.setattr(control, "is_running", lambda _: True)
        arguments = ["status", "--database", str(run.write())]
        typer.main.get_command(build_app(arguments))(arguments, standalone_mode=False)
        return capsys.readouterr().out

    return at


def test_a_comparisons_tasks_are_left_out(run, status):
    for number in range(20):
        run.task(START + 500 + number, outcome="fail", reason="wrong", **COMPARED)
    printed = status(600)
    assert " 7/7 " in printed and "passed in 24 h" in printed and "study:compare" not in printed


def test_a_count_that_is_not_of_the_last_day_says_so(status, monkeypatch):
    assert "passed since" in status(3 * DAY)
    monkeypatch.setattr(overview, "MOST_TASKS", 5)
    assert "passed since" in (printed := status(600)) and " 5/5 " in printed


@pytest.mark.parametrize(("labels", "state"), [(COMPARED, "stable"), ({}, "degrading")])
def test_the_models_that_a_comparison_swaps_are_no_thrash(run, labels, state):
    run.tier("new")
    for ts in range(int(START) + 500, int(START) + 2000, 60):
        run.task(ts, tier="new", call={"cold": True}, **labels)
        run.task(ts + 20, call={"cold": True})
    assert run.judge().one("reloads", subject="small").state == state


def test_each_gateway_is_listed_with_its_state(run, status):
    run.add(*(State(key=f"gateway/{name}", value={"url": "http://s"}) for name in ("busy", "quiet", "dead")))
    for model, calls in {"a": 4, "b": 3, "c": 2, "d": 1}.items():
        run.add(*(Traffic(ts=START + n, gateway="busy", model=model) for n in range(calls)))
    tracker = IncidentTracker([])
    dead = dead_gateway(START, "dead", "here", "http://s", problem=None, is_outdated=False, unit=None)
    tracker.observe_facts(START, [dead], lambda _: True)
    run.add(*tracker.incidents)

    lines = status(600).splitlines()

    assert {
        "Gateway busy to http://s: up, 10 calls in 24 h",
        "  And 3 calls to 2 other models.",
        "Gateway dead to http://s: down (#1), no calls in 24 h",
        "Gateway quiet to http://s: up, no calls in 24 h",
    } <= set(lines)


@pytest.mark.parametrize(
    ("signal", "series", "named"),
    [
        (
            "traffic_ttft",
            ["hub.example/a/one", "hub.example/b/two", "Qwen/Qwen3-8B"],
            "hub.example/b/two and Qwen/Q",
        ),
        ("ttft", ["canary/hit", "canary/miss", "triage/a"], "on canary and triage."),
    ],
)
def test_arms_go_by_their_schedule_and_models_keep_their_names(signal, series, named):
    drift = without_baseline(True, 9, START)
    found = [
        Finding(kind=SIGNALS[signal], subject="s", series=x, drift=drift, summary="") for x in [None, *series]
    ]
    assert named in FindingGroup(found[0], found[1:]).also
