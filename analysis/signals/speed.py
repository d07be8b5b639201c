"""First token, decoding, the prompt cache and sustained load."""

import math
from dataclasses import replace

import numpy as np

from soakd.analysis import judge
from soakd.analysis.observations.shapes import NowOver
from soakd.analysis.observations.speed import CacheLost, LoadedAndRestedSpeeds, ReuseInferred, SpeedUnderLoad
from soakd.analysis.signals import buffering, cause, shapes, uptime
from soakd.analysis.signals import like_for_like as like
from soakd.analysis.signals.finding import Finding, without_baseline
from soakd.analysis.signals.like_for_like import Series, TierHistory
from soakd.analysis.signals.measures import CACHE_REUSE, DECODE, PREFILL, TTFT
from soakd.analysis.signals.tracks import Track, tracks_of
from soakd.analysis.stats.arrays import median
from soakd.analysis.stats.drift.samples import MIN_CHANGE
from soakd.common.units import DAY
from soakd.storage.columns import Floats
from soakd.storage.history import Attempts, History

# An install has dozens of series, so one that moves while the canary does not has more to prove.
MIN_CHANGE_ALONE = 0.15
_MIN_CHANGE_OF_PREFILL = 0.25  # a smaller one that matters shows in the first token
_USEFUL_REUSE = 0.3  # below this the server had no cache to lose
_LOST_REUSE = 0.25
_RESTED_S, _BACK_TO_BACK_S = 20, 5
_FEWEST_BURSTS = 10
_SLOWER_UNDER_LOAD = 0.15


def findings(controls: cause.Controls, tier: TierHistory, every: list[Series]) -> list[Finding]:
    history = controls.history
    found: list[Finding] = []
    canaries: dict[str, Finding] = {}
    leading: list[tuple[Track, Finding]] = []
    others: list[tuple[Track, Finding]] = []
    fixed = [series for series in every if not series.has_growing_prompts]
    has_canary = any(series.is_control for series in fixed)
    for series in sorted(fixed, key=lambda series: (not series.is_control, series.is_cache_hit)):
        tracks = tracks_of(series)
        if series.is_cache_hit and (reuse := _cache_reuse(history, tier, series, canaries.get("ttft"))):
            found.append(reuse)
            if reuse.state == "degrading":  # the repeat starts later because the cache is gone
                tracks = [track for track in tracks if track.measure != TTFT]
        judged = [(track, _plain(controls, tier, series, track, canaries)) for track in tracks]
        found += [finding for _, finding in judged]
        if series.is_control:
            canaries = {finding.signal: finding for _, finding in judged} | canaries
        # Shapes are sought on the canary alone, where there is one: more series would mean more noise.
        is_leading = not series.is_cache_hit and (series.is_control or not has_canary)
        own = [each for each in judged if is_leading and each[0].measure != PREFILL]
        found += shapes.findings(history, tier, series.name, own)
        leading += own
        others += [each for each in judged if not is_leading or each[0].measure == PREFILL]
    if aging := uptime.finding(history, tier, leading, others):
        found.append(aging)
    if tier.local and (under_load := _under_load(history, tier)):
        found.append(under_load)
    return found


def _plain(
    controls: cause.Controls, tier: TierHistory, series: Series, every: Track, canaries: dict[str, Finding]
) -> Finding:
    measure = every.measure
    is_second = not series.is_control or (series.is_cache_hit and measure == DECODE)
    is_alone = is_second and canaries and not any(finding.moved for finding in canaries.values())
    min_change = MIN_CHANGE_ALONE if is_alone else MIN_CHANGE
    track, episodes = shapes.without_episodes(every, series.name)
    drift = track.judged(_MIN_CHANGE_OF_PREFILL if measure == PREFILL else min_change)
    finding = measure.finding(tier.name, series.name, drift, every.rows.ts, every.values)
    control = None if series.is_control else _control(canaries, measure.signal)
    controls.explain_speed(finding, tier, track.rows, control)
    finding.episodes, finding.is_alone = episodes, bool(is_alone)
    finding.note(*(NowOver(episode.summary) for episode in episodes[-1:]))
    return finding


