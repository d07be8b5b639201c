"""An incident's life, from looks at verdicts and facts."""

import pytest

from soakd.common.units import DAY, HOUR, MINUTE
from soakd.health.tracker import DIRECT_HOLD_S, IncidentTracker, Problem, evidence_key
from soakd.storage.records import Incident, Verdict
from soakd.storage.scope import Scope

SLOW = ("small", "ttft", "canary/miss")
LEAK = ("server", "memory", None)


def problem(*series, since=0, hold_s=DAY, change=0.4, **fields):
    evidence = {evidence_key(*each): {"hold_s": hold_s, "change": change} for each in series}
    words = {"title": series[0][1], "advice": "Act.", "explanation": ""}
    return Problem(subject=series[0][0], evidence=evidence, since=since, **words | fields)


def verdict(series, state, change=0.0):
    subject, signal, name = series
    return Verdict(
        ts=0, subject=subject, signal=signal, series=name, state=state, change=change, explanation=""
    )


def look(tracker, hour, state, change=0.0):
    problems = [problem(SLOW)] if state == "degrading" else []
    tracker.observe_verdicts(hour * HOUR, problems, [verdict(SLOW, state, change)])


@pytest.fixture
def tracker():
    look(tracker := IncidentTracker([]), 1, "degrading")
    return tracker


def test_unconfirmed_evidence_opens_nothing():
    (tracker := IncidentTracker([])).observe_verdicts(1, [problem(SLOW, is_confirmed=False)], [])
    assert tracker.incidents == []


def test_it_closes_only_when_recovery_has_lasted_and_stays_on_record(tracker):
    for hour in range(2, 26):
        look(tracker, hour, "stable")
    assert tracker.open
    look(tracker, 26, "stable")
    (closed,) = tracker.incidents
    assert (closed.closed_ts, closed.resolution) == (26 * HOUR, "recovered")


def test_a_verdict_that_comes_and_goes_is_one_incident_through_restarts(tracker):
    for hour in range(2, 200):
        look(tracker, hour, "degrading" if hour % 11 == 0 else "stable")
        tracker = IncidentTracker(tracker.incidents)
        assert [(each.id, each.closed_ts) for each in tracker.incidents] == [(1, None)]


@pytest.mark.parametrize(("state", "change"), [("unknown", 0), ("too_early", 0), ("stable", 0.3)])
def test_only_evidence_of_recovery_closes_it(tracker, state, change):
    for hour in range(2, 400, 7):
        look(tracker, hour, state, change)
    assert tracker.open


def test_a_verdict_that_vanishes_closes_it_only_while_its_subject_is_measured(tracker):
    for hour in (2, 100):
        tracker.observe_verdicts(hour * HOUR, [], [verdict(("small", "coverage", "canary"), "unknown")])
    assert tracker.open
    for hour in (101, 200):
        tracker.observe_verdicts(hour * HOUR, [], [])
    assert not tracker.open


def test_the_same_trouble_again_much_later_is_another_incident(tracker):
    for hour in (2, 30):
        look(tracker, hour, "stable")
    tracker.observe_verdicts(200 * HOUR, [problem(SLOW, since=190 * HOUR)], [])
    assert [each.closed_ts for each in tracker.incidents] == [30 * HOUR, None]


def test_a_server_that_is_down_every_ten_minutes_is_one_incident_that_soon_stays_open():
    tracker, closings = IncidentTracker([]), set()
    for minute in range(600):
        down = problem(("small", "availability", None), since=minute * MINUTE, hold_s=DIRECT_HOLD_S)
        tracker.observe_facts(minute * MINUTE, [down] if minute % 10 == 0 else [], lambda _: True)
        closings |= {each.closed_ts for each in tracker.incidents} - {None}
    assert len(tracker.incidents) == 1 and len(closings) == 1


def test_two_incidents_that_turn_out_to_share_a_cause_become_one(tracker):
    tracker.observe_verdicts(2 * HOUR, [problem(SLOW), problem(LEAK)], [])
    tracker.observe_verdicts(3 * HOUR, [problem(LEAK, SLOW)], [])
    assert [(each.subject, each.resolution) for each in tracker.incidents] == [
        ("server", None),
        ("server", "merged"),
    ]


