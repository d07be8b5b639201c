"""Reads back what an investigator knew, after a start or a reload."""

import math
from collections.abc import Callable

from soakd.daemon.runtime.investigations.investigator import KEPT_READINGS, Control, Investigator
from soakd.daemon.runtime.investigations.readings import reading_of
from soakd.storage import queries
from soakd.storage.connection import Connection
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Decision, Event, Investigation, Record
from soakd.storage.traits import Traits


def restored(
    connection: Connection,
    control: Control,
    traits: Traits,
    next_id: Callable[[], int],
    store: Callable[[Record], None],
) -> Investigator:
    latest = queries.latest_of_lane(connection, control.schedule, control.tier, KEPT_READINGS)
    return Investigator(
        control,
        next_id,
        store,
        baseline_start=_baseline_start(connection, control),
        readings=[reading_of(task, call, traits) for task, call in latest],
        past=queries.read(connection, Investigation, tier=control.tier, schedule=control.schedule),
    )


def starts_baseline(record: Record, control: Control) -> bool:
    if isinstance(record, Decision):
        return record.rebaseline and record.subject in (control.tier, control.schedule)
    return isinstance(record, Event) and (record.kind, record.subject) == (
        EventKind.WORKLOAD_CHANGED,
        control.schedule,
    )


def _baseline_start(connection: Connection, control: Control) -> float:
    records: list[Decision | Event] = [
        *queries.read(connection, Decision),
        *queries.read(connection, Event, kind=EventKind.WORKLOAD_CHANGED),
    ]
    return max((record.ts for record in records if starts_baseline(record, control)), default=-math.inf)
