import pytest

from soakd.common import formatting


@pytest.mark.parametrize(
    ("say", "value", "text"),
    [
        (formatting.seconds, 0.0412, "41 ms"),
        (formatting.seconds, 0.9999, "1.0 s"),
        (formatting.seconds, 125.4, "125 s"),
        (formatting.format_duration, 1.44, "1.4 s"),
        (formatting.format_duration, 60, "1 min"),
        (formatting.format_duration, 3600, "1 h"),
        (formatting.format_duration, 86400, "24 h"),
        (formatting.format_duration, 5 * 3600, "5 h"),
        (formatting.format_duration, 30 * 86400, "30 days"),
        (formatting.format_size, 9.99 * 2**20, "10 MiB"),
        (formatting.percent, 0.99999, "99.9%"),
        (formatting.percent, 0.00001, "0.1%"),
        (formatting.percent, 1, "100%"),
        (formatting.dollars, 0.0000123, "$0.000012"),
    ],
)
def test_numbers_read_well(say, value, text):
    assert say(value) == text


@pytest.mark.parametrize(("per_day", "period"), [(0.02, "a day"), (-4.8, "an hour"), (18_000, "a minute")])
def test_a_slope_is_told_over_a_period_that_keeps_it_small(per_day, period):
    assert formatting.period_for(per_day)[1] == period
