"""Neighbour, swap, throttling or the server itself."""

import pytest

from soakd.analysis.judging import like_for_like, time_spent
from soakd.analysis.judging.look import Look
from soakd.analysis.signals.neighbour import findings
from soakd.storage.records import State
from tests.support.runs import DAY, HOUR, MINUTE, START, day, times

HEALTHY = {
    "total_s": 1,
    "server_cpu_s": 0.95,
    "server_cpu_wait_s": 0.02,
    "server_major_faults": 0,
    "server_throttled_s": 0,
    "cpu_mhz": 3000,
}
CROWDED = {"total_s": 2, "server_cpu_wait_s": 1, "neighbour": "ffmpeg", "contended": True}


@pytest.mark.parametrize(
    ("slow", "cause"),
    [
        (CROWDED, "neighbour"),
        ({"server_cpu_wait_s": 1, "server_throttled_s": 0.9}, "throttling"),
        ({"server_major_faults": 4000, "server_cpu_s": 1.4}, "swap"),
        ({"server_cpu_s": 1.9}, "server"),
        ({"server_cpu_s": 1.9, "cpu_mhz": 1500}, None),
        ({"server_cpu_wait_s": 1}, None),
        ({}, None),  # the time went somewhere else
        ({"total_s": 1, "server_cpu_s": 1.9}, None),
        (dict.fromkeys(HEALTHY.keys() - {"total_s"}), None),
    ],
)
def test_the_cause_is_where_the_added_time_went(run, slow, cause):
    for n in range(10):
        run.task(START + n, call=HEALTHY | ({"total_s": 2} | slow if n >= 5 else {}))
    rows = run.history().attempts
    found = time_spent.explain(rows[:5], rows[5:])
    assert found.cause == cause
    assert found.note or cause is None
    assert bool(found.advice) == (cause not in (None, "server"))


def crowded_run(run, seconds, is_crowded, every_s=2 * MINUTE):
    for n in range(round(seconds / every_s)):
        run.task(START + n * every_s, call=HEALTHY | (CROWDED if is_crowded(n * every_s) else {}))
    return run.history()


def neighbour(history, at_s=None):
    history = history.until(START + at_s) if at_s else history
    return next(iter(findings(Look(history), like_for_like.tiers(history)[0])), None)


def test_a_lasting_neighbour_is_told_by_name_within_twenty_minutes(run):
    history = crowded_run(run, 3 * DAY, lambda s: s >= HOUR and s != HOUR + 6 * MINUTE)
    assert neighbour(history, HOUR) is None
    for at_s in (HOUR + 20 * MINUTE, 3 * DAY):
        found = neighbour(history, at_s)
        assert (found.state, found.cause, found.drift.since) == ("degrading", "neighbour", START + HOUR)
    assert "ffmpeg" in found.summary
    assert "100% longer" in found.summary
    assert "ffmpeg" in found.advice
    assert "wait 1.0 s" in found.notes[0]


@pytest.mark.parametrize("every_s", [5, 2 * MINUTE])
def test_ten_minutes_raise_nothing_even_in_a_burst(run, every_s):
    run.add(State(key="schedule/canary", value={"every_s": 2 * MINUTE}))
    history = crowded_run(run, HOUR, lambda s: 20 * MINUTE <= s <= 30 * MINUTE, every_s)
    assert {neighbour(history, minute * MINUTE).state for minute in range(21, 60)} == {"stable"}


def test_a_short_run_has_its_own_pace(run):
    assert neighbour(crowded_run(run, 35, lambda s: s > 20, 0.2)).state == "degrading"


@pytest.mark.parametrize("is_crowded", [lambda s: True, lambda s: s > DAY or s % HOUR < 30 * MINUTE])
def test_one_that_was_always_there_is_described(run, is_crowded):
    found = neighbour(crowded_run(run, 2 * DAY, is_crowded))
    assert found.state == "stable"
    assert "from the start" in found.summary


def test_a_nightly_job_from_the_start_is_described_until_it_overruns(run):
    history = crowded_run(run, 4 * DAY, lambda s: 2 * HOUR <= s % DAY < 3 * HOUR or s > 3 * DAY + 2 * HOUR)
    assert neighbour(history, 2 * DAY + 3 * HOUR).state == "stable"
    assert neighbour(history).state == "degrading"


def test_one_that_has_gone_is_an_episode(run):
    found = neighbour(crowded_run(run, 3 * HOUR, lambda s: HOUR <= s < 2 * HOUR))
    (episode,) = found.episodes
    assert (found.state, episode.start, episode.end) == ("stable", START + HOUR, START + 2 * HOUR)
    assert episode.summary.endswith("for 1 h")


@pytest.mark.parametrize(
    ("slow", "cause"),
    [
        ({"server_cpu_wait_s": 1, "server_throttled_s": 0.9}, "throttling"),
        ({"server_major_faults": 4000}, "swap"),
    ],
)
def test_the_long_series_asks_the_server_before_the_probe(run, slow, cause):
    run.tier()
    run.probes(10)
    for ts in times(10):
        run.task(ts, call=HEALTHY | ({"total_s": 2, "ttft_s": 1} | slow if ts >= day(6) else {}))
    verdict = run.judge().one("ttft")
    assert (verdict.state, verdict.cause) == ("degrading", cause)
    assert "probe" not in verdict.explanation
