"""Which gateway an agent's URL belongs to, and the words for the change. No key is ever among them."""

import re
import socket
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

import psutil

from soakd.daemon.config.gateway import GatewayConfig
from soakd.daemon.gateway.settings import address_text
from soakd.daemon.install.agents.config_file import StatedUrl
from soakd.daemon.install.agents.installed import InstalledAgent
from soakd.daemon.providers import addresses

GatewayTables = Mapping[str, GatewayConfig]
_URL = re.compile(r"(https?://)([^/?#]*@)?((?:[\w.-]+|\[[\da-f:]+\])(?::\d+)?)([/?#].*)?", re.IGNORECASE)
_PLAIN_PATH = re.compile(r"(/(v\d|api|openai|anthropic))*/?", re.IGNORECASE)  # any other may hold a key
# An agent that calls its server by such a name runs in a container, and cannot reach the host's loopback.
_FROM_A_CONTAINER = re.compile(r"host\.\w+\.internal|172\.17\.0\.1")


@dataclass(frozen=True)
class ServerUrl:
    scheme: str
    has_password: bool
    location: str  # the host and the port, as they are typed
    host: str
    port: int
    rest: str

    @classmethod
    def parse(cls, url: str) -> Self | None:
        if not (found := _URL.fullmatch(url)):
            return None
        try:
            parts = urlsplit(found[1] + found[3])
            port = parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            return None
        return cls(found[1], bool(found[2]), found[3], parts.hostname or "", port, found[4] or "")

    @property
    def origin(self) -> str:
        return self.scheme + self.location

    @property
    def can_use_a_gateway(self) -> bool:
        is_https = self.scheme.lower() == "https://"
        return not _FROM_A_CONTAINER.fullmatch(self.host) and not (is_https and self.has_password)

    def is_under(self, root: "ServerUrl") -> bool:
        same_host = self.host == root.host or (_is_own(self.host) and _is_own(root.host))
        return same_host and self.port == root.port and f"{self.rest}/".startswith(f"{root.rest}/")


def _is_own(host: str) -> bool:
    own = (each.address for interface in psutil.net_if_addrs().values() for each in interface)
    return addresses.is_this_machine(host) or host in (
        "0.0.0.0",
        f"{socket.gethostname().lower()}.local",
        *own,
    )


def gateway_url(gateway: GatewayConfig) -> str:
    host, port = gateway.listen
    return "http://" + address_text({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)


def gateway_for(url: ServerUrl, gateways: GatewayTables) -> GatewayConfig | None:
    roots = ((each, ServerUrl.parse(each.url)) for each in gateways.values() if url.can_use_a_gateway)
    return next((each for each, root in roots if root and url.is_under(root)), None)


@dataclass(frozen=True)
class Pointing:
    """One agent beside the gateways."""

    agent: str
    through: list[str]  # the gateways that its config names
    changes: list[str]
    remarks: list[str]  # why there is neither


def pointing(agent: InstalledAgent, gateways: GatewayTables) -> Pointing:
    through, changes, elsewhere = [], [], []
    for stated in agent.urls:
        if not (url := ServerUrl.parse(stated.url)):
            continue
        if named := [name for name, each in gateways.items() if each.answers_at(url.origin.lower())]:
            through += named
        elif gateway := gateway_for(url, gateways):
            changes.append(_change(stated, url, gateway))
        else:
            elsewhere.append(url.origin)
    remarks = list(agent.problems)
    if not (through or changes or remarks):
        remarks += _for_its_unnamed_server(agent, gateways)
    if elsewhere and not (through or changes):
        remarks.append(
            f"It calls {', '.join(dict.fromkeys(elsewhere))}, for which it has no gateway. "
            "To add one, see docs/gateway.md."
        )
    elif not (through or changes or remarks):
        key = agent.known.files.address_keys[0].replace("*", "NAME")
        remarks.append(
            f"{agent.config} names no server. If it uses one of yours, set `{key}` to its gateway."
        )
    return Pointing(agent.known.name, list(dict.fromkeys(through)), changes, remarks)


def _for_its_unnamed_server(agent: InstalledAgent, gateways: GatewayTables) -> Iterator[str]:
    usual, command = agent.known.files.unnamed_server or ("", "")
    if (url := ServerUrl.parse(usual)) and (gateway := gateway_for(url, gateways)):
        yield f"If it calls {usual} without naming it, run\n    {command} {gateway_url(gateway)}"


def _change(stated: StatedUrl, url: ServerUrl, gateway: GatewayConfig) -> str:
    """Only the one setting is shown, since the rest of its line may hold a key."""
    root, address = urlsplit(gateway.url).path, gateway_url(gateway)
    rest = url.rest.removeprefix(root)
    if url.has_password:
        old, new = url.location + root, address.removeprefix("http://")
    elif _PLAIN_PATH.fullmatch(rest):
        old, new = (f"{stated.lead}{each}{stated.closing}" for each in (stated.url, address + rest))
    else:
        old, new = url.origin + root, address
    return f"In {stated.place}, change\n    {old}\nto\n    {new}"


def change_lines(agents: list[InstalledAgent], gateways: GatewayTables) -> Iterator[str]:
    for each in (pointing(agent, gateways) for agent in agents):
        done = [f"It points at the gateway {name} already." for name in each.through]
        for text in (*done, *each.changes, *each.remarks):
            yield f"{each.agent}: {text}".replace("\n", "\n  ")
    yield from other_agents(gateways, "Any other agent" if agents else "Your agent")


def other_agents(gateways: GatewayTables, who: str) -> Iterator[str]:
    for each in gateways.values():
        yield f"{who}: in its base URL, put {gateway_url(each)} in place of {each.url}."
