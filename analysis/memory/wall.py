"""When growing memory uses up RAM and swap, and how often to restart so that it never does."""

from dataclasses import dataclass

from soakd.analysis.memory.lifetime import Lifetime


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
    room_bytes: float  # the growth that RAM and swap can still take
    restart_every_s: float  # stays clear of the earliest wall
    cache_fills_first: bool = False  # if the growth is the prompt cache, it stops short of the wall


def forecast_wall(lifetime: Lifetime, headroom: Headroom) -> Wall | None:
    """None unless the lifetime is growing."""
    if lifetime.growth != "growing" or not lifetime.bytes_per_hour or lifetime.ended is None:
        return None
    room = headroom.mem_available_bytes
    left_s = room / lifetime.bytes_per_hour * 3600
    now = lifetime.ended
    return Wall(
        earliest=now + left_s * 0.8,
        expected=now + left_s,
        latest=now + left_s * 1.2,
        room_bytes=room,
        restart_every_s=left_s / 2,
    )
