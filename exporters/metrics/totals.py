"""The totals that are saved between starts, and those that have to be counted from the history instead."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

from soakd.exporters.metrics import catalog, fold
from soakd.exporters.metrics.family import Family, Series, Values
from soakd.exporters.metrics.registry import MetricRegistry
from soakd.storage import records, replay, speed
from soakd.storage.connection import reading
from soakd.storage.records import Json
from soakd.storage.traits import stored_traits

_NOT_SAVED = {
    catalog.BUILD,
    catalog.PROGRESS,
    catalog.UNSAVED,
    catalog.CONTROL,
    *catalog.HEALTH,
    catalog.JUDGED_AT,
    catalog.VERDICT_STATE,
    *catalog.VERDICT.values(),
    *catalog.AGENT_GAUGES,
    catalog.SUGGESTIONS,
    *catalog.SUGGESTION.values(),
}
_GAUGES_OF_THE_PAST = (catalog.FIRST_SAMPLE, catalog.ERROR_STREAK)  # any other needs only its next record
# 0.1.0 saved one fingerprint for all of its totals. These are the ones that it had, or that were zero then.
_EARLIER_LAYOUTS = ("42dd3105c6da08aa", "76e87a097907507f", "0274d069e5fed891")
_COUNTED_EARLIER = """
    2f82bc2a 6ddb9124 06aff5fc e97372ee 7b963863 a087dcec 0378e95d 5a101f50 52c4f51a edb097e0 d476bbba
    66920e53 38019992 49095a3e cce080ee 2b19fb07 cc88d981 0a9ae3db cc59e2e0 43da6236 d1c39a05 776635b2
    44e86e0f ba671595 b9175bda c5468b09 b1b3ffb6 1b22ecdb f85de218 74296ddc 23602b3a 2737c549 cef6887d
    43170029 e5edd5da
""".split()


def _fingerprints() -> dict[Family, str]:
    return {
        f: hashlib.sha256(repr((fold.VERSION, f.name, f.kind, f.labels, f.bounds)).encode()).hexdigest()[:8]
        for f in catalog.FAMILIES
        if f.kind != "gauge" or f in _GAUGES_OF_THE_PAST
    }


def to_json(kept: dict[Series, Values], uncounted: Collection[Family] = ()) -> Json:
    left_out = {*_NOT_SAVED, *uncounted}
    return {
        "counted": [mark for family, mark in _fingerprints().items() if family not in left_out],
        "speed_rule": speed.FINGERPRINT,
        "series": [(f.name, labels, values) for (f, labels), values in kept.items() if f not in left_out],
    }


def from_json(saved: Json) -> tuple[dict[Series, Values], frozenset[Family]]:
    """The series that still hold, and the totals that are new or have changed since."""
    counted = _COUNTED_EARLIER if saved.get("layout") in _EARLIER_LAYOUTS else saved.get("counted", ())
    uncounted = {family for family, mark in _fingerprints().items() if mark not in counted}
    if saved.get("speed_rule") != speed.FINGERPRINT:
        uncounted.update(fold.SPEED_FAMILIES)
    families = {(f.name, len(f.labels)): f for f in catalog.FAMILIES if f not in uncounted}
    kept: dict[Series, Values] = {}
    for name, labels, values in saved.get("series", ()):
        if family := families.get((name, len(labels))):  # else it has gone or changed
            kept[family, tuple(labels)] = tuple(values)
    return kept, frozenset(uncounted)


def sources(families: Collection[Family]) -> list[type]:
    """The kinds of record that they are counted from, or more."""
    needed: set[type] = set()
    for family in families:
        if "gateway" in family.labels:
            needed |= {records.Traffic, records.TrafficHour, records.WaitHour}
        else:
            needed.update([records.Call] if family in fold.SPEED_FAMILIES else replay.FROM_THE_START)
    return [kind for kind in replay.FROM_THE_START if kind in needed]


class HistoryCount:
    """Of the rows up to a position, one at each step. No traffic may be thinned until it is over."""

    def __init__(self, database: Path, families: Collection[Family], until: replay.Position) -> None:
        with reading(database) as connection:
            self._registry = MetricRegistry(stored_traits(connection))
        self._entries = replay.paged_entries(database, sources(families), until)

    def steps(self) -> Iterator[None]:
        for entry in self._entries:
            fold.fold(self._registry, entry.record, entry.task)
            yield

    def finish(self) -> Json:
        for _ in self.steps():
            pass
        return to_json(self._registry.kept)
