"""The size and the direction that a verdict states are those of its series."""

import re

import pytest

from tests.support.runs import HOUR, day, times


@pytest.mark.parametrize(
    ("ttft_s", "words"),
    [
        (lambda ts: 1 if ts < day(5) else 0.5, r"first token (49|50|51)% faster"),
        (lambda ts: 1 if ts < day(5) else 4, r"first token (3\.9|4\.0|4\.1)× slower"),
    ],
    ids=["faster", "a multiple"],
)
def test_a_change_of_speed(run, ttft_s, words):
    for ts in times(8):
        run.task(ts, call={"ttft_s": ttft_s(ts)})
    assert re.search(words, run.judge().one("ttft").explanation)


def test_a_quick_creep_is_told_by_the_hour(run):
    for ts in times(10):
        run.task(ts, call={"ttft_s": 1 + 0.2 * max(0, ts - day(4)) / HOUR})
    assert re.search(r"It crept (19|20|21)% an hour", run.judge().one("ttft").explanation)


def test_a_wait_that_timeouts_cut_short_is_the_least_that_it_can_be(run):
    for ts in times(8):
        if ts < day(5):
            run.task(ts)
        else:
            run.task(ts, outcome="error", reason="timeout", call={"total_s": 5})
    assert "first token at least 10× slower" in run.judge().one("ttft").explanation
