from soakd.health.state import HealthNow
from soakd.health.work_advice import work_advice
from soakd.storage.connection import reading
from soakd.storage.records import State, Verdict
from soakd.storage.tier_advice import KindAdvice, WorkAdvice, advice_record, tasks_advice_record
from tests.support.turns import NOW, stored

ON_TASKS = WorkAdvice(work="tickets", tier="big", brief="no cheaper tier matches it", text="None matches.")
MOVE = KindAdvice(
    ts=NOW,
    old="big",
    new="small",
    old_model="8b",
    new_model="1b:latest",
    kind="side",
    step="move",
    text="Move them.",
    calls=40,
    conversations=9,
    saved_s_a_month=7200,
    saved_usd_a_month=None,
)


def advised(folder, small_model, verdicts=()):
    small = State(key="tier/small", value={"model": small_model})
    with reading(
        stored(folder, [small, tasks_advice_record([ON_TASKS]), advice_record([MOVE])])
    ) as connection:
        return work_advice(connection, HealthNow([], [], list(verdicts)))


def test_the_owners_calls_come_before_soakds_tasks(tmp_path):
    own, tasks = advised(tmp_path, "1b")
    assert (own.tier, own.brief) == ("small", "move them from big, to wait about 2 h less a month")
    assert "40 calls of yours" in own.text and tasks == ON_TASKS


def test_a_replay_of_another_model_is_left_out_and_a_degrading_tier_is_marked(tmp_path):
    worse = Verdict(ts=NOW, subject="big", signal="ttft", state="degrading", explanation="")
    (only,) = advised(tmp_path, "3b", [worse])
    assert only.brief == "no cheaper tier matches it, but it is degrading now"
