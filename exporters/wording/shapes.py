"""Words for a slow tail, slow hours, decay with uptime, and slowdowns that are over."""

from soakd.analysis.observations import shapes as observed
from soakd.analysis.stats.shapes.slow_hours import DailyWindow
from soakd.common.formatting import count, format_duration, local, moment, multiple, percent, since
from soakd.common.units import HOUR
from soakd.exporters.wording.quantities import QUANTITIES
from soakd.exporters.wording.registry import word


@word.register
def _slow_tail(seen: observed.SlowTail) -> str:
    name, tail = QUANTITIES[seen.quantity].name(seen.series), seen.tail
    if tail.since is None:
        return (
            f"no new slow tail: {name} is over {multiple(tail.factor)} slower than usual "
            f"in {percent(tail.share)} of recent calls"
        )
    return (
        f"a slow tail{since(tail.since)}: {name} is about {multiple(tail.times_slower or tail.factor)} "
        f"slower in {percent(tail.share)} of calls, up from {percent(tail.share_before or 0)}"
    )


@word.register
def _usual_hours(seen: observed.UsualHours) -> str:
    if seen.slow is None:
        return f"no new slow hours on {seen.series}"
    return (
        f"no new slow hours: {QUANTITIES[seen.quantity].name(seen.series)} was "
        f"{multiple(seen.slow.times_slower)} slower {_hours(seen.slow)} from the start"
    )


@word.register
def _new_slow_hours(seen: observed.NewSlowHours) -> str:
    name, window = QUANTITIES[seen.quantity].name(seen.series), seen.window
    slower = f"{multiple(window.times_slower)} slower {_hours(window)}"
    if seen.ended is None:
        return f"new slow hours{since(window.start)}: {name} is {slower}, day after day"
    return f"{name} was {slower} each day, from {moment(window.start)} to {moment(seen.ended)}"


@word.register
def _find_daily_job(seen: observed.FindDailyJob) -> str:
    if seen.is_local:
        return f"Find what else runs on this machine {_hours(seen.window)}, and move or limit it"
    return f"Use another tier {_hours(seen.window)}"


@word.register
def _median_holds(seen: observed.MedianHolds) -> str:
    quantity = QUANTITIES[seen.quantity]
    level = "shows no lasting change" if seen.level is None else f"is {quantity.unit(seen.level)}"
    return f"in a typical call, {quantity.name(seen.series)} {level}"


@word.register
def _median_hides(seen: observed.MedianHides) -> str:
    return f"That hides {word(seen.shape)}"


@word.register
def _was_slower(seen: observed.WasSlower) -> str:
    quantity, past = QUANTITIES[seen.quantity], seen.past
    factor = max(past.during / past.usual, past.usual / past.during)
    return (
        f"{quantity.name(seen.series)} was {multiple(factor)} slower from {moment(past.start)} to "
        f"{moment(past.end)}, at {quantity.unit(past.during)} against {quantity.unit(past.usual)}"
    )


@word.register
def _now_over(seen: observed.NowOver) -> str:
    return f"Earlier, and now over: {word(seen.summary)}"


@word.register
def _no_decay_with_uptime(seen: observed.NoDecayWithUptime) -> str:
    restarts = count(seen.restarts, "restart or reload", "restarts or reloads")
    return f"no lasting decay with uptime shows across {restarts}"


@word.register
def _decays_with_uptime(seen: observed.DecaysWithUptime) -> str:
    name, wear = QUANTITIES[seen.quantity].name(seen.series), seen.wear
    if wear.ended is None:
        return f"{name} slows with uptime, and a restart restores it"
    return f"{name} slowed with uptime between restarts, from {moment(wear.since)} to {moment(wear.ended)}"


@word.register
def _restarts_restore(seen: observed.RestartsRestore) -> str:
    unit, wear = QUANTITIES[seen.quantity].unit, seen.wear
    return (
        f"It goes from {unit(wear.fresh)} to {unit(wear.worn)} in about {format_duration(wear.lifetime_s)}, "
        f"and has come back at {count(wear.restored, 'restart')}{since(wear.since)}"
    )


@word.register
def _restarts_explain_it(seen: observed.RestartsExplainIt) -> str:
    return "This server slows with uptime, so the gain may last only until it has aged again"


@word.register
def _restart_regularly(seen: observed.RestartRegularly) -> str:
    now = "now, and then " if seen.wear.is_worn_now else ""
    every = format_duration(seen.wear.lifetime_s / 3)
    return f"Restart {seen.server or 'the server'} {now}every {every} until a release stops the decay"


def _hours(window: DailyWindow) -> str:
    return f"between {local(window.start):%H:%M} and {local(window.start + window.hours * HOUR):%H:%M}"
