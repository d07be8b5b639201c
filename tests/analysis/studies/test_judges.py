"""Each judge finds an effect that was planted, and none where none was."""

import math
import random
import re
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest

from soakd.analysis.studies.baseline import baseline_decision, changes_since, describe_changes
from soakd.analysis.studies.judges import JUDGES, describe_findings
from soakd.analysis.studies.results import Claim, Design, Results
from soakd.analysis.studies.text import format_estimate
from soakd.daemon.config import Config
from soakd.daemon.studies.arms import study_arms
from soakd.daemon.studies.file import find_study, load_study
from soakd.storage.studies import Observation

SEEDS = range(12)


def simulate(name, measure, seed=0, *, repetitions=30, tiers=("small",), is_bundled=True):
    """`measure` gives the figures of one task, from its arm, its tier and a source of chance."""
    study, chance = load_study(find_study(name)), random.Random(seed)
    arms = [arm.place for arm in study_arms(Path(), study, Config())]
    claims = [Claim(**claim.model_dump()) for claim in study.claims]
    design = Design(
        arms=arms,
        figures=study.figures,
        tiers=list(tiers),
        bars=study.bars,
        claims=claims,
        is_bundled=is_bundled,
    )
    rows = []
    for repetition, arm, tier in (
        (t, arm, tier) for t in range(repetitions) for arm in arms for tier in tiers
    ):
        if figures := measure(arm, tier, chance):
            outcome = (
                "error"
                if figures.get("reliability") == 0
                else "pass"
                if figures.get("pass_rate", 1)
                else "fail"
            )
            place = {
                "task_id": len(rows),
                "tier": tier,
                "arm": arm.name,
                "repetition": repetition,
                "item": f"i{repetition}",
            }
            rows.append(
                Observation(
                    **place, outcome=outcome, reason=None, figures={"reliability": 1} | figures, labels={}
                )
            )
    return Results(design, rows), JUDGES[study.judge]


def said(name, measure, seed=0, **options):
    results, judge = simulate(name, measure, seed, **options)
    findings = describe_findings(judge.findings(results))
    return "\n".join([findings.decision or "", *findings.conclusions, *findings.hypotheses])


def noise(chance, spread=0.15):
    return math.exp(chance.gauss(0, spread))


def envelope(rate, first_token_s=lambda size: 1):
    def measure(arm, _, chance):
        size, position = arm.swept["context"], arm.swept["position"]
        return {
            "pass_rate": float(chance.random() < rate(size, position)),
            "ttft_s": first_token_s(size) * noise(chance),
            "decode_tps": 20 * noise(chance),
            "context_tokens": size,
            "window_tokens": 32768,
        }

    return measure


def test_a_knee_in_recall_is_found():
    text = said("envelope", envelope(lambda size, _: 0.97 if size < 3000 else 0.4))
    assert text.startswith("Keep prompts within 1,800 tokens") and "at 3,700 tokens: pass rate" in text
    assert "Recall first falls at 3,700 tokens" in text
    assert "Confirmed here: the claim “The usable context" in text


def test_the_bar_that_fails_first_is_named():
    text = said("envelope", envelope(lambda *_: 1, first_token_s=lambda size: size / 200))
    assert text.startswith("Keep prompts within 3,700 tokens") and "at 7,700 tokens: first token" in text


def test_a_size_tried_at_only_its_best_position_is_left_out():
    measure = envelope(lambda _, at: 1 if at == 0 else 0.1)

    def cut_short(arm, *rest):
        size, position = arm.swept["context"], arm.swept["position"]
        return measure(arm, *rest) if size == 500 or (size, position) == (1000, 0) else None

    assert "peaks at 500 tokens" in said("envelope", cut_short)


def test_a_model_that_fails_at_every_size_says_nothing_about_its_window():
    assert "Not settled here: the claim “The usable context" in said("envelope", envelope(lambda *_: 0.2))


def test_a_u_curve_is_found():
    assert "Confirmed here: the claim “Recall is U" in said(
        "envelope", envelope(lambda _, at: 0.6 if at == 0.5 else 0.9)
    )


def test_a_slope_is_no_u_curve():
    assert "Not so here: the claim “Recall is U" in said("envelope", envelope(lambda _, at: 0.3 + 0.6 * at))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_flat_envelope_has_no_knee_and_no_u(seed):
    text = said("envelope", envelope(lambda *_: 0.7), seed)
    assert "Recall first falls" not in text
    assert "Confirmed here: the claim “Recall is U" not in text


