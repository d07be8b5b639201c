"""What a destination has not been told yet.

It is worked out from the incidents and from what the destination was told, and not kept in a queue.
So a restart finds the same news, and a destination that was down gets only what still holds.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from soakd.common.units import DAY
from soakd.health.tracker import FACT, active
from soakd.storage.records import Incident, Json

Step = Literal["opened", "worse", "closed"]

_MUCH_WORSE, _LEAST_WORSE = 2, 0.5  # times the change that was told, and more of the baseline
_NEAR_WALL_S = DAY


@dataclass(frozen=True)
class News:
    step: Step
    incident: Incident
    was_told: bool  # of its opening

    def as_told(self, now: float) -> Json:
        return {"step": self.step, **_severity(self.incident, now)}


def _severity(incident: Incident, now: float) -> Json:
    change = incident.change
    return {
        # Decoding that halves is as bad as a wait that doubles.
        "size": None if change is None else change if change >= 0 else 1 / max(1 + change, 0.01) - 1,
        "is_fact": bool(active(incident, FACT)),
        "is_near_wall": incident.wall_ts is not None and incident.wall_ts - now < _NEAR_WALL_S,
    }


def _is_much_worse(told: Json, present: Json) -> bool:
    before, after = told["size"], present["size"]
    has_grown = None not in (before, after) and after >= max(_MUCH_WORSE * before, before + _LEAST_WORSE)
    return has_grown or any(present[sign] and not told[sign] for sign in ("is_fact", "is_near_wall"))


def _step(incident: Incident, told: Json | None, since: float, now: float) -> Step | None:
    is_told_open = told is not None and told["step"] != "closed"
    if incident.closed_ts is not None:
        is_missed = told is None and incident.closed_ts >= since
        return "closed" if incident.resolution != "merged" and (is_told_open or is_missed) else None
    if not told or not is_told_open:
        return "opened"
    return "worse" if told["step"] == "opened" and _is_much_worse(told, _severity(incident, now)) else None


def untold(
    incidents: Iterable[Incident], told: dict[str, Json], since: float, muted: Collection[str], now: float
) -> tuple[list[News], list[News]]:
    """What to send, and the ends of muted incidents, which are never sent.

    `told` is by incident, and `since` is when the destination was added.
    """
    found = [
        News(step, incident, str(incident.id) in told)
        for incident in incidents
        if (step := _step(incident, told.get(str(incident.id)), since, now))
    ]
    quiet = [news for news in found if news.incident.subject in muted and news.step == "closed"]
    return [news for news in found if news.incident.subject not in muted], quiet
