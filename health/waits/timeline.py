"""One call's share of its turn's wait: its causes in the order in which they came, and what it changed."""

from collections.abc import Mapping
from dataclasses import dataclass

from soakd.health.waits.account import CauseShare, account_of
from soakd.storage.records import Traffic, WaitHour

_PARTS = {"system_changed": "system", "tools_changed": "tools", "history_changed": "history"}
# Any other cause is a reading again, which comes before the reading of what is new.
_PLACES = {"tools": 0, "queue": 1, "load": 2, "unexplained": 3, "reading": 5, "writing": 6, "abandoned": 7}
_READING_AGAIN = 4


@dataclass(frozen=True, kw_only=True)
class ChangedPlace:
    part: str  # system, tools or history
    position: int  # characters into it


def causes_of(call: Traffic, servers: Mapping[str, str]) -> list[CauseShare]:
    """Empty for a call that is part of no turn."""
    rows = []
    for cause, entry in (call.waits or {}).items():
        seconds, (detail, position, usd) = entry[0], (*entry, None, None, None)[1:4]
        rows.append(
            WaitHour(
                ts=call.ts,
                gateway=call.gateway,
                client=call.client,
                model=call.model,
                cause=cause,
                detail=detail,
                seconds=seconds,
                calls=1,
                position=position,
                usd=usd,
                output_tokens=call.output_tokens if cause == "writing" else None,
                estimated_s=seconds if call.estimated and cause != "tools" else 0,
            )
        )
    return sorted(account_of(rows, servers).causes, key=_place)


def _place(share: CauseShare) -> int:
    is_before_the_call = (share.cause, share.detail) == ("abandoned", "retry")
    return 0 if is_before_the_call else _PLACES.get(share.cause, _READING_AGAIN)


def changed_place(causes: list[CauseShare]) -> ChangedPlace | None:
    """Where the prompt first differed from the last, if that cost time. A server's cut has no place."""
    for share in causes:
        if share.cause in _PARTS and share.position is not None:
            return ChangedPlace(part=_PARTS[share.cause], position=share.position)
    return None
