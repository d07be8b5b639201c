"""Each safeguard of the judge decides a case that would go wrong without it."""

import pytest

from tests.benchmarks.ablation import HOURS, LUCK, RANKS, SAFEGUARDS

SEEDS = {RANKS: [24, 50], HOURS: [106], LUCK: [1, 162]}


@pytest.mark.parametrize("safeguard", SAFEGUARDS, ids=lambda each: each.target)
def test_it_is_right_with_it_and_wrong_without(safeguard):
    seeds = SEEDS.get(safeguard, [0, 2])
    assert safeguard.wrong(seeds, is_on=True) == []
    assert safeguard.wrong(seeds, is_on=False) == seeds
