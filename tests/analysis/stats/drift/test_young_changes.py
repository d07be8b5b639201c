import numpy as np
import pytest

from soakd.analysis import judge
from tests.support.series import DAY, EPOCH, HOUR, step, until


def noisy(elapsed, noise, seed=0):
    return np.exp(noise * np.random.default_rng(seed).normal(size=len(elapsed)))


@pytest.mark.parametrize("gap_s", [300, 3 * HOUR])
@pytest.mark.parametrize("age_h", [22, 26, 34])
def test_a_young_step_on_a_steady_machine_is_found_and_not_backdated(gap_s, age_h):
    elapsed = np.arange(0, 10 * DAY + age_h * HOUR, gap_s)
    values = noisy(elapsed, 0.01)
    drift = judge(elapsed, values * step(elapsed, 10 * DAY, 1.25))
    assert (drift.state, drift.shape, drift.since) == ("degrading", "step", 10 * DAY)
    assert drift.change == pytest.approx(0.25, abs=0.02)
    assert judge(elapsed, values).state == "stable"


@pytest.mark.parametrize("after_s", [40, 120])
@pytest.mark.parametrize("seed", range(4))
def test_a_step_after_a_gap_is_dated_within_the_gap(seed, after_s):
    elapsed = np.append(np.arange(121.0), 480 + np.arange(after_s))
    values = noisy(elapsed, 0.1, seed)
    drift = judge(elapsed, values * step(elapsed, 300, 2))
    assert (drift.state, drift.shape) == ("degrading", "step")
    assert drift.since_earliest <= 120 < 480 <= drift.since <= drift.since_latest
    assert judge(elapsed, values).state == "stable"


@pytest.mark.parametrize("seed", range(8))
def test_a_short_run_under_a_busy_loop_is_not_steady(seed):
    elapsed = np.arange(60.0)
    busy = np.where(elapsed >= 30, 1.65 * noisy(elapsed, 0.35, seed), 1)
    assert judge(elapsed, noisy(elapsed, 0.05, 99) * busy).state in ("degrading", "too_early")


def test_a_young_run_that_has_just_doubled_is_too_early():
    elapsed = np.arange(0, 52 * HOUR, 300.0)
    values = noisy(elapsed, 0.05)
    assert judge(elapsed, values * step(elapsed, 2 * DAY, 2)).state == "too_early"
    assert judge(elapsed, values).state == "stable"


def test_two_steps_are_dated_from_the_first():
    elapsed = np.arange(0, 20 * DAY, 600.0)
    drift = judge(elapsed, noisy(elapsed, 0.05) * step(elapsed, 6 * DAY, 1.3) * step(elapsed, 14 * DAY, 1.3))
    assert drift.since == pytest.approx(6 * DAY, abs=HOUR)
    assert drift.change == pytest.approx(0.69, abs=0.03)


def test_the_daily_cycle_does_not_blur_a_run_of_two_days():
    elapsed = np.arange(0, 3 * DAY, 300.0)
    values = noisy(elapsed, 0.03) * (1 + 0.18 * np.sin(2 * np.pi * elapsed / DAY))
    drift = judge(*until(2 * DAY, elapsed, values))
    assert drift.state == "stable"
    assert drift.change_high < 0.2
    assert abs(drift.change) < 0.02


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_dates_are_read_as_seconds(unit):
    times = EPOCH + np.arange(0, 10 * DAY, 600.0)
    values = noisy(times, 0.1) * step(times, EPOCH + 5 * DAY, 1.3)
    dates = np.append(times.astype("datetime64[s]"), np.datetime64("NaT", "s")).astype(f"datetime64[{unit}]")
    assert judge(dates, [*values, 1.0]).since == pytest.approx(EPOCH + 5 * DAY, abs=HOUR)


def test_masked_values_are_missing():
    elapsed = np.arange(0, 10 * DAY, 600.0)
    values, late = noisy(elapsed, 0.1) * step(elapsed, 5 * DAY, 2), elapsed >= 5 * DAY
    assert judge(elapsed, np.ma.array(values, mask=late)) == judge(elapsed[~late], values[~late])
