"""`compare --at` on the owner's own calls."""

import random

import pytest

from soakd.analysis.studies.owners_side import client_changes
from soakd.analysis.studies.upgrade import Sides, compare_sides
from soakd.exporters.comparison import wording
from soakd.storage import traffic
from soakd.storage.connection import reading
from soakd.storage.records import Traffic
from tests.support.runs import DAY, START, Run


def turns(seed, start, *, work=1, slower=1, lost_cache=False, flawed=0.03, failed=0.03, count=60):
    chance, calls = random.Random(seed), []
    for number in range(count):
        ts, steps, context = start + 600 * number, chance.randint(1, 6), chance.randint(5000, 9000)
        for step in range(1, steps + 1):
            new, output = (round(work * chance.lognormvariate(mean, 0.8)) + 1 for mean in (5.5, 4.3))
            pace = slower * chance.lognormvariate(0, 0.1)
            waits = {"reading": [pace * new / 30], "writing": [pace * output / 5], "tools": [work * 20]}
            call = Traffic(
                ts=ts + step, gateway="home", client="hermes", tier="small", turn=int(ts), step=step
            )
            call.kind, call.tool_calls = "tool" if step > 1 else "turn", int(step < steps)
            call.new_tokens, call.output_tokens, call.prompt_tokens = new, output, context
            call.waits = waits | ({"not_reused": [context / 30]} if lost_cache else {})
            call.flaw = "tool_as_text" if chance.random() < flawed else None
            call.error = "abandoned" if step == steps and chance.random() < failed else None
            calls.append(call)
    return calls


def compared(before, after):
    return compare_sides(Sides(old=[], new=[], controls=frozenset(), clients=client_changes(before, after)))


@pytest.mark.parametrize(
    ("change", "worse"),
    [
        ({"slower": 1.5}, "wait_s"),
        ({"lost_cache": True}, "wait_s"),
        ({"flawed": 0.33}, "flawed_ratio"),
        ({"failed": 0.4}, "finished_ratio"),
    ],
)
def test_a_loss_in_the_owners_calls_decides_alone(change, worse):
    found = compared(turns(1, START), turns(2, START + DAY, **change))
    assert (found.answer, [each.name for each in found.standing("worse")]) == ("dont", [worse])
    assert "worse in hermes's " in wording.decision(found, "before", "after")
    assert ("`not_reused`" in "".join(wording.caveats(found, "", ""))) == ("lost_cache" in change)


@pytest.mark.parametrize("work", [0.4, 1, 3])
def test_more_work_or_less_is_no_change(work):
    for seed in range(5):
        found = compared(turns(seed, START), turns(seed + 10, START + DAY, work=work))
        assert not found.standing("worse") + found.standing("better")
        assert found.clients[0].contrasts["wait_s"].value == pytest.approx(1, abs=0.08)


def test_a_few_turns_give_no_figures():
    found = compared(turns(1, START), turns(2, START + DAY, slower=9, count=3))
    assert found.answer == "cannot_tell" and not any(found.clients[0].contrasts.values())


def test_a_turn_across_the_moment_and_other_tiers_are_left_out(tmp_path):
    run = Run(tmp_path)
    calls = [
        (1, 1, "small"),
        (2, 2, "small"),
        (6, 2, "small"),
        (7, 3, "large"),
        (8, None, "small"),
        (9, 4, "small"),
    ]
    run.add(*(Traffic(ts=ts, gateway="home", turn=turn, tier=tier) for ts, turn, tier in calls))
    with reading(run.write()) as connection:
        sides = traffic.turns_around(connection, "small", 5, (0, 10))
    assert [[call.turn for call in side] for side in sides] == [[1], [4]]
