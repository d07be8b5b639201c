"""The faults, and the harmless changes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from soakd.common.units import MINUTE
from tests.benchmarks.drills.servers import RealLlamaServer, RealOllama


@dataclass(frozen=True)
class Drill:
    name: str
    change: str
    server: type
    apply: Callable
    causes: tuple[str, ...] = ()  # those that are right; a harmless change has none
    is_slow: bool = False  # so it need not be told in time


DRILLS = (
    Drill(
        "neighbour",
        "A busy loop on the server's core",
        RealLlamaServer,
        lambda server: server.add_neighbour(math.inf),
        ("neighbour",),
    ),
    Drill(
        "coarser-weights",
        "Q4_0 weights under the same name",
        RealOllama,
        lambda server: server.create(server.supplies.coarser_model),
        ("model",),
    ),
    Drill(
        "larger-model",
        "The 360M model under the same name",
        RealOllama,
        lambda server: server.create(server.supplies.larger_model),
        ("model",),
    ),
    Drill(
        "wrong-template",
        "A wrong chat template",
        RealLlamaServer,
        lambda server: server.start("--chat-template", "llama3", "--no-jinja"),
        ("model",),
    ),
    Drill(
        "no-prompt-cache",
        "No prompt cache",
        RealLlamaServer,
        lambda server: server.start("--no-cache-prompt"),
        ("cache",),
    ),
    Drill(
        "small-window",
        "A window of 64 tokens",
        RealOllama,
        lambda server: server.create(server.supplies.model, "num_ctx 64"),
        ("context", "server"),
    ),
    Drill(
        "growing-memory",
        "The default prompt cache, which grows",
        RealLlamaServer,
        lambda server: server.start(cache=()),
        ("cache", "server"),
        is_slow=True,
    ),
    Drill(
        "older-build",
        "A slower build, 7327",
        RealLlamaServer,
        lambda server: server.start(program=server.supplies.older_llama_server),
        ("server",),
    ),
    Drill("restart", "A plain restart", RealOllama, lambda server: server.start()),
    Drill(
        "passing-neighbour",
        "A busy loop for ten minutes",
        RealLlamaServer,
        lambda server: server.add_neighbour(10 * MINUTE),
    ),
    Drill(
        "idle-flag",
        "A flag of no effect",
        RealLlamaServer,
        lambda server: server.start("--timeout", "900"),
    ),
)