def _control(canaries: dict[str, Finding], signal: str) -> Finding | None:
    """The same signal on the canary. A whole task depends on all, so it takes the one that moved most."""
    if signal in canaries:
        return canaries[signal]
    # A command that streams nothing to a person loses no time to a buffering proxy.
    own = [finding for finding in canaries.values() if finding.cause != "path"]
    return max(
        own,
        key=lambda f: (
            f.state == "degrading",
            f.state == "stable",
            abs(math.log1p(max(f.drift.change or 0, -0.99))),
        ),
        default=None,
    )


def _cache_reuse(history: History, tier: TierHistory, series: Series, miss: Finding | None) -> Finding | None:
    hits = series.rows[series.rows.timed]
    reuse = hits.cached_tokens / np.maximum(hits.prompt_tokens, 1)
    is_reported = np.isfinite(reuse[-20:]).any()
    if not is_reported:
        if miss is None or miss.state == "degrading":
            return None  # a server that delays every call would look like one that lost its cache
        reuse = _time_saved(tier, series, hits)
    drift = judge(hits.ts, reuse, worse="down", min_change=_LOST_REUSE)
    if drift.state != "too_early" and max(drift.baseline or 0, drift.current or 0) < _USEFUL_REUSE:
        return None
    finding = CACHE_REUSE.finding(tier.name, series.schedule, drift, hits.ts, reuse)
    if not is_reported:
        finding.note(ReuseInferred())
    if finding.state == "degrading":
        finding.cause = "cache"
        finding.note(CacheLost())
    if finding.moved:
        finding.note(cause.coincidences(history, cause.subjects_of(history, tier), drift, hits.ts))
    return finding


def _time_saved(tier: TierHistory, series: Series, hits: Attempts) -> Floats:
    rows = tier.attempts
    misses = rows[rows.timed & rows.has("schedule", series.schedule) & ~rows.cache_hit]
    if not len(misses):
        return np.full(len(hits), np.nan)
    previous = np.maximum(np.searchsorted(misses.ts, hits.ts, side="right") - 1, 0)
    return np.clip(1 - hits.ttft_s / np.maximum(misses.ttft_s[previous], 1e-9), 0, 1)


def _under_load(history: History, tier: TierHistory) -> Finding | None:
    """Compares each burst of back-to-back canaries with the rested one before it, so drift cancels out."""
    rows = tier.attempts.between(max(history.end - 3 * DAY, like.baseline_start(history, tier.name)))
    rows = rows[rows.control & (rows.timed_decode_tps > 0)]
    rows = rows[~buffering.is_held(rows)]
    rested = rows.idle_s >= _RESTED_S
    burst = np.cumsum(rested) - 1
    loaded = (rows.idle_s <= _BACK_TO_BACK_S) & (burst >= 0)
    bursts = len(np.unique(burst[loaded]))
    if bursts < _FEWEST_BURSTS:
        return None
    ratios = rows.decode_tps[loaded] / rows.decode_tps[rested][burst[loaded]]
    slower = 1 - (median(ratios) or 1)
    by_chance = 0.5 + 1.5 / bursts**0.5  # a sign test at three standard errors
    is_slower = slower >= _SLOWER_UNDER_LOAD and float(np.mean(ratios < 1)) >= by_chance
    at_rest = median(rows.decode_tps[rested]) or 0
    drift = replace(
        without_baseline(is_slower, len(ratios)), baseline=at_rest, current=at_rest * (1 - slower)
    )
    finding = Finding(
        subject=tier.name,
        signal="under_load",
        drift=replace(drift, change=-slower),
        summary=SpeedUnderLoad(slower if is_slower else None),
    )
    if is_slower:
        slow_clock = cause.clock(rows[rested], rows[loaded])
        finding.note(LoadedAndRestedSpeeds(at_rest * (1 - slower), at_rest, bursts), slow_clock)
        finding.cause = "host" if slow_clock else None
    return finding