@pytest.mark.parametrize(("began_hour", "incidents"), [(0, 1), (3, 2)])
def test_a_late_sign_joins_one_that_has_faded_if_it_began_before(tracker, began_hour, incidents):
    look(tracker, 2, "stable")
    late = problem(LEAK, since=began_hour * HOUR + 1, kin=[evidence_key("small", "ttft")])
    tracker.observe_verdicts(4 * HOUR, [late], [])
    assert len(tracker.open) == incidents


def test_a_hard_fact_joins_the_incident_that_foresaw_it_and_leads_it():
    tracker, pressure = IncidentTracker([]), ("host", "pressure", None)
    tracker.observe_verdicts(1, [problem(LEAK, pressure)], [])
    fact = problem(("host", "low_memory", None))
    fact.evidence["host/low_memory/"]["joins"] = [evidence_key(*pressure)]
    tracker.observe_facts(2, [fact], lambda _: True)
    tracker.observe_verdicts(3, [problem(LEAK, pressure)], [])
    assert [each.title for each in tracker.incidents] == ["low_memory"]


@pytest.mark.parametrize(
    ("schedule", "rebaselined", "resolution"),
    [
        ({"tiers": ["small"]}, {}, None),
        ({"tiers": ["small"]}, {"small": 0, "other": DAY}, None),
        ({"tiers": ["small"]}, {"small": DAY}, "rebaselined"),
        ({"tiers": ["small"]}, {"canary": DAY}, "rebaselined"),
        ({"tiers": ["large"]}, {}, "removed"),
        ({}, {}, "removed"),
    ],
)
def test_a_rebaseline_or_a_removal_closes_it(tracker, schedule, rebaselined, resolution):
    tracker.retire(2 * DAY, Scope({"small": {"api": "ollama"}}, {"canary": schedule}, {}, rebaselined))
    assert tracker.incidents[0].resolution == resolution


def test_trouble_that_is_found_after_its_end_is_recorded_once_unless_it_was_an_incident(tracker):
    for hour in (2, 30):
        look(tracker, hour, "stable")
    past = [problem(SLOW, since=HOUR, ended=2 * HOUR), problem(SLOW, since=5 * DAY, ended=6 * DAY)]
    for day in (7, 8):
        tracker.observe_verdicts(day * DAY, past, [])
    assert [each.closed_ts for each in tracker.incidents] == [30 * HOUR, 6 * DAY]


def test_an_analysis_is_due_once_a_recovery_has_lasted():
    well = {"small/orphans/": {"source": "verdict", "first_ts": 0, "ok_since": 1000, "hold_s": 600}}
    words = dict.fromkeys(("subject", "title", "advice", "explanation"), "")
    tracker = IncidentTracker([Incident(id=1, opened_ts=0, evidence=well, **words)])
    times = [(1599, 1200), (1601, 1200), (1700, 1650)]
    assert [tracker.is_awaiting_analysis(*each) for each in times] == [False, True, False]


def test_a_spell_in_which_nothing_is_known_starts_the_recovery_again(tracker):
    for hour, state in [(2, "stable"), (3, "unknown"), (30, "stable")]:
        look(tracker, hour, state)
    assert tracker.open
    look(tracker, 54, "stable")
    assert not tracker.open


def test_it_stays_open_while_any_of_its_evidence_is_bad():
    (tracker := IncidentTracker([])).observe_verdicts(0, [problem(SLOW, LEAK)], [])
    for now in (DAY, 3 * DAY):
        tracker.observe_verdicts(now, [], [verdict(SLOW, "stable"), verdict(LEAK, "unknown")])
    assert tracker.open


@pytest.mark.parametrize("is_known", [False, True])
def test_a_fact_that_is_gone_is_over_only_where_it_would_have_been_seen(is_known):
    (tracker := IncidentTracker([])).observe_facts(0, [problem(SLOW)], lambda _: True)
    for now in (DAY, 3 * DAY):
        tracker.observe_facts(now, [], lambda _: is_known)
    assert bool(tracker.open) != is_known


def test_a_rebaseline_of_one_subject_leaves_the_others_evidence_open():
    (tracker := IncidentTracker([])).observe_verdicts(0, [problem(SLOW, LEAK)], [])
    tracker.retire(2 * DAY, Scope({}, {}, {}, {"small": DAY}))
    assert [list(each.evidence) for each in tracker.open] == [[evidence_key(*LEAK)]]
