"""Words for how a measured series has moved."""

from soakd.analysis.observations import drift as observed
from soakd.analysis.stats.drift.verdict import Drift
from soakd.common.formatting import (
    Unit,
    count,
    moment,
    multiple,
    percent,
    period_for,
    since,
)
from soakd.exporters.wording.quantities import QUANTITIES
from soakd.exporters.wording.registry import word


@word.register
def _series_state(seen: observed.SeriesState) -> str:
    quantity, drift = QUANTITIES[seen.quantity], seen.drift
    name = quantity.name(seen.series)
    if drift.state in ("too_early", "stable") and _excludes_no_change(drift):
        moved = f"{name} has moved {_distance(drift, quantity.unit)}".rstrip()
        if drift.state == "too_early":
            return f"{moved}, and it is too early to say whether that lasts"
        return f"{moved}, too little or too briefly to count as drift"
    if drift.state == "too_early":
        return f"too early to judge {name} ({count(drift.samples, 'sample')})"
    if drift.state == "stable":
        level = "" if drift.current is None else f" at {quantity.unit(drift.current)}{_mix(drift)}"
        return f"{name} is steady{level}"
    if quantity.is_share:
        moved = "fell" if drift.state == "degrading" else "rose"
        return f"{name} {moved} {_span(drift, quantity.unit)}{since(drift.since)}"
    return f"{quantity.noun} {_size(drift)}{since(drift.since)}"


@word.register
def _change_shape(seen: observed.ChangeShape) -> str:
    quantity, drift = QUANTITIES[seen.quantity], seen.drift
    counts = f"{seen.samples_before:,} samples before, {seen.samples_after:,} after"
    if quantity.is_share:
        return f"{_shape(drift)} ({counts})"
    if drift.timeout_share:
        counts += f"; {percent(drift.timeout_share)} of those timed out, and count as the time waited"
    recovered = ", and has not recovered" if drift.state == "degrading" else ""
    return (
        f"{_shape(drift)}, {_span(drift, quantity.unit)}{quantity.where(seen.series)}{recovered} ({counts})"
    )


@word.register
def _detectable_change(seen: observed.DetectableChange) -> str:
    if seen.share is None:
        return "There are too few samples, or distinct items, to rule out a change"
    return f"A change of {percent(seen.share)} would have been seen"


@word.register
def _verdict_expected(seen: observed.VerdictExpected) -> str:
    if seen.by is None:
        return "There is too little yet to say when that will change"
    condition = ", if this process lasts" if seen.if_process_lasts else ""
    return f"At this pace, expect a verdict by {moment(seen.by)}{condition}"


@word.register
def _last_measured(seen: observed.LastMeasured) -> str:
    return f"This was last measured on {moment(seen.ts)}"


def _excludes_no_change(drift: Drift) -> bool:
    return (drift.change_low or 0) > 0 or (drift.change_high or 0) < 0


def _size(drift: Drift) -> str:
    direction = "slower" if drift.state == "degrading" else "faster"
    if drift.change is None:
        return direction
    amount = percent(abs(drift.change)) if drift.change < 2 else multiple(1 + drift.change)
    return f"{'at least ' if drift.lower_bound else ''}{amount} {direction}"


def _distance(drift: Drift, unit: Unit) -> str:
    """Both levels, unless they would read the same."""
    if drift.baseline is None or drift.current is None:
        return ""
    if unit(drift.baseline) != unit(drift.current):
        return _span(drift, unit)
    return f"by {percent(abs(drift.change or 0))}, to {unit(drift.current)}"


def _span(drift: Drift, unit: Unit) -> str:
    if drift.baseline is None or drift.current is None:
        return ""
    return f"from {unit(drift.baseline)} to {unit(drift.current)}{_mix(drift)}"


def _mix(drift: Drift) -> str:
    return " (adjusted for a changed mix of questions)" * drift.is_adjusted


def _shape(drift: Drift) -> str:
    if drift.shape == "creep" and drift.slope_per_day is not None:
        days, period = period_for(drift.slope_per_day)
        return f"It crept {percent(abs(drift.slope_per_day) * days)} {period}"
    if drift.shape == "plateau" and drift.levelled_at is not None:
        return f"It crept until {moment(drift.levelled_at)}"
    return "It went in one step" if drift.shape == "step" else "It moved"
