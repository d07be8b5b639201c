"""HTTP clients, and the small JSON requests around a call."""

import functools
import ssl
from typing import Any

import anyio
import httpx

from soakd.common.units import MIB
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.dialect import Target, bearer
from soakd.daemon.providers.errors import classify
from soakd.daemon.providers.stream import parse_json
from soakd.daemon.support.secrets import diagnosis

CONNECT_TIMEOUT_S = 15
MAX_BODY_BYTES = 16 * MIB
TRANSPORT_ERRORS = (httpx.HTTPError, OSError)  # httpx lets TLS errors in mid-stream through as they are


@functools.cache
def _tls(needed: bool) -> ssl.SSLContext:
    """Shared, since loading the certificates blocks for 50 ms. Without them, it trusts nobody."""
    return httpx.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def client_for(target: Target) -> httpx.AsyncClient:
    return client_at(target.url, is_private=target.private)


def client_at(url: str, *, is_private: bool) -> httpx.AsyncClient:
    """One client for each use: a pool can lose a connection for good when a request is cancelled."""
    try:
        return httpx.AsyncClient(
            verify=_tls(url.startswith("https:")),
            trust_env=not is_private,  # a proxy setting would capture loopback too
            timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT_S),
            headers={"accept-encoding": "identity", "user-agent": "soakd"},
        )
    except (ImportError, ValueError, httpx.InvalidURL):
        # The error's own text would show the proxy's password.
        problem = "the proxy in HTTPS_PROXY or ALL_PROXY is not an http:// one"
        raise CallError("unreachable", f"Cannot reach {url}: {problem}.") from None


async def read_body(response: httpx.Response, limit: int = MAX_BODY_BYTES) -> Any:
    """Its JSON, or else its text, cut at the limit."""
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > limit:
            break
    return parse_json(body[:limit])


def unreachable(url: str, error: Exception) -> CallError:
    return CallError("unreachable", f"Cannot reach {url}: {diagnosis(str(error)) or type(error).__name__}.")


async def request_json(target: Target, url: str, body: Any = None, *, timeout_s: float) -> Any:
    """GET, or POST if there is a body. Raises `CallError`."""
    method = "GET" if body is None else "POST"
    try:
        with anyio.fail_after(timeout_s):
            async with (
                client_for(target) as client,
                client.stream(method, url, json=body, headers=bearer(target)) as response,
            ):
                content = await read_body(response)
    except TimeoutError:
        raise CallError("timeout", f"{url} did not answer within {timeout_s:g} s.") from None
    except TRANSPORT_ERRORS as error:
        raise unreachable(url, error) from None
    if response.status_code != 200:
        raise classify(response.status_code, content, response.headers)
    return content
