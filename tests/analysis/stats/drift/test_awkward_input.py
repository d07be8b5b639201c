import math
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.analysis import judge, judge_lifetime, judge_pressure, judge_rate
from tests.support.series import DAY, HOUR, step

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TIMES = np.arange(0, 10 * DAY, 600.0)
CHANCE = np.random.default_rng(0).random(len(TIMES))
HEALTHY = np.exp(0.1 * np.random.default_rng(1).normal(size=len(TIMES)))
SLOWER = HEALTHY * step(TIMES, 5 * DAY, 1.3)


@pytest.mark.parametrize(
    ("times", "values"),
    [([], []), ([1], [1]), ([5] * 500, range(500)), (TIMES, TIMES * np.nan), ([1], [None])],
)
def test_nothing_to_judge_is_too_early(times, values):
    assert judge(times, values).state == "too_early"


@pytest.mark.parametrize("value", [0, 1, -3, 0.25, 1e300])
def test_a_constant_is_stable(value):
    drift = judge(TIMES, [value] * len(TIMES))
    assert (drift.state, drift.current) == ("stable", pytest.approx(value))


def test_order_and_missing_values_change_nothing():
    order = np.argsort(CHANCE)
    times, values = [*TIMES[order], 7.0, math.nan, None], [*SLOWER[order], None, 1.0, 1.0]
    assert judge(times, values) == judge(TIMES, SLOWER)


@pytest.mark.parametrize(("values", "state"), [(HEALTHY, "stable"), (SLOWER, "degrading")])
def test_duplicates_are_no_extra_evidence(values, state):
    once, repeated = judge(TIMES, values), judge(np.repeat(TIMES, 4), np.repeat(values, 4))
    assert repeated.state == state
    assert repeated.change_high - repeated.change_low == pytest.approx(
        once.change_high - once.change_low, rel=0.1
    )


@pytest.mark.parametrize("unit", [1e-300, 1e-3, 1e300])
def test_the_unit_changes_nothing(unit):
    assert judge(TIMES, SLOWER * unit).change == pytest.approx(judge(TIMES, SLOWER).change)


@pytest.mark.parametrize("zeros", [CHANCE < 0.03, CHANCE < 0.3, TIMES < 8 * HOUR])
def test_stray_zeros_are_failed_readings(zeros):
    assert judge(TIMES, HEALTHY * ~zeros).state == "stable"
    assert judge(TIMES, SLOWER * ~zeros).change == pytest.approx(0.3, abs=0.03)


def test_a_rise_from_zero_has_no_percentage():
    drift = judge(TIMES, HEALTHY * (TIMES > 5 * DAY))
    assert (drift.state, drift.baseline, drift.change) == ("degrading", 0, None)


def test_a_speed_that_falls_to_zero():
    drift = judge(TIMES, HEALTHY * (TIMES < 9 * DAY), worse="down")
    assert (drift.state, drift.change) == ("degrading", pytest.approx(-1))


@pytest.mark.parametrize("stray", [-1.8e9, 1e12, 1e300])
def test_one_wild_timestamp_hides_nothing(stray):
    assert judge([*TIMES, stray], [*SLOWER, 1.3]).state == "degrading"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": [1]}, "same length, not 2 and 1"),
        ({"values": ["fast", "slow"]}, "values must be a sequence of numbers"),
        ({"values": [[1, 2], [3, 4]]}, "flat sequence"),
        ({"worse": "higher"}, '"up" or "down"'),
        ({"min_change": 10}, "such as 0.1"),
        ({"items": "a"}, "same length"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        judge(**{"times": [1, 2], "values": [1, 2]} | options)


STRETCHES = st.lists(
    st.tuples(
        st.integers(1, 120),
        st.sampled_from([0, 0.01, 60, HOUR, 3 * DAY]),
        st.sampled_from([0, 1, 2, -1, 1e-9, 1e12, math.nan, math.inf]),
        st.sampled_from([0, 0.3]),
    ),
    min_size=1,
    max_size=5,
)


@given(STRETCHES, st.sampled_from(["up", "down"]))
def test_any_series_gets_a_verdict_with_finite_numbers(stretches, worse):
    counts, *columns = zip(*stretches, strict=True)
    gaps, levels, noise = (np.repeat(np.array(column, float), counts) for column in columns)
    times, values = np.cumsum(gaps), levels * HEALTHY[: len(levels)] ** (10 * noise)
    for verdict in (
        judge(times, values, worse=worse),
        judge(times, values, worse=worse, items=np.arange(len(times)) % 7),
        judge_rate(times, values > 1, worse=worse, items=np.arange(len(times)) % 7),
        judge_lifetime(times, values),
        judge_pressure(times, available_bytes=values, total_bytes=None, stall_ratio=values),
    ):
        assert all(math.isfinite(number) for number in asdict(verdict).values() if isinstance(number, float))
