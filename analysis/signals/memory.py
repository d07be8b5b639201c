"""Memory growth of each runner within its lifetime, and the wall that it leads to."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from soakd.analysis import (
    Drift,
    Lifetime,
    Wall,
    forecast_wall,
    judge_lifetime,
    memory_after_restarts,
    speed_after_restarts,
)
from soakd.analysis.curves import curve
from soakd.analysis.observations import Observed
from soakd.analysis.observations.accumulation import FindTheLeak, RestartAdvice
from soakd.analysis.observations.drift import VerdictExpected
from soakd.analysis.observations.memory import (
    REST_OF_TREE,
    CacheFilled,
    CapPromptCache,
    DetectableGrowth,
    GrowthSpan,
    LeakOrCache,
    LikelyLeak,
    MemoryGrowth,
    PastRestarts,
    ProcessEnded,
    PromptCacheMayBeFilling,
    RebaselineIfRetired,
    RoseInOneStep,
    SpeedHeldUntilRestarts,
    WallAhead,
)
from soakd.analysis.signals import accumulation, cause, handles, host, processes
from soakd.analysis.signals import like_for_like as like
from soakd.analysis.signals.finding import Finding
from soakd.analysis.signals.like_for_like import TierHistory
from soakd.analysis.signals.processes import MemorySeries
from soakd.analysis.stats.memory.growth import SMALLEST_GROWTH_BYTES
from soakd.analysis.stats.memory.wall import cgroup_wall
from soakd.common.units import DAY, HOUR
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import History
from soakd.storage.records import Runner

_MOST_LIFETIMES = 24  # the latest of any length: a server that unloads idle models has hundreds a month
_FEWEST_SAMPLES = 10
_STEP_SAMPLES = 3  # a model may take a few to load
_STEP_SHARE = 0.8  # of all the growth
_MODEL_CHANGES = (EventKind.SERVED_MODEL_CHANGED, EventKind.DIGEST_CHANGED)


def findings(history: History, tiers: list[TierHistory], gpu_wall: Wall | None = None) -> Iterator[Finding]:
    for name, every in history.trees.by("name"):
        start = like.baseline_start(history, name)
        now = max(float(every.ts[-1]), history.end - HOUR)  # a tree that is no longer watched has ended
        by_model = processes.lives(history, name, every)
        for model, lives in by_model.items():
            lives = [
                MemorySeries(x.times[x.times >= start], x.held_bytes[x.times >= start], x.runner)
                for x in lives
            ]
            if lives := [life for life in lives if len(life.times)]:
                users = _users(history, tiers, name, model)
                yield _growth(history, name, model, lives, users, now, gpu_wall if users else None)
        tree = every.between(start)
        yield from filter(
            None, [processes.orphans(name, tree, by_model), processes.vram_claim(history, name, tree)]
        )


def _users(history: History, tiers: list[TierHistory], name: str, model: str | None) -> list[TierHistory]:
    """The tiers whose requests a process serves, as far as that is known."""
    served = [tier for tier in tiers if name in (tier.watch, tier.name)]
    if not history.tiers and name != "soakd" and len(tiers) == 1:
        return tiers
    same_model = [tier for tier in served if history.tiers.get(tier.name, {}).get("model") == model]
    runs_one_model = len({runner.model for runner in history.runners if runner.name == name}) <= 1
    return same_model or (served if runs_one_model or model == REST_OF_TREE else [])


def _growth(
    history: History,
    name: str,
    model: str | None,
    lives: list[MemorySeries],
    users: list[TierHistory],
    now: float,
    gpu_wall: Wall | None,
) -> Finding:
    names = [tier.name for tier in users]
    # A visit ends when the owner calls, and their requests are not counted.
    is_shared = any(event.kind == EventKind.VISITED and event.subject in names for event in history.events)
    requests = history.calls[history.calls.has("tier", *names)].ts if names and not is_shared else None
    worth_judging = [life for life in lives[:-1] if len(life.times) >= _FEWEST_SAMPLES][-_MOST_LIFETIMES:]
    candidates = [*worth_judging, lives[-1]]
    judged = [
        judge_lifetime(
            life.times,
            life.held_bytes,
            request_times=requests,
            cache_limit_bytes=life.runner.prompt_cache_bytes if life.runner else None,
        )
        for life in candidates
    ]
    # A restart hides a leak for a while, so the last lifetime that could be judged speaks for a young one.
    last = max(float(life.times[-1]) for life in lives)
    recent = [i for i, lifetime in enumerate(judged) if (lifetime.ended or last) >= last - DAY]
    chosen = max((i for i in recent if judged[i].growth != "too_short"), default=len(judged) - 1)
    life, lifetime = candidates[chosen], judged[chosen]
    is_running = life.times[-1] >= now
    wall = _nearest_wall(history, name, lifetime, gpu_wall) if is_running else None
    if wall and lifetime.growth != "growing":
        lifetime, wall = _slow_growth_against(wall, lifetime, now)
    times = np.concatenate([x.times for x in lives])
    order = np.argsort(times, kind="stable")
    held = np.concatenate([x.held_bytes for x in lives])[order]
    finding = Finding(
        subject=name,
        signal="memory",
        series=model,
        drift=_as_drift(lifetime),
        summary=_summary(model, lifetime, lives),
        curve=curve("process_memory", model, times[order], held),
        detail={"bytes_per_hour": lifetime.bytes_per_hour, "bytes_per_request": lifetime.bytes_per_request},
    )
    subjects: set[str | None] = {name, "host", *(tier.name for tier in users)}
    step = _one_step(history, subjects, lifetime, life)
    finding.note(*_notes(lifetime, life, lives, step, is_running=is_running))
    if not is_running and lifetime.growth != "too_short":
        finding.note(ProcessEnded(float(life.times[-1])))
    if wall:
        finding.wall, finding.detail["restart_every_s"] = wall, wall.restart_every_s
        has_time = finding.state == "degrading" and wall.earliest - now >= handles.URGENT_S
        finding.note(WallAhead(wall, now, has_time))
    if finding.state == "degrading":
        finding.advice = _advice(name, lifetime, wall, now, is_retired=last < now - DAY)
        finding.is_confirmed = _is_plain(lifetime, wall, now)
        if not any(earlier.growth == "growing" for earlier in judged[:chosen]):
            finding.note(cause.coincidences(history, subjects, finding.drift, times[order]))
    if finding.state == "degrading" or any(x.growth == "growing" for x in judged):
        effect = memory_after_restarts(judged)
        finding.note(PastRestarts("memory", effect) if effect.worn else None, _speed_restored(users, lives))
    return finding


def _nearest_wall(history: History, name: str, lifetime: Lifetime, gpu_wall: Wall | None) -> Wall | None:
    headroom, tree = host.headroom(history.host), history.trees[history.trees.has("name", name)]
    cgroup = handles.room("cgroup", tree.cgroup_bytes, tree.cgroup_limit_bytes)
    walls = [
        forecast_wall(lifetime, headroom) if headroom else None,
        cgroup_wall(lifetime, cgroup.left, cgroup.size) if cgroup else None,
        gpu_wall if lifetime.growth == "growing" else None,
    ]
    return min(filter(None, walls), key=lambda wall: wall.expected, default=None)


def _slow_growth_against(wall: Wall, lifetime: Lifetime, now: float) -> tuple[Lifetime, Wall | None]:
    """Growth that is small beside the process is a fault all the same, if it is large beside the room."""
    age_s = now - (lifetime.started or now)
    grown = (lifetime.bytes_per_hour or 0) * age_s / HOUR
    if grown >= SMALLEST_GROWTH_BYTES and wall.expected - now <= min(age_s, accumulation.HORIZON_S):
        slow = replace(lifetime, growth="growing_slowly", state="degrading", expected_by=None)
        return replace(slow, since=lifetime.started), wall
    is_worth_telling = age_s >= accumulation.PROVEN_S and wall.earliest < now + accumulation.FAR_OFF_S
    return lifetime, wall if is_worth_telling else None


def _is_plain(lifetime: Lifetime, wall: Wall | None, now: float) -> bool:
    """Whether waiting for a second look could tell nothing new, or would take too long."""
    if wall and not wall.cache_fills_first and accumulation.is_near(wall, now, now - (lifetime.since or now)):
        return True
    return lifetime.cache_room_bytes is None and (lifetime.change or 0) > 1


def _advice(name: str, lifetime: Lifetime, wall: Wall | None, now: float, *, is_retired: bool) -> Observed:
    if is_retired:
        return RebaselineIfRetired(name)
    is_urgent = wall is not None and not wall.cache_fills_first and wall.earliest - now < handles.URGENT_S
    if lifetime.cache_room_bytes is not None and not (wall and wall.limit == "gpu"):
        grown = (lifetime.current_bytes or 0) - (lifetime.baseline_bytes or 0)
        fitting = (grown + wall.room_bytes) / 2 if wall and not wall.cache_fills_first else None
        return CapPromptCache(name, fitting, is_urgent)
    if wall and is_urgent:
        return RestartAdvice(name, None, wall.limit)
    if wall and wall.earliest - now < accumulation.FAR_OFF_S:
        return RestartAdvice(name, wall.restart_every_s)
    return FindTheLeak(name, "process_memory")


def _one_step(
    history: History, subjects: set[str | None], lifetime: Lifetime, life: MemorySeries
) -> RoseInOneStep | None:
    """A cache fills request by request. What comes all at once was loaded."""
    if lifetime.growth != "levelled_off":
        return None
    kept = np.minimum.accumulate(life.held_bytes[::-1])[::-1]
    rises = kept[_STEP_SAMPLES:] - kept[:-_STEP_SAMPLES]
    at = int(np.argmax(rises))
    if rises[at] < _STEP_SHARE * ((lifetime.current_bytes or 0) - (lifetime.baseline_bytes or 0)):
        return None
    ts = float(life.times[at + 1 + int(np.argmax(np.diff(kept[at : at + _STEP_SAMPLES + 1])))])
    slack_s = min(HOUR, float(life.times[-1] - life.times[0]) / 10)
    changes = [e for e in history.events if e.kind in _MODEL_CHANGES and e.subject in subjects]
    return RoseInOneStep(ts, any(abs(event.ts - ts) <= slack_s for event in changes))


def _as_drift(lifetime: Lifetime) -> Drift:
    rate, base = lifetime.bytes_per_hour, lifetime.baseline_bytes

    def daily(bytes_per_hour: float | None) -> float | None:
        return 24 * bytes_per_hour / base if base and bytes_per_hour is not None else None

    return Drift(
        state=lifetime.state,
        samples=lifetime.samples,
        provisional=lifetime.provisional,
        expected_by=lifetime.expected_by,
        baseline=base,
        current=lifetime.current_bytes,
        change=lifetime.change,
        slope_per_day=daily(rate),
        slope_low=daily(lifetime.bytes_per_hour_low),
        slope_high=daily(lifetime.bytes_per_hour_high),
        shape="creep"
        if lifetime.state == "degrading"
        else "plateau"
        if lifetime.growth == "levelled_off"
        else None,
        since=lifetime.since,
    )


def _summary(model: str | None, lifetime: Lifetime, lives: list[MemorySeries]) -> MemoryGrowth:
    return MemoryGrowth(
        model=model,
        lifetime=lifetime,
        current_bytes=lifetime.current_bytes or float(lives[-1].held_bytes[-1]),
        is_fault=lifetime.state == "degrading",
        lifetimes=len(lives),
        longest_s=float(max(life.times[-1] - life.times[0] for life in lives)),
    )


def _notes(
    lifetime: Lifetime,
    life: MemorySeries,
    lives: list[MemorySeries],
    step: Observed | None,
    *,
    is_running: bool,
) -> Iterator[Observed]:
    if lifetime.growth == "too_short":
        if is_running:
            yield VerdictExpected(lifetime.expected_by, if_process_lasts=len(lives) > 1)
    elif lifetime.growth == "flat":
        if lifetime.detectable_bytes_per_hour:
            yield DetectableGrowth(lifetime.detectable_bytes_per_hour)
    elif lifetime.growth != "growing_slowly":
        yield GrowthSpan(
            lifetime.baseline_bytes or 0, lifetime.current_bytes or 0, lifetime.bytes_per_request
        )
        yield step or _cache_or_leak(lifetime, life.runner)


def _cache_or_leak(lifetime: Lifetime, runner: Runner | None) -> Observed:
    cache = runner.prompt_cache_bytes if runner else None
    if lifetime.growth == "levelled_off":
        return CacheFilled(has_prompt_cache=bool(cache))
    if lifetime.cache_room_bytes is not None:
        return PromptCacheMayBeFilling(None if cache == -1 else cache or 0)
    if cache is None and (runner is None or "llama" in (runner.command or "llama")):
        return LeakOrCache()
    return LikelyLeak(cache)


def _speed_restored(users: list[TierHistory], lives: list[MemorySeries]) -> Observed | None:
    if not users or len(lives) < 2:
        return None
    rows = users[0].attempts
    rows = rows[rows.timed & rows.control & ~rows.cache_hit]
    restarts = [float(life.times[0]) for life in lives[1:][-_MOST_LIFETIMES:]]
    effect = speed_after_restarts(rows.ts, rows.timed_ttft_s, restarts)
    if effect.worn:
        return PastRestarts("ttft", effect)
    return SpeedHeldUntilRestarts() if effect.restarts else None
