"""No all-clear without fresh evidence, in `soakd status` and in the report."""

import json
import time

import pytest
import typer

from soakd.common.units import DAY, HOUR, MINUTE
from soakd.daemon.cli import build_app
from soakd.daemon.runtime.control import channel as control
from soakd.daemon.runtime.monitor.analysis_child import assess
from soakd.exporters.page.exchange import PageRequest
from soakd.exporters.page.routes import respond
from soakd.exporters.report import contents, formats
from soakd.storage.records import FolderSample, Investigation, ProcessSample, State, Traffic
from tests.support.runs import Run, day, times

END = day(4)


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path)
    run.tier()
    schedule(run, "canary", every_s=15 * MINUTE)
    run.add(State(key="run", value={"running": True, "sampling_s": 15 * MINUTE}))
    for ts in times(4):
        run.task(ts)
    return run


def schedule(run, name, tiers=("small",), **facts):
    run.add(State(key=f"schedule/{name}", value={"workload": name, "tiers": list(tiers)} | facts))


@pytest.fixture
def look(run, monkeypatch, capsys):
    """Stores an analysis made at `END`, and gives the report and the status at a later time."""

    def at(now, running=True):
        monkeypatch.setattr(time, "time", lambda: END)
        earlier = contents.build(run.write(), running=True)
        run.add(
            *assess(run.path).verdicts,
            *earlier.now.health.incidents,
            State(key="analysis", value={"ts": now}),
        )
        monkeypatch.setattr(time, "time", lambda: now)
        monkeypatch.setattr(control, "is_running", lambda _: running)
        report = contents.build(run.write(), running=running)
        arguments = ["status", "--check", "--database", str(run.path)]
        code = typer.main.get_command(build_app(arguments))(arguments, standalone_mode=False)
        status = capsys.readouterr().out
        assert status.startswith(report.summary.headline) and code == report.now.health.exit_status
        return report, status, code

    return at


def test_fresh_evidence_is_clear(look):
    report, _, code = look(END + 20 * MINUTE)
    assert (report.summary.headline, code) == ("Nothing is degrading", 0)


def test_a_change_that_is_being_measured_is_shown_and_not_buried(run, look):
    change = {"ts": END, "kind": "digest_changed", "subject": "small", "message": "Model digest a → b"}
    run.event(*change.values())
    for number in range(1, 9):
        run.event(END + number, "visited", "small", "soakd ended a visit.")
    asked = {"tier": "small", "schedule": "canary", "reason": "digest_changed", "since": END, "burst": True}
    run.add(Investigation(id=1, started_ts=END, detail={"changes": [change]}, **asked))

    status = look(END + MINUTE)[1]
    visitor = {"query": "", "takes_gzip": False, "may_read_text": False, "unsaved": {}}
    page = respond(run.path, PageRequest(path="/api/v1/status", running=True, **visitor))

    assert "Measuring small after a change" in status
    assert "Measuring small after a change" in json.loads(page.body)["warnings"][-1]
    assert (status.count("Model digest a → b"), status.count("ended a visit")) == (2, 1)


def test_a_week_after_the_daemon_stopped(look):
    report, status, code = look(END + 7 * DAY, running=False)

    assert code == 3
    assert report.summary.headline.startswith("Nothing measured since") and "`soakd run`" in status
    assert {verdict["state"] for verdict in json.loads(formats.as_json(report))["verdicts"]} == {"unknown"}
    assert "badge stable" not in formats.as_html(report) and "steady" not in formats.as_markdown(report)


@pytest.mark.parametrize(
    ("task", "state", "words"),
    [
        ({"outcome": "skipped", "reason": "low_memory"}, {}, "lack of memory"),
        ({"outcome": "skipped", "reason": "would_evict"}, {}, "could evict"),
        ({"outcome": "skipped", "reason": "budget"}, {}, "`daily_budget`"),
        ({"outcome": "skipped", "reason": "novel"}, {}, "skipped as “novel”"),
        ({"outcome": "error", "reason": "reasoning_only"}, {}, "ended in an error"),
        ({"call": {"contended": True}}, {}, "contended"),
        (None, {"pause": {"until": END + DAY}}, "`soakd pause 0`"),
        (None, {"waits": {"small": {"reason": "max_busy"}}}, "waiting for `max_busy`"),
        (None, {}, "recorded nothing"),
    ],
)
def test_each_reason_is_named(run, look, task, state, words):
    for quarter in range(8 if task else 0):
        run.task(END + 15 * MINUTE * quarter, **task)
    run.add(*(State(key=key, value=value) for key, value in state.items()))

    report, status, code = look(END + 2 * HOUR)

    assert code == 3 and words in status and words in formats.as_html(report)
    assert report.now.health.state_of("small") == "unknown"


