"""First token, decoding, the prompt cache and sustained load."""

import math
from dataclasses import replace

import numpy as np

from soakd.analysis import judge
from soakd.analysis.judging import buffering, cause, drifting, remedies
from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.like_for_like import Series, TierHistory
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals import probe, shapes
from soakd.analysis.signals.shapes import DECODE_CHART, TTFT_CHART, Track
from soakd.analysis.stats.arrays import median
from soakd.analysis.stats.drift.samples import MIN_CHANGE
from soakd.common import formatting as say
from soakd.common.units import DAY
from soakd.storage import series as sources
from soakd.storage.columns import Floats
from soakd.storage.history import Attempts, History

TTFT = Signal(
    name="ttft",
    subject="tier",
    degrading_when="the first token has slowed, on the canary or on a schedule's repeated items",
    columns="calls.ttft_s",
    noun="first token",
    unit=say.seconds,
    label="first token",
    advice=remedies.TRY_A_RESTART,
    group="speed",
    shares=("other_model", "server_memory"),
    is_telling=True,
    all_clear="first",
    charts=(TTFT_CHART,),
    place_in_report=1,
)

DECODE = replace(
    TTFT,
    name="decode",
    degrading_when="decoding has slowed, on the canary or on a schedule's repeated items",
    columns="calls.decode_tps",
    noun="decoding",
    unit=say.speed,
    worse="down",
    label="decoding",
    charts=(DECODE_CHART,),
    place_in_report=2,
)

PREFILL_CHART = Chart(
    title="reading the prompt",
    unit="tok/s",
    source=sources.SERIES_OF_TASKS,
    lines={"median": "prefill_tps"},
    baseline="prefill",
)
PREFILL = replace(
    DECODE,
    name="prefill",
    degrading_when="the server reads the canary's prompt 25% more slowly, by its own timings",
    columns="",
    noun="reading the prompt",
    label="",
    all_clear=None,
    charts=(PREFILL_CHART, TTFT_CHART),
    place_in_report=None,
)

DURATION_CHART = Chart(
    title="task time",
    unit="s",
    source=sources.SERIES_OF_TASKS,
    lines={"median": "untimed_task_s"},
    baseline="duration",
    is_routine=True,
)
DURATION = replace(
    TTFT,
    name="duration",
    degrading_when="a `command` takes longer",
    columns="tasks.duration_s",
    noun="a whole task",
    label="task time",
    advice="Check the agent's own log, and keep a canary on this tier to tell it from the server",
    charts=(DURATION_CHART,),
    place_in_report=3,
)

CACHE_CHART = Chart(
    title="cache reuse", unit="ratio", source=sources.SERIES_OF_TASKS, lines={"reused": "reused"}
)
CACHE_REUSE = Signal(
    name="cache_reuse",
    subject="tier",
    degrading_when="an exact repeat is read again from the start",
    columns="calls.cached_tokens",
    noun="cache reuse",
    unit=say.percent,
    worse="down",
    advice=remedies.CHECK_THE_CACHE,
    shares=("other_model",),
    rank=220,
    charts=(CACHE_CHART, TTFT_CHART),
)

UNDER_LOAD = Signal(
    name="under_load",
    subject="tier",
    degrading_when="back-to-back canaries decode 15% slower than those after a pause",
    noun="decoding under load",
    unit=say.speed,
    worse="down",
    advice=remedies.COOL,
    charts=(DECODE_CHART,),
)

SIGNALS: tuple[Signal, ...] = (TTFT, DECODE, PREFILL, DURATION, *shapes.SIGNALS, CACHE_REUSE, UNDER_LOAD)

# An install has dozens of series, so one that moves while the canary does not has more to prove.
MIN_CHANGE_ALONE = 0.15
_MIN_CHANGE_OF_PREFILL = 0.25  # a smaller one that matters shows in the first token
_USEFUL_REUSE = 0.3  # below this the server had no cache to lose
_LOST_REUSE = 0.25
_RESTED_S, _BACK_TO_BACK_S = 20, 5
_FEWEST_BURSTS = 10
_SLOWER_UNDER_LOAD = 0.15


