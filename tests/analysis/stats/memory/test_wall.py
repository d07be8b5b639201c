import numpy as np
import pytest

from soakd.analysis import Headroom, forecast_wall, judge_lifetime
from tests.support.runs import GIB, MIB
from tests.support.series import DAY

TIMES = np.arange(0, 4 * DAY + 1, 300.0)
GIB_A_DAY = GIB * (1 + TIMES / DAY)
LEAK = judge_lifetime(TIMES, GIB_A_DAY)
ZRAM = {
    "swap_total_bytes": 9 * GIB,
    "swap_used_bytes": GIB,
    "zram_size_bytes": 9 * GIB,
    "zram_stored_bytes": GIB,
}


@pytest.mark.parametrize(
    ("swap", "days"),
    [
        ({}, 4),
        ({"swap_total_bytes": 9 * GIB, "swap_used_bytes": GIB}, 12),
        (ZRAM | {"zram_ram_bytes": GIB / 4}, 10),
        (ZRAM | {"zram_ram_bytes": GIB}, 4),
    ],
    ids=["no swap", "on disk", "zram at 4 to 1", "zram that saves nothing"],
)
def test_the_wall_counts_swap_at_its_real_worth(swap, days):
    wall = forecast_wall(LEAK, Headroom(mem_available_bytes=4 * GIB, **swap))
    assert wall.expected == pytest.approx((4 + days) * DAY, rel=0.01)
    assert 4 * DAY < wall.earliest < wall.expected < wall.latest
    assert wall.restart_every_s < wall.earliest


def test_the_restart_interval_keeps_the_host_out_of_swap():
    wall = forecast_wall(
        LEAK, Headroom(mem_available_bytes=4 * GIB, swap_total_bytes=64 * GIB, swap_used_bytes=0)
    )
    assert 4 * DAY < wall.restart_every_s < 8 * DAY


def test_what_is_already_swapped_is_not_counted_as_ram_to_restart_into():
    swapping = Headroom(mem_available_bytes=100 * MIB, swap_total_bytes=64 * GIB, swap_used_bytes=2 * GIB)
    assert DAY < forecast_wall(LEAK, swapping).restart_every_s < 2 * DAY


@pytest.mark.parametrize(("limit", "fills_first"), [(6 * GIB, True), (16 * GIB, False), (-1, False)])
def test_a_cache_may_fill_before_the_wall(limit, fills_first):
    growing = judge_lifetime(TIMES, GIB_A_DAY, cache_limit_bytes=limit)
    assert forecast_wall(growing, Headroom(mem_available_bytes=4 * GIB)).cache_fills_first == fills_first


def test_no_growth_has_no_wall():
    assert forecast_wall(judge_lifetime(TIMES, 0 * TIMES + GIB), Headroom(mem_available_bytes=MIB)) is None
