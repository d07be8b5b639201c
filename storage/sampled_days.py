"""Which days of a long run the analysis reads, so that a year costs it no more than a month.

They are whole days, which keep the daily cycle, runs of failures and every rate as they were. To the
judges, a day that is left out is like one on which the machine was off.
"""

import bisect
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from soakd.common.units import DAY, HOUR
from soakd.storage import queries, schema
from soakd.storage.columns import Flags, Floats
from soakd.storage.records import Incident
from soakd.storage.scope import Scope

WHOLE_UP_TO_DAYS = 32
BASELINE_DAYS = 3
_LATEST_DAYS = 12
_MOST_DAYS_BETWEEN = 16

Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class SampledDays:
    spans: Sequence[Span] = ((-math.inf, math.inf),)  # in order, and with days left out between them
    read: int = 0  # this and the next count days that have measurements
    stored: int = 0

    @property
    def is_whole(self) -> bool:
        return len(self.spans) == 1

    @property
    def whole_from(self) -> float:
        return -math.inf if self.is_whole else self.spans[-1][0]

    def has_all_of(self, start: float, end: float) -> bool:
        """What begins with a span may have begun before it."""
        return self.is_whole or any(first + HOUR <= start and end < last for first, last in self.spans)

    def has(self, times: Floats) -> Flags:
        return (np.searchsorted(np.ravel(self.spans), times, side="right") % 2).astype(np.bool_)

    def conditions(self, ts: str) -> list[str]:
        """In SQL, one for each span."""
        return [f"{ts} >= {_literal(start)} AND {ts} < {_literal(end)}" for start, end in self.spans]

    def condition(self, ts: str) -> str:
        """For a search that goes by something other than time."""
        return f"({' OR '.join(self.conditions(f'+{ts}'))})"


def _literal(ts: float) -> str:
    return repr(ts).replace("inf", "9e999")


def every_day(since: float) -> SampledDays:
    return SampledDays([(since, math.inf)])


def choose(connection: sa.Connection, since: float, scope: Scope) -> SampledDays:
    """The latest days, those of each baseline, those around each change, and an even share of the rest."""
    days = sorted({*_days_of(connection, "tasks", since), *_days_of(connection, "traffic", since)})
    if len(days) <= WHOLE_UP_TO_DAYS:
        return every_day(since)

    def place(ts: float) -> int:
        return bisect.bisect_left(days, ts // DAY)

    chosen = usual_places(len(days))
    lanes = [_ends_of_lane(connection, *lane) for lane in lanes_of(scope)]
    restarts = [ts for of, ts in (*scope.rebaselined.items(), *scope.regraded.items()) if scope.has(of)]
    for start in (*restarts, *(first for first, _ in filter(None, lanes))):
        chosen.update(_baseline_from(place(start)))
    sudden, of_creeps = _onsets(connection, scope)
    chosen.update(map(place, of_creeps))
    for moment in (*sudden, *(last for _, last in filter(None, lanes))):
        chosen |= {place(moment), place(moment) + (-1 if moment % DAY < DAY / 2 else 1)}
    chosen &= set(range(len(days)))
    edges = [days[at] * float(DAY) for at in range(1, len(days)) if (at in chosen) != (at - 1 in chosen)]
    edges = [since, *edges, math.inf]
    return SampledDays(list(zip(edges[::2], edges[1::2], strict=True)), len(chosen), len(days))


def usual_places(days: int) -> set[int]:
    """Those that are read of so many days in which nothing has happened."""
    latest = days - _LATEST_DAYS
    # With powers of two, the days that are read were read before too, and they fall on every weekday.
    stride = 2 ** max(0, math.ceil(math.log2(latest / _MOST_DAYS_BETWEEN)))
    return {*_baseline_from(0), *range(0, latest, stride), *range(latest, days)}


def _baseline_from(place: int) -> range:
    return range(place, place + BASELINE_DAYS + 1)  # the first is only part of a day


def _days_of(connection: sa.Connection, table: str, since: float) -> Iterable[int]:
    """One look into the index for each."""
    first_from = f"(SELECT CAST(min(ts) / {DAY} AS INTEGER) FROM {table} WHERE ts >= {{}})"
    query = f"""WITH RECURSIVE days (day) AS (
            SELECT {first_from.format("?")} UNION SELECT {first_from.format(f"(day + 1) * {DAY}")} FROM days
        ) SELECT day FROM days WHERE day IS NOT NULL"""
    return connection.exec_driver_sql(query, (since,)).scalars().all()


def _onsets(connection: sa.Connection, scope: Scope) -> tuple[set[float], set[float]]:
    """The sudden ones, and those of creeps. Each was dated while its days were among the latest."""
    moved = [
        verdict
        for verdict in queries.latest_verdicts(connection)
        if verdict.state in ("degrading", "improving") and scope.has(verdict.subject, verdict.series)
    ]
    of_incidents = {x.since for x in queries.read(connection, Incident, closed_ts=None) if x.since}
    of_creeps = of_incidents & {each.since for each in moved if each.shape == "creep"}
    sudden = {each.since for each in moved if each.since and each.shape != "creep"}
    return sudden | (of_incidents - of_creeps), of_creeps


def lanes_of(scope: Scope) -> list[tuple[str, str]]:
    """Each schedule with each of its tiers."""
    return [(name, tier) for name, facts in scope.schedules.items() for tier in facts.get("tiers", ())]


_OF_LANE = f"FROM tasks WHERE schedule = ? AND tier = ? AND {schema.IS_OF_A_LANE}"


def _ends_of_lane(connection: sa.Connection, schedule: str, tier: str) -> Span | None:
    first, last = (
        connection.exec_driver_sql(
            f"SELECT ts {_OF_LANE} ORDER BY id {way} LIMIT 1", (schedule, tier)
        ).scalar()
        for way in ("ASC", "DESC")
    )
    return None if first is None or last is None else (first, last)


def lane_has_more_than(connection: sa.Connection, schedule: str, tier: str, tasks: int) -> bool:
    query = f"SELECT 1 {_OF_LANE} LIMIT 1 OFFSET {tasks:d}"
    return bool(connection.exec_driver_sql(query, (schedule, tier)).scalar())
