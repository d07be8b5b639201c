"""How messages are getting through, as `status` and the page show it."""

from collections.abc import Mapping
from dataclasses import dataclass

from soakd.common.formatting import moment, sentences
from soakd.storage.records import Json

DESTINATION_PREFIX = "notify/"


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


def deliveries(states: Mapping[str, Json]) -> list[Delivery]:
    return [
        Delivery(_name(state), state.get("sent_ts"), state.get("failing_since"), state.get("error"))
        for state in states.values()
        if state
    ]


def _name(state: Json) -> str:
    is_partial = state.get("failing_since") and state.get("is_partial")
    return f"some targets of {state['name']}" if is_partial else str(state["name"])
