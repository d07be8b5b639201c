"""The verdict on speed that decays with uptime, which overrules the plain ones that it explains."""

from dataclasses import replace

import numpy as np

from soakd.analysis.observations import shapes as observed
from soakd.analysis.signals.finding import Finding, PastEpisode, without_baseline
from soakd.analysis.signals.like_for_like import TierHistory
from soakd.analysis.signals.tracks import Track
from soakd.analysis.stats.shapes.uptime import Uptime, Wear, judge_uptime
from soakd.storage.columns import Floats
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import History


def finding(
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
        signal="uptime",
        drift=without_baseline(False, uptime.samples),
        summary=observed.NoDecayWithUptime(uptime.restarts),
    )
    if uptime.wear and uptime.wear.ended is not None:
        summary = observed.DecaysWithUptime(track.measure.quantity, plain.series, uptime.wear)
        found.episodes.append(PastEpisode(uptime.wear.since, uptime.wear.ended, summary))
        found.note(observed.NowOver(summary))
    elif uptime.wear:
        found.curve = plain.curve
        _tell(found, history, tier, track, plain.series, uptime.wear)
        judged += [(own, track, plain) for track, plain in others if (own := _judge(track, restarts))]
        for own, track, plain in judged:
            if wear := _lasting(own):
                _tell(plain, history, tier, track, plain.series, wear)
            elif plain.state == "improving":
                plain.note(observed.RestartsExplainIt())
    return found


def _lasting(uptime: Uptime) -> Wear | None:
    return uptime.wear if uptime.wear and uptime.wear.ended is None else None


def _tell(
    found: Finding, history: History, tier: TierHistory, track: Track, series: str | None, wear: Wear
) -> None:
    """A plain verdict would say steady, slower or faster by turns, with the point in the lifetime."""
    drift = without_baseline(True, found.drift.samples, wear.since)
    found.drift = replace(drift, baseline=wear.fresh, current=wear.worn, change=wear.worn / wear.fresh - 1)
    found.summary = observed.DecaysWithUptime(track.measure.quantity, series, wear)
    found.notes, found.episodes = [observed.RestartsRestore(track.measure.quantity, wear)], []
    # A reboot renews the host too, so it cannot tell the two apart.
    reboots = sum(e.kind == EventKind.REBOOTED and e.ts >= wear.since for e in history.events)
    found.cause = "server" if not tier.local or reboots < wear.restored else None
    found.advice = observed.RestartRegularly(tier.watch, wear)
    found.is_confirmed = True


def _judge(track: Track, restarts: list[Floats]) -> Uptime | None:
    found = (
        judge_uptime(track.rows.ts, track.values, times, worse=track.measure.worse, items=track.items)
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
