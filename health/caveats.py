"""What keeps the owner from being told or helped: failing destinations, mutes, and restarts that stopped."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from soakd.common.formatting import moment, sentences
from soakd.health.restart_wording import giving_up
from soakd.storage import queries
from soakd.storage.connection import Connection
from soakd.storage.records import Decision, Json, Restart
from soakd.storage.restarts import given_up

DESTINATION_PREFIX = "notify/"
REFUSED_KEY = "config_refused"  # the `ts` of a reload that failed
_LISTED = 5


@dataclass(frozen=True)
class Delivery:
    destination: str
    last_sent_ts: float | None
    failing_since: float | None
    error: str | None

    @property
    def problem(self) -> str | None:
        if self.failing_since is None:
            return None
        return sentences(
            f"Nothing has reached {self.destination} since {moment(self.failing_since)}: {self.error}",
            "soakd keeps trying",
        )


@dataclass(frozen=True)
class Caveats:
    destinations: list[Delivery]
    muted_until: dict[str, float]
    restarts: list[Restart]  # the latest first
    restarts_stopped: list[str]
    config_refused_ts: float | None  # until a config is accepted

    @property
    def refusal(self) -> str | None:
        if self.config_refused_ts is None:
            return None
        return f"A config was refused on {moment(self.config_refused_ts)}, and the old one stays in force."

    @property
    def lines(self) -> list[str]:
        return [
            *([f"{self.refusal} `soakd check` says why."] if self.refusal else []),
            *(each.problem for each in self.destinations if each.problem),
            *(f"{subject} is muted until {moment(end)}." for subject, end in self.muted_until.items()),
            *map(giving_up, self.restarts_stopped),
        ]


def caveats(connection: Connection, now: float) -> Caveats:
    decisions, restarts = list(queries.read(connection, Decision)), list(queries.read(connection, Restart))
    return Caveats(
        deliveries(queries.states(connection, DESTINATION_PREFIX)),
        muted_until(decisions, now),
        restarts[::-1][:_LISTED],
        sorted(given_up(restarts, decisions)),
        queries.state(connection, REFUSED_KEY).get("ts"),
    )


def deliveries(states: Mapping[str, Json]) -> list[Delivery]:
    return [
        Delivery(_name(state), state.get("sent_ts"), state.get("failing_since"), state.get("error"))
        for state in states.values()
        if state
    ]


def _name(state: Json) -> str:
    is_partial = state.get("failing_since") and state.get("is_partial")
    return f"some targets of {state['name']}" if is_partial else str(state["name"])


def muted_until(decisions: Iterable[Decision], now: float) -> dict[str, float]:
    """The latest decision that names a time counts, so that a mute can be ended early."""
    ends = {each.subject: each.mute_until_ts for each in decisions if each.mute_until_ts is not None}
    return {subject: end for subject, end in ends.items() if end > now}
