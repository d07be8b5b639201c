"""`soakd why`, the suggestions, and the views, on stored calls."""

import json
import sqlite3
import time
from contextlib import closing

import pytest
from typer.testing import CliRunner

from soakd.common.errors import SoakdError
from soakd.common.units import DAY, HOUR
from soakd.daemon.cli import build_app
from soakd.storage.records import State, Traffic
from soakd.storage.writer import Writer
from tests.support.daemon import empty_database

NOW = time.time()
CLOCK = {"system_changed": [37.75, "clock", 41, 0.01]}


def turn(ts, waste=None, client="opencode", calls=4):
    for step in range(1, calls + 1):
        waits = {"writing": [7], **({"tools": [13 / 3]} if step > 1 else {}), **(waste or {})}
        yield Traffic(
            ts=ts + step,
            gateway="home",
            client=client,
            model="tiny",
            id=round(ts - NOW + 10**7) * 10 + step,
            conversation=1,
            turn=round(ts * 1e6),
            step=step,
            kind="tool" if step > 1 else "turn",
            tool_calls=int(step < calls),
            output_tokens=35,
            waits=waits,
            waited_s=sum(entry[0] for entry in waits.values()),
            estimated=False,
        )


def hourly(hours, waste=lambda hours_ago: CLOCK):
    return [row for ago in range(hours, 0, -1) for row in turn(NOW - ago * HOUR + 1800, waste(ago))]


@pytest.fixture
def soakd(tmp_path):
    (database := tmp_path / "soakd.db").write_bytes(empty_database())

    def run(*words):
        done = CliRunner().invoke(
            build_app([words[0]]), [*words, "--database", str(database)], catch_exceptions=False
        )
        return json.loads(done.stdout) if "--json" in words else done.stdout

    def store(rows, whole_rows=10**6, product="Ollama"):
        with Writer(database) as writer:
            writer.write([*rows, State(key="gateway_server/home", value={"product": product})])
            writer.age_traffic(whole_rows)

    def sql(query):
        with closing(sqlite3.connect(database)) as connection:
            return connection.execute(query).fetchall()

    run.store, run.sql = store, sql
    return run


def test_the_last_turn_and_the_turn_of_a_call(soakd):
    soakd.store(rows := hourly(16))
    assert soakd("why", "last").splitlines() == [
        "opencode waited 3 min 12 s for this turn (4 calls).",
        "   2 min 31 s  reading its prompt again: the system prompt changes about 41 characters in, "
        "on every call. It looks like a clock. That cost $0.040.",
        "               Move it to the end of the prompt. "
        "That would have saved 40 min 16 s and $0.64 in the last 24 h.",
        "         28 s  writing 140 tokens",
        "         13 s  tools",
    ]
    assert soakd("why", str(rows[2].id), "--json")["turn"] == rows[0].turn


@pytest.mark.parametrize("whole_rows", [10**6, 100])
def test_a_range_adds_up_and_thinning_keeps_its_totals_and_whole_turns(soakd, whole_rows):
    soakd.store(hourly(24 * 5), whole_rows)
    account = soakd("why", "--since", "30d", "--json")
    assert (account["turns"], account["calls"], account["waited_s"]) == (120, 480, pytest.approx(120 * 192))
    assert [
        (each["cause"], each["seconds"], each["calls"], each["avoidable"]) for each in account["causes"]
    ] == [
        ("system_changed", 120 * 151, 480, True),
        ("writing", 120 * 28, 480, False),
        ("tools", pytest.approx(120 * 13), 360, False),
    ]
    assert soakd("why", "--json")["turns"] == 24
    assert soakd.sql("SELECT day, seconds FROM wait_curve WHERE cause = 'writing'") == [
        (n, 24 * 28) for n in range(5)
    ]
    turns = soakd.sql("SELECT calls, round(waited_s), finished FROM turns")
    assert set(turns) == {(4, 192, 1)} and (len(turns) < 40) == (whole_rows == 100)


@pytest.mark.parametrize(
    ("waste", "product", "advice"),
    [
        ({"load": [9, "keep_alive"]}, "Ollama", "OLLAMA_KEEP_ALIVE=24h"),
        ({"load": [9, "model:nomic"]}, "llama-server", "--models-max 2"),
        ({"displaced": [9, "title"]}, "llama-server", "`small_model` in opencode.json"),
        ({"queue": [9, "client:hermes"]}, "Ollama", "OLLAMA_NUM_PARALLEL=2"),
        ({"abandoned": [9, "abandoned"]}, "Ollama", "Restart the server if it hangs"),
        ({"load": [9, "first"]}, "Ollama", None),
        ({"queue": [1, "title"]}, "Ollama", None),  # under a tenth
        ({"reading": [99]}, "Ollama", None),
    ],
)
def test_standing_waste_is_a_suggestion_with_its_setting_and_no_incident(soakd, waste, product, advice):
    soakd.store(hourly(30, lambda _: waste), product=product)
    status = soakd("status", "--json")
    assert [(each["seconds_per_day"], advice in each["advice"]) for each in status["suggestions"]] == [
        (24 * 4 * 9, True)
    ] * bool(advice)
    assert not status["incident_records"] and ("Suggestion: opencode lost" in soakd("status")) == bool(advice)


@pytest.mark.parametrize(
    ("waste", "is_mended"),
    [
        (lambda ago: CLOCK if ago > 5 else None, True),
        (lambda ago: CLOCK if ago > 5 else {"abandoned": [600, "cancelled"]} if ago == 2 else None, True),
        (lambda ago: CLOCK if ago > 1 else None, False),  # too soon to say
        (lambda ago: CLOCK if ago % 10 == 5 else None, False),  # it comes and goes
    ],
)
def test_waste_that_has_stopped_is_confirmed_with_before_and_after(soakd, waste, is_mended):
    soakd.store(hourly(40, waste))
    (suggestion,) = (x for x in soakd("status", "--json")["suggestions"] if x["cause"] == "system_changed")
    assert bool(suggestion["mended"]) == is_mended
    assert ("A turn took 3 min 12 s before, and 41 s in the 5 turns since" in suggestion["text"]) == is_mended


def test_with_no_turn_it_says_how_to_get_one(soakd):
    assert "[gateways.home]" in soakd("why") and soakd("why", "last", "--json")["causes"] == []
    soakd.store([State(key="gateway/home", value={"url": "http://127.0.0.1:1"})])
    assert "Point your agent" in soakd("why", "last")
    soakd.store([Traffic(ts=NOW - 3 * DAY, gateway="home", id=1, kind="side")])
    assert "Try a longer --since" in soakd("why")
    for words, problem in [
        (["1"], "a side call"),
        (["2"], "no call 2"),
        (["9" * 30], "neither"),
        (["--since", "x"], "neither"),
    ]:
        with pytest.raises(SoakdError, match=problem):
            soakd("why", *words)


def test_a_cost_that_leaves_calls_out_says_so(soakd):
    soakd.store(hourly(4, lambda ago: CLOCK if ago % 2 else {"system_changed": [37.75, "clock", 41]}))
    assert "That cost $0.080 for 8 of 16 calls." in soakd("why")
    assert "and $0.080 for 8 of 16 calls" in soakd("status")
