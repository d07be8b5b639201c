"""Who may open the page, and who may read prompts and replies."""

import ipaddress
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from soakd.daemon.gateway.host_check import host_name
from soakd.storage.files import beside

TOKEN_SUFFIX = ".token"
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


def _is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host or "")
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback
    return host == "localhost"


def may_read_text(peer: str | None, headers: Mapping[str, str], database: Path) -> bool:
    """A proxy on this machine connects over loopback too, for a visitor who may be anywhere."""
    is_direct = not any(name in headers for name in _PROXY_HEADERS)
    if is_direct and _is_loopback(peer) and _is_loopback(host_name(headers.get("host", "localhost"))):
        return True
    offered = headers.get("authorization", "").partition(" ")[2].strip()
    return bool(token := _token(database)) and secrets.compare_digest(offered.encode(), token)


def _token(database: Path) -> bytes:
    """Made when it is first needed. Whoever can read the database can read it."""
    path = beside(database, TOKEN_SUFFIX)
    with suppress(OSError):
        if not path.exists() or not path.stat().st_size:
            mode = database.stat().st_mode & 0o640
            with open(path, "w", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(f"{secrets.token_urlsafe(18)}\n")
        return path.read_bytes().strip()
    return b""
