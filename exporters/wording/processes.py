"""Words for processes that are gone, looping or orphaned, and for a server at odds with the GPU driver."""

from soakd.analysis.observations import processes as observed
from soakd.common.formatting import (
    count,
    format_duration,
    format_size,
    listing,
    moment,
    since,
    speed,
)
from soakd.exporters.wording.registry import word


@word.register
def _orphans(seen: observed.Orphans) -> str:
    if not seen.count:
        return "no runner has outlived its model"
    return f"{count(seen.count, 'orphaned runner')} with no loaded model{since(seen.since)}"


@word.register
def _runners(seen: observed.Runners) -> str:
    running = [
        f"PID {runner.pid} ({format_duration(runner.age_s)} old, holding {format_size(runner.held_bytes)})"
        for runner in seen.running
    ]
    return f"{'Left behind' if seen.all_orphaned else 'The runners are'}: {listing(running)}"


@word.register
def _orphans_left_running(seen: observed.OrphansLeftRunning) -> str:
    return "soakd never stops your processes"


@word.register
def _vram_agreement(seen: observed.VramAgreement) -> str:
    if seen.disagree_since is None:
        return "the server and the GPU driver agree on where the model is"
    return f"the server and the GPU driver disagree{since(seen.disagree_since)}"


@word.register
def _vram_claim(seen: observed.VramClaim) -> str:
    claimed, shown = format_size(seen.claimed_bytes), format_size(seen.shown_bytes)
    return f"The server claims {claimed} on the GPU; the driver shows {shown} in use"


@word.register
def _vram_fall(seen: observed.VramFall) -> str:
    return (
        f"The model has left the GPU: the server still claims {format_size(seen.claimed_bytes)} there, "
        f"but the driver's figure fell by {format_size(seen.fallen_bytes)}, "
        f"and decoding from {speed(seen.tps_before)} to {speed(seen.tps_now)}"
    )


@word.register
def _still_running(seen: observed.StillRunning) -> str:
    if seen.absent_since is None:
        return "the process is running"
    if seen.is_lost:
        return f"the process has been gone{since(seen.absent_since)}"
    return f"the process has been away{since(seen.absent_since)}, too briefly to call it gone"


@word.register
def _restarts(seen: observed.Restarts) -> str:
    noun = "unclean stop" if seen.only_crashes else "restart"
    if seen.last_ts is None:
        return f"no {noun}s"
    return f"{count(seen.count, noun)}, the last on {moment(seen.last_ts)}"


@word.register
def _restart_loop(seen: observed.RestartLoop) -> str:
    every = format_duration(seen.lifetime_s)
    return f"a restart loop{since(seen.start)}: {count(seen.restarts, 'restart')}, about one every {every}"


@word.register
def _read_the_log(seen: observed.ReadTheLog) -> str:
    if seen.is_gone:
        return f"Start {seen.name} again, and read its log for why it ended"
    return f"Read {seen.name}'s log for why it keeps exiting"


@word.register
def _end_orphans(seen: observed.EndOrphans) -> str:
    return f"End the runners that {seen.name} has left behind"
