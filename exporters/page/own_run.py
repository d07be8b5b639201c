"""soakd itself: how far a run has got, and what it costs."""

from dataclasses import asdict

from soakd.exporters.owner_cost import did_cost
from soakd.exporters.page.query import TimeRange
from soakd.health import first_days
from soakd.health.activity import process_use
from soakd.health.snapshot import Snapshot
from soakd.health.state import present_time
from soakd.health.waits.account import known_sum
from soakd.storage import listings, overview, queries
from soakd.storage.connection import Connection
from soakd.storage.owner_cost import owner_cost
from soakd.storage.records import HostSample, Json


def progress(now: Snapshot, lanes: list[Json]) -> Json:
    from soakd.analysis.signals.catalogue import SIGNALS  # late, since it loads NumPy

    return {
        "parts": [asdict(each) for each in first_days.parts(now)],
        "running": now.running,
        "paused_for_s": now.paused_for_s,
        "lanes": lanes,
        "awaited": [
            asdict(each) | {"noun": SIGNALS[each.signal].noun if each.signal in SIGNALS else each.signal}
            for each in first_days.awaited(now)
        ],
        "next_step": first_days.one_next_step(now),
    }


def footprint(connection: Connection, span: TimeRange, daemon_pid: int | None) -> Json:
    """The tiers' figures are of the range, as far as the run covers it. The others are of now."""
    host = next(iter(queries.newest(connection, HostSample)), HostSample(ts=0))
    own = next((each for each in overview.latest_processes(connection) if each.name == "soakd"), None)
    use, loads = (
        daemon_pid and process_use(daemon_pid),
        listings.tier_loads(connection, span.since, span.until),
    )
    covered_s = min(span.until, present_time(connection)) - max(
        span.since, listings.first_ts(connection) or 0
    )
    shared = [name for name, facts in queries.states(connection, "tier/").items() if facts.get("shared")]
    return {
        "range": asdict(span),
        "processes": asdict(use) if use else None,
        "memory_bytes": own and known_sum([own.anon_bytes, own.swap_bytes]),
        "database_bytes": known_sum([host.database_bytes, host.wal_bytes]),
        "disk_free_bytes": host.disk_free_bytes,
        "busy_s": known_sum(each.busy_s for each in loads),
        "cost_usd": known_sum(each.cost_usd for each in loads),
        "tiers": [
            asdict(each) | {"busy_ratio": each.busy_s / covered_s if each.busy_s and covered_s > 0 else None}
            for each in loads
        ],
        "visits": {tier: did_cost(owner_cost(connection, tier)) for tier in shared},
    }
