"""Writes a commented config for what is on this machine."""

import ipaddress
import json
import os
import secrets
import shutil
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import SubprocessError

import platformdirs
import psutil

from soakd.common.units import parse_duration
from soakd.daemon.config.loading import user_config
from soakd.daemon.config.tier import TierConfig
from soakd.daemon.engine.models import DEFAULT_MODELS
from soakd.daemon.execution.tiers.speed import Speed, guess_speed
from soakd.daemon.gateway.settings import address_text
from soakd.daemon.install.agents.installed import installed_agents
from soakd.daemon.install.agents.pointing import GatewayTables
from soakd.daemon.install.discovery import Discovery, FoundModel, discover
from soakd.daemon.install.first_gateways import choose_gateways, program
from soakd.daemon.install.tier_check import quick_speed
from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.gpu import Gpu
from soakd.daemon.samplers.processes import ProcessTable
from soakd.daemon.workloads.base import Place
from soakd.daemon.workloads.table import WORKLOADS
from soakd.storage.records import Json

MAX_BUSY = 0.10
_NOT_THE_HOME_NETWORK = ("lo", "docker", "br-", "veth", "virbr")
_MEASURE_LIMIT_S = 30
_MOST_STRETCH = 2  # for one tier; beyond it, optional schedules would crowd out the canary


@dataclass(frozen=True)
class _Default:
    workload: str
    every: str
    purpose: str
    optional: bool = False
    needs_sandbox: bool = False


_SCHEDULES = (
    _Default("canary", "2m", "The same small job in a fresh context: shows whether the server ages."),
    _Default("recall", "10m", "Facts told now and asked about later: shows whether retrieval decays."),
    _Default("conversation", "20m", "One conversation that lives for days, and is compacted as it grows."),
    _Default("triage", "10m", "Tickets to JSON: the easy bulk that a small tier should own."),
    _Default("tools", "30m", "A tool loop over a generated workspace.", optional=True),
    _Default(
        "coding",
        "30m",
        "Code, graded by hidden tests in a bubblewrap sandbox.",
        optional=True,
        needs_sandbox=True,
    ),
)

_HEAD = """\
# soakd's config. `soakd check` validates it, and SIGHUP reloads it. Paths are relative to this file.
database = {database}
listen = "127.0.0.1:9730"  # the live page, and /metrics
max_busy = {max_busy:.2f}  # the share of any hour that tasks may take; intervals stretch to fit

[host]
every = "30s"
"""

_NEXT_STEPS = """\
# Two steps make the most of a long run.
#
# 1. Keep it running, across reboots too:  sudo {program} service install
#
# 2. Get a message on your phone. Install the ntfy app, subscribe to this topic, and run
#    `soakd notify --test`. Whoever knows the topic can read it, so it is random.
# [notify]
# urls = ["ntfy://soakd-{topic}"]
#    For its links to open there, set listen = "0.0.0.0:9730" above, and:
# page_url = "http://{address}:9730"
"""

_GATEWAYS = """\
# A gateway passes your agent's calls to a server, and records their figures. Until its first call it only
# holds its port. Keep it up with the service or `soakd gateway`. `soakd check` prints the line to change.
"""
_EXAMPLE_GATEWAY = {"listen": "127.0.0.1:9731", "url": "http://127.0.0.1:11434"}

_NOTES = """\
# Retrieval decay on {agent}'s own notes, which soakd only reads. A built-in index stands in for the
# agent's search: see docs/memory.md. If only you may read the notes, install the service with --user.
"""

_EXAMPLES = """\
# Your own tasks. A line of the file: {{"prompt": "What is 8 + 9?", "expect": "17"}}
# [schedules.mine]
# workload = "prompts"
# file = "tasks.jsonl"
# tiers = {tiers}
# route = "escalate"  # climb the tiers until one passes; the default is "each"
# every = "30m"  # or cron = "0 2 * * *"

# A paid tier. It is called only by the schedules that list it, and only within its budget.
# [tiers.cloud]
# api = "openai"  # or "anthropic"
# model = "NAME"
# api_key_env = "OPENAI_API_KEY"
# price = {{ input = 2.0, output = 8.0 }}  # USD for a million tokens
# daily_budget = 0.50

# Your agent's memory folder: its file count, size and scan time. It is only read.
# [watch.agent-memory]
# path = "~/agent/memory"
"""


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON's strings, lists and booleans are TOML's too


def _table(name: str, keys: Json, prefix: str = "") -> str:
    return "".join(
        f"{prefix}{line}\n" for line in [f"[{name}]", *(f"{k} = {_toml(v)}" for k, v in keys.items())]
    )


def _tier_keys(model: FoundModel) -> Json:
    keys = {"api": model.server.kind.api, "url": model.server.url, "model": model.name}
    return keys | ({"think": False} if model.thinks else {})


def _busy_share(speed: Speed) -> float:
    """Of all the default schedules on one tier, before any stretching."""
    share = 0.0
    for default in _SCHEDULES:
        workload = WORKLOADS[default.workload]
        load = workload(workload.Options.model_validate({}), Place(default.workload, Path())).load()
        share += speed.seconds(load.prompt_tokens, load.output_tokens) / parse_duration(default.every)
    return share


