"""What the digest says of the owner's agent."""

from soakd.common.units import DAY, HOUR
from soakd.exporters.messages import wording
from soakd.health.snapshot import summary_snapshot
from soakd.storage.connection import reading
from tests.support.clock import stopped_at
from tests.support.turns import NOW, stored, turn


def every_6_hours(first_day, last_day, *figures, **more):
    hours = range(24 * last_day + 6, 24 * first_day + 1, 6)
    return [row for ago in hours for row in turn(NOW - ago * HOUR, *figures, **more)]


def digest(folder, rows, since):
    with stopped_at(NOW), reading(stored(folder, rows)) as connection:
        return wording.summary("digest", summary_snapshot(connection, since), since).text.splitlines()


def test_a_weekly_one_sets_the_week_beside_the_one_before(tmp_path):
    rows = [*every_6_hours(20, 14, 99, 9), *every_6_hours(14, 7, 10, 0.25), *every_6_hours(7, 0, 30, 0.5)]
    assert digest(tmp_path, rows, NOW - 7 * DAY)[0].partition(", beside")[2] == (
        " the week before: 28 turns, median wait 30 s (was 10 s), p95 30 s, 100% finish (was 100%), "
        "0% of replies flawed (was 0%), cost $28.00, or $4.00 a day (was $2.00 a day)."
    )


def test_a_daily_one_has_a_silent_client_the_whole_spend_and_the_best_suggestion(tmp_path):
    wasting = every_6_hours(1, 0, 60, 0.5, client="hermes", waits={"load": [30, "keep_alive"]}, cost_usd=None)
    lines = digest(tmp_path, [*every_6_hours(8, 1, 10), *wasting], NOW - DAY + 20)
    assert lines[0].startswith("hermes on tiny in the last 24 h: 4 turns, median wait 1 min,")
    assert lines[1:3] == [
        "opencode on tiny in the last 24 h: no calls.",
        "All clients and models together: 4 turns, 8 calls, cost $2.00 for 4 of 8 calls.",
    ]
    assert lines[-1].startswith("Suggestion: hermes lost 2 min in the last 24 h (50% of its wait) to loading")
