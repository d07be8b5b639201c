"""Slowness that a median hides: a slow tail, slow hours, decay with uptime, and slowdowns that are over."""

from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis import Drift, judge
from soakd.analysis.judging import cause, remedies
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, PastEpisode, without_baseline
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.shapes.past import past_slowdowns
from soakd.analysis.stats.shapes.slow_hours import DailyWindow, judge_slow_hours
from soakd.analysis.stats.shapes.tail import judge_tail
from soakd.analysis.stats.shapes.uptime import Uptime, Wear, judge_uptime
from soakd.common import formatting as say
from soakd.common.units import HOUR
from soakd.storage import series as sources
from soakd.storage.columns import Flags, Floats, Indices
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import Attempts, History

# The plain speeds share these two charts.
TTFT_CHART = Chart(
    title="first token",
    unit="s",
    source=sources.SERIES_OF_TASKS,
    # Without the second, hours in which another program had the CPU would be an unexplained gap.
    lines={"median": "timed_ttft_s", "cold or contended": "set_aside_ttft_s"},
    baseline="ttft",
    is_routine=True,
)
TAIL = Signal(
    name="tail",
    subject="tier",
    degrading_when="the share of very slow calls has tripled: to 12% at 2.5 times the usual wait, "
    "or to 4% at 8 times",
    noun="the share of very slow calls",
    unit=say.percent,
    label="the slowest calls",
    advice="Read the log of {server} at the times of the slow calls, for what they wait on",
    group="speed",
    shares=("server_memory",),
    is_telling=True,
    charts=(TTFT_CHART,),
)

SLOW_HOURS = Signal(
    name="slow_hours",
    subject="tier",
    degrading_when="some hours of the day have become slow, day after day. "
    "Those that were slow from the start are only described",
    noun="speed by the hour",
    advice="Find what else runs on this machine in those hours, and move or limit it",
    group="speed",
    charts=(TTFT_CHART,),
)

DECODE_CHART = Chart(
    title="decoding",
    unit="tok/s",
    source=sources.SERIES_OF_TASKS,
    lines={"median": "timed_decode_tps"},
    baseline="decode",
    is_routine=True,
)
UPTIME = Signal(
    name="uptime",
    subject="tier",
    degrading_when="speed decays by 20% or more while the server runs, and restarts restore it",
    noun="speed by uptime",
    advice="Restart {server} regularly",
    group="speed",
    shares=("server_memory", "server_leak"),
    rank=210,
    is_telling=True,
    charts=(TTFT_CHART, DECODE_CHART),
)

SIGNALS = (TAIL, SLOW_HOURS, UPTIME)

_UNNOTICED_S = 0.1  # a busy machine's scheduler alone can multiply a shorter wait


@dataclass(frozen=True, slots=True)
class Track:
    """One speed of a series, as arrays that every judge of speed reads alike."""

    kind: Signal
    rows: Attempts
    values: Floats
    censored: Flags
    items: Indices | None

    def judged(self, min_change: float) -> Drift:
        return judge(
            self.rows.ts,
            self.values,
            worse=self.kind.worse,
            items=self.items,
            censored=self.censored,
            min_change=min_change,
        )

    def only(self, kept: Flags) -> "Track":
        items = None if self.items is None else self.items[kept]
        return replace(
            self, rows=self.rows[kept], values=self.values[kept], censored=self.censored[kept], items=items
        )


def without_episodes(track: Track, series: str) -> tuple[Track, list[PastEpisode]]:
    """The way back from a slowdown would otherwise read as an improvement."""
    times, kind = track.rows.ts, track.kind
    kept, episodes = np.ones(len(times), dtype=np.bool_), []
    for past in past_slowdowns(times, track.values, worse=kind.worse, items=track.items):
        kept &= (times < past.start) | (times >= past.end)
        factor = max(past.during / past.usual, past.usual / past.during)
        summary = (
            f"{kind.on(series)} was {say.multiple(factor)} slower from {say.moment(past.start)} to "
            f"{say.moment(past.end)}, at {kind.unit(past.during)} against {kind.unit(past.usual)}"
        )
        episodes.append(PastEpisode(past.start, past.end, summary))
    return track.only(kept), episodes


