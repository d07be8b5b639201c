import numpy as np
import pytest
from scipy.stats import binomtest

from soakd.analysis import economics
from soakd.analysis.stats.shares import share
from tests.support.runs import START, Run


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def attempt(run, tier, item, passes, **fields):
    fields = {"outcome": "pass" if passes else "fail", "duration_s": 2} | fields
    return run.task(
        START + len(run.records), schedule="s", workload="prompts", tier=tier, item=str(item), **fields
    )


def compare(run):
    (comparison,) = economics.comparisons(run.history())
    return comparison


@pytest.mark.parametrize(("passes", "n"), [(0, 5), (7, 10), (95, 100), (30, 30)])
def test_the_interval_is_wilsons(passes, n):
    expected = binomtest(passes, n).proportion_ci(method="wilson")
    for items in (None, np.arange(n)):
        found = share(np.arange(n) < passes, items)
        assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-6)


def test_identical_repeats_do_not_narrow_the_interval():
    once, often = share(np.arange(10) < 7), share(np.arange(1000) % 10 < 7, np.arange(1000) % 10)
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_errors_cost_time_and_money_but_not_quality(run):
    for passes in (True, True, True, False):
        attempt(run, "a", 1, passes, cost_usd=0.01)
        attempt(run, "a", 2, True, cost_usd=0.01)
    attempt(run, "a", 1, False, outcome="error", reason="timeout", duration_s=20, cost_usd=0.06)
    attempt(run, "a", 1, False, outcome="skipped", duration_s=None)
    attempt(run, "a", 1, False, study="left out", cost_usd=9)
    (score,) = compare(run).scores
    assert (score.pass_rate.rate, score.errors) == (7 / 8, 1)
    assert score.repeatability == (1 / 4 + 1) / 2
    assert score.cost_per_pass_usd == pytest.approx(0.14 / 7)
    assert score.passes_per_hour == pytest.approx(700)
    assert score.p95_s > 10


def test_the_cheapest_tier_with_no_measurable_loss(run):
    tiers = {"tiny": (20, 1), "middle": (39, 3), "wasteful": (30, 5), "top": (40, 20)}
    for item in range(40):
        for tier, (passes, cost) in tiers.items():
            attempt(run, tier, item, item < passes, cost_usd=cost)
    for item in range(100, 200):  # unpaired, and so no evidence against the top tier
        attempt(run, "tiny", item, item < 180, cost_usd=1)
    comparison = compare(run)
    choice = comparison.choice
    assert (choice.tier, choice.best, choice.items, choice.only_best_share) == ("middle", "top", 40, 1 / 40)
    assert 1 / 40 < choice.loss_at_most < 0.1
    assert [score.tier for score in comparison.scores if score.on_front] == ["tiny", "middle", "top"]


def test_no_price_is_unknown_and_not_free(run):
    for item in range(20):
        attempt(run, "unpriced", item, True, duration_s=9)
        attempt(run, "priced", item, True, cost_usd=1)
    comparison = compare(run)
    assert comparison.scores[0].cost_per_pass_usd is None
    assert (comparison.by_price, comparison.choice.tier) == (False, "priced")


def test_a_few_items_recommend_nothing(run):
    for item in (1, 2, 3) * 50:
        attempt(run, "a", item, True)
        attempt(run, "b", item, True)
    assert compare(run).choice is None


def test_one_task_each_draws_no_pareto_front(run):
    attempt(run, "a", 1, True)
    attempt(run, "b", 1, False)
    assert not any(score.on_front for score in compare(run).scores)


def test_an_escalation_pays_for_every_rung(run):
    for item in range(10):
        first = attempt(run, "small", item, item < 6, cost_usd=1, route="escalate")
        if item >= 6:
            attempt(run, "top", item, item < 9, cost_usd=20, route="escalate", escalated_from=first.id)
    comparison = compare(run)
    assert comparison.choice is None
    assert comparison.escalation == economics.Escalation(
        top_tier="top", tasks=10, completed_share=0.9, top_tier_share=0.4, cost_per_pass_usd=10
    )
