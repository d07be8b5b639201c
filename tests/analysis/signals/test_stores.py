"""Retrieval decay, with the store, its clock and the reader blamed apart."""

import pytest

from soakd.analysis import retrieval
from soakd.exporters.report import contents
from soakd.storage.records import Recall
from tests.support.runs import DAY, HOUR, START, day, times

AGES_S = (30, 3 * HOUR, 12 * HOUR, 2 * DAY, 5 * DAY, 10 * DAY)
OVER_TIME, BY_AGE = ("recall", "files"), ("recall", "files by age")


def ask(run, ts, age_s, chance, **fields):
    items = int((ts - START) / 1000)
    known = {
        "schedule": "recall",
        "arm": "probe",
        "store": "files",
        "store_owner": "soakd",
        "store_items": items,
    }
    recall = Recall(ts=ts, fact_age_s=age_s, **known | {"retrieved": run.random.random() < chance} | fields)
    run.add(recall)
    return recall


def probe(run, chance, fields=lambda ts, age_s: {}):
    for ts in times(12, HOUR):
        for age_s in (age_s for age_s in AGES_S if age_s < ts - START):
            ask(run, ts, age_s, chance(ts, age_s), **fields(ts, age_s))


def store_of(run):
    ((schedule, store, rows),) = retrieval.stores(run.history().recalls)
    return retrieval.describe(schedule, store, rows)


def test_a_healthy_growing_store_is_quiet(run):
    probe(run, lambda ts, age_s: 0.9, lambda ts, age_s: {"assemble_s": run.noisy((ts - START) * 3e-8)})
    assert not run.judge().alarms
    assert store_of(run).half_life is None


def test_the_half_life_is_found_and_older_facts_are_not_a_decline_over_time(run):
    probe(run, lambda ts, age_s: 0.95 * 0.5 ** (age_s / (4 * DAY)))
    assert run.judge().alarms == {BY_AGE}
    life = store_of(run).half_life
    assert life.low_s < 4 * DAY < life.high_s < 1.5 * life.low_s


def test_a_larger_store_is_not_taken_for_older_facts(run):
    probe(run, lambda ts, age_s: 0.98 - 0.6 * (ts - START) / (12 * DAY))
    verdicts = run.judge()
    assert verdicts.alarms == {OVER_TIME}
    assert verdicts.one(*OVER_TIME).cause == "store"
    assert "soakd's built-in store" in verdicts.one(*OVER_TIME).explanation
    by_size = store_of(run).by_size
    assert by_size[0].share.low > by_size[-1].share.high


@pytest.mark.parametrize(
    ("owner", "headline"),
    [("soakd", "Only soakd's built-in memory store is degrading"), ("user", "recall is degrading")],
)
def test_a_keyword_store_that_loses_only_paraphrases(run, owner, headline):
    for ts in times(10, HOUR / 2):
        ask(run, ts, 60, 1, kind="plain", store_owner=owner)
        ask(run, ts, 60, ts < day(4), kind="paraphrase", store_owner=owner)
    report = contents.build(run.write())
    assert report.summary.headline == headline
    lead = report.summary.conclusions[0].lead
    assert "Only “paraphrase” questions fell, from 100% to 0%" in lead.notes


def test_the_newest_writes_are_invisible(run):
    probe(run, lambda ts, age_s: 0 if age_s < HOUR else 0.95)
    assert "misses new facts" in run.judge().one(*BY_AGE).explanation


def test_the_newest_writes_become_invisible(run):
    probe(run, lambda ts, age_s: 0 if age_s < HOUR and ts > day(9) else 0.95)
    assert OVER_TIME in run.judge().alarms


def test_searches_time_out_as_the_store_grows(run):
    def search(ts, age_s):
        took_s = 0.016 * (ts - START) / 1000
        return (
            {"assemble_s": took_s}
            if took_s < 15
            else {"assemble_s": 15, "error": "store_timeout", "retrieved": None}
        )

    probe(run, lambda ts, age_s: 0.95, search)
    verdicts = run.judge()
    assert verdicts.alarms == {("recall_time", "files")}
    assert "has timed out since" in verdicts.one("recall_time").explanation
    assert "at 939 items" in verdicts.one("recall_time").explanation


