import numpy as np
import pytest

from soakd.analysis import judge
from tests.support import months, rough_series, series
from tests.support.months import ALARMS
from tests.support.series import DAY, EPOCH, HOUR, creep, step, until

SEEDS = range(6)


def usual(seed, **options):
    return series.healthy(np.random.default_rng(seed), **options)


def plain(days=10.0, gap_s=300.0, noise=0.08):
    elapsed = np.arange(0, days * DAY, gap_s)
    return elapsed, np.exp(noise * np.random.default_rng(0).normal(size=len(elapsed)))


def states(elapsed, values, days):
    return {judge(*until(day * DAY, elapsed, values)).state for day in days}


@pytest.mark.parametrize("gap_s", [300, HOUR])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_healthy_month_never_alarms(seed, gap_s):
    assert states(*usual(seed, gap_s=gap_s), range(3, 31)) == {"stable"}


@pytest.mark.parametrize("habit", rough_series.HABITS, ids=lambda habit: habit.__name__)
def test_no_healthy_habit_is_drift_and_none_hides_a_step(habit):
    habits = dict.fromkeys([rough_series.shifting_cycle, habit])
    elapsed, values = rough_series.rough(np.random.default_rng(1), habits=habits)
    assert not states(elapsed, values, range(3, 31, 2)) & set(ALARMS)
    assert judge(elapsed, values * step(elapsed, 20 * DAY, 1.4)).state == "degrading"


def test_a_machine_that_keeps_visiting_its_old_level_has_not_changed():
    elapsed, values = rough_series.rough(np.random.default_rng([9, 23]), gap_s=HOUR)
    assert not states(elapsed, values, range(20, 31)) & set(ALARMS)
    assert judge(elapsed, values * step(elapsed, 20 * DAY, 2)).state == "degrading"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_step_is_found_in_three_days_dated_and_sized(seed):
    elapsed, values = usual(seed)
    month = months.Month(elapsed + EPOCH, values * step(elapsed, 14 * DAY, 1.25))
    onset = EPOCH + 14 * DAY
    assert month.until(month.after(onset, 3 * DAY)).judged().state == "degrading"
    drift = month.judged()
    assert (drift.shape, drift.provisional) == ("step", False)
    assert drift.since_earliest <= onset <= drift.since_latest
    assert drift.since == pytest.approx(onset, abs=12 * HOUR)
    assert drift.change_low < 0.25 < drift.change_high


@pytest.mark.parametrize("seed", SEEDS)
def test_a_creep_is_found_in_twelve_days_with_its_slope(seed):
    elapsed, values = usual(seed)
    values = values * creep(elapsed, 8 * DAY, 0.02)
    assert states(elapsed, values, [20]) == {"degrading"}
    drift = judge(elapsed, values)
    assert drift.shape == "creep"
    assert drift.slope_low < 0.02 < drift.slope_high


def test_a_rise_that_is_slowing_is_not_overstated():
    elapsed, values = plain(days=30)
    drift = judge(elapsed, values * (1 + 0.7 * np.sqrt(np.maximum(0, elapsed / DAY - 25) / 5)))
    assert drift.change_low < 0.7 < drift.change_high


def test_a_creep_that_stops_is_a_plateau():
    elapsed, values = plain(days=25)
    drift = judge(elapsed, values * creep(elapsed, 5 * DAY, 0.05, days=10))
    assert drift.shape == "plateau"
    assert (drift.since, drift.levelled_at) == pytest.approx((5 * DAY, 15 * DAY), abs=DAY)
    assert drift.change == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("onset_day", [0.25, 0.5, 1, 2, 9])
@pytest.mark.parametrize("seed", range(2))
def test_a_doubling_is_found_in_a_day_and_stays_reported(seed, onset_day):
    elapsed, values = series.healthy(np.random.default_rng(seed), series.Family(outages_a_day=(0, 0)))
    looks = [onset_day + 1, *(day for day in (2, 3, 4, 5, 6, 7, 12, 30) if day > onset_day + 1)]
    assert states(elapsed, values * step(elapsed, onset_day * DAY, 2), looks) == {"degrading"}


def test_a_doubling_is_kept_when_the_run_began_busy():
    elapsed, values = plain()
    values *= np.where(elapsed < 14 * HOUR, 2, 1) * step(elapsed, 2 * DAY, 2)
    assert states(elapsed, values, (3, 5, 10)) == {"degrading"}


def test_a_slowdown_that_ended_is_no_longer_reported_and_does_not_hide_the_next():
    elapsed, values = plain(days=20)
    values *= np.where((elapsed > 3 * DAY) & (elapsed < 6 * DAY), 2, 1) * step(elapsed, 16 * DAY, 1.25)
    assert states(elapsed, values, [5]) == {"degrading"}
    assert states(elapsed, values, [7.5, 10, 15]) == {"stable"}
    assert judge(elapsed, values).since == pytest.approx(16 * DAY, abs=HOUR)


