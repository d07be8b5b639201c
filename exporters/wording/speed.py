"""Words for the prompt cache and sustained load."""

from soakd.analysis.observations import speed as observed
from soakd.common.formatting import (
    count,
    percent,
    speed,
)
from soakd.exporters.wording.registry import word


@word.register
def _reuse_inferred(seen: observed.ReuseInferred) -> str:
    return "The server reports no cached tokens, so reuse is the time that an exact repeat saves"


@word.register
def _cache_lost(seen: observed.CacheLost) -> str:
    return "A repeated prompt is being read again from the start"


@word.register
def _speed_under_load(seen: observed.SpeedUnderLoad) -> str:
    if seen.slower_by is None:
        return "decoding is not much slower back to back than after a rest"
    return f"decoding is {percent(seen.slower_by)} slower under load, and recovers at rest"


@word.register
def _loaded_and_rested_speeds(seen: observed.LoadedAndRestedSpeeds) -> str:
    return (
        f"It is {speed(seen.loaded_tps)} back to back and {speed(seen.rested_tps)} after a pause, "
        f"over {count(seen.bursts, 'spell')}"
    )


@word.register
def _replies_buffered(seen: observed.RepliesBuffered) -> str:
    held = "Replies are now held back and arrive all at once"
    if seen.explains_it:
        return f"{held}, so the path changed and not the server"
    return f"{held}, but that explains only part of the delay"
