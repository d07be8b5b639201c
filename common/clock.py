"""The three clocks: the wall clock can be set, and the monotonic one stops in a suspend."""

import time

JUMP_S = 2  # less than this is the clocks' own drift


def time_asleep_s() -> float:
    """Since boot. Only its growth means anything."""
    boot = getattr(time, "CLOCK_BOOTTIME", None)
    return 0 if boot is None else time.clock_gettime(boot) - time.monotonic()


def wall_offset_s() -> float:
    """It changes only when the wall clock is set."""
    return time.time() - time.monotonic() - time_asleep_s()
