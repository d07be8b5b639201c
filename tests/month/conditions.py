"""What holds in the simulated world at one time. A fault is a change in it, and its mending undoes that."""

import math
from dataclasses import dataclass

from soakd.common.units import DAY, GIB


@dataclass(kw_only=True)
class Conditions:
    clock: object
    changed_at: float = 0  # rates are by the day, from then on

    # The server.
    version: str = "0.24.0"
    window: int
    keep_alive_s: float
    is_down: bool = False
    is_frozen: bool = False
    slowdown: float = 1
    reading_slowdown: float = 1
    creep: float = 0
    decay_with_uptime: float = 0
    evening_slowdown: float = 1
    stall_share: float = 0
    error_share: float
    has_cache: bool = True
    has_coarse_weights: bool = False
    answers_garbage: bool = False
    answers_as: str | None = None
    gpu_share: float = 1
    is_loaded_twice: bool = False
    restarts_every_s: float = math.inf
    leak_bytes: float = 0
    leaked_descriptors: float = 0
    leaked_threads: float = 0

    # The host.
    has_neighbour: bool = False
    is_hot: bool = False
    host_slowdown: float = 1
    others_bytes: float = 0
    gpu_leak_bytes: float = 0
    disk_use_bytes: float = 0
    is_disk_full: bool = False
    is_gateway_down: bool = False

    # The agent.
    has_clock: bool = False
    flaw_share: float
    give_up_share: float
    loop_share: float = 0
    has_hog: bool = False
    beat_s: float  # of its timer

    # The search of its notes.
    dropped_share: float = 0
    is_index_stopped: bool = False
    is_search_broken: bool = False
    note_flood: float = 0

    @property
    def days(self):
        return (self.clock.now - self.changed_at) / DAY


RAM_BYTES, SWAP_BYTES, VRAM_BYTES, MODEL_BYTES = 16 * GIB, 4 * GIB, 12 * GIB, 5 * GIB
