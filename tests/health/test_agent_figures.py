"""The agent's figures, on turns whose right values can be worked out by hand."""

import random
import sqlite3
from contextlib import closing
from dataclasses import asdict

import pytest

from soakd.common.units import DAY, HOUR
from soakd.exporters.agent_wording import how_it_did
from soakd.health import agent_figures
from soakd.health.agent_figures import agents_between
from soakd.storage.connection import reading
from soakd.storage.records import Traffic
from tests.support.turns import NOW, stored, turn


def figures(database, since=NOW - DAY, until=NOW):
    with reading(database) as connection:
        return agents_between(connection, since, until)


def test_the_last_day_stands_beside_the_week_before(tmp_path):
    week = [row for n in range(1, 15) for row in turn(NOW - DAY - n * DAY / 2, 10, 0.5)]
    day = [row for n in range(1, 19) for row in turn(NOW - n * HOUR, n, 0.25)]
    failed, left = turn(NOW - 900, 19, error="timeout"), turn(NOW - 600, 20, tool_calls=1, flaw="empty")
    title = Traffic(ts=NOW - 60, gateway="home", client="opencode", model="tiny:latest", cost_usd=1)
    (agent,) = figures(stored(tmp_path, [*week, *day, *failed, *left, title])).each
    assert (agent.latest.p50_wait_s, agent.latest.p95_wait_s) == (10.5, 19)
    assert (agent.latest.finished_ratio, agent.latest.open_turns) == (18 / 19, 1)
    assert agent.latest.flawed_ratio == 1 / 39
    assert how_it_did(agent) == (
        "20 turns, median wait 10 s (usually 10 s), p95 19 s, 95% finish (usually 100%), "
        "3% of replies flawed (usually 0%), cost $10.00 for 37 of 41 calls (usually $2.00 a day)"
    )


def test_a_turn_belongs_whole_to_the_range_in_which_it_began(tmp_path):
    database = stored(tmp_path, turn(NOW - DAY - 1, 100))
    assert figures(database).total.latest.turns == 0
    before = figures(database, NOW - 2 * DAY, NOW - DAY).total
    assert (before.latest.turns, before.latest.p50_wait_s, before.latest.finished_ratio) == (1, 100, 1)
    assert (before.latest.cost_usd, before.usual) == (None, None)


def test_a_total_is_of_the_turns_and_not_of_the_medians(tmp_path):
    quick = [row for n in range(3) for row in turn(NOW - HOUR - n, 2, model="other")]
    agents = figures(stored(tmp_path, [*quick, *turn(NOW - 600, 100)]))
    assert [agent.name for agent in agents.each] == ["opencode on other", "opencode on tiny"]
    assert (agents.total.name, agents.total.latest.p50_wait_s) == ("opencode", 2)


def test_thinned_turns_count_as_much_as_whole_ones(tmp_path):
    old = [row for n in range(1500) for row in turn(NOW - 20 * HOUR + n * 7.3, 4, 0.01, error="timeout")]
    new = [row for n in range(500) for row in turn(NOW - 5 * HOUR + n * 7.3, 2, 0.01)]
    latest = figures(stored(tmp_path, old + new, whole_rows=1000)).total.latest
    assert (latest.is_sampled, latest.turns, latest.calls, latest.p50_wait_s) == (True, 2000, 4000, 4)
    assert latest.cost_usd == pytest.approx(40)
    assert latest.finished_ratio == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("whole_rows", [10**6, 700])
@pytest.mark.parametrize(("view", "step_s"), [("agent_curve", DAY), ("agent_curve_hourly", HOUR)])
def test_the_curve_has_the_same_figures(tmp_path, view, step_s, whole_rows):
    chance, rows = random.Random(1), []
    for number in range(600):
        last = chance.choice([{}, {}, {}, {"error": "timeout"}, {"tool_calls": 1}, {"flaw": "empty"}])
        cost, model = chance.choice([0.01, 0.02, None]), chance.choice(["tiny", "tiny:latest", None])
        rows += turn(NOW + number * step_s / 201.7, chance.uniform(1, 90), cost, model=model, **last)
    database = stored(tmp_path, rows, whole_rows)
    with closing(sqlite3.connect(database)) as connection:
        connection.row_factory = sqlite3.Row
        curve = [dict(row) for row in connection.execute(f"SELECT * FROM {view}")]
    assert sum(row["turns"] for row in curve) == 600
    for row in curve:
        agents = figures(database, row["ts"], row["ts"] + step_s).each
        expected = asdict(next(agent.latest for agent in agents if agent.model == row["model"]))
        del expected["cost_usd_per_day"], expected["is_sampled"]
        assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_a_very_busy_agent_has_a_shorter_usual(tmp_path, monkeypatch):
    monkeypatch.setattr(agent_figures, "_MOST_USUAL_CALLS", 120)
    agents = figures(stored(tmp_path, [row for n in range(1, 200) for row in turn(NOW - n * HOUR, 2, 0.5)]))
    assert (agents.since - agents.usual_since, agents.total.usual.cost_usd_per_day) == (2 * DAY, 24)
