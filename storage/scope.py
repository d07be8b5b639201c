"""What the config in force measures, and since when each subject's baseline runs."""

import math
from dataclasses import dataclass, field

import sqlalchemy as sa

from soakd.storage import queries
from soakd.storage.event_kinds import NEW_SERIES, EventKind
from soakd.storage.records import Json

WATCH_PREFIX, GATEWAY_PREFIX = "watch/", "gateway/"
SERVER_PREFIX = "server/"  # by tier: what was last seen of its server


def schedule_of(series: str | None) -> str:
    return (series or "").partition("/")[0]


@dataclass(frozen=True)
class Scope:
    """Each table is by name. What was removed from the config has an empty value."""

    tiers: dict[str, Json]
    schedules: dict[str, Json]
    watches: dict[str, Json]
    rebaselined: dict[str, float]
    gateways: dict[str, Json] = field(default_factory=dict)
    regraded: dict[str, float] = field(default_factory=dict)

    def has(self, subject: str, series: str | None = None) -> bool:
        """True of anything that no config ever named, such as the host."""
        if self.watches.get(subject) or self.schedules.get(subject) or self.gateways.get(subject):
            return True
        if subject not in self.tiers or not self.schedules:
            tables = (self.tiers, self.schedules, self.watches, self.gateways)
            return all(table.get(subject, True) for table in tables)
        own = self.schedules.get(schedule_of(series))
        schedules = self.schedules.values() if own is None else [own]
        return any(subject in schedule.get("tiers", ()) for schedule in schedules)

    def baseline_start(self, subject: str, series: str | None = None, signal: str | None = None) -> float:
        regraded = self.regraded.get(schedule_of(series), -math.inf) if signal == "pass_rate" else -math.inf
        return max(
            regraded, *(self.rebaselined.get(name, -math.inf) for name in (subject, schedule_of(series)))
        )


def read_scope(connection: sa.Connection) -> Scope:
    marks = ", ".join("?" * len(NEW_SERIES))
    starts = f"""SELECT subject, ts FROM decisions WHERE rebaseline
        UNION ALL SELECT subject, ts FROM events WHERE kind IN ({marks}) ORDER BY ts"""
    regraded = "SELECT subject, ts FROM events WHERE kind = ? ORDER BY ts"

    def latest(query: str, *kinds: str) -> dict[str, float]:
        return {row.subject: row.ts for row in connection.exec_driver_sql(query, kinds)}

    return Scope(
        regraded=latest(regraded, EventKind.GRADER_CHANGED),
        tiers=queries.states(connection, "tier/"),
        schedules=queries.states(connection, "schedule/"),
        watches=queries.states(connection, WATCH_PREFIX),
        gateways=queries.states(connection, GATEWAY_PREFIX),
        rebaselined=latest(starts, *NEW_SERIES),
    )
