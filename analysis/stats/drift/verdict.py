"""What a judge says about one series."""

from dataclasses import dataclass
from typing import Literal

State = Literal["too_early", "stable", "degrading", "improving"]
Shape = Literal["step", "creep", "plateau"]  # a plateau crept, then levelled off
Direction = Literal["up", "down"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Drift:
    """Times are on the caller's clock, in seconds. Intervals are 95%, and None is unknown.

    Changes and slopes are shares of the baseline, signed as the values moved: -0.5 is a halving,
    whichever way is worse. They are None when the baseline is zero.
    """

    state: State
    samples: int
    provisional: bool = True  # until three days are in
    expected_by: float | None = None  # when `too_early` expects to know, at the pace so far
    baseline: float | None = None
    current: float | None = None
    change: float | None = None
    change_low: float | None = None
    change_high: float | None = None
    slope_per_day: float | None = None  # of a creep or plateau while it rose; otherwise over the whole run
    slope_low: float | None = None
    slope_high: float | None = None
    detectable_change: float | None = None  # `stable`: the size of worsening that would have been seen
    shape: Shape | None = None
    since: float | None = None
    since_earliest: float | None = None
    since_latest: float | None = None
    levelled_at: float | None = None  # a plateau's
    is_adjusted: bool = False  # its rates are for a fixed mix of items, since the counted ones would mislead
    lower_bound: bool = False  # timeouts hide the current level: it is at least this bad
    timeout_share: float | None = None  # `degrading`, with timeouts: their share since the onset
