"""Verdicts on a slow tail and on slow hours, and the slowdowns that are over."""

from dataclasses import replace

import numpy as np

from soakd.analysis.observations import shapes as observed
from soakd.analysis.observations.remedies import TierRemedy
from soakd.analysis.signals import cause
from soakd.analysis.signals.finding import Finding, PastEpisode, without_baseline
from soakd.analysis.signals.like_for_like import TierHistory
from soakd.analysis.signals.tracks import Track
from soakd.analysis.stats.shapes.past import past_slowdowns
from soakd.analysis.stats.shapes.slow_hours import judge_slow_hours
from soakd.analysis.stats.shapes.tail import judge_tail
from soakd.storage.history import History

_UNNOTICED_S = 0.1  # a busy machine's scheduler alone can multiply a shorter wait


def without_episodes(track: Track, series: str) -> tuple[Track, list[PastEpisode]]:
    """The way back from a slowdown would otherwise read as an improvement."""
    times, measure = track.rows.ts, track.measure
    kept, episodes = np.ones(len(times), dtype=np.bool_), []
    for past in past_slowdowns(times, track.values, worse=measure.worse, items=track.items):
        kept &= (times < past.start) | (times >= past.end)
        episodes.append(PastEpisode(past.start, past.end, observed.WasSlower(measure.quantity, series, past)))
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
                subjects = cause.subjects_of(history, tier)
                shape.note(cause.coincidences(history, subjects, shape.drift, track.rows.ts))
                if plain.state == "stable":
                    plain.summary = observed.MedianHolds(track.measure.quantity, series, plain.drift.current)
                    plain.notes = [observed.MedianHides(shape.summary)]
        if own:
            shapes = [shape for shape, _, _ in own]
            found.append(max(shapes, key=lambda shape: (shape.state == "degrading", bool(shape.episodes))))
    return found


def _tail(tier: TierHistory, series: str, track: Track) -> Finding | None:
    worse = track.measure.worse
    unnoticed = _UNNOTICED_S if worse == "up" else 0
    tail = judge_tail(track.rows.ts, track.values, worse=worse, items=track.items, unnoticed=unnoticed)
    if tail is None:
        return None
    is_new = tail.since is not None
    drift = without_baseline(is_new, tail.samples, tail.since)
    return Finding(
        subject=tier.name,
        signal="tail",
        series=series,
        drift=replace(drift, baseline=tail.share_before, current=tail.share),
        summary=observed.SlowTail(track.measure.quantity, series, tail),
        advice=TierRemedy("find_stalls", tier.watch or tier.name) if is_new else None,
        is_confirmed=is_new,
    )


def _slow_hours(tier: TierHistory, series: str, track: Track) -> Finding | None:
    hours = judge_slow_hours(track.rows.ts, track.values, worse=track.measure.worse, items=track.items)
    if hours is None:
        return None
    quantity, new = track.measure.quantity, hours.new
    finding = Finding(
        subject=tier.name,
        signal="slow_hours",
        series=series,
        drift=without_baseline(False, hours.samples),
        summary=observed.UsualHours(quantity, series, hours.usual),
    )
    if new is None:
        return finding
    summary = observed.NewSlowHours(quantity, series, new, hours.ended)
    if hours.ended is not None:
        finding.episodes.append(PastEpisode(new.start, hours.ended, summary))
        finding.note(observed.NowOver(summary))
        return finding
    change = new.times_slower - 1 if track.measure.worse == "up" else 1 / new.times_slower - 1
    finding.drift = replace(without_baseline(True, hours.samples, new.start), change=change)
    finding.summary, finding.is_confirmed = summary, True
    finding.advice = observed.FindDailyJob(new, tier.local)
    return finding
