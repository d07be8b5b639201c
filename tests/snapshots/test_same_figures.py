"""Each figure of the demo month is the same on every surface, and is what its stored rows add up to."""

import json
import sqlite3
import statistics
from collections import Counter, defaultdict
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from soakd.common import formatting as say
from soakd.common.units import DAY
from tests.snapshots.surfaces import Surfaces
from tests.support import demo_month

_GAUGES = {
    "turns": "period_turns",
    "p50_wait_s": "wait_p50_seconds",
    "p95_wait_s": "wait_p95_seconds",
    "finished_ratio": "finished_ratio",
    "flawed_ratio": "flawed_ratio",
}


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    """Some of its calls have lost their cost."""
    database = demo_month.demo_month(tmp_path_factory)
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.row_factory = sqlite3.Row
        connection.execute("UPDATE traffic SET cost_usd = NULL WHERE rowid % 7 = 0")
        calls = connection.execute("SELECT * FROM traffic ORDER BY ts").fetchall()
    surfaces = Surfaces(database, demo_month.END, running=False)
    with surfaces.as_then():
        families = text_string_to_metric_families(surfaces.scraped())
        yield SimpleNamespace(
            calls=calls,
            shown=surfaces,
            status=json.loads(surfaces.printed("status", "--json")),
            report=json.loads(surfaces.report("json")),
            api=lambda route: json.loads(surfaces.served(f"/api/v1/{route}")),
            sql=lambda query: json.loads(surfaces.printed("sql", query, "--json")),
            samples=[sample for family in families for sample in family.samples],
        )


def gauge(month, name, **labels):
    (value,) = [
        s.value for s in month.samples if s.name == f"soakd_{name}" and labels.items() <= s.labels.items()
    ]
    return value


def by_hand(month, since, until):
    of_turn = defaultdict(list)
    for call in month.calls:
        if call["turn"]:
            of_turn[call["turn"]].append(call)
    turns = [calls for calls in of_turn.values() if since <= calls[0]["ts"] < until]
    waits = [sum(call["waited_s"] for call in calls) for calls in turns]
    ended = [not calls[-1]["error"] for calls in turns if calls[-1]["error"] or not calls[-1]["tool_calls"]]
    made = [call for call in month.calls if since <= call["ts"] < until]
    costs = [call["cost_usd"] for call in made if call["cost_usd"] is not None]
    flaws = [bool(call["flaw"]) for call in made if call["turn"] and (call["flaw"] or not call["error"])]
    return {
        "turns": len(turns),
        "p50_wait_s": statistics.median(waits),
        "p95_wait_s": np.quantile(waits, 0.95, method="inverted_cdf"),
        "finished_ratio": statistics.fmean(ended),
        "flawed_ratio": statistics.fmean(flaws),
        "cost_usd": sum(costs),
        "calls": len(made),
        "priced_calls": len(costs),
    }


def day_and_week(month):
    now = month.status["agents"]["until"]
    return by_hand(month, now - DAY, now), by_hand(month, now - 8 * DAY, now - DAY)


def assert_holds(shown, expected):
    assert {name: shown[name] for name in expected} == pytest.approx(expected)


def test_the_agent_in_numbers(month):
    day, week = day_and_week(month)
    assert day["priced_calls"] < day["calls"] and day["flawed_ratio"] > 2 * week["flawed_ratio"]
    for agents in (month.status["agents"], month.api("status")["agents"], month.report["agents"]):
        for agent in (*agents["each"], agents["total"]):
            assert_holds(agent["latest"], day)
            assert_holds(agent["usual"], week)
    assert_holds(month.report["agents_of_the_run"]["total"]["latest"], by_hand(month, 0, demo_month.END))
    for period, figures, days in (("day", day, 1), ("usual", week, 7)):
        expected = {name: figures[figure] for figure, name in _GAUGES.items()}
        expected["daily_cost_usd"] = figures["cost_usd"] / days
        expected["priced_ratio"] = figures["priced_calls"] / figures["calls"]
        assert_holds(
            {x: gauge(month, f"agent_{x}", client="assistant", period=period) for x in expected}, expected
        )