def findings(look: Look, tier: TierHistory) -> list[Finding]:
    history, every = look.history, look.series[tier.name]
    controls = cause.Controls(history, look.of(probe.findings))
    found: list[Finding] = []
    canaries: dict[str, Finding] = {}
    leading: list[tuple[Track, Finding]] = []
    others: list[tuple[Track, Finding]] = []
    fixed = [series for series in every if not series.has_growing_prompts]
    has_canary = any(series.is_control for series in fixed)
    for series in sorted(fixed, key=lambda series: (not series.is_control, series.is_cache_hit)):
        tracks = _tracks(series)
        if series.is_cache_hit and (reuse := _cache_reuse(history, tier, series, canaries.get("ttft"))):
            found.append(reuse)
            if reuse.state == "degrading":  # the repeat starts later because the cache is gone
                tracks = [track for track in tracks if track.kind != TTFT]
        judged = [(track, _plain(controls, tier, series, track, canaries)) for track in tracks]
        found += [finding for _, finding in judged]
        if series.is_control:
            canaries = {finding.signal: finding for _, finding in judged} | canaries
        # Shapes are sought on the canary alone, where there is one: more series would mean more noise.
        is_leading = not series.is_cache_hit and (series.is_control or not has_canary)
        own = [each for each in judged if is_leading and each[0].kind != PREFILL]
        found += shapes.findings(history, tier, series.name, own)
        leading += own
        others += [each for each in judged if not is_leading or each[0].kind == PREFILL]
    if aging := shapes.uptime_finding(history, tier, leading, others):
        found.append(aging)
    if tier.local and (under_load := _under_load(history, tier)):
        found.append(under_load)
    return found


def _tracks(series: Series) -> list[Track]:
    rows = series.rows[series.rows.timed]
    if not series.is_control and not series.is_external:
        rows = like.seen_before(rows)
    items = None if series.is_control else like.same_work(rows)
    if series.is_external:
        return [Track(DURATION, rows, rows.duration_s, rows.timed_out, items)]
    found = [Track(TTFT, rows, rows.timed_ttft_s, rows.ttft_censored, items)]
    speeds = buffering.decode_tps(rows)
    if np.isfinite(speeds).any():
        stalled = rows.timed_out & ~rows.ttft_censored  # the first token came, and the last never did
        found.append(Track(DECODE, rows, speeds, stalled, items))
    if series.is_control and not series.is_cache_hit:
        # A short prompt is a small part of the wait for the first token, which can hide it.
        read = rows.prompt_tokens - np.nan_to_num(rows.cached_tokens)
        speeds = read / np.where(rows.server_prefill_s > 0, rows.server_prefill_s, np.nan)
        if np.isfinite(speeds).any():
            found.append(Track(PREFILL, rows, speeds, np.zeros(len(rows), dtype=np.bool_), items))
    return found


def _plain(
    controls: cause.Controls, tier: TierHistory, series: Series, every: Track, canaries: dict[str, Finding]
) -> Finding:
    kind = every.kind
    is_second = not series.is_control or (series.is_cache_hit and kind == DECODE)
    is_alone = is_second and canaries and not any(finding.moved for finding in canaries.values())
    min_change = MIN_CHANGE_ALONE if is_alone else MIN_CHANGE
    track, episodes = shapes.without_episodes(every, series.name)
    drift = track.judged(_MIN_CHANGE_OF_PREFILL if kind == PREFILL else min_change)
    finding = drifting.finding(kind, tier.name, series.name, drift, every.rows.ts)
    control = None if series.is_control else _control(canaries, kind.name)
    controls.explain_speed(finding, tier, track.rows, control)
    finding.episodes, finding.is_alone = episodes, bool(is_alone)
    finding.note(*(episode.note for episode in episodes[-1:]))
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
    finding = drifting.finding(CACHE_REUSE, tier.name, series.schedule, drift, hits.ts)
    if not is_reported:
        finding.note("The server reports no cached tokens, so reuse is the time that an exact repeat saves")
    if finding.state == "degrading":
        finding.cause = "cache"
        finding.note(cause.CACHE_LOST)
    if finding.moved:
        cause.note_coincidences(finding, history, cause.subjects_of(history, tier), hits.ts)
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
        kind=UNDER_LOAD,
        drift=replace(drift, change=-slower),
        summary="decoding is not much slower back to back than after a rest",
    )
    if is_slower:
        finding.summary = f"decoding is {say.percent(slower)} slower under load, and recovers at rest"
        finding.note(
            f"It is {say.speed(at_rest * (1 - slower))} back to back and {say.speed(at_rest)} after a pause, "
            f"over {say.count(bursts, 'spell')}"
        )
        cause.note_slow_clock(finding, rows[rested], rows[loaded])
        finding.cause = "host" if "slow_clock" in finding.signs else None
    return finding
