"""The finding on any level or share that is judged against its baseline."""

from dataclasses import replace

from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.drift.verdict import Drift
from soakd.common import formatting as say
from soakd.storage.columns import Floats

_CLEARLY_WORSE = 0.2


def finding(kind: Signal, subject: str, series: str | None, drift: Drift, times: Floats) -> Finding:
    if _is_unsettled(kind, drift):
        drift = replace(drift, state="too_early", detectable_change=None)
    found = Finding(
        kind=kind, subject=subject, series=series, drift=drift, summary=state(kind, series, drift)
    )
    if found.moved:
        found.note(_how_it_moved(kind, series, drift, times))
    elif drift.state == "stable":
        found.note(_what_would_show(kind, drift))
    return found


def _is_unsettled(kind: Signal, drift: Drift) -> bool:
    """A young series that is clearly worse is not stable, though the change may not last."""
    if drift.state != "stable" or not drift.provisional or kind.is_share:
        return False
    least = drift.change_low if kind.worse == "up" else -(drift.change_high or 0)
    return (least or 0) > _CLEARLY_WORSE


def state(kind: Signal, series: str | None, drift: Drift) -> str:
    name = kind.on(series)
    excludes_no_change = (drift.change_low or 0) > 0 or (drift.change_high or 0) < 0
    if drift.state in ("too_early", "stable") and excludes_no_change:
        moved = f"{name} has moved {_distance(drift, kind.unit)}".rstrip()
        if drift.state == "too_early":
            return f"{moved}, and it is too early to say whether that lasts"
        return f"{moved}, too little or too briefly to count as drift"
    if drift.state == "too_early":
        return f"too early to judge {name} ({say.count(drift.samples, 'sample')})"
    if drift.state == "stable":
        level = "" if drift.current is None else f" at {kind.unit(drift.current)}{_mix(drift)}"
        return f"{name} is steady{level}"
    if kind.is_share:
        moved = "fell" if (drift.state == "degrading") == (kind.worse == "down") else "rose"
        return f"{name} {moved} {_span(drift, kind.unit)}{say.since(drift.since)}"
    return f"{kind.noun} {_size(drift)}{say.since(drift.since)}"


def _how_it_moved(kind: Signal, series: str | None, drift: Drift, times: Floats) -> str:
    before = int((times < (drift.since or 0)).sum())
    counts = f"{before:,} samples before, {len(times) - before:,} after"
    if kind.is_share:
        return f"{_shape(drift)} ({counts})"
    if drift.timeout_share:
        counts += f"; {say.percent(drift.timeout_share)} of those timed out, and count as the time waited"
    recovered = ", and has not recovered" if drift.state == "degrading" else ""
    return f"{_shape(drift)}, {_span(drift, kind.unit)}{kind.where(series)}{recovered} ({counts})"


def _what_would_show(kind: Signal, drift: Drift) -> str | None:
    seen = drift.detectable_change
    if seen is None or (kind.worse == "down" and abs(seen) >= 1):
        return "There are too few samples, or distinct items, to rule out a change"
    return None if abs(drift.change or 0) >= abs(seen) else detectable(abs(seen))


def detectable(share: float) -> str:
    return f"A change of {say.percent(share)} would have been seen"


def verdict_expected(by: float | None, condition: str = "") -> str:
    if by is None:
        return "There is too little yet to say when that will change"
    return f"At this pace, expect a verdict by {say.moment(by)}{condition}"


def last_measured(ts: float) -> str:
    return f"This was last measured on {say.moment(ts)}"


def _size(drift: Drift) -> str:
    direction = "slower" if drift.state == "degrading" else "faster"
    if drift.change is None:
        return direction
    amount = say.percent(abs(drift.change)) if drift.change < 2 else say.multiple(1 + drift.change)
    return f"{'at least ' if drift.lower_bound else ''}{amount} {direction}"


def _distance(drift: Drift, unit: say.Unit) -> str:
    """Both levels, unless they would read the same."""
    if drift.baseline is None or drift.current is None:
        return ""
    if unit(drift.baseline) != unit(drift.current):
        return _span(drift, unit)
    return f"by {say.percent(abs(drift.change or 0))}, to {unit(drift.current)}"


def _span(drift: Drift, unit: say.Unit) -> str:
    if drift.baseline is None or drift.current is None:
        return ""
    return f"from {unit(drift.baseline)} to {unit(drift.current)}{_mix(drift)}"


def _mix(drift: Drift) -> str:
    return " (adjusted for a changed mix of questions)" * drift.is_adjusted


def _shape(drift: Drift) -> str:
    if drift.shape == "creep" and drift.slope_per_day is not None:
        days, period = say.period_for(drift.slope_per_day)
        return f"It crept {say.percent(abs(drift.slope_per_day) * days)} {period}"
    if drift.shape == "plateau" and drift.levelled_at is not None:
        return f"It crept until {say.moment(drift.levelled_at)}"
    return "It went in one step" if drift.shape == "step" else "It moved"