def test_the_agent_in_words(month):
    day, week = day_and_week(month)
    sentence = (
        f"{day['turns']} turns, median wait {say.long_duration(day['p50_wait_s'])} "
        f"(usually {say.long_duration(week['p50_wait_s'])}), p95 {say.long_duration(day['p95_wait_s'])}, "
        f"{say.percent(day['finished_ratio'])} finish (usually {say.percent(week['finished_ratio'])}), "
        f"{say.percent(day['flawed_ratio'])} of replies flawed "
        f"(usually {say.percent(week['flawed_ratio'])}), "
        f"cost {say.dollars(day['cost_usd'])} for {day['priced_calls']} of {day['calls']} calls "
        f"(usually {say.dollars(week['cost_usd'] / 7)} a day for 86% of calls)."
    )
    for text in (month.shown.status(), month.shown.report("md"), month.shown.report("html")):
        assert sentence in text
    assert sentence.replace("usually", "was") in month.shown.messages()


def test_the_agent_in_the_views(month):
    curve = month.sql("SELECT * FROM agent_curve")
    assert len(curve) == 30
    for row in curve:
        assert_holds(row, by_hand(month, row["ts"], row["ts"] + DAY))
    since = month.status["agents"]["since"]
    figures = "count(*) AS turns, median(waited_s) AS p50_wait_s, avg(finished) AS finished_ratio"
    (of_turns,) = month.sql(f"SELECT {figures} FROM turns WHERE ts >= {since}")
    assert_holds(day_and_week(month)[0], of_turns)
    totals = "SELECT sum(cost_usd) AS cost_usd, sum(priced_calls) AS priced_calls FROM"
    for view in ("agent_curve_hourly", "traffic_curve"):
        assert_holds(by_hand(month, 0, demo_month.END), month.sql(f"{totals} {view}")[0])


def test_where_the_wait_went(month):
    expected = Counter()
    for call in month.calls:
        expected.update({cause: entry[0] for cause, entry in json.loads(call["waits"] or "{}").items()})
    for causes in (
        json.loads(month.shown.printed("why", "--since", "31d", "--json"))["causes"],
        month.api("waits?since=all")["causes"],
        month.report["wait"]["causes"],
        month.sql("SELECT cause, sum(seconds) AS seconds FROM wait_curve GROUP BY cause"),
    ):
        assert {each["cause"]: each["seconds"] for each in causes} == pytest.approx(dict(expected), abs=0.01)


def test_the_suggestion(month):
    (suggestion,) = month.status["suggestions"]
    assert month.api("status")["suggestions"] == month.report["suggestions"] == [suggestion]
    causes = json.loads(month.shown.printed("why", "--json"))["causes"]
    seconds = next(each["seconds"] for each in causes if each["cause"] == suggestion["cause"])
    assert [suggestion["seconds_per_day"], gauge(month, "suggestion_daily_seconds")] == pytest.approx(
        [seconds] * 2
    )
    assert all(suggestion["text"] in text for text in (month.shown.status(), month.shown.messages()))


def test_when_each_incident_began(month):
    began = {row["id"]: row["since"] for row in month.sql("SELECT * FROM incidents WHERE closed_ts IS NULL")}
    assert len(began) >= 4
    for document in (month.status, month.api("status"), month.report):
        assert {x["id"]: x["since"] for x in document["incident_records"] if not x["closed_ts"]} == began
    exported = {n: gauge(month, "incident_since_timestamp_seconds", id=str(n)) for n in began}
    assert exported == pytest.approx(began, abs=1)
    assert set(began.values()) <= {line["ts"] for line in month.report["story"]["changes"]}


def test_the_run_and_its_tiers(month):
    assert month.api("status")["began_ts"] == month.report["first_ts"]
    assert f"{month.api('tasks?since=all&kind=scheduled&limit=1')['total']:,} tasks on" in month.shown.report(
        "md"
    )
    assert month.api("tiers")["advice"] == month.report["tier_advice"] != []
    rates = month.sql("SELECT tier, 1.0 * sum(passes) / sum(n) AS rate FROM pass_rate_curve GROUP BY tier")
    cards = {card["tier"]: card["pass_rate"]["rate"] for card in month.report["tiers"]}
    assert {row["tier"]: row["rate"] for row in rates} == pytest.approx(cards)