def store(search_s):
    def measure(arm, _, chance):
        files = arm.swept.get("preload", 384)
        size = {"256B": 2**8, "1KiB": 2**10, "4KiB": 2**12, "16KiB": 2**14, "64KiB": 2**16}[
            arm.swept["note_size"]
        ]
        seconds = search_s(files / (80 if arm.group == "shards" else 1), size) * noise(chance)
        return {
            "assemble_s": seconds,
            "store_items": files,
            "store_bytes": files * size,
            "assemble_per_item_s": seconds / files,
        }

    return measure


def test_a_stall_is_found_with_its_variable():
    text = said("store", store(lambda files, _: 1e-3 * files * (20 if files > 1000 else 1)), repetitions=6)
    assert "count: search stalls at 1,536 files" in text
    assert "The stall follows file count." in text
    assert re.search("Confirmed here: .*near 1,500 files", text)


@pytest.mark.parametrize("seed", SEEDS)
def test_growth_in_proportion_is_no_stall(seed):
    text = said("store", store(lambda files, size: files * (1e-4 + 1e-8 * size)), seed, repetitions=3)
    assert "stalls at" not in text
    assert re.search("Not so here: .*near 1,500 files", text)


def test_a_slowdown_is_not_held_under_100_percent_and_no_stall_is_no_stall():
    def measure(arm, _, chance):
        slowdown = 4 if arm.name == "loose program=cpu" else 1
        return {"canary_slowdown_factor": slowdown * noise(chance, 0.05), "memory_stall_ratio": 0}

    results, judge = simulate("blast", measure, repetitions=10)
    loud = results.of("loose program=cpu")
    assert re.fullmatch(
        r"(3\.9|4\.[01])× \(3\.\d× to 4\.\d×\)", format_estimate(loud.estimate("canary_slowdown_factor"))
    )
    assert format_estimate(loud.estimate("memory_stall_ratio")) == "0%"
    text = describe_findings(judge.findings(results))
    assert text.decision.startswith("Use the tight limits")
    assert [line.split(":")[0] for line in text.conclusions if "the cpu program made it worse" in line] == [
        "loose"
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_difference_that_is_found_has_an_interval_without_zero(seed):
    def measure(arm, _, chance):
        is_full = arm.name == "full"
        reuse = (0.88 if is_full else 0.70) * noise(chance, 0.04)
        return {"cached_ratio": reuse, "pass_rate": float(chance.random() < (0.2 if is_full else 0.7))}

    results, _ = simulate("compaction", measure, seed, repetitions=11)
    reuse, passes = (
        results.of("cleared").against(results.of("full"), name) for name in ("cached_ratio", "pass_rate")
    )
    assert reuse.found() and -0.25 < reuse.low < reuse.high < -0.1
    assert passes.low > 0 or not passes.found()


def layout(rates):
    return lambda arm, _, chance: {
        "pass_rate": float(chance.random() < rates[arm.name]),
        "ttft_s": noise(chance),
    }


def test_a_better_arm_is_found():
    text = said("layout", layout({"buried": 0.4, "first": 0.85, "last": 0.4}), repetitions=90)
    assert text.startswith("Use first. Beside buried, it is better in pass rate +")
    assert not re.search("last, beside buried: (better|worse)", text)
    assert "Confirmed here" in text


@pytest.mark.parametrize("repetitions", [3, 10, 90])
def test_equal_arms_are_seldom_told_apart(repetitions):
    texts = [
        said("layout", layout(dict.fromkeys(["buried", "first", "last"], 0.5)), seed, repetitions=repetitions)
        for seed in range(40)
    ]
    assert sum(bool(re.search("buried: (better|worse)", text)) for text in texts) <= 2


def test_a_loss_that_is_not_proved_is_not_called_a_tie():
    flips = iter([0.0] * 5 + [1.0] * 15)

    def measure(arm, *_):
        return {"pass_rate": next(flips) if arm.name == "first" else 1.0, "ttft_s": 1}

    assert "not settled in pass rate -25" in said("layout", measure, repetitions=20)


def test_three_items_that_all_flip_prove_nothing():
    assert "Confirmed here" not in said("layout", layout({"buried": 0, "first": 1, "last": 0}), repetitions=3)


def test_a_model_that_passes_nothing_is_called_too_weak():
    assert "too weak" in said("layout", layout({"buried": 0, "first": 0, "last": 0}))


@pytest.mark.parametrize(("slots", "says"), [(1, "The server is serial"), (4, "Run 4 at once")])
def test_fork_join(slots, says):
    def measure(arm, _, chance):
        together = min(slots, arm.swept["at_once"])
        return {"duration_s": 8 / together * noise(chance, 0.05), "generating_at_once": together}

    results, judge = simulate("fork-join", measure, repetitions=6)
    assert judge.settled(results) == (slots == 1)
    assert says in (text := said("fork-join", measure, repetitions=6))
    assert ("Confirmed here" in text) == (slots == 4)


def test_routing_takes_the_cheap_tier_only_where_it_loses_nothing():
    def measure(arm, tier, chance):
        rate = 0.2 if (arm.name, tier) == ("coding", "small") else 0.95
        cost = {"small": 0.001, "cloud": 0.04}[tier]
        return {"pass_rate": float(chance.random() < rate), "cost_usd": cost, "busy_s": 2, "duration_s": 2}

    text = said("tiers", measure, tiers=("small", "cloud"))
    assert "triage: use small" in text
    assert "coding: use cloud" in text


def test_a_large_loss_is_not_called_none_for_want_of_items():
    turns = {"small": cycle([0.0, 0.0, 1.0]), "cloud": cycle([1.0, 0.0, 1.0])}

    def measure(arm, tier, _):
        return arm.name == "coding" and {
            "pass_rate": next(turns[tier]),
            **dict.fromkeys(("busy_s", "duration_s"), 1 if tier == "small" else 9),
        }

    assert "coding: for now, use cloud" in said("tiers", measure, tiers=("small", "cloud"), repetitions=12)


def timed(first_token_s):
    return lambda arm, _, chance: {"pass_rate": 1.0, "ttft_s": first_token_s(arm) * noise(chance, 0.05)}


@pytest.mark.parametrize(("factor", "found"), [(1, 0), (1.07, 0), (1.3, 1), (0.7, 1)])
def test_a_baseline_fails_only_for_a_figure_that_moved_by_over_a_tenth(factor, found):
    before, _ = simulate("layout", timed(lambda _: 1), seed=1)
    now, _ = simulate("layout", timed(lambda arm: factor if arm.name == "last" else 1), seed=2)
    changes = describe_changes(changes_since(now, before.rows))
    assert [change.startswith("last on small: first token went") for change in changes] == [True] * found


def test_a_baseline_with_nothing_in_common_is_not_a_pass():
    now, _ = simulate("layout", timed(lambda _: 1))
    assert changes_since(now, [replace(row, tier="other") for row in now.rows]) is None


def test_a_baseline_catches_a_fifth_of_the_items_lost_for_good():
    def measure(lost):
        turns = {name: cycle(range(30)) for name in ("buried", "first", "last")}
        return lambda arm, *_: {"pass_rate": float(arm.name != "last" or next(turns[arm.name]) >= lost)}

    (before, _), (now, _) = (simulate("layout", measure(lost)) for lost in (0, 6))
    assert baseline_decision(changes_since(now, before.rows)).startswith(
        "Worse than the baseline: pass rate -20"
    )


def test_routing_counts_errors_against_a_faster_tier():
    turns = cycle([0, 1, 1, 1, 1, 1])

    def measure(arm, tier, _):
        took = dict.fromkeys(("busy_s", "duration_s"), 1 if tier == "new" else 2)
        return arm.name == "triage" and (
            {"pass_rate": 1.0} | took if tier == "old" or next(turns) else {"reliability": 0}
        )

    text = said("tiers", measure, tiers=("old", "new"))
    assert text.startswith("Use old") and "Errors, which count as failures: 5 on new" in text


def test_routing_calls_identical_tiers_a_tie():
    def measure(arm, _, chance):
        return arm.name == "triage" and {"pass_rate": 1.0, "busy_s": 1, "duration_s": noise(chance, 0.1)}

    decisions = {said("tiers", measure, seed, tiers=("old", "new")).split("\n")[0] for seed in SEEDS}
    assert decisions == {"A tie between old and new for triage."}


def test_two_tiers_get_one_conclusion():
    def measure(_, tier, chance):
        rate, first_token_s = (0.9, 1) if tier == "old" else (0.5, 2)
        return {"pass_rate": float(chance.random() < rate), "ttft_s": first_token_s * noise(chance)}

    assert said("layout", measure, tiers=("old", "new")).startswith("Use old: new is worse in pass rate")


def test_too_little_data_is_said_first():
    assert said("envelope", envelope(lambda *_: 0.5), repetitions=1).startswith("Too little data to decide")


def test_a_model_that_recalls_nothing_is_not_said_to_hold_its_recall():
    text = said("envelope", envelope(lambda *_: 0))
    assert "recalls almost nothing" in text and "Recall holds" not in text


def test_a_users_own_study_has_none_of_the_bundled_hypotheses():
    assert "U-shaped" not in said("envelope", envelope(lambda *_: 0.9), is_bundled=False)
