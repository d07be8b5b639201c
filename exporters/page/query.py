"""A request's parameters, and the span of time that they name."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from urllib.parse import parse_qsl
from zoneinfo import ZoneInfo

from soakd.common.units import DAY, HOUR, MINUTE, parse_duration
from soakd.exporters.page.exchange import BadPageRequest
from soakd.health.state import present_time
from soakd.storage import listings
from soakd.storage.connection import Connection

_AGO = re.compile(r"(\d{1,6}(?:\.\d{1,6})?) ?([smhdw])")
_UNITS_S = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_MOST_PARAMETERS = 20


@dataclass(frozen=True)
class TimeRange:
    since: float
    until: float
    is_live: bool  # it ends now

    @property
    def length_s(self) -> float:
        return self.until - self.since


class PageQuery:
    def __init__(self, text: str) -> None:
        try:
            pairs = parse_qsl(text, max_num_fields=_MOST_PARAMETERS)
        except ValueError:
            raise BadPageRequest(400, f"A request takes at most {_MOST_PARAMETERS} parameters.") from None
        self._values = {name.lower(): value.strip() for name, value in pairs}

    def text(self, name: str) -> str | None:
        return self._values.get(name) or None

    def whole(self, name: str) -> int | None:
        if (text := self.text(name)) and not re.fullmatch(r"[0-9]{1,15}", text):
            raise BadPageRequest(400, f"`{name}` should be a whole number.")
        return int(text) if text else None

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        if (text := (self.text(name) or "").lower()) and text not in choices:
            raise BadPageRequest(400, f"`{name}` is one of: {', '.join(choices)}.")
        return text or None

    def seconds(self, name: str) -> float | None:
        if not (text := self.text(name)):
            return None
        try:
            return float(text) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text) else parse_duration(text)
        except ValueError:
            raise BadPageRequest(400, f"`{name}` takes a time such as 30s or 2min.") from None

    def zone(self) -> tzinfo | None:
        """A browser may have a name for its zone that this machine lacks, so it sends its offset too."""
        name, offset = self.text("zone"), self.text("utc_offset")
        with suppress(LookupError, ValueError, OSError):
            return ZoneInfo(name or "")
        with suppress(ValueError):
            return datetime.strptime(offset or "", "%z").tzinfo
        if name or offset:
            raise BadPageRequest(400, "`zone` takes a name such as Europe/Paris, and `utc_offset` -05:00.")
        return None

    def time_range(self, connection: Connection) -> TimeRange:
        """The whole run, unless `since` or `until` says otherwise."""
        now = present_time(connection)
        since, until = self._moment("since", now), self._moment("until", now)
        is_live, end = until is None or until >= now, now if until is None else until
        if since is None:
            since = min(listings.first_ts(connection) or now, end - MINUTE)
        if since >= end:
            fault = "is in the future" if since >= now else "is not before its end (`until`)"
            raise BadPageRequest(400, f"The range's start (`since`) {fault}.")
        return TimeRange(since, end, is_live)

    def _moment(self, name: str, now: float) -> float | None:
        if (text := (self.text(name) or "all").lower()) in ("all", "now"):
            return None
        if ago := _AGO.fullmatch(text):
            return max(0, now - float(ago[1]) * _UNITS_S[ago[2]])
        if re.fullmatch(r"[0-9]{9,11}(\.[0-9]+)?", text):
            return float(text)
        with suppress(ValueError, OverflowError):
            return max(0, datetime.fromisoformat(text.upper()).timestamp())
        raise BadPageRequest(
            400, f"`{name}` takes a span such as 6h or 7d, a date and time, or Unix seconds."
        )
