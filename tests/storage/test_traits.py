from soakd.health.snapshot import take_snapshot
from soakd.storage.connection import reading
from soakd.storage.traits import Traits, stored_traits, traits_record
from tests.support.runs import START, Run

FLAGS = ("control", "cache_hit", "growing_prompts", "external", "conversation", "retrieval")


def test_attempts_carry_the_traits_of_their_workload(tmp_path):
    run = Run(tmp_path)
    run.add(traits_record("plugged_in", Traits(external=True, cache_hit_arm="again")))
    expected = {
        ("canary", "miss"): {"control"},
        ("canary", "hit"): {"control", "cache_hit"},
        ("command", None): {"external"},
        ("conversation", None): {"growing_prompts", "conversation"},
        ("recall", "reader"): {"growing_prompts", "retrieval"},
        ("plugged_in", "again"): {"external", "cache_hit"},
        ("undeclared", "hit"): set(),
    }
    for second, (workload, arm) in enumerate(expected):
        run.task(START + second, workload=workload, arm=arm)
    attempts = run.history().attempts
    found = [{flag for flag in FLAGS if getattr(attempts, flag)[row]} for row in range(len(attempts))]
    assert found == list(expected.values())


def test_the_last_declaration_holds_whatever_the_name(tmp_path):
    run = Run(tmp_path)
    run.add(traits_record("canary", Traits()))
    run.task(START, arm="hit")
    with reading(run.write()) as connection:
        assert stored_traits(connection)["canary"] == Traits()
        assert take_snapshot(connection, running=False).tiers[0].ttft_s.of_the_day is None
        assert connection.exec_driver_sql("SELECT n FROM latency_curve").all() == [(1,)]
        assert connection.exec_driver_sql("SELECT n FROM cache_curve").all() == []
