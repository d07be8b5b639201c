"""Words for where a server's time went."""

from soakd.analysis.observations import time_spent as observed
from soakd.common.formatting import count, format_duration, percent, seconds, since
from soakd.exporters.wording.registry import word


@word.register
def _neighbour_slows(seen: observed.NeighbourSlows) -> str:
    effect = f", and calls take {percent(seen.slower)} longer" if seen.slower else ""
    return f"another program, {seen.program}, has competed for the server's CPU{since(seen.since)}{effect}"


@word.register
def _neighbour_seen(seen: observed.NeighbourSeen) -> str:
    usual = ", as they have from the start" if seen.is_usual else ""
    calls = count(seen.of_calls, "call")
    return f"other programs, mostly {seen.program}, slowed {seen.calls:,} of {calls}{usual}"


@word.register
def _neighbour_slowed(seen: observed.NeighbourSlowed) -> str:
    return f"another program, {seen.program}, slowed calls for {format_duration(seen.lasted_s)}"


@word.register
def _slowed_calls_set_aside(seen: observed.SlowedCallsSetAside) -> str:
    return "These calls are kept out of the verdicts on the server's own speed"


@word.register
def _waited_for_cpu(seen: observed.WaitedForCpu) -> str:
    who = f"{seen.program} was the busiest other program" if seen.program else "no other program was seen"
    waits = f"{seconds(seen.after_s)} a call for a CPU, from {seconds(seen.before_s)}"
    return f"The server's threads wait {waits}; {who}"


@word.register
def _held_by_cpu_limit(seen: observed.HeldByCpuLimit) -> str:
    return f"The CPU limit of the server's cgroup holds it back for {seconds(seen.seconds)} a call"


@word.register
def _paged_in(seen: observed.PagedIn) -> str:
    return f"The server has {seen.after:,.0f} major page faults a call, from {seen.before:,.0f}"


@word.register
def _worked_longer(seen: observed.WorkedLonger) -> str:
    return (
        f"The server spends {seconds(seen.after_s)} of CPU time on a call, from {seconds(seen.before_s)}, "
        "and was not held up by another program, by paging or by a limit"
    )


@word.register
def _move_neighbour(seen: observed.MoveNeighbour) -> str:
    return f"Stop {seen.program}, lower its priority, or move it to CPUs that the server does not use"


@word.register
def _give_server_more(seen: observed.GiveServerMore) -> str:
    if seen.of == "cpu":
        return "Raise the server's CPU limit (CPUQuota, or a container's --cpus), or give it fewer threads"
    return "Free some memory or load a smaller model, so that the server stays in RAM"
