"""Past a month, the analysis reads a sample of the days. What it finds must not depend on which."""

import json

import pytest

from soakd.daemon.runtime.monitor.analysis_child import assess
from soakd.exporters.report import contents, formats
from soakd.health.tracker import IncidentTracker
from soakd.storage import history
from soakd.storage.connection import reading
from soakd.storage.records import Decision, ProcessSample, State, Traffic
from tests.support.runs import DAY, GIB, HOUR, START, Run, Verdicts, day, times


@pytest.fixture
def run(tmp_path):
    (run := Run(tmp_path)).tier()
    schedule(run, "canary")
    return run


def schedule(run, name):
    run.add(State(key=f"schedule/{name}", value={"workload": "canary", "tiers": ["small"]}))


def canaries(run, days, ttft_s=lambda _: 0.5, *, from_day=0, every_s=HOUR, **fields):
    for ts in times(days, every_s, from_day=from_day):
        run.task(ts, call={"ttft_s": ttft_s((ts - START) / DAY)}, **fields)


def judged_after(run, *arguments, **options):
    canaries(run, *arguments, **options)
    return Verdicts(assess(run.write()).verdicts)


def test_a_healthy_run_is_quiet_and_costs_no_more_than_a_month(run):
    canaries(run, 200)
    assert len(run.history().attempts) < 30 * 24
    verdicts = run.judge()
    assert not verdicts.alarms and verdicts.one("ttft").state == "stable"


def test_a_slow_creep_over_the_whole_run_is_found(run):
    canaries(run, 300, lambda days: 0.5 * (1 + 0.25 * days / 300), every_s=2 * HOUR)
    creep = run.judge().one("ttft")
    assert (creep.state, creep.shape) == ("degrading", "creep") and creep.since < day(40)
    assert (creep.baseline, creep.current) == pytest.approx((0.5, 0.625), rel=0.03)
    assert "on a sample of the run's 301 days" in creep.explanation


def test_a_slow_leak_over_the_whole_run_is_found_from_few_samples(run, monkeypatch):
    monkeypatch.setattr(history, "_RECENT_SAMPLES", 100)
    monkeypatch.setattr(history, "_SAMPLES_OF_OLD_DAYS", 100)
    canaries(run, 200, every_s=12 * HOUR)
    for ts in times(200, HOUR):
        run.host(ts)
        run.add(ProcessSample(ts=ts, name="server", anon_bytes=round(GIB * (2 + (ts - START) / DAY / 200))))
    assert len(run.history().trees) < 250
    leak = run.judge().one("memory")
    assert leak.state == "degrading" and leak.since < day(10)
    assert leak.detail["bytes_per_hour"] == pytest.approx(GIB / 200 / 24, rel=0.05)


def test_an_old_step_stays_one_open_incident_with_its_onset_and_baseline(run):
    tracker, judged = IncidentTracker([]), 0
    for days in (45, 70, 130, 260):
        canaries(run, days, lambda days: 0.7 if days >= 41.5 else 0.5, from_day=judged, every_s=2 * HOUR)
        found, judged = assess(run.write()), days
        tracker.observe_verdicts(day(days), found.problems, found.verdicts)
        run.add(*found.verdicts, *tracker.take_changed())
        (incident,) = tracker.incidents
        assert incident.closed_ts is None and incident.since == day(41.5)
        assert Verdicts(found.verdicts).one("ttft").baseline == pytest.approx(0.5, rel=0.02)


def test_an_old_creep_keeps_its_onset(run):
    tracker, judged = IncidentTracker([]), 0
    for days in (60, 270):
        canaries(run, days, lambda days: 0.5 + 0.02 * max(0, days - 50), from_day=judged, every_s=2 * HOUR)
        found, judged = assess(run.write()), days
        tracker.observe_verdicts(day(days), found.problems, found.verdicts)
        run.add(*found.verdicts, *tracker.take_changed())
        (incident,) = tracker.open
        assert incident.since == pytest.approx(day(50), abs=1.5 * DAY)


def test_a_step_that_no_analysis_has_seen_is_given_a_range_until_it_is_dated(run):
    first = judged_after(run, 100, lambda days: 0.7 if days >= 44.5 else 0.5).one("ttft")
    assert (
        first.detail["since_earliest"] < day(44.5) < first.since and "It began between" in first.explanation
    )
    for _ in range(5):
        run.add(*(verdicts := Verdicts(assess(run.write()).verdicts)))
    assert (
        verdicts.one("ttft").since == day(44.5) and "It began between" not in verdicts.one("ttft").explanation
    )


