import numpy as np
import pytest

from soakd.analysis import judge_pressure
from tests.support import series
from tests.support.runs import GIB, MIB
from tests.support.series import DAY, HOUR, until

TIMES = np.arange(0, 10 * DAY, 300.0)
LATE = TIMES > 6 * DAY


def judged(times, available, traffic=None, stalls=None):
    return judge_pressure(
        times, available_bytes=available, total_bytes=16 * GIB, swap_bytes_per_s=traffic, stall_ratio=stalls
    )


@pytest.mark.parametrize("seed", range(3))
def test_growing_use_of_a_healthy_host_is_stable(seed):
    month = series.host_pressure(np.random.default_rng(seed))
    assert {judged(*until(day * DAY, *month)).state for day in (3, 10, 20, 30)} == {"stable"}


def test_headroom_that_halves_but_stays_ample_is_stable():
    assert judged(TIMES, np.where(LATE, 5 * GIB, 12 * GIB)).state == "stable"


@pytest.mark.parametrize(
    ("readings", "sign"),
    [
        ([np.where(LATE, 1.3 * GIB, 8 * GIB)], "headroom"),
        ([np.full(len(TIMES), 8 * GIB), LATE * 5 * MIB], "traffic"),
        ([np.full(len(TIMES), 8 * GIB), None, LATE * 0.1], "stalls"),
    ],
)
def test_each_sign_is_enough_if_it_lasts(readings, sign):
    pressure = judged(TIMES, *readings)
    assert (pressure.state, pressure.signs, pressure.acute) == ("degrading", (sign,), False)
    assert pressure.since == pytest.approx(6 * DAY, abs=HOUR)


def test_running_out_is_reported_at_once_and_only_while_it_lasts():
    crisis = (TIMES > 6 * DAY) & (TIMES < 6 * DAY + HOUR)
    readings = TIMES, np.where(crisis, 500 * MIB, 8 * GIB), crisis * 20 * MIB
    during = judged(*until(6 * DAY + HOUR / 2, *readings))
    assert (during.state, during.acute, during.signs) == ("degrading", True, ("headroom", "traffic"))
    assert judged(*readings).state == "stable"
