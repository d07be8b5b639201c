"""What passes between the daemon and the child that renders the page."""

import json
from dataclasses import dataclass, field

from soakd.storage.records import Json


@dataclass(frozen=True, kw_only=True)
class PageRequest:
    path: str  # without a slash at its end
    query: str
    takes_gzip: bool
    may_read_text: bool
    running: bool
    unsaved: Json  # incidents, and the host's last sample
    daemon_pid: int | None = None
    lanes: list[Json] = field(default_factory=list)  # each a `LaneActivity`


@dataclass(frozen=True)
class PageResponse:
    status: int
    headers: dict[str, str]
    body: bytes


class BadPageRequest(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def failure(status: int, message: str) -> PageResponse:
    return PageResponse(status, {"content-type": "application/json"}, json.dumps({"error": message}).encode())
