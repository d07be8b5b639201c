"""Words for how soakd shares a server, and what that costs its owner."""

from soakd.common.formatting import count, format_duration, seconds
from soakd.exporters.owner_cost import rereading

GAVE_WAY = "The server's owner made a call, so soakd dropped its own."


def _short_visits(visits_a_day: int) -> str:
    return f"makes at most {count(visits_a_day, 'short visit')} a day" if visits_a_day else "stays away"


def waiting(idle_s: float, visits_a_day: int, *, is_known: bool) -> str:
    if not is_known:
        return "The server has been used before. soakd watches for half a minute, to see whether it still is."
    until = f"it has been idle for {format_duration(idle_s)}" if idle_s else "it is free"
    return (
        f"The server is busy with other work; soakd waits until {until}. "
        f"If it never is, soakd {_short_visits(visits_a_day)}."
    )


def visited(calls: int, busy_s: float, *, is_short: bool) -> str:
    work = f"{count(calls, 'call')}, " * bool(calls) + f"{seconds(busy_s)} of work"
    visit = "The server was never idle, so soakd made a short visit" if is_short else "soakd ended a visit"
    return f"{visit} ({work}). The owner's next call may have had to read its prompt again."


def reloaded(model: str) -> str:
    return (
        f"soakd's own call reloaded {model}, which its owner had loaded with other options. "
        "soakd no longer calls it while it is loaded that way."
    )


def evicted(model: str, victim: str) -> str:
    return (
        f"soakd's own call loaded {model}, which evicted {victim}. It no longer loads it beside that model."
    )


def spinning(model: str) -> str:
    return (
        f"The runner of {model} keeps using a CPU after its reply, with no call under way. "
        f"soakd does not take that for the owner's use. `ollama stop {model}` ends the runner."
    )


def would_reload(model: str) -> str:
    return f"A call would reload {model}, as one did before. Put its owner's `options` in `extra_body`."


def may_cost(idle_s: float, visits_a_day: int, *, reread_s: float, tells_use: bool) -> str:
    """`reread_s` is for a thousand tokens."""
    if not tells_use:
        rule = (
            "this server does not say when it is used, so soakd gives way only to calls that pass a gateway"
        )
    elif not idle_s:
        rule = "with `wait_for_idle` at 0, soakd calls whenever the server is free"
    else:
        rule = (
            f"soakd stays away until the server has been idle for {format_duration(idle_s)}, "
            f"and {_short_visits(visits_a_day)} if it never is"
        )
    return f"{rule}. {rereading(reread_s)}"
