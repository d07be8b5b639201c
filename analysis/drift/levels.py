"""Drift in a measured level, such as latency or decode speed."""

import numpy as np

from soakd.analysis.drift.samples import Labels, Numbers, clean
from soakd.analysis.drift.verdict import Direction, Drift


def judge(
    times: Numbers,
    values: Numbers,
    *,
    worse: Direction = "up",
    items: Labels | None = None,
    censored: Numbers | None = None,
    min_change: float = 0.10,
) -> Drift:
    """Compare the last fifth of the series with the first."""
    t, v = clean(times, values)
    if len(t) < 50:
        return Drift(state="too_early", samples=len(t))
    baseline, current = float(np.mean(v[: len(v) // 5])), float(np.mean(v[-len(v) // 5 :]))
    change = current / baseline - 1 if baseline else 0.0
    moved = abs(change) > 2 * min_change
    split = int(np.argmax(np.abs(np.cumsum(v - v.mean()))))
    return Drift(
        state=("degrading" if (change > 0) == (worse == "up") else "improving") if moved else "stable",
        samples=len(t),
        provisional=bool(t[-1] - t[0] < 3 * 86400),
        baseline=baseline,
        current=current,
        change=change,
        shape="step" if moved else None,
        since=float(t[split]) if moved else None,
    )
