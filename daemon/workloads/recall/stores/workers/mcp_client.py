"""Holds a connection to an MCP server, so that the SDK stays out of the daemon's memory."""

import json
import os
import sys
from contextlib import AsyncExitStack
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
import psutil
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

from soakd.daemon.providers.addresses import is_this_machine
from soakd.daemon.samplers.processes import listener_pid
from soakd.daemon.support.fields import suggestion
from soakd.storage.records import Json


async def _connect(settings: Json, stack: AsyncExitStack) -> Client:
    server: Any
    if not (url := settings["url"]):
        program, *arguments = settings["run"]
        server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
    elif urlsplit(url).path.rstrip("/").endswith("/sse"):
        server = sse_client(url, httpx_client_factory=lambda *_, **__: _http(url, settings))
    else:
        server = streamable_http_client(
            url, http_client=await stack.enter_async_context(_http(url, settings))
        )
    client = await stack.enter_async_context(Client(server))
    listed = await client.list_tools()
    offered = [tool.name for tool in listed.tools]
    for name in () if listed.next_cursor else settings["tools"]:
        if name not in offered:
            raise LookupError(f"The server has no tool {name!r}. {suggestion(name, offered)}")
    return client


def _http(url: str, settings: Json) -> httpx2.AsyncClient:
    """The daemon keeps the deadlines, and a stream is silent between rounds."""
    return httpx2.AsyncClient(headers=settings["headers"], timeout=None, trust_env=not _is_local(url))


def _is_local(url: str) -> bool:
    return is_this_machine(urlsplit(url).hostname or "")


def _server_pid(url: str | None) -> int | None:
    if not url:
        return next((child.pid for child in psutil.Process().children()), None)
    return listener_pid(urlsplit(url).port) if _is_local(url) else None


async def _call(client: Client, request: Json) -> Json:
    result = await client.call_tool(request["tool"], request["arguments"])
    texts = [part.text for part in result.content if isinstance(part, TextContent)]
    if result.is_error:
        return {"error": f"{request['tool']}: {' '.join(texts)[:300]}"}
    return {"result": (result.structured_content or texts) if request["returns"] else None}


def _say(answer: Json) -> None:
    print(json.dumps(answer), flush=True)


async def _next_request() -> Any:
    return json.loads(await anyio.to_thread.run_sync(sys.stdin.readline) or "null")


async def _serve() -> None:
    async with AsyncExitStack() as stack:
        settings = await _next_request()
        client = await _connect(settings, stack)
        _say({"result": _server_pid(settings["url"])})
        while request := await _next_request():
            _say(await _call(client, request))


def main() -> None:
    """A failure of the connection ends it, and the next round starts another."""
    try:
        anyio.run(_serve)
    except Exception as failure:
        cause: BaseException = failure
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        sys.exit(str(cause) or type(cause).__name__)


if __name__ == "__main__":
    main()