@pytest.mark.parametrize(("reason", "words"), [(None, "does other work"), ("max_busy", "for `max_busy`")])
def test_after_giving_way_what_holds_it_up_now_is_named(run, look, reason, words):
    run.add(State(key="waits", value={"small": {"reason": reason}}))
    run.add(State(key="gave_way/small", value={"ts": END + DAY}))
    assert words in look(END + DAY)[1]


FINISHED, ABANDONED, EMBEDDED = {"output_tokens": 9}, {"error": "cancelled"}, {"prompt_tokens": 9}


@pytest.mark.parametrize(
    ("calls", "code"),
    [({}, 3), ({5: FINISHED}, 0), ({50: FINISHED, 20: ABANDONED, 5: ABANDONED}, 3), ({5: EMBEDDED}, 3)],
    ids=["none seen", "finished", "abandoned since", "no generation"],
)
def test_giving_way_is_clear_only_on_a_call_that_finished(run, look, calls, code):
    now = END + HOUR
    run.add(State(key="waits", value={"small": {"reason": "giving_way"}}))
    run.add(State(key="gateway/g", value={"tiers": ["small"] * bool(calls)}))
    for minutes_ago, call in calls.items():
        run.add(Traffic(ts=now - minutes_ago * MINUTE, gateway="g", tier="small", route="chat", **call))

    report, status, got = look(now)

    assert got == code
    assert report.summary.headline.startswith("Nothing is degrading") == (code == 0)
    assert ("point your agent at a gateway" in status) == (not calls)


@pytest.mark.parametrize(
    ("facts", "waits", "code"),
    [
        ({"longest_wait_s": DAY}, {}, 0),
        ({"every_s": HOUR}, {}, 3),
        ({"every_s": HOUR}, {"small": {"stretch": 10}}, 0),
    ],
)
def test_each_schedule_goes_at_its_own_pace(run, look, facts, waits, code):
    schedule(run, "triage", **facts)
    run.task(END - 20 * HOUR, schedule="triage", workload="triage")
    run.add(State(key="waits", value=waits))

    report, status, got = look(END)

    assert got == code
    assert ("small (triage): nothing measured since" in status) == bool(code)
    assert "stable" in {v.state for v in report.now.health.verdicts if v.series == "canary/miss"}


def test_a_tier_that_only_gets_escalations_is_not_waited_for(run, look):
    run.tier("cloud", local=False)
    schedule(run, "triage", ["small", "cloud"], route="escalate", every_s=HOUR)
    run.task(END - 60, schedule="triage", workload="triage")
    assert look(END)[2] == 0


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        (ProcessSample(ts=END, name="agent", processes=0), "no process matches"),
        (ProcessSample(ts=END, name="agent", processes=1), "cannot read"),
        (ProcessSample(ts=END - DAY, name="agent", processes=1, anon_bytes=5), "recorded nothing"),
        (FolderSample(ts=END, name="agent"), "cannot read"),
    ],
)
def test_a_watch_that_sees_nothing(run, look, sample, words):
    run.add(sample, State(key="watch/agent", value={"folder": isinstance(sample, FolderSample)}))
    report, status, code = look(END)
    assert (report.summary.headline, code) == ("The health of agent is unknown", 3) and words in status


@pytest.fixture
def slowed(run):
    run.records.clear()
    run.tier()
    schedule(run, "canary", every_s=15 * MINUTE)
    for ts in times(4):
        run.task(ts, call={"ttft_s": 0.5 if ts < day(2) else 1.5})


def test_going_stale_clears_no_verdict_and_closes_no_incident(slowed, look):
    report, _, code = look(END + 30 * DAY, running=False)

    assert (report.summary.headline, code) == ("small is degrading", 1)
    assert [v.state for v in report.now.health.verdicts if v.signal == "ttft"] == ["degrading"]


def test_a_failing_tier_that_left_the_config_is_closed_as_removed(run, slowed, look):
    look(END)
    run.add(State(key="tier/small", value={}), State(key="schedule/canary", value={}))

    report, _, code = look(END + HOUR)

    assert [incident.resolution for incident in report.now.health.incidents] == ["removed"]
    assert code != 1 and not report.now.health.verdicts


def test_a_cache_hit_between_contended_misses_is_no_measurement(run, look):
    for ts in times(4.1, from_day=4):
        run.task(ts, call={"contended": True})
        run.task(ts + 1, arm="hit")
    _, status, code = look(END + 0.1 * DAY)
    assert code == 3 and "contended" in status
