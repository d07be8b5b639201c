"""A daily budget's sums, with no daemon."""

import pytest

from soakd.daemon.execution.cost import Budget, Cost
from soakd.daemon.workloads.base import Ungraded
from tests.support.clock import stopped_at
from tests.support.recorders import Memory
from tests.support.runs import DAY, START


@pytest.fixture
def recorder():
    with stopped_at(START):
        yield Memory()


async def test_after_a_call_that_overran_the_next_needs_room_to_overrun_too(recorder):
    budget = Budget("paid", 1, recorder)
    budget.settle(await budget.reserve(0.25), Cost(0.5, "tokens"))
    assert budget.left_usd() == 0.5
    with pytest.raises(Ungraded):
        await budget.reserve(0.25)


async def test_a_call_that_could_not_be_recorded_is_not_made_and_costs_nothing(recorder):
    async def fail():
        return False

    recorder.commit, recorder.outage, budget = fail, None, Budget("paid", 1, recorder)
    with pytest.raises(Ungraded, match="unwritable"):
        await budget.reserve(0.5)
    assert budget.left_usd() == 1


async def test_a_call_that_ends_after_midnight_gives_nothing_back_to_the_new_day(recorder):
    reservation = await (budget := Budget("paid", 1, recorder)).reserve(0.75)
    with stopped_at(START + DAY):
        budget.settle(reservation, Cost(0.25, "tokens"))
        assert budget.left_usd() == 1
    assert budget.left_usd() == 0.75