@pytest.mark.parametrize("begins_by", ["a new schedule", "a decision"])
def test_a_baseline_that_began_later_stays_where_it_began(run, begins_by):
    def ttft_s(days):
        return 0.5 if 34 <= days < 37 else 0.7

    if begins_by == "a decision":
        canaries(run, 140, ttft_s)
        run.add(Decision(ts=day(34), subject="small", decision="keep", rebaseline=True))
    else:
        canaries(run, 140, every_s=12 * HOUR)
        schedule(run, "added")
        canaries(run, 140, ttft_s, from_day=34, schedule="added")
    verdict = run.judge().one("ttft", "canary/miss" if begins_by == "a decision" else "added")
    assert verdict.state == "degrading" and verdict.baseline == pytest.approx(0.5, rel=0.03)


def test_a_rare_schedule_is_read_whole(run):
    canaries(run, 100)
    schedule(run, "nightly")
    canaries(run, 100, every_s=DAY, schedule="nightly")
    read = run.history()
    assert read.attempts.has("schedule", "nightly").sum() == 100
    assert len(set(read.attempts.id)) == len(read.attempts) == len(read.calls) < 1000


def test_totals_cover_every_day_and_an_outage_into_unread_days_is_given_no_length(run):
    for ts in times(100, HOUR):
        is_down = day(16.5) <= ts < day(17.5) or day(95) <= ts < day(95.5)
        run.task(ts, cost_usd=0.01, **{"outcome": "error", "reason": "unreachable"} if is_down else {})
    report = contents.build(run.write())
    (card,) = report.cards
    assert (report.tasks, card.tasks, card.pass_rate.n, card.failures[0].count) == (2400, 2400, 2364, 36)
    assert card.cost_usd == pytest.approx(24)
    assert [(each.start, each.end) for each in report.judgement.incidents] == [(day(95), day(95.5))]
    sample = json.loads(formats.as_json(report))["sample"]
    for text in (formats.as_markdown(report), formats.as_html(report)):
        assert f"a sample of {sample['days']} of the 101 days" in text


@pytest.mark.parametrize(("stops_on", "state"), [(100, "stable"), (97, "degrading"), (70, "degrading")])
def test_days_that_were_not_read_are_no_silence_and_hide_none(run, monkeypatch, stops_on, state):
    monkeypatch.setattr("soakd.storage.owner_calls._RECENT_CALLS", 20)
    canaries(run, 100, every_s=6 * HOUR)
    for ts in times(stops_on, HOUR):
        call = {"turn": round(ts * 1e6), "step": 1, "kind": "turn", "total_s": 5}
        run.add(Traffic(ts=ts, gateway="home", client="timer", model="tiny", **call))
    assert len(run.history().traffic) < 35 * 24
    verdict = run.judge().one("agent_silent")
    assert (verdict.state, verdict.since) == (state, day(stops_on) - HOUR if state == "degrading" else None)


def test_the_work_of_reading_does_not_grow_with_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_RECENT_SAMPLES", 100)
    monkeypatch.setattr(history, "_FEW_TASKS", 100)

    def steps(days):
        (folder := tmp_path / str(days)).mkdir()
        schedule(run := Run(folder), "canary")
        canaries(run, days, every_s=2 * HOUR)
        for ts in times(days, 2 * HOUR):
            run.host(ts)
            run.add(ProcessSample(ts=ts, name="server", anon_bytes=GIB))
        with reading(run.write()) as connection:
            counted = []
            connection.connection.driver_connection.set_progress_handler(lambda: counted.append(1), 100)
            history.read(connection)
        return len(counted)

    assert steps(300) < 1.5 * steps(30)


@pytest.mark.parametrize("onset", [40.0, 40.5])
def test_old_slow_hours_stay_an_incident(run, onset):
    def ttft_s(days):
        return 1.2 if days >= onset and (days - onset) % 1 < 0.2 else 0.5

    run.add(*(first := judged_after(run, 50, ttft_s)))
    later = judged_after(run, 90, ttft_s, from_day=50).one("slow_hours")
    assert later.state == "degrading" and later.since == first.one("slow_hours").since
