"""Server URLs as people type them, and what they say about where the server is."""

import functools
import ipaddress
import re
import socket
from urllib.parse import urlsplit

_ENDPOINT = re.compile(r"/(chat/completions|embeddings|messages|api/chat|api/generate)$", re.IGNORECASE)
_PRIVATE_SUFFIXES = (".local", ".lan", ".internal", ".home.arpa", ".localhost", ".ts.net")


def is_this_machine(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", socket.gethostname().lower())


def is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_PRIVATE_SUFFIXES) or is_this_machine(host)


@functools.lru_cache(maxsize=64)  # a tier's is asked for several times in each task
def base_url(text: str, *, usual_port: int | None, versioned: bool) -> str:
    """What the API's paths are appended to: the server's root, or its versioned root."""
    import httpx  # a gateway needs the rest of this module, and has no room for it

    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        port = parts.port
    except ValueError:
        raise ValueError("is not a URL. It should look like http://127.0.0.1:8080") from None
    if parts.username or parts.password or parts.query:
        raise ValueError("must not hold a password or a query. Name a key in `api_key_env` instead")
    host = parts.hostname or ("127.0.0.1" if port else "")
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    if parts.scheme not in ("", "http", "https") or not re.fullmatch(r"[\w.:-]+", host):
        raise ValueError("is not an http or https URL. It should look like http://127.0.0.1:8080")
    scheme = parts.scheme or ("http" if is_private(host) or port not in (None, 443) else "https")
    if not parts.scheme and scheme == "http":
        port = port or usual_port
    try:
        return str(httpx.URL(scheme=scheme, host=host, port=port, path=_base_path(parts.path, versioned)))
    except httpx.InvalidURL as error:
        raise ValueError(f"is not a URL: {error}") from None


def _base_path(path: str, versioned: bool) -> str:
    path = re.sub(r"/V1$", "/v1", _ENDPOINT.sub("", path.rstrip("/")))
    if not versioned:
        return path.removesuffix("/v1").removesuffix("/api")
    return path if re.search(r"/v\d", path) else f"{path}/v1"
