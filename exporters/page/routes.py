"""From a request to its response. Each reads one snapshot of the database, and none writes."""

import gzip
import json
import math
from pathlib import Path
from typing import Any

from soakd.common.errors import SoakdError
from soakd.exporters import templating
from soakd.exporters.page import api, assets
from soakd.exporters.page.exchange import BadPageRequest, PageRequest, PageResponse, failure
from soakd.health.state import next_step, stored_health
from soakd.storage import queries
from soakd.storage.connection import Connection, reading

_HTML, _WORTH_PACKING_BYTES = "text/html; charset=utf-8", 2000
# The charts place their parts with inline styles.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'self'"
)


def respond(database: Path, request: PageRequest) -> PageResponse:
    try:
        kind, body = _content(database, request)
    except BadPageRequest as error:
        return failure(error.status, str(error))
    except SoakdError as error:
        return failure(503, str(error))
    headers = {
        "content-type": kind,
        "content-security-policy": _POLICY,
        "cache-control": "no-store",
        "vary": "accept-encoding",
    }
    if request.takes_gzip and len(body) > _WORTH_PACKING_BYTES:
        return PageResponse(200, headers | {"content-encoding": "gzip"}, gzip.compress(body, 1))
    return PageResponse(200, headers, body)


def _content(database: Path, request: PageRequest) -> tuple[str, bytes]:
    path = request.path
    if path.startswith("/static/") and (found := assets.asset(path.removeprefix("/static/"))):
        return found
    if path == "/report":
        return _HTML, _report(database, request).encode()
    if path and not path.startswith("/api/v1/"):
        raise BadPageRequest(404, "There is nothing at this address.")
    # The charts mark notes with their text.
    with reading(database, with_text=request.may_read_text or path == "/api/v1/charts") as connection:
        if not path:
            return _HTML, _shell(connection, request).encode()
        document = api.answer(connection, request, database)
    return "application/json", json.dumps(_finite(document), separators=(",", ":")).encode()


def _finite(value: Any) -> Any:
    """JSON has no infinity, and a browser refuses all of a document that holds one."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _report(database: Path, request: PageRequest) -> str:
    from soakd.exporters.report import contents, formats  # no other route needs the judges

    report = contents.build(database, running=request.running, unsaved=request.unsaved)
    return formats.as_html(report, is_served=True)


def _shell(connection: Connection, request: PageRequest) -> str:
    """It holds the incidents itself, for a reader that runs no scripts."""
    return (
        templating.environment(__package__, is_html=True)
        .get_template("live.html")
        .render(
            health=stored_health(connection, request.running, request.unsaved),
            next_step=next_step,
            tiers=[name for name, facts in queries.states(connection, "tier/").items() if facts],
            simulated=queries.is_simulated(connection),
            scripts=assets.scripts(),
        )
    )
