"""The agent's turns, figures and suggestions, in a scrape and in a backfill."""

import io
import time
from dataclasses import replace

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics
from prometheus_client.parser import text_string_to_metric_families as parse_scrape

from soakd.analysis.signals.turns import failing
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.exporters.metrics import LiveMetrics
from soakd.exporters.metrics.backfill import write_openmetrics
from soakd.exporters.metrics.traffic import FLAWS, MOST_NAMES
from soakd.health.state import HealthNow
from soakd.storage.records import HostSample, Incident, Traffic
from tests.support import turns
from tests.support.turns import NOW, stored

OWN = ("soakd_agent_", "soakd_suggestion")
TOTAL = {"client": None, "model": None}


@pytest.fixture(autouse=True)
def still_clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)


def turn(*given, **named):
    return [replace(call, status=200) for call in turns.turn(*given, **named)]


def wasteful(ts, **named):
    return turn(ts, 40, waits={"writing": [5], "displaced": [15, "title"]}, **named)


def scrape(metrics):
    return [sample for family in parse_scrape(metrics.render().decode()) for sample in family.samples]


def chosen(samples, name, **labels):
    named = [each for each in samples if each.name == f"soakd_{name}"]
    return [each for each in named if all(each.labels.get(key) == value for key, value in labels.items())]


def values(samples, name, **labels):
    return [each.value for each in chosen(samples, name, **labels)]


def last_values(samples):
    return {(each.name, *sorted(each.labels.items())): each.value for each in samples}


def test_the_day_stands_beside_the_usual_and_a_partial_cost_is_marked(tmp_path):
    usual = [call for hour in range(25, 73) for call in turn(NOW - hour * HOUR, 10, usd=0.5)]
    day = [
        *turn(NOW - 900, 20, usd=1),
        *turn(NOW - 800, 30, flaw="tool_as_text"),
        *turn(NOW - 700, 40, error="timeout"),
        *turn(NOW - 600, 90, client="hermes", tool_calls=1),
    ]
    shown = scrape(LiveMetrics(stored(tmp_path, [*usual, *day])))
    expected = {
        "period_turns": [4, 48],
        "open_turns": [1, 0],
        "wait_p50_seconds": [35, 10],
        "wait_p95_seconds": [90, 10],
        "finished_ratio": [2 / 3, 1],
        "flawed_ratio": [1 / 7, 0],
        "daily_cost_usd": [2, 24],
        "priced_ratio": [2 / 8, 1],
    }
    assert {name: values(shown, f"agent_{name}", **TOTAL) for name in expected} == expected
    assert values(shown, "agent_wait_p50_seconds", client="hermes", model="tiny") == [90]
    assert values(shown, "agent_finished_ratio", client="hermes") == []
    assert values(shown, "agent_daily_cost_usd", client="hermes") == []
    assert values(shown, "traffic_unpriced_calls_total") == [6]
    replies = chosen(shown, "agent_replies_total", client="opencode")
    assert {x.labels["flaw"]: x.value for x in replies if x.value} == {"none": 100, "tool_as_text": 1}


def test_every_flaw_has_a_series_before_it_first_happens():
    assert set(FLAWS) == set(failing._FLAWS)


@pytest.mark.parametrize("whole_rows", [10**6, 100], ids=["whole", "thinned"])
def test_a_recount_has_every_turn_and_second_once(tmp_path, whole_rows):
    rows = [call for number in range(400) for call in wasteful(NOW - DAY + 200 * number)]
    side = Traffic(ts=NOW - 5, gateway="home", client="opencode", model="tiny", status=200, kind="side")
    shown = scrape(LiveMetrics(stored(tmp_path, [*rows, side], whole_rows)))
    assert values(shown, "agent_turns_total") == [400]
    waits = {each.labels["cause"]: each.value for each in chosen(shown, "agent_wait_seconds_total")}
    assert {cause: s for cause, s in waits.items() if s} == {"writing": 400 * 25, "displaced": 400 * 15}


def test_a_restart_goes_on_counting_calls_whose_hours_were_summed_meanwhile(writer):
    rows = [call for number in range(100) for call in wasteful(NOW - DAY + 800 * number)]
    writer.write(rows[:150])
    writer.write([LiveMetrics(writer.path).snapshot(), *rows[150:]])
    writer.age_traffic(whole_rows=120)
    shown = scrape(LiveMetrics(writer.path))
    assert values(shown, "agent_turns_total") == [100]
    assert values(shown, "agent_wait_seconds_total", cause="displaced") == [1500]


def test_the_totals_of_the_last_release_gain_its_unpriced_calls(writer):
    writer.write([*turn(NOW - 900, 20, usd=1), *turn(NOW - 800, 30)])
    saved = LiveMetrics(writer.path).snapshot()
    series = [each for each in saved.value["series"] if "unpriced" not in each[0]]
    saved.value.update(layout="0274d069e5fed891", series=series, counted=None)
    writer.write([saved, *turn(NOW - 700, 30)])
    assert values(scrape(LiveMetrics(writer.path)), "traffic_unpriced_calls_total") == [4]


