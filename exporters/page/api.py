"""The routes of the JSON API. Those that need NumPy import it late, so that a first visit is quick."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from soakd.exporters.page import listings, own_run, status, tiers, turns
from soakd.exporters.page.exchange import BadPageRequest, PageRequest
from soakd.exporters.page.query import PageQuery, TimeRange
from soakd.health.snapshot import Snapshot, take_snapshot
from soakd.health.state import HealthNow, stored_health
from soakd.storage.connection import Connection
from soakd.storage.records import Json

_NUMBER = re.compile(r"(?<=/)[0-9]{1,18}(?=/|$)")


@dataclass(frozen=True)
class _Asked:
    connection: Connection
    request: PageRequest
    database: Path
    query: PageQuery
    number: int  # in the place of the route's ID

    def span(self) -> TimeRange:
        return self.query.time_range(self.connection)

    def health(self) -> HealthNow:
        return stored_health(self.connection, self.request.running, self.request.unsaved)

    def snapshot(self) -> Snapshot:
        return take_snapshot(self.connection, self.request.running, self.request.unsaved)

    def with_text(self, what: str) -> Connection:
        if not self.request.may_read_text:
            where = f"{self.database.name}.token, beside the database"
            raise BadPageRequest(401, f"From another machine, {what} the token in {where}.")
        return self.connection


def _charts(asked: _Asked) -> Json:
    from soakd.exporters.page import charts

    health, wanted = asked.health(), asked.query.whole("incident")
    incident = None if wanted is None else status.find_incident(health, wanted)
    section = asked.query.choice("of", charts.SECTIONS)
    return charts.charts(asked.connection, health, asked.span(), incident, section)


def _retrieval(asked: _Asked) -> Json:
    from soakd.exporters.page import retrieval

    return retrieval.stores(asked.connection, asked.query)


_ROUTES: dict[str, Callable[[_Asked], Json]] = {
    "status": lambda a: status.status(a.connection, a.snapshot(), a.span()),
    "incidents/ID": lambda a: status.incident(a.connection, a.health(), a.number),
    "refusal": lambda a: status.refusal(a.with_text("the cause needs")),
    "charts": _charts,
    "waits": lambda a: turns.where_the_wait_went(a.connection, a.query),
    "turns": lambda a: turns.turns(a.connection, a.query),
    "turns/ID": lambda a: turns.timeline(a.connection, a.query, a.number),
    "traffic": lambda a: listings.owners_calls(a.connection, a.query),
    "tiers": lambda a: tiers.tiers(a.connection, a.query, a.health()),
    "tasks": lambda a: listings.tasks(a.connection, a.query),
    "tasks/ID": lambda a: listings.task(a.connection, a.number),
    "tasks/ID/trace": lambda a: listings.trace(a.with_text("prompts and replies need"), a.number),
    "retrieval": _retrieval,
    "progress": lambda a: own_run.progress(a.snapshot(), a.request.lanes),
    "footprint": lambda a: own_run.footprint(a.connection, a.span(), a.request.daemon_pid),
}


def answer(connection: Connection, request: PageRequest, database: Path) -> Json:
    path = request.path.removeprefix("/api/v1/")
    if "ID" in path or not (route := _ROUTES.get(_NUMBER.sub("ID", path))):
        raise BadPageRequest(404, "The API has no such route.")
    number = int(found[0]) if (found := _NUMBER.search(path)) else 0
    return route(_Asked(connection, request, database, PageQuery(request.query), number))
