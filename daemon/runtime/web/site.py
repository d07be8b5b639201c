"""The ASGI application. It only checks a request and passes it on, so that a visitor delays no timing."""

import json
import os
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import anyio
import structlog

from soakd.daemon.gateway.host_check import is_own_name
from soakd.daemon.runtime.web.access import may_read_text
from soakd.daemon.runtime.web.renderer import Renderer
from soakd.exporters.metrics import CONTENT_TYPE
from soakd.exporters.page.exchange import PageRequest, PageResponse, failure
from soakd.health.activity import LaneActivity
from soakd.health.state import HealthNow, next_step
from soakd.storage.records import Json

_PIECE_BYTES = 64 * 1024
_ALWAYS = {"x-content-type-options": "nosniff", "referrer-policy": "no-referrer"}
_FOREIGN_HOST = "Open the page by a local name or address, or name this one in `page_url` under [notify]."


@dataclass(frozen=True)
class LiveRun:
    """What only a running daemon has."""

    metrics: Callable[[], bytes]
    health: Callable[[], HealthNow]
    unsaved: Callable[[], Json]  # what the database lacks, while it cannot be written
    activity: Callable[[], list[LaneActivity]]
    page_url: Callable[[], str | None]


class Site:
    def __init__(self, database: Path, run: LiveRun | None) -> None:
        self._database, self._run = database, run
        self.renderer = Renderer(database)

    async def __call__(self, scope: Json, _: Any, send: Callable[[Json], Awaitable[None]]) -> None:
        try:
            response = await self._respond(scope)
        except Exception:
            structlog.get_logger().exception("request_failed")
            response = failure(HTTPStatus.INTERNAL_SERVER_ERROR, "The request failed. The log says why.")
        body, headers = response.body, response.headers | _ALWAYS
        fields = [(name.encode(), value.encode()) for name, value in headers.items()]
        fields.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": response.status, "headers": fields})
        for start in range(0, len(body) or 1, _PIECE_BYTES):
            end = start + _PIECE_BYTES
            await send({"type": "http.response.body", "body": body[start:end], "more_body": end < len(body)})
            await anyio.lowlevel.checkpoint()

    async def _respond(self, scope: Json) -> PageResponse:
        run, path = self._run, scope["path"].rstrip("/")
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if scope["method"] not in ("GET", "HEAD"):
            refusal = failure(HTTPStatus.METHOD_NOT_ALLOWED, "The page and its API are read-only.")
            return PageResponse(refusal.status, refusal.headers | {"allow": "GET, HEAD"}, refusal.body)
        if run and path == "/metrics":
            return PageResponse(
                200, {"content-type": CONTENT_TYPE}, await anyio.to_thread.run_sync(run.metrics)
            )
        if not is_own_name(headers.get("host", "localhost"), run.page_url() if run else None):
            return failure(HTTPStatus.FORBIDDEN, _FOREIGN_HOST)
        peer = scope["client"] and scope["client"][0]
        request = PageRequest(
            path=path,
            query=scope["query_string"].decode("latin-1"),
            takes_gzip="gzip" in headers.get("accept-encoding", ""),
            may_read_text=path.endswith(("/trace", "/refusal"))
            and may_read_text(peer, headers, self._database),
            running=run is not None,
            unsaved=run.unsaved() if run else {},
            daemon_pid=os.getpid() if run else None,
            lanes=[asdict(each) for each in run.activity()] if run and path.endswith("/progress") else [],
        )
        response = await self.renderer.render(request)
        if response and response.status != HTTPStatus.SERVICE_UNAVAILABLE:
            return response
        return self._in_brief(response)

    def _in_brief(self, refusal: PageResponse | None) -> PageResponse:
        """With no memory for a child, or no database to read, the incidents are still told."""
        said = json.loads(refusal.body) if refusal else {"error": "The page cannot be rendered just now."}
        if self._run:
            health = self._run.health()
            said |= {"headline": health.headline, "open": [f"{x.title}. {next_step(x)}" for x in health.open]}
        return PageResponse(503, {"content-type": "application/json"}, json.dumps(said, indent=2).encode())