def findings(
    history: History, tier: TierHistory, series: str, judged: list[tuple[Track, Finding]]
) -> list[Finding]:
    """One for each shape, on the first track that shows it. `judged` has each track's plain verdict."""
    found = []
    for judge_shape in (_tail, _slow_hours):
        own = [
            (shape, track, plain) for track, plain in judged if (shape := judge_shape(tier, series, track))
        ]
        for shape, track, plain in own:
            if shape.state == "degrading":
                cause.note_coincidences(shape, history, cause.subjects_of(history, tier), track.rows.ts)
                if shape.kind is TAIL:  # its own advice is only where to look
                    where_to_look = shape.worded(TAIL.advice, tier.watch or tier.name)
                    shape.advice = remedies.undo_what_coincided(shape, tier) or where_to_look
                if plain.state == "stable":
                    now = plain.drift.current
                    level = "shows no lasting change" if now is None else f"is {track.kind.unit(now)}"
                    typical = f"in a typical call, {track.kind.on(series)} {level}"
                    plain.retell(typical, f"That hides {shape.summary}")
        if own:
            shapes = [shape for shape, _, _ in own]
            found.append(max(shapes, key=lambda shape: (shape.state == "degrading", bool(shape.episodes))))
    return found


def _tail(tier: TierHistory, series: str, track: Track) -> Finding | None:
    worse = track.kind.worse
    unnoticed = _UNNOTICED_S if worse == "up" else 0
    tail = judge_tail(track.rows.ts, track.values, worse=worse, items=track.items, unnoticed=unnoticed)
    if tail is None:
        return None
    is_new = tail.since is not None
    drift = without_baseline(is_new, tail.samples, tail.since)
    name, share = track.kind.on(series), say.percent(tail.share)
    slower = say.multiple(tail.times_slower or tail.factor)
    summary = (
        f"a slow tail{say.since(tail.since)}: {name} is about {slower} "
        f"slower in {share} of calls, up from {say.percent(tail.share_before or 0)}"
        if is_new
        else f"no new slow tail: {name} is over {say.multiple(tail.factor)} slower than usual "
        f"in {share} of recent calls"
    )
    return Finding(
        kind=TAIL,
        subject=tier.name,
        series=series,
        drift=replace(drift, baseline=tail.share_before, current=tail.share),
        summary=summary,
        is_confirmed=is_new,
    )


def _slow_hours(tier: TierHistory, series: str, track: Track) -> Finding | None:
    hours = judge_slow_hours(track.rows.ts, track.values, worse=track.kind.worse, items=track.items)
    if hours is None:
        return None
    name, new = track.kind.on(series), hours.new
    finding = Finding(
        subject=tier.name,
        kind=SLOW_HOURS,
        series=series,
        drift=without_baseline(False, hours.samples),
        summary=f"no new slow hours: {name} was {_slower(hours.usual)} from the start"
        if hours.usual
        else f"no new slow hours on {series}",
    )
    if new is None:
        return finding
    if hours.ended is not None:
        summary = (
            f"{name} was {_slower(new)} each day, from {say.moment(new.start)} to {say.moment(hours.ended)}"
        )
        finding.episodes.append(PastEpisode(new.start, hours.ended, summary))
        finding.note(finding.episodes[-1].note)
        return finding
    change = new.times_slower - 1 if track.kind.worse == "up" else 1 / new.times_slower - 1
    finding.drift = replace(without_baseline(True, hours.samples, new.start), change=change)
    finding.summary = f"new slow hours{say.since(new.start)}: {name} is {_slower(new)}, day after day"
    finding.is_confirmed = True
    finding.advice = (
        f"Find what else runs on this machine {_hours(new)}, and move or limit it"
        if tier.local
        else f"Use another tier {_hours(new)}"
    )
    return finding


def _slower(window: DailyWindow) -> str:
    return f"{say.multiple(window.times_slower)} slower {_hours(window)}"


def _hours(window: DailyWindow) -> str:
    return (
        f"between {say.local(window.start):%H:%M} and {say.local(window.start + window.hours * HOUR):%H:%M}"
    )


