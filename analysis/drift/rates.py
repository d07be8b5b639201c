"""Drift in a share of successes, such as pass rate or recall."""

from soakd.analysis.drift.levels import judge
from soakd.analysis.drift.samples import Labels, Numbers
from soakd.analysis.drift.verdict import Direction, Drift


def judge_rate(
    times: Numbers,
    outcomes: Numbers,
    *,
    worse: Direction = "down",
    items: Labels | None = None,
    min_change: float = 0.10,
) -> Drift:
    """Outcomes are true or false. `baseline` and `current` are rates from 0 to 1."""
    return judge(times, outcomes, worse=worse, items=items, min_change=min_change)
