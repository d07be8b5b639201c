"""How often each store found a fact in a range, by the fact's age and by the store's size."""

from collections.abc import Sequence
from dataclasses import asdict

from soakd.analysis import retrieval
from soakd.exporters.page.query import PageQuery
from soakd.exporters.report.tables import store_summary
from soakd.storage.connection import Connection
from soakd.storage.history import Recalls
from soakd.storage.records import Json


def stores(connection: Connection, query: PageQuery) -> Json:
    span = query.time_range(connection)
    rows = Recalls.read(connection, span.since).between(span.since, span.until)
    return {
        "range": asdict(span),
        "stores": [_store(retrieval.describe(*each)) for each in retrieval.stores(rows)],
    }


def _store(store: retrieval.StoreSummary) -> Json:
    return {
        "schedule": store.schedule,
        "store": store.store,
        "is_notes": store.is_notes,
        "text": store_summary(store),
        "by_age": _bands(store.by_age),
        "by_size": _bands(store.by_size),
    }


def _bands(bands: Sequence[retrieval.AgeBand | retrieval.SizeBand]) -> list[Json]:
    return [{"name": band.name, **asdict(band.share)} for band in bands]
