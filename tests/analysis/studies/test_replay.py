"""What a replay's scores come to, and how that is said."""

from collections import Counter
from dataclasses import replace

import pytest

from soakd.analysis.studies.moves import ReplaySetting, conditions, decision, moves
from soakd.analysis.studies.replay import Scored, ScoredPair, judge_replay
from soakd.storage.tier_advice import KindUse, RecentUse
from tests.support.replays import Model, replayed

ACTS, TALKS = Scored(acts=True, likeness="same", total_s=8), Scored(total_s=8)
BREAKS, IDLES = replace(ACTS, flaw="bad_arguments"), replace(TALKS, likeness="other_action")
DIFFERS = replace(ACTS, likeness="other_tool")
NOWHERE = ReplaySetting(old="big", new="small", use=None)


def pairs_of(new, old=lambda _: ACTS, *, calls=100, each=2, kind="tool", acts=True):
    return [
        ScoredPair(line=n, kind=kind, conversation=n // each, recorded_acts=acts, old=old(n), new=new(n))
        for n in range(calls)
    ]


def worse_of_200(old, new):
    return sum(judge_replay(replayed(seed, old, new)).answer == "dont" for seed in range(200))


@pytest.mark.parametrize("model", [Model(breaks=0.1, switches=0.1), Model(bad_conversations=0.2)])
def test_equal_models_are_seldom_called_worse(model):
    assert worse_of_200(model, model) <= 10


def test_a_fifth_of_tool_calls_broken_is_called_worse():
    assert worse_of_200(Model(), Model(breaks=0.2)) >= 190


@pytest.mark.parametrize(
    ("pairs", "answer", "said"),
    [
        (pairs_of(lambda _: ACTS), "no_difference", "`small` does your calls without flaws."),
        (pairs_of(lambda n: ACTS if n % 5 else BREAKS), "dont", "breaks 20% of your calls (`big`: none)"),
        (pairs_of(lambda _: replace(TALKS, flaw="bad_request")), "dont", "refuses 100% of your calls"),
        (pairs_of(lambda n: ACTS if n % 5 else IDLES), "dont", "only talks in 20% of your calls where"),
        (pairs_of(lambda _: DIFFERS), "cannot_tell", "in 100% of your calls, and `big` asked again in 0%"),
        (pairs_of(lambda _: DIFFERS, lambda _: DIFFERS), "no_difference", "without flaws"),
        (
            pairs_of(lambda n: BREAKS if n < 25 else ACTS, each=25),
            "cannot_tell",
            "4 conversations are too few",
        ),
        (
            pairs_of(lambda _: ACTS, each=100),
            "cannot_tell",
            "100 calls of 1 conversation it could still fail",
        ),
        (pairs_of(lambda _: BREAKS, lambda _: BREAKS), "cannot_tell", "both tiers break over half"),
        (pairs_of(lambda _: ACTS, lambda n: ACTS if n % 5 else BREAKS), "take", "without flaws"),
        (pairs_of(lambda _: replace(ACTS, total_s=16)), "dont", "takes 2.0× as long"),
        (pairs_of(lambda _: replace(ACTS, total_s=2)), "take", "without flaws, 4.0× faster"),
        (pairs_of(lambda _: replace(IDLES, total_s=1)), "dont", "only talks in 100%"),
        (
            pairs_of(lambda _: replace(ACTS, likeness="other_action"), lambda _: TALKS, acts=False),
            "cannot_tell",
            "differs",
        ),
        (pairs_of(lambda _: TALKS, acts=None), "dont", "only talks"),
        ([], "cannot_tell", "no call was answered"),
    ],
)
def test_the_answer(pairs, answer, said):
    result = judge_replay(pairs)
    assert result.answer == answer and said in decision(result, NOWHERE)


def test_calls_that_only_speak_hide_no_loss_among_those_that_act():
    speaking = pairs_of(lambda _: TALKS, lambda _: TALKS, calls=200, acts=False)
    assert (
        judge_replay([*speaking, *pairs_of(lambda n: ACTS if n % 5 else BREAKS, calls=15)]).answer
        == "cannot_tell"
    )


def test_a_few_more_differences_than_the_controls_are_chance():
    pairs = pairs_of(lambda n: DIFFERS if n < 9 else ACTS, lambda n: DIFFERS if n < 6 else ACTS, calls=13)
    assert judge_replay(pairs).overall.quality == "open"


def test_calls_that_were_left_out_bar_an_all_clear():
    assert judge_replay(pairs_of(lambda _: ACTS), Counter(side=4)).answer == "cannot_tell"


def test_the_advice_for_each_kind():
    old, new = replace(TALKS, cost_usd=0.004), replace(TALKS, total_s=2, cost_usd=0.001)
    titles = pairs_of(lambda _: new, lambda _: old, calls=40, each=1, kind="side", acts=False)
    result = judge_replay([*pairs_of(lambda n: BREAKS if n * 7 % 50 < 19 else ACTS), *titles])
    kinds = {
        "side": KindUse(calls=62, old_calls=62, old_s=500, old_usd=0.4),
        "tool": KindUse(calls=138, old_calls=138, old_s=900, old_usd=2),
    }
    use = RecentUse(days=2, kinds=kinds, waited_s=2000, displaced_s=240, queued_s=0)
    around = replace(NOWHERE, use=use, together_bytes=6 * 2**30)
    assert [move.text for move in moves(result, around)] == [
        "Calls that follow a tool's result are 69% of your calls, and take 45% of your wait. "
        "Keep them on `big`: `small` breaks 38% of them (`big`: none).",
        "Titles, summaries and other side calls are 31% of your calls, and by pushing your prompt out of the "
        "cache they cause 12% of your wait. `small` does them without flaws, 4.0× faster and 75% cheaper: "
        "move them. That would save about 1 h of waiting and $4.50 a month.",
    ]
    assert decision(result, around).endswith("It can do your titles, summaries and other side calls.")
    assert "Both models together need 6.0 GiB" in next(conditions(result, around))
    assert moves(result, replace(around, is_one_model=True))[1].saved_s_a_month == 0
