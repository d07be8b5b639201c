"""From an investigation's answer to a verdict with its cause and advice."""

from dataclasses import replace

import pytest

from soakd.analysis.problems import confirmation
from soakd.analysis.signals import judge_history
from soakd.storage.records import Decision, Investigation, ProbeSample
from tests.support.investigated import InvestigatedTier
from tests.support.runs import DAY, HOUR, MINUTE, START, Run

HALF_SPEED = {"ttft_s": 1.1, "decode_tps": 20}
ALONE = {"server_cpu_s": 1.2, "server_cpu_wait_s": 0.01}
CROWDED = {"server_cpu_s": 1.2, "server_cpu_wait_s": 1.3, "neighbour": "ffmpeg", "contended": True}


@pytest.fixture
def tier():
    return InvestigatedTier().change(call=ALONE).run_for(15 * MINUTE)


def history_of(tmp_path, tier, *records):
    run = Run(tmp_path)
    run.tier()
    run.add(*tier.records, *records)
    return run.history()


def proved(tmp_path, tier, *records):
    judgement = judge_history(history_of(tmp_path, tier, *records))
    assert all(finding.verdict(0).explanation for finding in judgement.findings)
    return [f for f in judgement.findings if f.state == "degrading" and "investigation" in f.detail]


def test_a_baseline_gives_a_provisional_verdict_and_stays_out_of_the_long_series(tmp_path, tier):
    history = history_of(tmp_path, tier)
    assert (len(history.attempts), len(history.bursts)) == (16, 2 * tier.burst_rounds)
    speeds = [f for f in judge_history(history).findings if f.signal in ("ttft", "decode")]
    assert [(f.state, f.drift.provisional) for f in speeds] == [("stable", True)] * 4


def test_a_baseline_vouches_for_nothing_once_later_samples_disagree(tmp_path, tier):
    tier.change(**HALF_SPEED).run_for(4 * MINUTE)
    found = judge_history(history_of(tmp_path, tier)).findings
    assert {f.state for f in found if f.series == "canary/miss" and f.signal != "pass_rate"} == {"too_early"}


@pytest.mark.parametrize(
    ("kind", "fault", "signal", "cause", "advice"),
    [
        ("server_version_changed", {"ttft_s": 1.47}, "ttft", "server", "Roll back to Ollama 0.24"),
        ("digest_changed", {"decode_tps": 18}, "decode", "model", "Restore the weights that small had"),
        ("fingerprint_changed", {"passes": 0}, "pass_rate", "model", "Restore the weights and the chat"),
        ("flags_changed", {"hit_ttft_s": 0.53}, "ttft", "cache", "Restart small with the flags"),
        ("context_changed", {"fits": False}, "truncation", "context", "Set the context window back"),
    ],
)
def test_a_fault_is_confirmed_with_its_date_cause_and_advice(
    tmp_path, tier, kind, fault, signal, cause, advice
):
    began = tier.now
    tier.change(kind, "Ollama 0.24 → 0.25", **fault).run_for(30 * MINUTE)
    (finding,) = proved(tmp_path, tier)
    assert (finding.signal, finding.cause, finding.drift.since) == (signal, cause, began)
    assert finding.is_confirmed
    assert finding.advice.startswith(advice)
    assert " ".join(finding.notes).count("Ollama 0.24 → 0.25") == 1


def test_a_cache_that_is_gone_after_a_restart_is_named(tmp_path, tier):
    tier.change("restarted", "ollama restarted", hit_ttft_s=0.53).run_for(30 * MINUTE)
    (finding,) = proved(tmp_path, tier)
    assert "the prompt cache no longer helps" in finding.title
    assert finding.advice.startswith("Check the prompt cache settings")


def test_garbage_that_moves_the_fingerprint_asks_for_a_restart_first(tmp_path, tier):
    tier.change("fingerprint_changed", passes=0, failure="degenerate").run_for(10 * MINUTE)
    (finding,) = proved(tmp_path, tier)
    assert "degenerate" in finding.title and finding.advice.startswith("Restart")


def test_a_streak_ends_with_the_passes_of_an_investigation(tmp_path):
    tier = InvestigatedTier(interval_s=HOUR).run_for(DAY).change(passes=0, failure="degenerate")
    tier.run_for(4.2 * HOUR).change("restarted").run_for(20 * MINUTE)
    (streak,) = (f for f in judge_history(history_of(tmp_path, tier)).findings if f.signal == "streak")
    assert streak.state == "stable"


def test_a_lasting_neighbour_is_told_as_one(tmp_path, tier):
    tier.change(**HALF_SPEED, call=CROWDED).run_for(30 * MINUTE)
    assert {f.cause for f in proved(tmp_path, tier)} == {"neighbour"}


