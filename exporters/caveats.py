"""What keeps the owner from being told or helped: failing destinations, mutes, and restarts that stopped."""

from dataclasses import dataclass

import sqlalchemy as sa

from soakd.common.formatting import moment
from soakd.exporters.messages.delivery import DESTINATION_PREFIX, Delivery, deliveries
from soakd.exporters.wording import restarts as wording
from soakd.storage import queries
from soakd.storage.mutes import muted_until
from soakd.storage.records import Decision, Restart
from soakd.storage.restarts import given_up

_LISTED = 5


@dataclass(frozen=True)
class Caveats:
    destinations: list[Delivery]
    muted_until: dict[str, float]
    restarts: list[Restart]  # the latest first
    restarts_stopped: list[str]

    @property
    def lines(self) -> list[str]:
        return [
            *(each.problem for each in self.destinations if each.problem),
            *(f"{subject} is muted until {moment(end)}." for subject, end in self.muted_until.items()),
            *map(wording.giving_up, self.restarts_stopped),
        ]


def caveats(connection: sa.Connection, now: float) -> Caveats:
    decisions, restarts = list(queries.read(connection, Decision)), list(queries.read(connection, Restart))
    return Caveats(
        deliveries(queries.states(connection, DESTINATION_PREFIX)),
        muted_until(decisions, now),
        restarts[::-1][:_LISTED],
        sorted(given_up(restarts, decisions)),
    )
