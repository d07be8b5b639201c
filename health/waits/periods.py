"""A range cut into days, hours or minutes of someone's clock."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from soakd.common.units import DAY, HOUR, MINUTE

# Each with the longest range that it serves.
_STEPS = {
    "minute": (MINUTE, 40 * MINUTE),
    "5 minutes": (5 * MINUTE, 3 * HOUR),
    "hour": (HOUR, 50 * HOUR),
    "day": (DAY, 62 * DAY),
    "week": (7 * DAY, float("inf")),
}


@dataclass(frozen=True)
class Periods:
    step: str
    edges: list[float]  # the first and last are the range's own


def periods(since: float, until: float, zone: tzinfo | None) -> Periods:
    """With no zone, the machine's. A day is from midnight to midnight, even one of 23 hours."""
    name, step_s = next((name, step) for name, (step, longest) in _STEPS.items() if until - since <= longest)
    first = datetime.fromtimestamp(since, UTC).astimezone(zone)
    start = first.replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=zone)
    if step_s < DAY:
        inner = (start.timestamp() + n * step_s for n in range(int((until - start.timestamp()) / step_s) + 1))
    else:
        start -= timedelta(days=start.weekday() if step_s > DAY else 0)
        count = int((until - since) / step_s) + 3
        inner = ((start + timedelta(seconds=n * step_s)).timestamp() for n in range(count))
    return Periods(name, [since, *(ts for ts in inner if since < ts < until), until])
