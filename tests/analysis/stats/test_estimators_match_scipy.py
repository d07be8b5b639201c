"""The estimators that are written out, so that soakd needs no SciPy."""

import numpy as np
import pytest
from scipy import stats

from soakd.analysis.stats.distributions import chance_of_so_few_heads, distance_at, t_beyond, t_margin
from soakd.analysis.stats.drift.robust import median, medians
from soakd.analysis.stats.shares import Z_95, loss_interval
from soakd.common.proportions import chance_of_at_least, wilson

COUNTS = [(0, 6), (1, 10), (7, 19), (240, 300), (12, 12)]


@pytest.mark.parametrize(("events", "trials"), COUNTS)
def test_wilsons_interval(events, trials):
    expected = stats.binomtest(events, trials).proportion_ci(method="wilson")
    assert wilson(events / trials, trials, Z_95) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("events", "trials"), COUNTS)
def test_the_binomial_tail(events, trials):
    assert chance_of_at_least(events, trials, 0.7) == pytest.approx(stats.binom.sf(events - 1, trials, 0.7))


@pytest.mark.parametrize("items", [10, 25, 400])
def test_students_interval(items):
    losses = np.resize([0, 1, 0.5, -0.25], items)
    expected = stats.ttest_1samp(losses, 0).confidence_interval()
    assert loss_interval(losses) == pytest.approx(tuple(expected), abs=5e-4)


@pytest.mark.parametrize("freedom", [1, 2, 5, 47, 1000, 100_000])
def test_students_distribution(freedom):
    for t in (0, 1e-9, 0.3, 1, -1.7, 3**0.5, 4, 30, 1e6):
        assert t_beyond(t, freedom) == pytest.approx(2 * stats.t.sf(abs(t), freedom), rel=1e-8, abs=1e-300)
    for risk in (0.1, 0.05, 0.001):
        assert t_margin(risk, freedom) == pytest.approx(stats.t.isf(risk / 2, freedom), rel=1e-7)


def test_the_margin_of_a_mix_of_far_apart_errors():
    def chance_beyond(distance):
        return 1.8 * stats.t.sf(distance / 1e-3, 5) + 0.2 * stats.t.sf(distance / 50, 5)

    assert chance_beyond(distance_at(0.05, chance_beyond, scale=1e-3)) == pytest.approx(0.05)


@pytest.mark.parametrize(("heads", "tosses"), [*COUNTS, (0, 0), (0, 1), (5, 11), (6, 11), (4900, 10_000)])
def test_the_sign_test(heads, tosses):
    assert chance_of_so_few_heads(heads, tosses) == pytest.approx(
        stats.binom.cdf(heads, tosses, 0.5), rel=1e-9
    )


def test_medians():
    values, groups = np.random.default_rng(1).normal(size=15), np.arange(15) % 2
    expected = [np.median(values[groups == group]) for group in (0, 1)]
    assert medians(groups, values) == pytest.approx(expected)
    assert [median(values[groups == group]) for group in (0, 1)] == pytest.approx(expected)
