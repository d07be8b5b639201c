"""What can go wrong, and the words by which a message names its cause."""

import math
from dataclasses import dataclass

from soakd.common.units import DAY, GIB, HOUR, MINUTE


@dataclass(frozen=True)
class Fault:
    name: str
    changes: dict  # to the conditions. A pair is a range, from which the seed picks
    cause: str  # a pattern, for the title and the advice of the first message
    lasts_s: float = 4 * DAY  # at most. The owner mends it some hours after being told
    restarts: bool = False  # the server, as it begins. Every mending of the server's does
    needs: str | None = None  # a `gpu`, a `cpu` with none, a `timer`, or the `person`, who is not on holiday
    is_servers: bool = True


def _elsewhere(name, changes, cause, **options):
    return Fault(name, changes, cause, is_servers=False, **options)


FAULTS = (
    Fault(
        "The server is down",
        {"is_down": True},
        "outage|unreachable|process has been gone",
        8 * HOUR,
        restarts=True,
    ),
    Fault("The server hangs", {"is_frozen": True}, "hang|not generating", 12 * HOUR),
    Fault("A slower release", {"slowdown": (1.5, 3), "version": "0.25.0"}, "0.25.0|0.24.0", restarts=True),
    Fault(
        "Slower reading only",
        {"reading_slowdown": (2, 4)},
        "(first token|reads|reading).* slow",
        restarts=True,
    ),
    Fault("A creep", {"creep": (0.15, 0.3)}, "slower.*Restart", 5.5 * DAY),
    Fault(
        "Decay with uptime",
        {"decay_with_uptime": (0.8, 1.5), "restarts_every_s": DAY},
        "uptime|slower.*Restart ollama",  # only a restart can show more
        5.5 * DAY,
        restarts=True,
    ),
    Fault("Slow evenings", {"evening_slowdown": (2.5, 4)}, "slow hours", 5.5 * DAY),
    Fault("One call in six stalls", {"stall_share": 1 / 6}, "slow tail"),
    Fault("A quarter of the calls fail", {"error_share": 0.25}, "error|fail"),
    Fault("No prompt cache", {"has_cache": False}, "prompt cache|did not reuse", restarts=True),
    Fault(
        "A keep-alive of 0", {"keep_alive_s": 0}, "loading|loaded|KEEP_ALIVE", restarts=True, needs="person"
    ),
    Fault("A small window", {"window": 2048}, "window", restarts=True, needs="person"),
    Fault("Coarser weights", {"has_coarse_weights": True}, "weights|digest", restarts=True),
    Fault("Garbage replies", {"answers_garbage": True}, "degenerate", DAY),
    Fault("Another model answers", {"answers_as": "other:latest"}, "other:latest", DAY),
    Fault(
        "The model spills from the GPU",
        {"gpu_share": (0.5, 0.8), "version": "0.25.0"},
        "GPU",
        restarts=True,
        needs="gpu",
    ),
    Fault("The model is loaded twice", {"is_loaded_twice": True}, "twice", DAY, restarts=True, needs="gpu"),
    Fault("A restart loop", {"restarts_every_s": 12 * MINUTE}, "restart", DAY, restarts=True),
    Fault("A memory leak", {"leak_bytes": (0.8 * GIB, 2 * GIB)}, "memory|leak", 5.5 * DAY),
    Fault("A leak of descriptors", {"leaked_descriptors": (100, 180)}, "descriptors|open files", 5.5 * DAY),
    Fault("A leak of threads", {"leaked_threads": (100, 300)}, "threads", 5.5 * DAY),
    _elsewhere("A busy neighbour", {"has_neighbour": True}, "ffmpeg", needs="cpu"),
    _elsewhere("Heat", {"is_hot": True}, "heat", needs="cpu"),
    _elsewhere("A slower host", {"host_slowdown": (1.6, 2.5)}, "host|this machine", needs="cpu"),
    _elsewhere("Swapping", {"others_bytes": 9 * GIB}, "swap|memory", needs="cpu"),
    _elsewhere(
        "GPU memory creeps", {"gpu_leak_bytes": (0.5 * GIB, GIB)}, "GPU", lasts_s=5.5 * DAY, needs="gpu"
    ),
    _elsewhere("The disk fills", {"disk_use_bytes": (6 * GIB, 10 * GIB)}, "disk", lasts_s=5.5 * DAY),
    _elsewhere("A full disk", {"is_disk_full": True}, "disk", lasts_s=8 * HOUR),
    _elsewhere("The gateway is dead", {"is_gateway_down": True}, "gateway", lasts_s=8 * HOUR),
    _elsewhere("A clock in the prompt", {"has_clock": True}, "clock", needs="person"),
    _elsewhere("A client that hogs the server", {"has_hog": True}, "indexer", needs="person"),
    _elsewhere("A third of the tool calls break", {"flaw_share": 1 / 3}, "plain text", needs="person"),
    _elsewhere("Turns are given up", {"give_up_share": 0.3}, "given up|finish", needs="person"),
    _elsewhere("The agent loops", {"loop_share": 0.5}, "loops", needs="person"),
    _elsewhere(
        "A timer runs away",
        {"beat_s": (MINUTE, 4 * MINUTE)},
        "cron.* running away.* calls",
        lasts_s=DAY,
        needs="timer",
    ),
    _elsewhere("A timer stops", {"beat_s": math.inf}, "cron.*silent", lasts_s=2 * DAY, needs="timer"),
    _elsewhere("The index drops notes", {"dropped_share": (0.3, 0.6)}, "dropped|re-index"),
    _elsewhere("The index stops", {"is_index_stopped": True}, "index has stopped"),
    _elsewhere("The search fails", {"is_search_broken": True}, "search.* failed", lasts_s=2 * DAY),
    _elsewhere(
        "The search slows as notes flood in",
        {"note_flood": (60, 100)},
        "search.*slow|Archive",
        lasts_s=5.5 * DAY,
    ),
)
