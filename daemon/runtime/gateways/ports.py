"""A gateway's port while no gateway answers on it: whether it is held, and how it changes hands."""

import json
import socket
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.daemon.gateway.settings import GatewaySettings, cannot_listen, listen_on
from soakd.daemon.support.unix_sockets import short_address

WANTS_PORT = "wants_port"  # said to the daemon, in place of a gateway's hello
_LISTEN = "0A"
_LESS_THAN_A_ROW = 64  # to fill a larger buffer, the kernel would search its whole table of connections
_ANSWER_LIMIT_S = 10


def waiting_connections(settings: GatewaySettings) -> int | None:
    """None if nothing listens. It makes no connection, since one would start the gateway."""
    table = Path("/proc/net/tcp6" if ":" in settings.host else "/proc/net/tcp")
    with suppress(OSError), table.open("rb", buffering=_LESS_THAN_A_ROW) as lines:
        rows = (line.decode().split() for line in islice(lines, 1, None))
        for _, address, _, _, queues, *_ in takewhile(lambda row: row[3] == _LISTEN, rows):  # they come first
            if int(address.partition(":")[2], 16) == settings.port:
                return int(queues.partition(":")[2], 16)
    return None


def take_port(settings: GatewaySettings) -> socket.socket:
    """A running daemon hands over its own socket, so that no call is refused meanwhile."""
    try:
        return listen_on(settings.host, settings.port)
    except OSError as error:
        problem = cannot_listen(settings, error)
    with suppress(OSError), socket.socket(socket.AF_UNIX) as line:
        line.settimeout(_ANSWER_LIMIT_S)
        with short_address(Path(settings.link)) as address:
            line.connect(address)
        line.sendall(json.dumps({WANTS_PORT: [settings.host, settings.port]}).encode() + b"\n")
        if descriptors := socket.recv_fds(line, 16, 1)[1]:
            return socket.socket(fileno=descriptors[0])
    raise SoakdError(f"{problem}. The service or another `soakd gateway` may be running it already.")