def test_labels_stay_bounded_and_the_total_misses_nobody(tmp_path):
    names = ({"client": f"client\x1b{number % 40}", "model": f"model-{number % 23}"} for number in range(200))
    rows = [call for place, name in enumerate(names) for call in wasteful(NOW - DAY + 99 * place, **name)]
    shown = scrape(LiveMetrics(stored(tmp_path, rows)))
    assert len(values(shown, "agent_turns_total")) == MOST_NAMES + 1
    assert len(values(shown, "agent_period_turns")) == MOST_NAMES + 1
    assert 0 < len(values(shown, "suggestion_daily_seconds")) <= MOST_NAMES
    assert len({each.labels.get("client") for each in shown} - {None, "other"}) == MOST_NAMES
    assert "\x1b" not in "".join(value for each in shown for value in each.labels.values())
    assert values(shown, "agent_period_turns", **TOTAL) == [sum(values(shown, "agent_turns_total"))] == [200]
    assert values(shown, "suggestions_open") == [40]


def test_the_figures_follow_new_calls_and_are_withdrawn_when_the_agent_stops(writer, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: time.time() - NOW)
    monkeypatch.setattr(time, "thread_time", iter([0, 0.06, 0, 0, 0, 0]).__next__)
    metrics = LiveMetrics(writer.path)

    def is_stale_after(seconds):
        monkeypatch.setattr(time, "time", lambda: NOW + seconds)
        return metrics.are_agents_stale()

    assert not is_stale_after(2 * MINUTE)
    writer.write(rows := [call for number in range(1, 6) for call in wasteful(NOW - 100 * number)])
    metrics.observe(rows)
    assert (is_stale_after(50), is_stale_after(70)) == (False, True)  # 1,000 times what the last took
    metrics.read_agents()
    (suggestion,) = chosen(scrape(metrics), "suggestion_daily_seconds", cause="displaced", state="standing")
    assert suggestion.value == 75 and "smaller model write titles" in suggestion.labels["advice"]
    assert values(scrape(metrics), "agent_wait_p50_seconds", **TOTAL) == [40]
    assert not is_stale_after(5 * MINUTE) and is_stale_after(2 * DAY)
    metrics.read_agents()
    names = ("agent_wait_p50_seconds", "suggestion_daily_seconds", "suggestions_open")
    assert [values(scrape(metrics), name) for name in names] == [[], [], [0]]


def test_a_backfill_has_the_figures_and_suggestions_as_they_stood(tmp_path):
    hours = range(4 * 24, 0, -1)
    rows = [
        call for h in hours for call in (wasteful(NOW - h * HOUR) if h > 40 else turn(NOW - h * HOUR, 10))
    ]
    database = stored(tmp_path, [*rows, *(HostSample(ts=NOW - hour * HOUR) for hour in (*hours, 0))])
    write_openmetrics(database, text := io.StringIO(), {})
    kept = (line for line in text.getvalue().splitlines() if "traffic_" not in line)
    past = [sample for family in parse_openmetrics("\n".join(kept) + "\n") for sample in family.samples]

    def at(hours_ago, name, **labels):
        series = chosen(past, name, **labels)
        return [each.value for each in series if abs(NOW - hours_ago * HOUR - float(each.timestamp)) < 600]

    assert set(at(45, "agent_wait_p50_seconds", period="day", **TOTAL)) == {40}
    assert set(at(10, "agent_wait_p50_seconds", period="day", **TOTAL)) == {10}
    assert set(at(45, "suggestions_open")) == {1} and at(0, "suggestions_open")[-1] == 0
    assert at(45, "suggestion_daily_seconds", state="standing")
    assert not at(45, "suggestion_daily_seconds", state="mended")
    live = [each for each in scrape(LiveMetrics(database)) if each.name.startswith(OWN)]
    assert chosen(live, "suggestion_daily_seconds", state="mended")
    assert last_values(live).items() <= last_values(past).items()


def test_an_incident_names_the_signals_that_have_not_recovered(writer):
    evidence = {
        "home/agent_slow/opencode on org/model": {"source": "verdict"},
        "home/agent_flaws/opencode on org/model": {"source": "verdict", "ok_since": NOW},
    }
    words = {"title": "Slow", "advice": "", "explanation": ""}
    incident = Incident(id=4, opened_ts=NOW, subject="home", evidence=evidence, **words)
    (metrics := LiveMetrics(writer.path)).show_health(HealthNow([incident], [], []), None)
    assert [each.labels for each in chosen(scrape(metrics), "incident_signal_info")] == [
        {"id": "4", "subject": "home", "signal": "agent_slow", "series": "opencode on org/model"}
    ]