@pytest.mark.parametrize("start_h", [80, 92, 200])
def test_two_busy_spells_in_a_row_are_not_a_jump(start_h):
    elapsed, values = plain()
    values *= np.where((elapsed > start_h * HOUR) & (elapsed < (start_h + 15) * HOUR), 2.5, 1)
    assert states(elapsed, values, np.arange(start_h, start_h + 36, 2) / 24) == {"stable"}


def test_one_fast_hour_near_the_start_is_not_a_baseline():
    elapsed, values = plain()
    values[(elapsed >= 7 * HOUR) & (elapsed < 8 * HOUR)] /= 2
    assert states(elapsed, values, range(1, 11)) == {"stable"}


@pytest.mark.parametrize(
    ("factor", "worse", "state"),
    [
        (1.5, "up", "degrading"),
        (0.6, "up", "improving"),
        (0.6, "down", "degrading"),
        (1.5, "down", "improving"),
    ],
)
def test_worse_sets_the_direction(factor, worse, state):
    elapsed, values = plain()
    drift = judge(elapsed, values * step(elapsed, 5 * DAY, factor), worse=worse)
    assert (drift.state, drift.change) == (state, pytest.approx(factor - 1, abs=0.02))


def test_a_change_too_small_to_matter_is_stable_however_clear():
    elapsed, values = plain(days=30, noise=0)
    values *= step(elapsed, 15 * DAY, 1.09)
    assert judge(elapsed, values).state == "stable"
    assert judge(elapsed, values, min_change=0.03).state == "degrading"


@pytest.mark.parametrize("seed", SEEDS)
def test_the_change_that_would_have_been_seen_is_seen(seed):
    elapsed, values = usual(seed, days=12)
    seen = judge(elapsed, values).detectable_change
    assert 0.1 < seen < 0.5
    assert judge(elapsed, values * step(elapsed, 9 * DAY, 1 + seen)).state == "degrading"


def test_a_young_run_that_climbs_is_never_called_stable():
    elapsed, values = plain(days=2)
    assert judge(elapsed, values * creep(elapsed, 0, 0.25)).state != "stable"
    drift = judge(elapsed, values * creep(elapsed, 0, 0.5))
    assert (drift.state, drift.shape, drift.provisional) == ("degrading", "creep", True)


@pytest.mark.parametrize("minutes", [0.05, 10, 120])
@pytest.mark.parametrize("seed", range(3))
def test_a_trial_gets_a_provisional_verdict(seed, minutes):
    elapsed, values = series.short_run(np.random.default_rng(seed), minutes=minutes)
    healthy, doubled = (judge(elapsed, values * step(elapsed, minutes * 30, factor)) for factor in (1, 2))
    assert (healthy.state, doubled.state) == ("stable", "degrading")
    assert healthy.provisional
    assert doubled.provisional


@pytest.mark.parametrize("gap_s", [1, 300, HOUR, 6 * HOUR])
def test_too_early_says_when_it_will_know(gap_s):
    elapsed, values = plain(days=100 * gap_s / DAY + 1, gap_s=gap_s, noise=0.03)
    early = judge(elapsed[:10], values[:10])
    assert early.state == "too_early"
    assert judge(*until(early.expected_by + gap_s / 2, elapsed, values)).state == "stable"
    assert judge(*until(early.expected_by - 2 * gap_s, elapsed, values)).state == "too_early"


def test_items_are_compared_with_themselves():
    elapsed, values = plain()
    is_long = np.random.default_rng(1).random(len(elapsed)) < np.where(elapsed < 5 * DAY, 0.1, 0.9)
    values *= np.where(is_long, 4, 1)
    assert judge(elapsed, values).state == "degrading"
    assert judge(elapsed, values, items=is_long).state == "stable"
    slower = judge(elapsed, values * step(elapsed, 7 * DAY, 1.3), items=is_long)
    assert (slower.state, slower.change) == ("degrading", pytest.approx(0.3, abs=0.03))


@pytest.mark.parametrize("share", [0.2, 0.7, 1])
def test_timeouts_do_not_vanish(share):
    elapsed, values = plain()
    timed_out = (elapsed > 6 * DAY) & (np.random.default_rng(1).random(len(elapsed)) < share)
    drift = judge(elapsed, np.where(timed_out, 60, values), censored=timed_out)
    assert (drift.state, drift.lower_bound) == ("degrading", True)
    assert drift.timeout_share == pytest.approx(share, abs=0.05)
    assert judge(elapsed, np.where(timed_out, np.inf, values)).state == "degrading"
