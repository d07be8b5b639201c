"""Whether the agent's calls arrive at the gateways or go around them, and the owner's next step."""

from dataclasses import dataclass

from soakd.common.formatting import count, format_duration, listing, sentences
from soakd.common.units import DAY
from soakd.health.facts import KEEP_IT_UP
from soakd.storage import queries
from soakd.storage.arrivals import USE_PREFIX, ClientSpan, clients_since
from soakd.storage.connection import Connection
from soakd.storage.records import Json
from soakd.storage.scope import GATEWAY_PREFIX

_HABIT_CALLS = 3  # fewer may be the owner trying a model by hand
_MOST_NAMED = 4
START_IT = "Start soakd. `soakd service install` keeps it and its gateways running."


@dataclass(frozen=True, kw_only=True)
class Arrivals:
    """Of one gateway, in the last 24 hours."""

    gateway: str
    address: str
    url: str
    outlasts_the_daemon: bool | None  # None while it does not answer
    clients: list[str]  # the latest first
    last_call_ts: float | None
    calls_around: int | None  # at least; None if soakd cannot see the server's use
    last_around_ts: float | None
    is_bypassed: bool  # also since calls began to arrive
    around_text: str | None
    text: str


def arrivals(connection: Connection, now: float) -> list[Arrivals]:
    configured = queries.states(connection, GATEWAY_PREFIX)
    uses = {name: use for name, use in queries.states(connection, USE_PREFIX).items() if configured.get(name)}
    spans = clients_since(connection, now - DAY) if uses else []
    return [
        _of_one(name, uses[name], [each for each in spans if each.gateway == name], now)
        for name in sorted(uses)
    ]


def _of_one(name: str, use: Json, spans: list[ClientSpan], now: float) -> Arrivals:
    around = [ts for ts in use["around"] if ts > now - DAY]
    first_ts = min((each.first_ts for each in spans), default=0)
    clients = [each.client or "an unnamed client" for each in spans]
    where = f"the gateway {name} ({use['address']})"
    passed, around_text = f"No call has arrived at {where} in 24 h", None
    if spans:
        passed = f"Calls from {_named(clients)} arrive at {where}, the last {_ago(spans[0].last_ts, now)}"
    if around:
        around_text = (
            f"At least {count(len(around), 'call')} in 24 h went around it, straight to {use['url']}, "
            f"the last {_ago(around[-1], now)}."
        )
    is_known = use["shows_use"] or bool(around)
    return Arrivals(
        gateway=name,
        address=use["address"],
        url=use["url"],
        outlasts_the_daemon=use["lasts"],
        clients=clients,
        last_call_ts=spans[0].last_ts if spans else None,
        calls_around=len(around) if is_known else None,
        last_around_ts=max(around, default=None),
        is_bypassed=sum(ts > first_ts for ts in around) >= _HABIT_CALLS,
        around_text=around_text,
        text=sentences(passed, around_text if is_known else "soakd cannot tell whether calls go around it"),
    )


def _named(clients: list[str]) -> str:
    others = len(clients[_MOST_NAMED:])
    return listing([*clients[:_MOST_NAMED], *[count(others, "other")] * bool(others)])


def _ago(ts: float, now: float) -> str:
    return f"{format_duration(round(max(1, now - ts)))} ago"


def owners_next_step(gateways: list[Arrivals], *, running: bool | None, was_ever_called: bool) -> str | None:
    """An agent is sent only to a gateway that outlasts the terminal. One that is down has its incident."""
    if running is False:
        return START_IT if gateways else None
    answering = [each for each in gateways if each.outlasts_the_daemon is not None]
    for each in answering:
        if each.last_call_ts and not each.outlasts_the_daemon:
            return f"Your agent calls {each.address}, which stops with this run. {_keep_up(each)}"
    wanted = [each for each in answering if each.is_bypassed] or ([] if was_ever_called else answering)
    if not wanted:
        return None
    first = max(wanted, key=lambda each: (each.is_bypassed and each.calls_around, each.outlasts_the_daemon))
    if not first.outlasts_the_daemon:
        return f"Do not point your agent at {first.address} yet: it stops with this run. {_keep_up(first)}"
    who = "what still calls the server" if first.last_call_ts else "your agent"
    return (
        f"Point {who} at {first.address}, in place of {first.url}. `soakd check` prints the line to change."
    )


def _keep_up(each: Arrivals) -> str:
    return KEEP_IT_UP.format(name=each.gateway)
