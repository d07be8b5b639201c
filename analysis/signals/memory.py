"""Memory growth of each runner within its lifetime, and the wall that it leads to."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from soakd.analysis import (
    Drift,
    Lifetime,
    RestartEffect,
    Wall,
    forecast_wall,
    judge_lifetime,
    memory_after_restarts,
    speed_after_restarts,
)
from soakd.analysis.judging import accumulation, cause, drifting, lifetimes
from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.lifetimes import MemorySeries
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import REST_OF_TREE, Signal
from soakd.analysis.signals import gpu, pressure
from soakd.analysis.stats.arrays import latest
from soakd.analysis.stats.memory.growth import SMALLEST_GROWTH_BYTES
from soakd.analysis.stats.memory.lifetime import requests_counted_from
from soakd.analysis.stats.memory.wall import cgroup_wall, room_left
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR, MIB
from soakd.storage import series as sources
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import History, HostSamples, Trees
from soakd.storage.records import Runner

CGROUP = "its cgroup"  # a stored series name, in the place of a model's
_NOTABLE_LEAK_BYTES = 256 * MIB


def _causes_pressure(leak: Finding, other: Finding) -> bool:
    grown = (leak.drift.current or 0) - (leak.drift.baseline or 0)
    return other.kind is pressure.PRESSURE and grown >= _NOTABLE_LEAK_BYTES


def _most_memory(samples: HostSamples, tree: Trees) -> float | None:
    """What the tree could hold, by the same room as the wall."""
    if (held := latest(tree[-1:].held_bytes)) is None:
        return None
    headroom, cgroup = (
        pressure.headroom(samples),
        accumulation.room_under("cgroup", tree.cgroup_bytes, tree.cgroup_limit_bytes),
    )
    rooms = [*([room_left(headroom, held)] if headroom else []), *([cgroup.left] if cgroup else [])]
    return round(held + min(rooms)) if rooms else None


MEMORY_CHART = Chart(
    title="memory held",
    unit="bytes",
    source=sources.TREES,
    lines={"held": "held_bytes"},
    limit=_most_memory,
    baseline="memory",
    other_series=(CGROUP,),
    is_routine=True,
)
MEMORY = Signal(
    name="memory",
    subject="watched name",
    degrading_when="a model process's anonymous plus swapped memory keeps growing within its lifetime, "
    "or its cgroup is nearly full",
    columns="process_samples.anon_bytes process_samples.swap_bytes process_samples.cgroup_bytes "
    "process_samples.cgroup_limit_bytes runner_samples.anon_bytes runner_samples.swap_bytes",
    noun="memory",
    unit=say.format_size,
    preposition="of",
    advice="Restart {subject} from time to time, until you find why memory keeps growing",
    group="growth",
    explains=_causes_pressure,
    rank=30,
    is_telling=True,
    all_clear="otherwise",
    may_end_first=True,
    charts=(MEMORY_CHART,),
    place_in_report=2,
)

SIGNALS: tuple[Signal, ...] = (MEMORY,)

_CACHE_SETTING = "--cache-ram (LLAMA_ARG_CACHE_RAM under Ollama)"
_MOST_LIFETIMES = 24  # the latest of any length: a server that unloads idle models has hundreds a month
_FEWEST_SAMPLES = 10
_STEP_SAMPLES = 3  # a model may take a few to load
_STEP_SHARE = 0.8  # of all the growth
_MODEL_CHANGES = (EventKind.SERVED_MODEL_CHANGED, EventKind.DIGEST_CHANGED)


def findings(look: Look) -> Iterator[Finding]:
    history, tiers = look.history, look.tiers
    gpu_wall = next((found.wall for found in look.of(gpu.growth) if found.state == "degrading"), None)
    for name, every in history.trees.by("name"):
        start = like.baseline_start(history, name)
        now = max(float(every.ts[-1]), history.end - HOUR)  # a tree that is no longer watched has ended
        by_model = lifetimes.lives(history, name, every)
        for model, lives in by_model.items():
            lives = [
                MemorySeries(x.times[x.times >= start], x.held_bytes[x.times >= start], x.runner)
                for x in lives
            ]
            if lives := [life for life in lives if len(life.times)]:
                users = _users(history, tiers, name, model)
                yield _growth(history, name, model, lives, users, now, gpu_wall if users else None)


def note_growing_servers(look: Look) -> None:
    degrading = [finding for finding in look.findings if finding.state == "degrading"]
    growing = {finding.subject for finding in degrading if finding.kind is MEMORY}
    servers = {tier.name: tier.watch for tier in look.tiers if tier.watch in growing}
    for finding in degrading:
        if finding.subject in servers and "server_memory" in finding.kind.shares:
            finding.note(f"The memory of {servers[finding.subject]} is growing too")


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
    if requests_counted_from(lifetime) < history.days.whole_from:
        lifetime = replace(lifetime, bytes_per_request=None)
    is_running = life.times[-1] >= now
    wall = _nearest_wall(history, name, lifetime, gpu_wall) if is_running else None
    if wall and lifetime.growth != "growing":
        lifetime, wall = _slow_growth_against(wall, lifetime, now)
    finding = Finding(
        kind=MEMORY,
        subject=name,
        series=model,
        drift=_as_drift(lifetime),
        summary=_summary(model, lifetime, lives),
        detail={"bytes_per_hour": lifetime.bytes_per_hour, "bytes_per_request": lifetime.bytes_per_request},
    )
    subjects: set[str | None] = {name, "host", *(tier.name for tier in users)}
    step = _one_step(history, subjects, lifetime, life)
    finding.note(*_notes(lifetime, life, lives, step, is_running=is_running))
    if not is_running and lifetime.growth != "too_short":
        finding.note(accumulation.process_ended(float(life.times[-1])))
    if wall:
        finding.wall, finding.detail["restart_every_s"] = wall, wall.restart_every_s
        finding.note(_wall_ahead(wall, now, is_fault=finding.state == "degrading"))
    if finding.state == "degrading":
        finding.advice = _advice(finding, lifetime, now, is_retired=last < now - DAY)
        finding.is_confirmed = _is_plain(lifetime, wall, now)
        if not any(earlier.growth == "growing" for earlier in judged[:chosen]):
            times = np.sort(np.concatenate([x.times for x in lives]))
            cause.note_coincidences(finding, history, subjects, times)
    if finding.state == "degrading" or any(x.growth == "growing" for x in judged):
        effect = memory_after_restarts(judged)
        finding.note(
            _past_restarts("memory", say.format_size, effect) if effect.worn else None,
            _speed_restored(users, lives),
        )
    return finding


def _nearest_wall(history: History, name: str, lifetime: Lifetime, gpu_wall: Wall | None) -> Wall | None:
    headroom, tree = pressure.headroom(history.host), history.trees[history.trees.has("name", name)]
    cgroup = accumulation.room_under("cgroup", tree.cgroup_bytes, tree.cgroup_limit_bytes)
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


def _wall_ahead(wall: Wall, now: float, *, is_fault: bool) -> str:
    start = (
        "If so, it will level off before memory runs out. If not,"
        if wall.cache_fills_first
        else "At this rate"
    )
    ahead = f"{start} {accumulation.runs_out(wall, now)}"
    if is_fault and accumulation.URGENT_S <= wall.earliest - now < accumulation.FAR_OFF_S:
        return f"{ahead}. A restart every {say.format_duration(wall.restart_every_s)} would prevent that"
    return ahead


def _advice(finding: Finding, lifetime: Lifetime, now: float, *, is_retired: bool) -> str:
    name, wall = finding.subject, finding.wall
    if is_retired:
        return f"Rebaseline {name} if the process that grew will not be run again"
    if lifetime.cache_room_bytes is None or (wall and wall.limit == "gpu"):
        return accumulation.restart_for(finding, now)
    if not wall or wall.cache_fills_first:
        return f"Cap {name}'s prompt cache with {_CACHE_SETTING}"
    grown = (lifetime.current_bytes or 0) - (lifetime.baseline_bytes or 0)
    fitting_mib = float(f"{(grown + wall.room_bytes) / 2 / MIB:.2g}")
    cap = f"prompt cache at {fitting_mib:.0f} MiB with {_CACHE_SETTING}"
    is_urgent = wall.earliest - now < accumulation.URGENT_S
    return f"Restart {name} now, and cap its {cap}" if is_urgent else f"Cap {name}'s {cap}"


def _one_step(
    history: History, subjects: set[str | None], lifetime: Lifetime, life: MemorySeries
) -> str | None:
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
    is_other_model = any(abs(event.ts - ts) <= slack_s for event in changes)
    why = "when another model was loaded" if is_other_model else "as when another model is loaded"
    return f"It rose in one step on {say.moment(ts)}, {why}"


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


def _summary(model: str | None, lifetime: Lifetime, lives: list[MemorySeries]) -> str:
    name, growth, hourly = MEMORY.on(model), lifetime.growth, lifetime.bytes_per_hour or 0
    current = say.format_size(lifetime.current_bytes or float(lives[-1].held_bytes[-1]))
    longest_s = float(max(life.times[-1] - life.times[0] for life in lives))
    if growth == "too_short":
        longest = say.format_duration(longest_s)
        if len(lives) == 1:
            return f"too early to judge {name}, after {longest} at {current}"
        return f"lifetimes are too short to judge {name}: {len(lives):,} so far, the longest {longest}"
    rate = f"{say.format_size(hourly)} an hour"
    if growth == "growing_slowly" and lifetime.state != "degrading":
        pace = f"{say.format_size(abs(hourly) * DAY / HOUR)} a day" if longest_s >= DAY else rate
        return f"{name} is growing slowly, by {pace}, and is now {current}"
    if growth == "flat":
        is_falling = (lifetime.bytes_per_hour_high or 0) < 0
        return f"{name} is falling, and is now {current}" if is_falling else f"{name} is steady at {current}"
    if growth == "levelled_off":
        return f"{name} grew, then levelled off at {current}"
    return f"{name} has grown {rate}{say.since(lifetime.since)}"


def _notes(
    lifetime: Lifetime,
    life: MemorySeries,
    lives: list[MemorySeries],
    step: str | None,
    *,
    is_running: bool,
) -> Iterator[str]:
    if lifetime.growth == "too_short":
        if is_running:
            yield drifting.verdict_expected(
                lifetime.expected_by, ", if this process lasts" * (len(lives) > 1)
            )
    elif lifetime.growth == "flat":
        if detectable := lifetime.detectable_bytes_per_hour:
            yield f"Growth of {say.format_size(detectable)} an hour would have been seen"
    elif lifetime.growth != "growing_slowly":
        first = say.format_size(lifetime.baseline_bytes or 0)
        last, each = say.format_size(lifetime.current_bytes or 0), lifetime.bytes_per_request
        per_request = f", {say.format_size(each)} for each of soakd's requests" if each else ""
        yield f"It went from {first} to {last}{per_request}"
        yield step or _cache_or_leak(lifetime, life.runner)


def _cache_or_leak(lifetime: Lifetime, runner: Runner | None) -> str:
    cache = runner.prompt_cache_bytes if runner else None
    if lifetime.growth == "levelled_off":
        return "This looks like a cache that has filled" + (
            f"; {_CACHE_SETTING} sets its size" if cache else ""
        )
    if lifetime.cache_room_bytes is not None:
        cap = "has no limit" if cache == -1 else f"may take {say.format_size(cache or 0)}"
        return f"This memory growth may be the prompt cache, which {cap}: cap it with {_CACHE_SETTING}"
    if cache is None and (runner is None or "llama" in (runner.command or "llama")):
        return "It is a leak, or a cache that has yet to fill, such as llama-server's (see --cache-ram)"
    if not cache:
        return "It has not levelled off, so it looks like a leak"
    cap = say.format_size(cache)
    return f"That is more than the prompt cache holds (--cache-ram is {cap}): it looks like a leak"


def _speed_restored(users: list[TierHistory], lives: list[MemorySeries]) -> str | None:
    if not users or len(lives) < 2:
        return None
    rows = users[0].attempts
    rows = rows[rows.timed & rows.control & ~rows.cache_hit]
    restarts = [float(life.times[0]) for life in lives[1:][-_MOST_LIFETIMES:]]
    effect = speed_after_restarts(rows.ts, rows.timed_ttft_s, restarts)
    if effect.worn:
        return _past_restarts("the first token's speed", say.seconds, effect)
    return "Speed had not fallen before any past restart" if effect.restarts else None


def _past_restarts(what: str, unit: say.Unit, effect: RestartEffect) -> str:
    if effect.before and effect.after:
        what += f" ({unit(effect.before)} before, {unit(effect.after)} after)"
    if effect.worn == 1:
        return f"A past restart {'restored' if effect.restored else 'did not restore'} {what}"
    return f"{effect.restored} of {say.count(effect.worn, 'past restart')} restored {what}"
