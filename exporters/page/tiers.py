"""Each tier's speed in a range, and which tier should do which work."""

from dataclasses import asdict

from soakd.exporters.page.query import PageQuery
from soakd.health.state import HealthNow
from soakd.health.work_advice import work_advice
from soakd.storage import listings, overview
from soakd.storage.connection import Connection
from soakd.storage.records import Json


def tiers(connection: Connection, query: PageQuery, health: HealthNow) -> Json:
    span = query.time_range(connection)
    speeds = listings.control_speeds(connection, overview.speed_series(connection), (span.since, span.until))
    return {
        "range": asdict(span),
        "speeds": {tier: {"ttft_s": ttft_s, "decode_tps": tps} for tier, (ttft_s, tps) in speeds.items()},
        "advice": [asdict(each) for each in work_advice(connection, health)],
    }
