"""Calls a URL while soakd makes progress. The service behind it raises the alarm when the calls stop."""

from urllib.parse import urlsplit

import anyio
import httpx

from soakd.daemon.providers.addresses import is_private
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.http import TRANSPORT_ERRORS, client_at

NAME = "the heartbeat URL"
_LIMIT_S = 20
_MAY_WANT_A_GET = (400, 401, 403, 404, 405, 411, 415, 501)


async def beat(url: str) -> str | None:
    """Why it failed, if it did. The error's own text would show the URL."""
    try:
        with anyio.fail_after(_LIMIT_S):
            async with client_at(url, is_private=is_private(urlsplit(url).hostname or "")) as client:
                # Healthchecks can answer a GET with 200 and ignore it. Uptime Kuma 1 refuses a POST.
                for method in ("POST", "GET"):
                    async with client.stream(method, url) as response:
                        if response.is_success:
                            return None
                    if response.status_code not in _MAY_WANT_A_GET:
                        break
                return f"it answered with status {response.status_code}"
    except (*TRANSPORT_ERRORS, httpx.InvalidURL, CallError):
        return "it cannot be reached"
