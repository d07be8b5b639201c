"""One tier's stored tasks and the owner's calls to it, on either side of a moment. It calls no model."""

import bisect
import math
from collections.abc import Iterable
from dataclasses import replace

from soakd.analysis.studies.owners_side import client_changes
from soakd.analysis.studies.results import numbered_by_item
from soakd.analysis.studies.upgrade import Sides
from soakd.common.errors import SoakdError
from soakd.common.formatting import moment
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.daemon.config import Config
from soakd.daemon.studies.arms import own_schedules
from soakd.exporters.comparison import Side
from soakd.storage import queries, studies, traffic
from soakd.storage.connection import Connection
from soakd.storage.event_kinds import NEW_SERIES, EventKind
from soakd.storage.investigations import CHANGES
from soakd.storage.records import Call, Event, Runner, Task
from soakd.storage.studies import CACHE_HIT_KEY, Observation
from soakd.storage.traits import ORDINARY, stored_traits

_REACH_S = 3 * DAY  # on each side
_NOTICED_WITHIN_S = 10 * MINUTE
_FEWEST_SCHEDULED = 40  # rounds; with fewer, those of bursts count too
_WANDER = 0.04  # of a timing, between two times of a healthy server that are an hour or more apart
_LATEST = ("last", "latest", "change", "last-change", "upgrade")
_OTHER_TASKS = (*NEW_SERIES, EventKind.GRADER_CHANGED)

Timed = tuple[float, Observation]


class TierPast:
    def __init__(self, connection: Connection, config: Config, tier: str) -> None:
        self._connection, self._config, self._tier = connection, config, tier
        self._tree = config.tree_of(tier)
        self._events = sorted(queries.read(connection, Event), key=lambda event: event.ts)
        self._of_tasks = [event for event in self._events if event.kind in _OTHER_TASKS]

    def changes(self) -> list[Event]:
        return [
            e for e in self._events if e.kind in CHANGES and e.subject in (self._tier, self._tree, "host")
        ]

    def change_called(self, words: str) -> Event:
        """The latest change or note with these words in it. A plain restart is the last choice."""
        changes, words = self.changes(), words.strip().lower()
        if words in _LATEST:
            named = [event for event in changes if event.kind != EventKind.RESTARTED] or changes
            # One upgrade is noticed in several ways, and began with the first.
            named = [event for event in named if named[-1].ts - event.ts < _NOTICED_WITHIN_S][:1]
        else:
            notes = [event for event in self._events if event.kind == EventKind.NOTE]
            every = sorted([*changes, *notes], key=lambda event: event.ts)
            named = [event for event in every if words in f"{event.kind} {event.message}".lower()]
        if not named:
            known = "".join(f"\n  {moment(event.ts)}: {event.message}" for event in changes[-5:])
            raise SoakdError(
                f'--at takes a time such as "2027-01-14 18:00", a span ago such as "6h", "last", or words '
                f"from a recorded change or a note. Nothing matches {words!r}. "
                + (
                    f"The latest changes of {self._tier}:{known}"
                    if known
                    else f"{self._tier} has no recorded change."
                )
            )
        return named[-1]

    def sides(self, at: float, for_s: float) -> Sides:
        traits, own = stored_traits(self._connection), own_schedules(self._config)
        controls = {n for n, s in self._config.schedules.items() if traits.get(s.workload, ORDINARY).control}
        span = (at - _REACH_S, at + min(for_s, _REACH_S))
        stored = studies.scheduled_observations(self._connection, self._tier, [*controls, *own], span)
        found = [(task, row) for task, row in stored if self._is_alike(task, at)]
        # A change is recorded once a call has met it, so the last task before it belongs to neither side.
        noticing = max((task.ts for task, _ in found if task.ts < at), default=None)
        found = [(task, row) for task, row in found if task.ts != noticing]
        scheduled = [(task, row) for task, row in found if task.investigation is None]
        fewest = min(sum(task.ts < at for task, _ in scheduled), sum(task.ts >= at for task, _ in scheduled))
        held = studies.memory_held(self._connection, self._tree, (at - _REACH_S, at + _REACH_S))
        rows: list[Timed] = []
        for task, row in scheduled if fewest >= 2 * _FEWEST_SCHEDULED else found:
            is_hit = traits.get(task.workload, ORDINARY).is_cache_hit(task.arm)
            near = held[min(bisect.bisect(held, (task.ts,)), len(held) - 1)] if held else None
            figures = row.figures | (
                {"memory_bytes": near[1]} if near and (near[0] < at) == (task.ts < at) else {}
            )
            labels = row.labels | {CACHE_HIT_KEY: str(is_hit).lower()}
            rows.append((task.ts, replace(row, arm=task.schedule, figures=figures, labels=labels)))
        before, after = [each for each in rows if each[0] < at], [each for each in rows if each[0] >= at]
        span_s = after[-1][0] - at if after else 0
        return Sides(
            old=_numbered(reversed(before)),
            new=_numbered(after),
            timed=(_numbered(_same_hours(before, at, span_s)), _numbered(after)),
            controls=frozenset(controls),
            wander=_WANDER * min(1, math.sqrt(span_s / HOUR)),
            clients=client_changes(*traffic.turns_around(self._connection, self._tier, at, span)),
        )

    def _is_alike(self, task: Task, at: float) -> bool:
        """Other tasks, or another grader, are another measurement."""
        first, last = sorted((task.ts, at))
        return not any(e.subject == task.schedule and first < e.ts <= last for e in self._of_tasks)

    def side(self, name: str, rows: list[Observation]) -> Side:
        """As its latest call found the server."""
        latest = max((row.task_id for row in rows if row.outcome != "error"), default=None)
        call = next(iter(queries.read(self._connection, Call, task_id=latest)), None)
        if not call:
            return Side(name=name, model=self._config.tiers[self._tier].model)
        started = [x for x in queries.read(self._connection, Runner, name=self._tree) if x.ts <= call.ts]
        return Side(
            name=name,
            model=call.model or self._config.tiers[self._tier].model,
            served_model=call.served_model,
            digest=call.digest,
            server_version=call.server_version,
            context_tokens=call.context_tokens,
            flags=started[-1].command if started else None,
        )


def _same_hours(before: list[Timed], at: float, span_s: float) -> list[Timed]:
    """The same hours of an earlier day, which cancels the daily cycle; or else those just before."""
    start = at - DAY * math.ceil(span_s / DAY)
    is_covered = before and before[0][0] <= start
    earlier = [each for each in before if start <= each[0] <= start + span_s] if is_covered else []
    latest = [each for each in before if each[0] >= at - max(2 * span_s, HOUR)]
    return earlier if span_s >= HOUR and 4 * len(earlier) >= len(latest) else latest[::-1]


def _numbered(rows: Iterable[Timed]) -> list[Observation]:
    every = [row for _, row in rows]
    hits, misses = ([r for r in every if r.labels[CACHE_HIT_KEY] == word] for word in ("true", "false"))
    return [*numbered_by_item(misses), *numbered_by_item(hits)]
