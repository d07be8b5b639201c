"""Words for why something changed."""

from soakd.analysis.observations import cause as observed
from soakd.common.formatting import (
    format_duration,
    format_size,
    listing,
    moment,
    percent,
)
from soakd.exporters.wording.registry import word
from soakd.storage.event_kinds import EventKind
from soakd.storage.private_text.hiding import HIDDEN_NOTE
from soakd.storage.records import Event

_MESSAGE_CHARACTERS = 140


@word.register
def _coincidence(seen: observed.Coincidence) -> str:
    lead = "Its end coincides" if seen.at_end else "Also coincides" if seen.is_further else "Coincides"
    return f"{lead} with {'; '.join(map(_quote, seen.events))}"


@word.register
def _canary_unchanged(seen: observed.CanaryUnchanged) -> str:
    if seen.cause == "context":
        return "The canary is unchanged, so the cause is context growth"
    return "The canary is unchanged, so this is particular to these tasks"


@word.register
def _canary_slowed_too(seen: observed.CanarySlowedToo) -> str:
    return "The canary has slowed too, so this is not particular to these tasks"


@word.register
def _no_canary(seen: observed.NoCanary) -> str:
    return "There is no verdict on a canary to tell a slower agent from a slower server"


@word.register
def _remote_tier(seen: observed.RemoteTier) -> str:
    return "The tier is remote, so the cause is its provider or the network"


@word.register
def _probe_slowed(seen: observed.ProbeSlowed) -> str:
    return f"The host probe is {percent(seen.change)} slower too, so the cause is the host"


@word.register
def _probe_inconclusive(seen: observed.ProbeInconclusive) -> str:
    if seen.probe == "too_early":
        return "The host probe has too few samples to tell the host from the server"
    return "The host probe has slowed too, but too little or too late to account for it"


@word.register
def _probe_unchanged(seen: observed.ProbeUnchanged) -> str:
    return "The host probe is unchanged. That points to the model server"


@word.register
def _swapping(seen: observed.Swapping) -> str:
    signs = [f"swap traffic of {format_size(seen.bytes_per_s)}/s"] if seen.bytes_per_s else []
    signs += [f"memory stalls {percent(seen.stall_ratio)} of the time"] if seen.stall_ratio else []
    return f"Coincides with {listing(signs)}"


@word.register
def _clock_drop(seen: observed.ClockDrop) -> str:
    drop = f"The CPU clock during these calls is down {percent(seen.share)}"
    if seen.celsius is None:
        return f"{drop}; temperature is unavailable"
    if seen.is_hot:
        return f"{drop} at {seen.celsius:.0f} °C, which looks thermal"
    return f"{drop}, at a normal {seen.celsius:.0f} °C"


@word.register
def _last_wake(seen: observed.LastWake) -> str:
    wake = "reboot" if seen.was_reboot else "resume"
    return f"The nearest {wake} was {format_duration(seen.earlier_s)} earlier"


@word.register
def _server_memory_growing(seen: observed.ServerMemoryGrowing) -> str:
    return f"The memory of {seen.server} is growing too"


def _quote(event: Event) -> str:
    if event.message == HIDDEN_NOTE:
        return f"a note of {moment(event.ts)}"
    message = " ".join(event.message.split()).rstrip(".")
    message = message if len(message) <= _MESSAGE_CHARACTERS else f"{message[:_MESSAGE_CHARACTERS]}…"
    if event.kind == EventKind.NOTE:
        return f"the note “{message}”"
    return message if "→" in message else f"“{message}”"  # a change reads as a noun, and the rest do not
