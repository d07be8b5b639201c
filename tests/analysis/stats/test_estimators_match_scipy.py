"""The estimators that are written out, so that the daemon and the hourly analysis need not load SciPy."""

import numpy as np
import pytest
from scipy import stats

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


def test_medians():
    values, groups = np.random.default_rng(1).normal(size=15), np.arange(15) % 2
    expected = [np.median(values[groups == group]) for group in (0, 1)]
    assert medians(groups, values) == pytest.approx(expected)
    assert [median(values[groups == group]) for group in (0, 1)] == pytest.approx(expected)
