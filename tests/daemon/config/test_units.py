from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.common.formatting import format_duration
from soakd.common.units import parse_duration, parse_size
from soakd.daemon.config.cron import cron_trigger, mean_interval_s


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "90s": 90,
        "5 min": 300,
        "1h30m": 5400,
        "1H 30M": 5400,
        " 1 hour, 30 minutes ": 5400,
        "1 hour and 30 mins": 5400,
        "1.5h": 5400,
        ".5s": 0.5,
        "250ms": 0.25,
        "10d": 864_000,
        "2 weeks": 1_209_600,
        "0": 0,
    }.items(),
)
def test_durations_as_people_write_them(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "30", "1h30", "1,5h", "1:30", "-5m", "1mo", "1e3s", "nan", "s", "99999d"]
)
def test_a_duration_that_could_mean_two_things_is_refused(text):
    with pytest.raises(ValueError, match=r"with a unit|ten years"):
        parse_duration(text)


@given(st.floats(0.1, 3e8))
def test_a_printed_duration_can_be_typed_back(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05)


@pytest.mark.parametrize(("text", "size"), {"512 MiB": 2**29, "2GB": 2 * 10**9, "1g": 2**30, "0": 0}.items())
def test_sizes(text, size):
    assert parse_size(text) == size


def days_in_june_2025(line):
    """It began on a Sunday."""
    trigger, after, days = cron_trigger(line, UTC), datetime(2025, 6, 1, tzinfo=UTC), []
    while (run := trigger.get_next_fire_time(None, after)).month == 6:
        days.append(run.day)
        after = run + timedelta(seconds=1)
    return days


@pytest.mark.parametrize(
    ("weekday", "first_week"),
    {
        "0": [1],
        "7": [1],
        "Sunday": [1],
        "1": [2],
        "1-5": [2, 3, 4, 5, 6],
        "MON-FRI": [2, 3, 4, 5, 6],
        "5-7": [1, 6, 7],
        "fri-mon": [1, 2, 6, 7],
        "6,0": [1, 7],
        "*/2": [1, 3, 5, 7],
        "0-7": [1, 2, 3, 4, 5, 6, 7],
    }.items(),
)
def test_weekdays_are_crons(weekday, first_week):
    assert [day for day in days_in_june_2025(f"0 2 * * {weekday}") if day <= 7] == first_week


def test_a_day_and_a_weekday_mean_either_unless_one_is_a_star():
    assert days_in_june_2025("0 2 10 * 5") == [6, 10, 13, 20, 27]
    assert days_in_june_2025("0 2 */2 * 5") == [13, 27]


@pytest.mark.parametrize(
    ("line", "seconds"), {"*/5 * * * *": 300, "@Daily": 86400, "0 2 * * 7": 604800}.items()
)
def test_the_mean_interval(line, seconds):
    assert mean_interval_s(line) == seconds


@pytest.mark.parametrize(
    ("line", "words"),
    {
        "0 0 2 * * *": "five fields",
        "@reboot": "five fields",
        "0 2 * * 8": "weekday",
        "61 2 * * *": "61",
        "0 2 30 2 *": "never",
    }.items(),
)
def test_a_bad_cron_line(line, words):
    with pytest.raises(ValueError, match=words):
        mean_interval_s(line)
