"""A web site can point its own name at a local address, and would then be able to call what listens there."""

import socket
from functools import lru_cache
from urllib.parse import urlsplit

from soakd.daemon.providers.addresses import is_private

_LONGEST_HOST = 300
# Home routers hand these out, and no stranger can register a name under one.
_HOME_DOMAINS = ("home", "fritz.box", "localdomain", "corp", "intranet", "private", "speedport.ip")


def host_name(host_header: str) -> str | None:
    try:
        return (urlsplit(f"//{host_header}").hostname or "").removesuffix(".")
    except ValueError:
        return None


def is_own_name(host_header: str, page_url: str | None) -> bool:
    if len(host_header) > _LONGEST_HOST:
        return False
    stated = urlsplit(page_url).hostname if page_url else None
    return _is_local(host_header) or (stated is not None and host_name(host_header) == stated)


@lru_cache(maxsize=16)
def _is_local(host_header: str) -> bool:
    if (name := host_name(host_header)) is None:
        return False
    machine = socket.gethostname().lower().partition(".")[0]
    return is_private(name) or name in {f"{machine}.{domain}" for domain in _HOME_DOMAINS}
