"""Which step of an incident a destination is due."""

from dataclasses import replace

import pytest

from soakd.common.units import DAY, HOUR
from soakd.exporters.messages.news import untold
from soakd.storage.records import Incident

NOW = 100 * DAY
SLOWER = Incident(
    id=1,
    opened_ts=NOW - DAY,
    subject="small",
    title="",
    advice="",
    explanation="",
    change=0.3,
    evidence={"small/ttft/": {"source": "verdict"}},
)


def steps(*versions, muted=()):
    """What is sent as the incident goes through these."""
    told, sent = {}, []
    for incident in versions:
        due, quiet = untold([incident], told, NOW - 2 * DAY, muted, NOW)
        sent += [news.step for news in due]
        told |= {str(news.incident.id): news.as_told(NOW) for news in (*due, *quiet)}
    return sent


@pytest.mark.parametrize(
    "worse",
    [{"change": 0.9}, {"wall_ts": NOW + HOUR}, {"evidence": {"small/availability/": {"source": "fact"}}}],
)
def test_much_worse_is_told_once(worse):
    later = replace(SLOWER, **worse)
    worst, over = replace(later, change=5), replace(later, closed_ts=NOW)
    assert steps(SLOWER, SLOWER, later, later, worst, over, over) == ["opened", "worse", "closed"]


def test_a_little_worse_is_not_told():
    assert steps(SLOWER, replace(SLOWER, change=0.65)) == ["opened"]


def test_decoding_that_halves_is_much_worse():
    assert steps(replace(SLOWER, change=-0.15), replace(SLOWER, change=-0.5)) == ["opened", "worse"]


def test_one_that_came_and_went_unseen_is_told_as_over_unless_it_is_older_than_the_destination():
    assert steps(replace(SLOWER, closed_ts=NOW)) == ["closed"]
    assert steps(replace(SLOWER, closed_ts=NOW - 3 * DAY)) == []


def test_a_relapse_is_news_and_a_merger_is_none():
    assert steps(SLOWER, replace(SLOWER, closed_ts=NOW), SLOWER) == ["opened", "closed", "opened"]
    assert steps(SLOWER, replace(SLOWER, closed_ts=NOW, resolution="merged")) == ["opened"]


def test_nothing_is_told_of_what_is_muted():
    assert steps(SLOWER, replace(SLOWER, closed_ts=NOW), muted={"small"}) == []
