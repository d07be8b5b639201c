import numpy as np
import pytest

from soakd.analysis import judge, judge_rate
from tests.support import months
from tests.support.series import DAY, HOUR

KINDS = {
    "pool": months.pass_rate(HOUR, pool=20),
    "new items": months.pass_rate(HOUR),
    "recall": months.recall(1200),
}
TIMES = np.arange(0, 20 * DAY, 900.0)
ITEMS = np.arange(len(TIMES)) % 20
LATE = TIMES > 12 * DAY


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", (1, 2, 3))
def test_a_healthy_rate_is_stable_and_a_halving_is_found(kind, seed):
    healthy = KINDS[kind](np.random.default_rng(seed))
    assert {healthy.until(at).judged().state for at in months.DAILY_LOOKS[::2]} == {"stable"}
    drift = KINDS[kind](np.random.default_rng(seed), 12 * DAY, 0.5).until(19 * DAY).judged()
    assert drift.state == "degrading"
    assert drift.since == pytest.approx(12 * DAY, abs=3 * DAY)


def test_one_item_is_one_witness_however_often_it_is_asked():
    items = np.where(np.arange(len(TIMES)) % 3 == 0, 0, ITEMS)
    passed = ~(LATE & (items == 0))
    assert judge_rate(TIMES, passed).state == "degrading"
    assert judge_rate(TIMES, passed, items=items).state == "stable"


def test_a_loss_across_items_is_sized_and_dated():
    drift = judge_rate(TIMES, ~(LATE & (ITEMS % 3 == 0)), items=ITEMS)
    assert (drift.state, drift.shape) == ("degrading", "step")
    assert (drift.baseline, drift.current) == pytest.approx((1, 0.65), abs=0.02)
    assert drift.since == pytest.approx(12 * DAY, abs=2 * HOUR)


@pytest.mark.parametrize("label", ["items", "strata"])
def test_a_shift_toward_hard_questions_is_no_decline(label):
    is_hard = np.random.default_rng(0).random(len(TIMES)) < np.where(LATE, 0.8, 0.1)
    assert judge_rate(TIMES, ~is_hard).state == "degrading"
    assert judge_rate(TIMES, ~is_hard, **{label: is_hard}).state == "stable"


def test_a_small_pool_says_how_little_it_can_show():
    passed = np.ones(len(TIMES))
    few, many = (judge_rate(TIMES, passed, items=ITEMS % count).detectable_change for count in (4, 20))
    assert few > 0.5 > many


def test_eight_hours_of_failures_are_not_drift():
    passed = (TIMES < 12 * DAY) | (TIMES > 12 * DAY + 8 * HOUR)
    for day in (12.3, 12.5, 13, 14, 20):
        seen = day * DAY > TIMES
        assert judge_rate(TIMES[seen], passed[seen]).state not in months.ALARMS
    assert judge_rate(TIMES, passed).state == "stable"


def test_a_few_rare_failures_close_together_are_luck():
    times = np.arange(0, 15 * DAY, 4 * HOUR)
    assert (
        judge_rate(times, np.random.default_rng([5, 46]).random(len(times)) < 0.9).state not in months.ALARMS
    )


def test_a_collapse_is_found_in_a_day_at_24_a_day():
    times = np.arange(0, 11 * DAY, HOUR)
    drift = judge_rate(times, times < 10 * DAY)
    assert (drift.state, drift.current, drift.change) == ("degrading", 0, -1)


def test_too_early_says_when_it_will_know():
    early = judge_rate(np.arange(10) * HOUR, [1] * 10)
    assert (early.state, early.expected_by) == ("too_early", pytest.approx(47 * HOUR))


def test_judge_takes_zeros_and_ones_for_a_rate():
    passed = np.random.default_rng(0).random(len(TIMES)) < np.where(LATE, 0.75, 0.98)
    assert judge(TIMES, passed, worse="down") == judge_rate(TIMES, passed)
    assert judge_rate(TIMES, passed).state == "degrading"


def test_other_outcomes_are_refused():
    with pytest.raises(ValueError, match="true or false"):
        judge_rate([1, 2], [1, 0.5])


@pytest.mark.parametrize(("passes", "failures"), [(40, 48), (100, 130), (153, 170)])
def test_the_rates_of_a_step_are_the_counted_ones(passes, failures):
    numbers = np.arange(passes + failures)
    drift = judge_rate(numbers * 60.0, numbers < passes, items=numbers % 20)
    assert (drift.state, drift.baseline, drift.current, drift.since) == ("degrading", 1, 0, passes * 60)


def test_noisy_rates_are_the_counted_ones():
    numbers = np.arange(1000)
    passed = np.random.default_rng(1).random(1000) < np.where(numbers < 610, 0.9, 0.4)
    drift = judge_rate(times := numbers * 900.0, passed, items=numbers % 20)
    assert (drift.baseline, drift.current) == (
        passed[times < drift.since].mean(),
        passed[times >= drift.since].mean(),
    )


def test_rates_that_a_new_mix_of_items_would_distort_are_marked_as_adjusted():
    numbers = np.arange(1000)
    items = np.where(numbers < 500, numbers % 12, 8 + numbers % 12)
    drift = judge_rate(numbers * 900.0, items < 10, items=items)
    assert (drift.state, drift.is_adjusted) == ("stable", True)
