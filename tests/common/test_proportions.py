"""The tests keep their error rates under a look after every sample."""

import random

from soakd.common.proportions import is_more_common, median_bounds


def ever_rejects(chance, true_rate, stated_rate):
    events = 0
    for trials in range(1, 101):
        events += chance.random() < true_rate
        if is_more_common(events, trials, stated_rate, 0.05):
            return True
    return False


def test_looking_every_time_keeps_false_alarms_under_alpha_and_finds_a_real_rise():
    chance = random.Random(1)
    assert sum(ever_rejects(chance, 0.3, 0.3) for _ in range(1000)) <= 50
    assert all(ever_rejects(chance, 0.7, 0.3) for _ in range(100))


def test_the_bounds_hold_a_skewed_median_at_every_look():
    chance, missed = random.Random(2), 0
    for _ in range(200):
        values = [chance.lognormvariate(0, 1) for _ in range(30)]
        looks = filter(None, (median_bounds(values[:n], 0.025) for n in range(1, 31)))
        missed += any(not low <= 1 <= high for low, high in looks)
    assert missed <= 10
    assert median_bounds(range(5), 0.025) is None
    low, high = median_bounds(range(31), 0.025)
    assert 5 < low == 30 - high < 10  # a little wider than the 9 to 21 of a single look
