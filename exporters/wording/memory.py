"""Words for a process's memory, and the wall that its growth leads to."""

from soakd.analysis.observations import memory as observed
from soakd.common.formatting import (
    count,
    format_duration,
    format_size,
    moment,
    seconds,
    since,
)
from soakd.common.units import DAY, HOUR, MIB
from soakd.exporters.wording.accumulation import runs_out
from soakd.exporters.wording.quantities import QUANTITIES
from soakd.exporters.wording.registry import word

_FAR_OFF_S = 365 * DAY
_CACHE_SETTING = "--cache-ram (LLAMA_ARG_CACHE_RAM under Ollama)"


@word.register
def _memory_growth(seen: observed.MemoryGrowth) -> str:
    name, growth = QUANTITIES["process_memory"].name(seen.model), seen.lifetime.growth
    current, rate = format_size(seen.current_bytes), format_size(seen.lifetime.bytes_per_hour or 0)
    if growth == "too_short":
        longest = format_duration(seen.longest_s)
        if seen.lifetimes == 1:
            return f"too early to judge {name}, after {longest} at {current}"
        return f"lifetimes are too short to judge {name}: {seen.lifetimes:,} so far, the longest {longest}"
    daily = f"{format_size(abs(seen.lifetime.bytes_per_hour or 0) * DAY / HOUR)} a day"
    if growth == "growing_slowly" and not seen.is_fault:
        pace = daily if seen.longest_s >= DAY else f"{rate} an hour"
        return f"{name} is growing slowly, by {pace}, and is now {current}"
    if growth == "flat" and (seen.lifetime.bytes_per_hour_high or 0) < 0:
        return f"{name} is falling, and is now {current}"
    if growth == "flat":
        return f"{name} is steady at {current}"
    if growth == "levelled_off":
        return f"{name} grew, then levelled off at {current}"
    return f"{name} has grown {rate} an hour{since(seen.lifetime.since)}"


@word.register
def _detectable_growth(seen: observed.DetectableGrowth) -> str:
    return f"Growth of {format_size(seen.bytes_per_hour)} an hour would have been seen"


@word.register
def _growth_span(seen: observed.GrowthSpan) -> str:
    span = f"It went from {format_size(seen.baseline_bytes)} to {format_size(seen.current_bytes)}"
    if seen.bytes_per_request:
        return f"{span}, {format_size(seen.bytes_per_request)} for each of soakd's requests"
    return span


@word.register
def _cache_filled(seen: observed.CacheFilled) -> str:
    return "This looks like a cache that has filled" + (
        f"; {_CACHE_SETTING} sets its size" if seen.has_prompt_cache else ""
    )


@word.register
def _prompt_cache_may_be_filling(seen: observed.PromptCacheMayBeFilling) -> str:
    cap = "has no limit" if seen.limit_bytes is None else f"may take {format_size(seen.limit_bytes)}"
    return f"This memory growth may be the prompt cache, which {cap}: cap it with {_CACHE_SETTING}"


@word.register
def _likely_leak(seen: observed.LikelyLeak) -> str:
    if not seen.prompt_cache_bytes:
        return "It has not levelled off, so it looks like a leak"
    cap = format_size(seen.prompt_cache_bytes)
    return f"That is more than the prompt cache holds (--cache-ram is {cap}): it looks like a leak"


@word.register
def _leak_or_cache(seen: observed.LeakOrCache) -> str:
    return "It is a leak, or a cache that has yet to fill, such as llama-server's (see --cache-ram)"


@word.register
def _process_ended(seen: observed.ProcessEnded) -> str:
    return f"That process ended on {moment(seen.ts)}"


@word.register
def _wall_ahead(seen: observed.WallAhead) -> str:
    wall = seen.wall
    start = (
        "If so, it will level off before memory runs out. If not,"
        if wall.cache_fills_first
        else "At this rate"
    )
    remedy = f". A restart every {format_duration(wall.restart_every_s)} would prevent that"
    is_due = seen.has_time and wall.earliest < seen.now + _FAR_OFF_S
    return f"{start} {runs_out(wall, seen.now)}{remedy if is_due else ''}"


@word.register
def _rose_in_one_step(seen: observed.RoseInOneStep) -> str:
    why = "when another model was loaded" if seen.is_other_model else "as when another model is loaded"
    return f"It rose in one step on {moment(seen.ts)}, {why}"


@word.register
def _cap_prompt_cache(seen: observed.CapPromptCache) -> str:
    size = "" if seen.fitting_bytes is None else f" at {float(f'{seen.fitting_bytes / MIB:.2g}'):.0f} MiB"
    cap = f"prompt cache{size} with {_CACHE_SETTING}"
    return f"Restart {seen.name} now, and cap its {cap}" if seen.is_urgent else f"Cap {seen.name}'s {cap}"


@word.register
def _rebaseline_if_retired(seen: observed.RebaselineIfRetired) -> str:
    return f"Rebaseline {seen.name} if the process that grew will not be run again"


@word.register
def _past_restarts(seen: observed.PastRestarts) -> str:
    effect = seen.effect
    what, unit = ("memory", format_size) if seen.of == "memory" else ("the first token's speed", seconds)
    if effect.before and effect.after:
        what += f" ({unit(effect.before)} before, {unit(effect.after)} after)"
    if effect.worn == 1:
        return f"A past restart {'restored' if effect.restored else 'did not restore'} {what}"
    return f"{effect.restored} of {count(effect.worn, 'past restart')} restored {what}"


@word.register
def _speed_held_until_restarts(seen: observed.SpeedHeldUntilRestarts) -> str:
    return "Speed had not fallen before any past restart"
