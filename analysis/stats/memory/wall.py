"""When growth reaches its limit, and how often to restart so that it never does."""

from dataclasses import dataclass, replace
from typing import Literal

from soakd.analysis.stats.memory.lifetime import Lifetime
from soakd.common.units import HOUR, MIB

# zram keeps what it stores in RAM. Its cost is the RAM that one stored byte takes.
ASSUMED_ZRAM_COST = 0.4
FEWEST_STORED_BYTES = 64 * MIB  # the ratio of a device that is nearly empty means nothing
WORST_ZRAM_COST = 0.9  # leaked tensors may hardly compress, whatever today's pages do
USABLE_SHARE = 0.9  # a host stalls before its last page is gone
MOST_SWAPPED = 0.75
PACE_MARGIN = 0.1  # the pace to come is never known as well as the pace so far
SLOWEST_PACE = 0.25
RESTART_SHARE = 0.75  # of the shortest time from a fresh start until RAM is full

Limit = Literal["host", "cgroup", "gpu", "descriptors", "tasks", "disk", "timeout"]
Rates = tuple[float, float | None, float | None]  # an hour, with the ends of its interval


@dataclass(frozen=True, slots=True, kw_only=True)
class Headroom:
    """The host's latest sample. The swap figures include zram, as /proc/meminfo's do."""

    mem_available_bytes: float
    swap_total_bytes: float | None = None
    swap_used_bytes: float | None = None
    zram_size_bytes: float | None = None
    zram_stored_bytes: float | None = None
    zram_ram_bytes: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Wall:
    earliest: float
    expected: float
    latest: float
    room_bytes: float  # the growth that is still possible; for a limit on a count, a count
    restart_every_s: float  # stays out of swap, which slows a model long before the wall
    cache_fills_first: bool = False  # if the growth is the prompt cache, it stops short of the wall
    limit: Limit = "host"
    limit_size: float | None = None


def _extremes(rates: Rates) -> tuple[float, float]:
    rate, low, high = rates
    slowest = max(min(low or rate, rate * (1 - PACE_MARGIN)), rate * SLOWEST_PACE)
    return slowest, max(high or rate, rate * (1 + PACE_MARGIN))


def wall_at(now: float, rates: Rates, *, room: float, grown: float, limit: Limit, size: float | None) -> Wall:
    """For a hard limit, with so much room left before it."""
    (slowest, fastest), room = _extremes(rates), max(0.0, room)
    return Wall(
        earliest=now + room / fastest * HOUR,
        expected=now + room / rates[0] * HOUR,
        latest=now + room / slowest * HOUR,
        room_bytes=room,
        restart_every_s=RESTART_SHARE * (room + grown) / fastest * HOUR,
        limit=limit,
        limit_size=size,
    )


def _rates(lifetime: Lifetime) -> Rates | None:
    rate, low = lifetime.bytes_per_hour, lifetime.bytes_per_hour_low
    if rate is None or rate <= 0 or (lifetime.growth != "growing" and (low or 0) <= 0):
        return None
    return rate, low, lifetime.bytes_per_hour_high


def cgroup_wall(lifetime: Lifetime, room_bytes: float, limit_bytes: float | None) -> Wall | None:
    if not (rates := _rates(lifetime)) or lifetime.ended is None:
        return None
    grown = max(0.0, (lifetime.current_bytes or 0.0) - (lifetime.baseline_bytes or 0.0))
    wall = wall_at(lifetime.ended, rates, room=room_bytes, grown=grown, limit="cgroup", size=limit_bytes)
    cache = lifetime.cache_room_bytes
    return replace(wall, cache_fills_first=cache is not None and cache < USABLE_SHARE * room_bytes)


def forecast_wall(lifetime: Lifetime, headroom: Headroom) -> Wall | None:
    """The end of the host's RAM and swap. None unless the lifetime is growing, however slowly."""
    rates, now = _rates(lifetime), lifetime.ended
    if rates is None or now is None:
        return None
    rate, (slowest, fastest) = rates[0], _extremes(rates)
    held = lifetime.current_bytes or 0.0
    cost = _zram_cost(headroom)
    room = _room(headroom, held, cost)
    least_room = USABLE_SHARE * _room(headroom, held, max(cost, WORST_ZRAM_COST))
    most_room = _room(headroom, held, cost / 2)
    return Wall(
        earliest=now + least_room / fastest * HOUR,
        expected=now + room / rate * HOUR,
        latest=now + most_room / slowest * HOUR,
        room_bytes=room,
        restart_every_s=RESTART_SHARE * _room_in_ram(lifetime, headroom) / fastest * HOUR,
        cache_fills_first=lifetime.cache_room_bytes is not None and lifetime.cache_room_bytes < least_room,
    )


def room_left(headroom: Headroom, held_bytes: float = 0.0) -> float:
    return _room(headroom, held_bytes, _zram_cost(headroom))


def _room_in_ram(lifetime: Lifetime, headroom: Headroom) -> float:
    """The growth that a restarted process could take before the host swaps."""
    grown = max(0.0, (lifetime.current_bytes or 0.0) - (lifetime.baseline_bytes or 0.0))
    # Swap may hold other programs' pages, so it is not all this growth.
    swapped = min((headroom.swap_used_bytes or 0.0) - (headroom.zram_ram_bytes or 0.0), MOST_SWAPPED * grown)
    return USABLE_SHARE * (max(0.0, headroom.mem_available_bytes) + grown - max(0.0, swapped))


def _zram_cost(headroom: Headroom) -> float:
    stored, ram = headroom.zram_stored_bytes, headroom.zram_ram_bytes
    if stored is None or not ram or stored < FEWEST_STORED_BYTES:
        return ASSUMED_ZRAM_COST
    return min(1.0, ram / stored)


def _room(headroom: Headroom, held_bytes: float, zram_cost: float) -> float:
    """Free RAM, free swap on disk, and what moving pages into zram would save."""
    available = max(0.0, headroom.mem_available_bytes)
    swap_free = max(0.0, (headroom.swap_total_bytes or 0.0) - (headroom.swap_used_bytes or 0.0))
    zram_free = min(
        swap_free, max(0.0, (headroom.zram_size_bytes or 0.0) - (headroom.zram_stored_bytes or 0.0))
    )
    # A device larger than RAM can pay for never fills.
    zram_usable = min(zram_free, (available + held_bytes) / zram_cost)
    return available + (swap_free - zram_free) + zram_usable * (1 - zram_cost)