def _schedule(default: _Default, speeds: dict[str, Speed], *, embedded: bool) -> str:
    shares = {tier: _busy_share(speed) for tier, speed in speeds.items()}
    slow = [tier for tier in speeds if default.optional and shares[tier] > _MOST_STRETCH * MAX_BUSY]
    able = [tier for tier in speeds if tier not in slow]
    reasons = "".join(
        f"# Left out on {tier}, which is too slow: the default schedules would keep it busy "
        f"{min(1, shares[tier]):.0%} of the time, far over max_busy.\n"
        for tier in slow
    )
    if default.needs_sandbox and not shutil.which("bwrap"):
        reasons, able, slow = "# Left out, since bubblewrap is not installed.\n", [], list(speeds)
    keys = {"workload": default.workload, "tiers": able or slow, "every": default.every}
    if embedded and default.workload == "tools":
        reasons += "# The smaller model has no native tool calls, and the larger one passes more with JSON.\n"
        keys["protocol"] = "json"
    return (
        f"# {default.purpose}\n{reasons}{_table(f'schedules.{default.workload}', keys, '' if able else '# ')}"
    )


def _own_address() -> str:
    """On the home network, or else this machine's name."""
    is_home = (
        address.address
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if address.family == socket.AF_INET and not name.startswith(_NOT_THE_HOME_NETWORK)
        if ipaddress.ip_address(address.address).is_private
    )
    return next(is_home, socket.gethostname())


def _gateways(gateways: GatewayTables) -> str:
    tables = [
        _table(
            f"gateways.{name if name.isascii() and '.' not in name else _toml(name)}",
            each.model_dump(exclude_defaults=True) | {"listen": address_text(*each.listen)},
        )
        for name, each in gateways.items()
    ]
    return _GATEWAYS + ("\n".join(tables) or _table("gateways.to-ollama", _EXAMPLE_GATEWAY, "# "))


def _notes_offer(agent: str, folder: Path, tier: str) -> str:
    """Commented out, since the notes are the owner's own."""
    keys = {"workload": "recall", "tiers": [tier], "every": "1h", "notes": str(folder)}
    return _NOTES.format(agent=agent) + _table(f"schedules.{agent}-notes", keys, "# ")


def render(
    database: Path,
    tiers: dict[str, Json],
    watches: dict[str, Json],
    speeds: dict[str, Speed],
    gateways: GatewayTables | None = None,
    notes: dict[str, Path] | None = None,
) -> str:
    price = (
        "# price = { watts = 40, per_kwh = 0.25 }  # for cost per task; no price means unknown, not free\n"
    )
    embedded = all(keys.get("api") == "embedded" for keys in tiers.values())
    return "\n".join(
        [
            _HEAD.format(database=_toml(str(database)), max_busy=MAX_BUSY),
            *(_table(f"tiers.{name}", keys) + price for name, keys in tiers.items()),
            *(
                f"# The server's processes, whose memory is followed.\n{_table(f'watch.{n}', k)}"
                for n, k in watches.items()
            ),
            _gateways(gateways or {}),
            _NEXT_STEPS.format(program=program(), topic=secrets.token_hex(8), address=_own_address()),
            *(_schedule(default, speeds, embedded=embedded) for default in _SCHEDULES),
            *(_notes_offer(agent, folder, next(iter(tiers))) for agent, folder in (notes or {}).items()),
            _EXAMPLES.format(tiers=_toml(list(tiers))),
        ]
    )


def _room_bytes() -> float:
    video = 0.0
    with suppress(OSError, SubprocessError):
        video = Gpu(REAL_ROOT).read()["gpu_total_bytes"] or 0
    return psutil.virtual_memory().available + video


async def write_first_config(
    path: Path, *, embedded: bool, say: Callable[[str], None], kept: GatewayTables | None = None
) -> dict[str, Speed]:
    """Returns the speeds that it measured on the way. `kept` are the gateways of an old config."""
    kept = kept or {}
    found = Discovery() if embedded else await discover(ProcessTable(REAL_ROOT), _room_bytes(), kept.values())
    for remark in found.remarks:
        say(remark)
    tiers: dict[str, Json] = {}
    watches: dict[str, Json] = {}
    measured: dict[str, Speed] = {}
    for name, model in zip(DEFAULT_MODELS, found.models, strict=False):
        server, tiers[name] = model.server, _tier_keys(model)
        say(f"Found {model.name} on {server.kind.title} at {server.url}. Timing one short reply.")
        measured[name] = await quick_speed(name, TierConfig.model_validate(tiers[name]), _MEASURE_LIMIT_S)
        if server.watch:
            taken = watches.get(server.kind.watch_name, server.watch) != server.watch
            tiers[name]["watch"] = watch_name = (
                f"{server.kind.watch_name}-2" if taken else server.kind.watch_name
            )
            watches[watch_name] = server.watch
    if not tiers:
        say(f"{'' if embedded else 'No usable model server is running. '}Using soakd's embedded engine.")
        tiers = {name: {"api": "embedded", "model": model} for name, model in DEFAULT_MODELS.items()}
    speeds = {
        name: measured.get(name, Speed()).or_else(guess_speed(TierConfig.model_validate(keys)))
        for name, keys in tiers.items()
    }
    database = (
        platformdirs.user_data_path("soakd") / "soakd.db" if path == user_config() else Path("soakd.db")
    )
    agents = installed_agents()
    gateways = choose_gateways(found.servers, [] if embedded else agents, kept)
    notes = {
        each.known.name: each.notes
        for each in agents
        if each.notes and os.access(each.notes, os.R_OK | os.X_OK)
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(render(database, tiers, watches, speeds, gateways, notes), "utf-8")
    say(f"Wrote a commented config to {path}")
    for name, each in gateways.items():
        say(f"Its gateway {name} listens on {address_text(*each.listen)}, for {each.url}.")
    for name, folder in notes.items():
        say(
            f"{name} keeps notes in {folder}. To measure their retrieval, uncomment [schedules.{name}-notes]."
        )
    return measured
