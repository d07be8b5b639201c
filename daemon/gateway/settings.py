"""All that a gateway's process is told. It comes on the command line, so that no config has to be read."""

import json
import os
import socket
from dataclasses import asdict, dataclass
from pathlib import Path

MODULE = "soakd.daemon.gateway"
LINK_SUFFIX = ".gateways"  # of the daemon's socket, beside the database
BACKLOG = 1024
_UNSTORED_SUFFIX = ".unstored"


def unstored_folder(link: str) -> Path:
    """Where a gateway that stops leaves the rows that the daemon has not taken."""
    return Path(link.removesuffix(LINK_SUFFIX) + _UNSTORED_SUFFIX)


@dataclass(frozen=True, kw_only=True)
class GatewaySettings:
    name: str
    host: str
    port: int
    url: str
    link: str  # the path of the daemon's socket
    rewarm: bool
    page_url: str | None = None  # whose host is one of the gateway's names too
    inherited_socket: int | None = None  # from a daemon, whose child it then is
    given_socket: int | None = None  # from `soakd gateway`, which has become this process

    def as_argument(self) -> str:
        return json.dumps(asdict(self))


def address_text(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def cannot_listen(settings: GatewaySettings, error: OSError) -> str:
    cause = os.strerror(abs(error.errno or 0))
    return f"Cannot listen on {address_text(settings.host, settings.port)} ({cause})"


def listen_on(host: str, port: int, *, dual_stack: bool = False) -> socket.socket:
    """With `dual_stack`, the address :: takes IPv4 too."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server(
        (host, port), family=family, backlog=BACKLOG, dualstack_ipv6=dual_stack and host == "::"
    )