@pytest.mark.parametrize(
    ("fault", "lasts_s", "is_incident"),
    [
        (HALF_SPEED, 3 * HOUR, False),
        (HALF_SPEED, 13 * HOUR, False),
        (HALF_SPEED, 19 * HOUR, True),
        (HALF_SPEED | {"call": ALONE | {"server_cpu_s": 2.4}}, HOUR / 2, True),
        ({"ttft_s": 0.8, "decode_tps": 27, "call": ALONE | {"server_cpu_s": 1.8}}, 3 * HOUR, False),
        ({"ttft_s": 3}, HOUR / 2, False),
        ({"ttft_s": 7}, HOUR / 2, True),
    ],
)
def test_a_slowdown_that_nothing_explains_must_outlast_a_busy_spell(tmp_path, fault, lasts_s, is_incident):
    tier = InvestigatedTier(interval_s=300).change(call=ALONE).run_for(DAY).change(**fault).run_for(lasts_s)
    history = history_of(tmp_path, tier)
    degrading = [f for f in judge_history(history).findings if f.state == "degrading"]
    assert degrading
    assert confirmation(history)(degrading) == is_incident


@pytest.mark.parametrize(("well_for_s", "is_incident"), [(0, True), (2 * MINUTE, False)])
def test_a_spell_that_begins_soon_after_a_restart_is_still_a_spell(tmp_path, well_for_s, is_incident):
    tier = InvestigatedTier(interval_s=300).run_for(DAY).change("restarted").run_for(well_for_s)
    tier.change(**HALF_SPEED).run_for(HOUR)
    assert [each.reason for each in tier.investigations if each.answer == "worse"] == ["restarted"]
    assert {finding.is_confirmed for finding in proved(tmp_path, tier)} == {is_incident}


def test_the_end_of_a_lull_is_no_slowdown(tmp_path):
    tier = InvestigatedTier(interval_s=600).run_for(2 * DAY)
    tier.change(ttft_s=0.35).run_for(8 * HOUR).change().run_for(14 * HOUR)
    assert tier.answers[-2:] == ["better", "worse"]
    assert not proved(tmp_path, tier)


@pytest.mark.parametrize(("probe", "cause"), [(2, "host"), (1, "server"), (None, None)])
def test_the_probe_tells_the_host_from_the_server(tmp_path, tier, probe, cause):
    began = tier.now
    tier.change(**HALF_SPEED).run_for(30 * MINUTE)
    times = range(int(START), int(tier.now), 300) if probe else ()
    probes = [ProbeSample(ts=ts, cpu_s=0.02 * (probe if ts >= began else 1), memory_s=0.01) for ts in times]
    assert {f.cause for f in proved(tmp_path, tier, *probes)} == {cause}


@pytest.mark.parametrize("fault", [{"ttft_s": 0.8}, {"passes": 0.32}])
def test_it_holds_while_samples_stay_bad_and_ends_with_recovery_or_a_rebaseline(tmp_path, tier, fault):
    assert len(proved(tmp_path, tier.change("digest_changed", **fault).run_for(6 * HOUR))) == 1
    accepted = Decision(ts=tier.now, subject="small", decision="Accepted", rebaseline=True)
    assert not proved(tmp_path, tier, accepted)
    assert not proved(tmp_path, tier.change().run_for(2 * HOUR))


def test_a_rollback_that_is_proved_better_ends_it_at_once(tmp_path, tier):
    tier.change("digest_changed", passes=0).run_for(20 * MINUTE).change("digest_changed").run_for(7 * MINUTE)
    assert tier.answers == ["baseline", "worse", "better"]
    assert not proved(tmp_path, tier)


def test_a_young_series_that_has_recovered_is_stable_until_it_fails_again(tmp_path, tier):
    def state():
        found = judge_history(history_of(tmp_path, tier)).findings
        (passes,) = (f for f in found if (f.signal, f.series) == ("pass_rate", "canary/miss"))
        return passes.state, " ".join(passes.notes)

    tier.change("digest_changed", passes=0).run_for(20 * MINUTE).change("digest_changed").run_for(10 * MINUTE)
    recovered, why = state()
    assert recovered == "stable" and "has recovered" in why
    tier.investigator.review = lambda _: None  # so that only the samples can tell
    tier.change(passes=0).run_for(25 * MINUTE)
    assert state()[0] != "stable"


def test_slow_hours_that_came_yesterday_too_are_left_to_the_long_series(tmp_path):
    tier = InvestigatedTier(interval_s=600).run_for(6 * HOUR)
    assert proved(tmp_path, tier.change(**HALF_SPEED).run_for(2 * HOUR))
    tier.change().run_for(DAY - 2 * HOUR).change(**HALF_SPEED).run_for(2 * HOUR)
    assert tier.answers.count("worse") == 2
    assert not proved(tmp_path, tier)


def test_an_answer_is_not_known_before_it_came(tmp_path, tier):
    tier.change("digest_changed", **HALF_SPEED).run_for(30 * MINUTE)
    answered: Investigation = tier.investigations[-1]
    earlier = history_of(tmp_path, tier).until(answered.ended_ts - 1)
    assert earlier.investigations[-1] == replace(answered, ended_ts=None, answer=None)
