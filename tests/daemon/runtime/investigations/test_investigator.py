"""When investigations start, how soon they end, and with which answer."""

import re

import pytest

from soakd.common.units import HOUR, MINUTE
from soakd.daemon.runtime.investigations.investigator import MOST_ROUNDS
from soakd.storage.investigations import contrasts_of
from tests.support.investigated import InvestigatedTier

UPGRADE = ("server_version_changed", "Ollama 0.24 → 0.25")
HALF_SPEED = {"ttft_s": 1.1, "decode_tps": 20}


@pytest.fixture
def tier():
    return InvestigatedTier().run_for(15 * MINUTE)


def test_a_new_tier_takes_one_baseline_and_another_after_a_rebaseline(tier):
    assert tier.answers == ["baseline"]
    tier.change(**HALF_SPEED).investigator.rebaseline(tier.now)
    assert tier.run_for(2 * HOUR).answers == ["baseline", "baseline"]


def test_an_upgrade_that_did_no_harm_is_answered_early(tier):
    before = tier.burst_rounds
    answered = tier.change(*UPGRADE).run_for(HOUR).investigations[-1]
    assert re.fullmatch(r"Ollama 0\.24 → 0\.25: no change beyond ±\d+%\.", answered.explanation)
    assert 0.01 <= answered.bound <= 0.1
    assert tier.burst_rounds - before < MOST_ROUNDS / 2


@pytest.mark.parametrize(
    ("kind", "fault", "worse"),
    [
        ("server_version_changed", {"ttft_s": 0.69}, {("ttft", "miss")}),
        ("digest_changed", {"decode_tps": 18}, {("decode", "miss")}),
        ("digest_changed", {"passes": 0.32, "decode_tps": 60}, {("pass_rate", "miss")}),
        ("flags_changed", {"hit_ttft_s": 0.53}, {("ttft", "hit")}),
        ("context_changed", {"fits": False}, {("truncation", "miss")}),
        (None, {"passes": 0}, {("pass_rate", "miss")}),
        (None, HALF_SPEED, {("ttft", "miss"), ("decode", "miss")}),
    ],
)
def test_a_fault_is_proved_within_half_an_hour_and_only_once(tier, kind, fault, worse):
    began = tier.now
    tier.change(kind, **fault).run_for(3 * HOUR)
    assert tier.answers == ["baseline", "worse"]
    answered = tier.investigations[-1]
    assert {(c.signal, c.arm) for c in contrasts_of(answered) if c.moved == "worse"} == worse
    assert answered.ended_ts - began < 30 * MINUTE
    assert answered.since == pytest.approx(began, abs=10 * MINUTE if kind is None else 0)


def test_a_rollback_is_better(tier):
    tier.change(*UPGRADE, **HALF_SPEED).run_for(20 * MINUTE).change(*UPGRADE).run_for(HOUR)
    assert tier.answers == ["baseline", "worse", "better"]


@pytest.mark.parametrize("kind", [None, "restarted", "flags_changed"])
def test_a_ten_minute_neighbour_is_over_before_it_could_be_called_worse(tier, kind):
    tier.change(kind, **HALF_SPEED).run_for(10 * MINUTE).change().run_for(HOUR)
    assert tier.answers == ["baseline", "no_change"]


def test_a_restart_loop_is_rationed(tier):
    before = tier.burst_rounds
    for _ in range(60):
        tier.change("restarted").run_for(5 * MINUTE)
    assert sum(each.burst for each in tier.investigations[1:]) == 3
    assert tier.burst_rounds - before <= 3 * MOST_ROUNDS


def test_one_upgrade_noticed_in_two_ways_is_one_investigation(tier):
    tier.change("restarted").run_for(MINUTE).change(*UPGRADE).run_for(HOUR)
    assert [each.reason for each in tier.investigations] == ["baseline", "server_version_changed"]


def test_a_tier_that_is_too_noisy_ends_in_cannot_tell():
    tier = InvestigatedTier(noise=0.5).run_for(15 * MINUTE).change(*UPGRADE).run_for(45 * MINUTE)
    assert tier.answers[1] == "cannot_tell"


def test_a_tier_without_bursts_gets_its_answer_from_the_scheduled_rounds():
    tier = InvestigatedTier(has_bursts=False).run_for(HOUR).change(*UPGRADE, **HALF_SPEED).run_for(HOUR)
    assert (tier.answers, tier.burst_rounds) == (["baseline", "worse"], 0)


def test_a_healthy_tier_proves_nothing_and_costs_little():
    tier = InvestigatedTier(noise=0.08).run_for(12 * HOUR)
    assert set(tier.answers) <= {"baseline", "no_change", "cannot_tell"}
    assert tier.burst_rounds < 360 / 4


def test_an_answer_names_only_the_flags_that_differ(tier):
    detail = {"before": "llama-server -m a.gguf -t 1", "after": "llama-server -m a.gguf -t 2 --mlock"}
    answered = tier.change("flags_changed", detail=detail).run_for(HOUR).investigations[-1]
    assert answered.explanation.startswith("small restarted with -t 2 --mlock and without -t 1: no change")
