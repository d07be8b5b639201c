"""From rounds over a folder of notes to what is said of them."""

import re

import pytest

from soakd.analysis import retrieval
from soakd.analysis.signals import judge_history
from soakd.common.note_ages import NOTE_AGES
from soakd.storage.connection import reading
from soakd.storage.records import NoteSample, Recall
from tests.support.runs import DAY, HOUR, START, times

LOST, FRESH, STALL, RECALL = (
    (name, "command") for name in ("notes_lost", "notes_fresh", "notes_stall", "recall")
)


def sample(run, days, figures):
    for ts in times(days, HOUR):
        run.add(
            NoteSample(
                ts=ts, schedule="notes", store="command", **{"limit_s": 30} | figures((ts - START) / DAY)
            )
        )
    run.host(days * DAY + START - 1)


def ask(run, days, is_found, ages_s=(20 * DAY,), **fields):
    row = {
        "schedule": "notes",
        "arm": "probe",
        "store": "command",
        "store_owner": "user",
        "kind": "note",
    } | fields
    for number, ts in enumerate(times(days, HOUR / 8)):
        item, day = number % 120, (ts - START) / DAY
        age_s, notes = ages_s[item % len(ages_s)], int(100 + 30 * day)
        run.add(
            Recall(
                ts=ts,
                item=str(item),
                fact_age_s=age_s,
                store_items=notes,
                retrieved=is_found(item * 49 % 120 / 120, day),
                **row,
            )
        )


def verdict(run, key):
    return next(each for each in run.judge() if (each.signal, each.series) == key)


def test_a_fall_on_the_same_questions_is_told_with_its_reasons(run):
    ask(run, 12, lambda difficulty, day: difficulty < 0.8 - 0.025 * day)
    sample(run, 12, lambda day: {"found_once": 96, "crowded_out": int(3 * day), "dropped": 1})
    assert run.judge().alarms == {RECALL}, verdict(run, RECALL).explanation
    told = verdict(run, RECALL).explanation
    assert (
        "35 are crowded out by other notes and 1 is dropped from the index" in told
        and "not true recall" in told
    )


def test_a_search_that_finds_nothing_is_no_all_clear(run):
    ask(run, 5, lambda *_: False)
    assert (
        verdict(run, RECALL).state == "too_early" and "finds almost none" in verdict(run, RECALL).explanation
    )


def test_a_missing_folder_is_no_fault_of_the_store(run):
    ask(run, 2, lambda *_: None, error="no_notes")
    assert not run.judge().alarms


@pytest.mark.parametrize(("dropped", "alarms"), [(4, set()), (12, {LOST})])
def test_the_owners_edits_are_no_decay_and_a_dropped_tenth_is(run, dropped, alarms):
    sample(
        run, 2, lambda day: {"found_once": 100, "dropped": dropped * (day > 1), "deleted": 2, "rewritten": 1}
    )
    assert run.judge().alarms == alarms
    assert "144 questions (96 deleted, 48 rewritten), which is no decay" in verdict(run, LOST).explanation


@pytest.mark.parametrize(
    ("usual_s", "waiting_h", "state"),
    [
        (600, 1, "stable"),
        (600, 4, "degrading"),
        (20 * HOUR, 23, "stable"),
        (None, 9, "too_early"),
        (None, 30, "degrading"),
    ],
)
def test_an_index_has_stopped_once_a_note_has_waited_far_longer_than_usual(run, usual_s, waiting_h, state):
    def figures(day):
        waiting_s = max(0, (day - 3) * DAY + waiting_h * HOUR)
        return {"found_once": 50, "waiting_s": waiting_s, "fresh_s": None if waiting_s else usual_s}

    sample(run, 3, figures)
    assert verdict(run, FRESH).state == state


def test_the_stall_has_a_date_with_an_interval_and_says_what_to_archive(run):
    sample(
        run,
        10,
        lambda day: {
            "notes": int(1000 + 50 * day),
            "old_notes": 700,
            "search_s": run.noisy(16 + 0.8 * day) * 0.75,
        },
    )
    stall = verdict(run, STALL)
    assert stall.state == "degrading" and stall.wall_earliest_ts < START + 30 * DAY < stall.wall_latest_ts
    assert stall.wall_latest_ts - stall.wall_earliest_ts < 12 * DAY
    (advice,) = (f.advice for f in judge_history(run.history()).findings if f.signal == "notes_stall")
    assert re.fullmatch(
        r"Archive the oldest 7\d\d of the 1,49\d notes \(700 are over 90 days old\).*", advice
    )


@pytest.mark.parametrize(
    ("notes", "search_s"),
    [
        (lambda day: 1000 + 50 * day, lambda day: 20),
        (
            lambda day: 1000 + 50 * day,
            lambda day: 10 if day < 5 else 22,
        ),  # an upgrade, which `recall_time` tells
        (lambda day: 1000, lambda day: 10 + day),
        (lambda day: 1000 + 50 * day, lambda day: 1 + 0.05 * day),
        (lambda day: 1000 + 100 * day if day < 7 else 400, lambda day: 15 + 1.5 * day if day < 7 else 6),
    ],
)
def test_no_stall_is_foreseen(run, notes, search_s):
    sample(run, 10, lambda day: {"notes": int(notes(day)), "search_s": run.noisy(search_s(day))})
    assert verdict(run, STALL).state == "stable"


def test_the_view_and_the_summary_have_the_same_ages(run):
    ask(run, 4, lambda difficulty, day: difficulty < 0.5, ages_s=[start_s + 1 for start_s in NOTE_AGES])
    run.history()
    with reading(run.path) as connection:
        in_view = connection.exec_driver_sql("SELECT DISTINCT min_age_s, fact_age FROM recall_curve").all()
        (summary,) = retrieval.of_notes(connection, (START, START + 4 * DAY))
    assert dict(in_view) == NOTE_AGES == {band.from_s: band.name.replace("–", "-") for band in summary.by_age}
    assert (summary.by_size[0].fewest_items, summary.by_size[-1].most_items, len(summary.by_size)) == (
        100,
        219,
        3,
    )
    assert all(band.share.high - band.share.low > 0.3 for band in summary.by_age)  # each has 17 questions
