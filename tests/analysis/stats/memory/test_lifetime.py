import numpy as np
import pytest

from soakd.analysis import judge_lifetime, memory_after_restarts, speed_after_restarts
from tests.support import series
from tests.support.runs import GIB, MIB
from tests.support.series import DAY, HOUR, until

TIMES = np.arange(0, 10 * DAY, 300.0)
HOURS = TIMES / HOUR


@pytest.mark.parametrize("seed", range(6))
def test_a_healthy_runner_never_alarms_and_its_leak_is_measured(seed):
    elapsed, held = series.runner_memory(np.random.default_rng(seed))
    looks = [*range(1, 24, 2), *range(24, 720, 48)]
    assert "degrading" not in {judge_lifetime(*until(hour * HOUR, elapsed, held)).state for hour in looks}
    leak = judge_lifetime(*until(10 * DAY, elapsed, held + 20 * MIB * elapsed / HOUR))
    assert leak.growth == "growing"
    assert leak.bytes_per_hour_low <= 20 * MIB <= leak.bytes_per_hour_high


@pytest.mark.parametrize(
    ("grown", "mib_an_hour"),
    [
        (10 * MIB * HOURS, 10),
        (240 * MIB * (TIMES // DAY), 10),
        (2.5 * MIB * np.cumsum(HOURS % 24 < 8), 10),
        (200 * MIB * np.maximum(0, HOURS - 228), 200),
    ],
    ids=["steady", "once a day", "in working hours", "since this morning"],
)
def test_leaks_of_each_rhythm(grown, mib_an_hour):
    leak = judge_lifetime(TIMES, GIB + grown)
    assert (leak.state, leak.bytes_per_hour) == ("degrading", pytest.approx(mib_an_hour * MIB, rel=0.15))


def test_a_leak_is_dated_and_shared_out_over_requests():
    leak = judge_lifetime(TIMES, GIB + 60 * MIB * np.maximum(0, HOURS - 120), request_times=TIMES)
    assert leak.since == pytest.approx(5 * DAY, abs=3 * HOUR)
    assert (leak.baseline_bytes, leak.bytes_per_request) == pytest.approx((GIB, 5 * MIB), rel=0.05)


@pytest.mark.parametrize("hours", [12, 24, 36, 47, 60, 71])
def test_a_young_leak_that_is_still_a_small_share_is_never_called_steady(hours):
    young = judge_lifetime(*until(hours * HOUR, TIMES, 5 * GIB + 10 * MIB * HOURS))
    assert young.state == ("too_early" if hours <= 60 else "degrading")


def test_a_cache_grows_and_then_has_levelled_off():
    held = GIB + np.minimum(100 * MIB * HOURS, 8 * GIB)
    filling = judge_lifetime(*until(DAY, TIMES, held), cache_limit_bytes=8 * GIB)
    assert (filling.growth, filling.cache_room_bytes) == ("growing", pytest.approx(5.7 * GIB, rel=0.02))
    full = judge_lifetime(TIMES, held)
    assert (full.growth, full.state) == ("levelled_off", "stable")
    assert full.levelled_at == pytest.approx(82 * HOUR, abs=3 * HOUR)


def test_growth_past_the_cache_limit_is_not_the_cache():
    assert judge_lifetime(TIMES, GIB + 10 * MIB * HOURS, cache_limit_bytes=GIB).cache_room_bytes is None


def test_the_growth_that_would_have_been_seen_is_seen():
    flat = judge_lifetime(TIMES, np.full(len(TIMES), GIB))
    assert flat.growth == "flat"
    assert judge_lifetime(TIMES, GIB + 1.1 * flat.detectable_bytes_per_hour * HOURS).growth == "growing"


def test_a_short_lifetime_says_when_it_could_be_judged():
    held = GIB + 500 * MIB * HOURS
    short = judge_lifetime(TIMES[:8], held[:8])
    assert (short.growth, short.state) == ("too_short", "too_early")
    assert judge_lifetime(*until(short.expected_by + 1, TIMES, held)).growth == "growing"


def test_a_trial_of_minutes_finds_a_fast_leak():
    seconds = np.arange(0, 600, 2.0)
    leak = judge_lifetime(seconds, GIB + MIB * seconds)
    assert (leak.growth, leak.provisional) == ("growing", True)


@pytest.mark.parametrize(("restarts_at", "restored"), [(GIB, 1), (3 * GIB, 0)])
def test_whether_a_restart_gave_memory_back(restarts_at, restored):
    leaking = judge_lifetime(TIMES, GIB + 10 * MIB * HOURS)
    after = judge_lifetime(TIMES + 10 * DAY, np.full(len(TIMES), restarts_at))
    effect = memory_after_restarts([after, leaking])
    assert (effect.restarts, effect.worn, effect.restored) == (1, 1, restored)


@pytest.mark.parametrize(
    ("wear_days", "worn", "restored"), [(TIMES / DAY % 5, 1, 1), (TIMES / DAY, 1, 0), (0 * TIMES, 0, 0)]
)
def test_whether_a_restart_gave_speed_back(wear_days, worn, restored):
    noise = np.exp(0.1 * np.random.default_rng(0).normal(size=len(TIMES)))
    effect = speed_after_restarts(TIMES, noise * (1 + 0.2 * wear_days), [5 * DAY])
    assert (effect.restarts, effect.worn, effect.restored) == (1, worn, restored)