def uptime_finding(
    history: History,
    tier: TierHistory,
    controls: list[tuple[Track, Finding]],
    others: list[tuple[Track, Finding]],
) -> Finding | None:
    """`controls` decide it. `others` are looked at only once it is found, so that they add no false alarm."""
    restarts = _restarts(history, tier)
    judged = [(uptime, track, plain) for track, plain in controls if (uptime := _judge(track, restarts))]
    if not judged:
        return None
    uptime, track, plain = max(judged, key=lambda each: (_lasting(each[0]) is not None, bool(each[0].wear)))
    found = Finding(
        subject=tier.name,
        kind=UPTIME,
        drift=without_baseline(False, uptime.samples),
        summary="no lasting decay with uptime shows across "
        + say.count(uptime.restarts, "restart or reload", "restarts or reloads"),
    )
    if uptime.wear and uptime.wear.ended is not None:
        when = f"from {say.moment(uptime.wear.since)} to {say.moment(uptime.wear.ended)}"
        summary = f"{track.kind.on(plain.series)} slowed with uptime between restarts, {when}"
        found.episodes.append(PastEpisode(uptime.wear.since, uptime.wear.ended, summary))
        found.note(found.episodes[-1].note)
    elif uptime.wear:
        _tell(found, history, tier, track, plain.series, uptime.wear)
        judged += [(own, track, plain) for track, plain in others if (own := _judge(track, restarts))]
        for own, track, plain in judged:
            if wear := _lasting(own):
                _tell(plain, history, tier, track, plain.series, wear)
            elif plain.state == "improving":
                plain.note("This server slows with uptime, so the gain may last only until it has aged again")
    return found


def _lasting(uptime: Uptime) -> Wear | None:
    return uptime.wear if uptime.wear and uptime.wear.ended is None else None


def _tell(
    found: Finding, history: History, tier: TierHistory, track: Track, series: str | None, wear: Wear
) -> None:
    """A plain verdict would say steady, slower or faster by turns, with the point in the lifetime."""
    drift = without_baseline(True, found.drift.samples, wear.since)
    found.drift = replace(drift, baseline=wear.fresh, current=wear.worn, change=wear.worn / wear.fresh - 1)
    unit, lifetime = track.kind.unit, say.format_duration(wear.lifetime_s)
    found.retell(
        f"{track.kind.on(series)} slows with uptime, and a restart restores it",
        f"It goes from {unit(wear.fresh)} to {unit(wear.worn)} in about {lifetime}, "
        f"and has come back at {say.count(wear.restored, 'restart')}{say.since(wear.since)}",
    )
    found.episodes = []
    # A reboot renews the host too, so it cannot tell the two apart.
    reboots = sum(e.kind == EventKind.REBOOTED and e.ts >= wear.since for e in history.events)
    found.cause = "server" if not tier.local or reboots < wear.restored else None
    when = f"{'now, and then ' if wear.is_worn_now else ''}every {say.format_duration(wear.lifetime_s / 3)}"
    found.advice = f"Restart {tier.watch or 'the server'} {when} until a release stops the decay"
    found.is_confirmed = True


def _judge(track: Track, restarts: list[Floats]) -> Uptime | None:
    found = (
        judge_uptime(track.rows.ts, track.values, times, worse=track.kind.worse, items=track.items)
        for times in restarts
    )
    return max(filter(None, found), key=lambda each: (bool(_lasting(each)), bool(each.wear)), default=None)


def _restarts(history: History, tier: TierHistory) -> list[Floats]:
    """Of the server, and then with the model's loads too: what has aged may be in either."""
    names = {tier.name, tier.watch}
    if not history.tiers:  # nothing says which server is this tier's
        names |= {event.subject for event in history.events}
    restarts = [
        event.ts
        for event in history.events
        if (event.kind == EventKind.RESTARTED and event.subject in names)
        or (event.kind == EventKind.REBOOTED and tier.local)
    ]
    rows = tier.attempts
    restarts += rows.ts[rows.has("reason", "unreachable")].tolist()  # all that shows of an unwatched one
    model = history.tiers.get(tier.name, {}).get("model")
    runners = [runner for runner in history.runners if runner.name in names]
    own = [runner for runner in runners if runner.model == model]
    loads = [runner.ts for runner in (own if len({runner.model for runner in runners}) > 1 else runners)[1:]]
    loads += rows.ts[rows.cold].tolist()
    return [np.unique(times) for times in (restarts, restarts + loads if loads else []) if times]