def test_only_searches_that_find_nothing_are_slow(run):
    probe(run, lambda ts, age_s: 1, lambda ts, age_s: {"assemble_s": 0.05})
    for ts in times(12, HOUR):
        ask(run, ts, None, 0, kind="absent", retrieved=None, assemble_s=run.noisy(0.2 + (ts - START) / DAY))
    assert "a search that finds nothing" in run.judge().one("recall_time").explanation


def read(run, found, answered):
    for n, ts in enumerate(times(12, HOUR / 2)):
        recall = ask(run, ts, 60, found(ts), arm="reader", position=n % 3 / 2)
        outcome = (
            "pass" if recall.retrieved and run.random.random() < answered(ts, recall.position) else "fail"
        )
        task = run.task(ts, schedule="recall", workload="recall", arm="reader", item=f"q{n}", outcome=outcome)
        recall.task_id = task.id


def test_a_failing_store_is_not_blamed_on_the_reader(run):
    read(run, lambda ts: 0.95 if ts < day(7) else 0.4, lambda ts, position: 0.9)
    assert run.judge().alarms == {OVER_TIME}


def test_a_failing_reader_is_not_blamed_on_the_store(run):
    read(run, lambda ts: 0.95, lambda ts, position: 0.9 if ts < day(7) else 0.4)
    verdicts = run.judge()
    assert verdicts.alarms == {("pass_rate", "recall/reader")}
    assert verdicts.one("pass_rate").cause == "reader"


def test_reading_is_told_by_place_in_the_prompt(run):
    read(run, lambda ts: 0.8, lambda ts, position: 0 if position == 0.5 else 1)
    (reader,) = store_of(run).readers
    assert {band.name: band.share.rate for band in reader.by_position} == {"start": 1, "middle": 0, "end": 1}
    assert reader.found.rate == pytest.approx(2 / 3, abs=0.05)
    assert reader.overall.rate == pytest.approx(0.8 * 2 / 3, abs=0.05)


def test_controls_do_not_flatter_the_ends_of_the_prompt(run):
    for ts in times(1):
        for arm, outcome in (("reader", "fail"), ("control", "pass")):
            task = run.task(ts, schedule="recall", workload="recall", arm=arm, outcome=outcome)
            ask(run, ts, 30, 1, task_id=task.id, arm=arm, position=0)
    (reader,) = store_of(run).readers
    assert [(band.name, band.share.rate) for band in reader.by_position] == [("start", 0)]


def test_truncated_prompts_and_studies_are_never_scored_as_decay(run):
    for n, ts in enumerate(times(12, HOUR / 2)):
        late = [{"outcome": "error", "reason": "truncated"}, {"outcome": "fail", "study": "s"}, {}][n % 3]
        task = run.task(ts, schedule="recall", workload="recall", **(late if ts > day(6) else {}))
        ask(run, ts, 60, 0, arm="reader", retrieved=None, task_id=task.id)
    verdicts = run.judge()
    assert verdicts.alarms == {("truncation", None)}
    assert verdicts.one(*OVER_TIME).current == 1


@pytest.mark.parametrize("lost", [0, 6])
def test_a_real_memory_that_is_only_searched_is_judged_by_its_questions(run, lost):
    for number, ts in enumerate(times(12)):
        found = ts < day(6) or number % 20 >= lost
        run.add(
            Recall(
                ts=ts,
                schedule="mine",
                arm="probe",
                store="mcp",
                store_owner="user",
                kind="own",
                item=f"q{number % 20}",
                retrieved=found,
                assemble_s=0.02,
            )
        )
    judged = run.judge()
    assert judged.one("recall").state == ("degrading" if lost else "stable")
    assert judged.alarms == ({("recall", "mcp")} if lost else set())
