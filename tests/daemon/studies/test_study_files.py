import math

import pytest

from soakd.common.errors import SoakdError
from soakd.common.units import HOUR
from soakd.daemon.config import Config
from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.studies.arms import study_arms
from soakd.daemon.studies.file import SEEDS, bundled, find_study, load_study
from soakd.daemon.studies.request import statement, study_request
from soakd.daemon.studies.sizing import Agenda, Timing

LOCAL = {"api": "ollama", "model": "m"}
PAID = {"api": "openai", "model": "m", "price": {"input": 2, "output": 8}, "daily_budget": 0.5}


def arms_of(path, config=None):
    return study_arms(path, load_study(path), config or Config())


def agenda(name, speed, **options):
    study = load_study(path := find_study(name))
    timing = Timing({"t": speed}, {}, study.fewest_rounds or study.rounds)
    return Agenda(arms_of(path), ["t"], timing, study.trials, **options)


def test_the_bundled_studies():
    names = "blast compaction envelope fork-join layout store tiers tool-results tool-use"
    assert sorted(bundled()) == names.split()
    assert find_study("Fork_Join") == bundled()["fork-join"]


@pytest.mark.parametrize("name", bundled())
def test_each_fits_two_hours_on_a_slow_cpu_with_every_seed(name):
    slow = agenda(name, Speed(30, 5))
    steps = slow.forecast(2 * HOUR)
    assert slow.cost_s(steps) <= 2 * HOUR
    trials = {step.arm.name: {s.trial for s in steps if s.arm is step.arm} for step in steps}
    assert len(trials) >= 2
    assert len(set(map(frozenset, trials.values()))) == 1, "every arm gets the same items"
    assert {steps[0].arm.seeded(trial, 1)[0]["seed"] for trial in trials[steps[0].arm.name]} == {1, 2, 3}


def test_the_coarse_sweep_comes_first_and_the_order_is_shuffled():
    steps = agenda("envelope", Speed(10_000, 1000)).forecast(math.inf)
    assert {step.arm.place.swept["context"] for step in steps[: 9 * SEEDS]} == {500, 3700, 31500}
    orders = {tuple(step.arm.name for step in steps if step.trial == trial) for trial in range(6)}
    assert len(orders) == 6


def test_quick_keeps_every_arm_however_slow():
    slow = agenda("envelope", Speed(3, 1), every_arm=True)
    assert {step.arm.name for step in slow.forecast(60)} == {arm.name for arm in slow.arms}


def test_a_paid_tier_is_used_only_when_scheduled_or_named_and_its_worst_case_is_stated(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k" * 20)
    config = Config.model_validate({"tiers": {"cloud": PAID, "t": LOCAL}})
    assert study_request("layout", config, tiers=[], for_s=HOUR, quick=True).tiers == ["t"]
    asked = study_request("layout", config, tiers=["cloud"], for_s=HOUR, quick=True)
    plan = Agenda(asked.arms, asked.tiers, Timing({"cloud": Speed(1000, 50)}, {}, 1), 3)
    assert "Worst-case spend on cloud: $1.00" in statement(asked, config, plan, HOUR)[-1]
    with pytest.raises(SoakdError, match="Give --for '1 min'"):
        statement(asked, config, plan, 1)


def test_the_users_own_folders_and_tasks_become_arms(tmp_path):
    (tmp_path / "tasks.jsonl").write_text('{"prompt": "1 + 1?", "expect": "2"}')
    mine = {"workload": "prompts", "file": "tasks.jsonl", "tiers": "t", "every": "1h"}
    tables = {"tiers": {"t": LOCAL}, "watch": {"notes": {"path": "."}}, "schedules": {"mine": mine}}
    config = Config.model_validate(tables, context={"folder": tmp_path})
    assert arms_of(find_study("store"), config)[-1].workload.options.background == tmp_path
    own = arms_of(find_study("tiers"), config)[-1]
    assert (own.name, own.seeded(4, 1)) == ("own:mine", (own.table, 4))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "arms: is missing"),
        ('[arms.a]\nworkload = "triage"\nlevel = 1', r"arms\.a: level: unknown key. Did you mean `levels`"),
        ('[arms.a]\nworkload = "triage"\nsweep = { at_once = [0] }', "at_once: should be greater"),
        ('[arms.a]\nworkload = "triage"\nsweep = { at_once = [1, 1] }', "twice"),
        ('[arms.a]\nworkload = "triage"\nagainst = "b"', "there is no arm 'b'"),
        ('judge = "envelope"\n[arms.a]\nworkload = "triage"', "needs `(context|position)`"),
        (
            f'[arms.a]\nworkload = "triage"\nsweep = {{ seed = {[*range(99)]}, pool = [1, 2, 3] }}',
            "limit of 200",
        ),
    ],
)
def test_mistakes_name_the_file_and_the_key(tmp_path, text, says):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(SoakdError, match=rf"mine\.toml.*{says}"):
        arms_of(path)


def test_a_file_as_people_save_it(tmp_path):
    clean = find_study("fork-join")
    text = clean.read_text().replace("at_once = [", "At-Once = [").replace("workload", "Workload")
    (messy := tmp_path / "messy.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert [(arm.place, arm.table) for arm in arms_of(messy)] == [
        (arm.place, arm.table) for arm in arms_of(clean)
    ]


def test_filling_a_store_once_is_not_taken_for_the_cost_of_every_trial():
    plan = agenda("store", Speed(1000, 100))
    for step in plan.forecast(math.inf):
        if step.trial < SEEDS:
            plan.timing.observe(step, wall_s=600, tasks_s=1)
            plan.done.add(step.key)
    assert {step.trial for step in plan.forecast(300)} == set(range(SEEDS, plan.trials))
