"""The gateways of a first config, and the steps that bring an agent's calls to them."""

import shlex
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from soakd.daemon.config.gateway import GatewayConfig
from soakd.daemon.gateway.settings import listen_on
from soakd.daemon.install.agents.installed import InstalledAgent, installed_agents
from soakd.daemon.install.agents.pointing import GatewayTables, ServerUrl, change_lines, gateway_for
from soakd.daemon.install.discovery import FoundServer
from soakd.daemon.providers import addresses

# After the page's. The port after a server's own is where its owner would start a second one.
_PORTS = range(9731, 9763)
_LOOPBACK = "127.0.0.1"


def choose_gateways(
    servers: Iterable[FoundServer], agents: Iterable[InstalledAgent], kept: GatewayTables
) -> dict[str, GatewayConfig]:
    """For each server that runs or that an agent names. Those of an old config stay: agents call them."""
    chosen = dict(kept)
    for stem, root in _candidates(servers, agents):
        url = ServerUrl.parse(root)
        if not url or gateway_for(url, chosen) or any(each.answers_at(root) for each in chosen.values()):
            continue
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        if port := _free_port({each.listen[1] for each in chosen.values()}):
            with suppress(ValidationError):
                table = GatewayConfig.model_validate({"listen": f"{_LOOPBACK}:{port}", "url": root})
                chosen[next(name for name in names if name not in chosen)] = table
    return chosen


def _candidates(
    servers: Iterable[FoundServer], agents: Iterable[InstalledAgent]
) -> Iterator[tuple[str, str]]:
    """A hosted API gets no gateway unasked: an agent may choose its key by the host's name."""
    for server in servers:
        yield f"to-{server.kind.watch_name}", server.url.removesuffix("/v1")
    for agent in agents:
        for url in filter(None, (ServerUrl.parse(stated.url) for stated in agent.urls)):
            is_a_gateway = addresses.is_this_machine(url.host) and url.port in _PORTS
            if addresses.is_private(url.host) and url.can_use_a_gateway and not is_a_gateway:
                yield f"for-{agent.known.name}", url.origin.lower()


def _free_port(taken: set[int]) -> int | None:
    for port in (each for each in _PORTS if each not in taken):
        with suppress(OSError), listen_on(_LOOPBACK, port):
            return port
    return None


def program() -> str:
    return shlex.quote(str(Path(sys.executable).with_name("soakd")))


def lines_to_change(gateways: GatewayTables, indent: str = "  ") -> str:
    return textwrap.indent("\n".join(change_lines(installed_agents(), gateways)), indent)


def first_steps(gateways: GatewayTables, config: Path | None) -> str:
    """`config` is given if the commands would not find it."""
    option = f" --config {shlex.quote(str(config))}" if config else ""
    alone = "".join(f"     {program()} gateway {name}{option} &\n" for name in gateways)
    return (
        "\nTo measure your own agent:\n"
        "1. Keep its gateway up, or the agent will fail. Stop any `soakd run`, and then\n"
        f"     sudo {program()} service install{option}\n"
        f"   Or, until the next reboot, and beside `soakd run`:\n{alone}"
        "2. Only then point the agent at it, and restart the agent. soakd never edits an agent's config.\n"
        f"{lines_to_change(gateways, '   ')}\n"
        f"3. Ask the agent something. `soakd check{option}` says whether its calls arrive.\n"
    )
