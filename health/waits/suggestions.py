"""Standing waste: avoidable time that is a tenth of an agent's wait. It is no incident, and pages nobody."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from soakd.common import formatting as say
from soakd.common.units import DAY
from soakd.common.wait_causes import CAUSES
from soakd.health.waits.account import CauseShare, account_of
from soakd.storage import waits
from soakd.storage.connection import Connection
from soakd.storage.records import WaitHour

_WORTH_SAYING, _STOPPED = 0.1, 0.03  # shares of the wait
_FEWEST_CALLS, _LEAST_S = 3, 2
_FEWEST_TURNS_SINCE = 3
_MISSED_OCCASIONS = 4  # on which it would have been wasted, at its old pace
_CONFIRMED_FOR_S = 3 * DAY
LOOKS_BACK_S = _CONFIRMED_FOR_S + DAY


@dataclass(frozen=True, kw_only=True)
class Mending:
    ts: float  # of the first call without the waste
    before_s: float  # the mean wait of a turn, less its calls that failed
    after_s: float
    turns: int  # since then


@dataclass(frozen=True, kw_only=True)
class Suggestion:
    client: str | None
    cause: str
    seconds_per_day: float  # in the last 24 hours, or in those before it was mended
    share: float  # of the client's wait
    usd_per_day: float | None
    advice: str | None
    text: str
    mended: Mending | None = None


def suggestions(connection: Connection, now: float) -> list[Suggestion]:
    course = waits.course_since(connection, now - LOOKS_BACK_S)
    return suggestions_from(course, waits.products(connection), now)


def suggestions_from(course: Sequence[WaitHour], servers: Mapping[str, str], now: float) -> list[Suggestion]:
    """The largest first, and those that were mended last."""
    by_client = defaultdict[str | None, list[WaitHour]](list)
    for row in course:
        if row.detail != "first":
            by_client[row.client].append(row)
    found = [each for rows in by_client.values() for each in of_one_client(rows, servers, now)]
    return sorted(found, key=lambda each: (each.mended is not None, -each.seconds_per_day))


def of_one_client(rows: Sequence[WaitHour], servers: Mapping[str, str], now: float) -> Iterator[Suggestion]:
    for cause in sorted(
        {row.cause for row in rows if row.cause and row.cause in CAUSES and CAUSES[row.cause].advises}
    ):
        own = [row for row in rows if row.cause in (None, cause)]
        if mended := _mended(own, [row for row in rows if row.cause == "abandoned"], cause, servers):
            yield mended
        elif waste := _waste([row for row in own if row.ts >= now - DAY], cause, servers):
            yield _standing(rows[0].client, *waste)


def _waste(rows: list[WaitHour], cause: str, servers: Mapping[str, str]) -> tuple[CauseShare, float] | None:
    share = next((each for each in account_of(rows, servers).causes if each.cause == cause), None)
    if not share or share.calls < _FEWEST_CALLS or share.seconds < _LEAST_S:
        return None
    fraction = share.seconds / _seconds(rows, None)
    return (share, fraction) if fraction >= _WORTH_SAYING else None


def _seconds(rows: Sequence[WaitHour], cause: str | None) -> float:
    return sum(row.seconds for row in rows if row.cause == cause)


def _standing(client: str | None, waste: CauseShare, share: float) -> Suggestion:
    money = f" and {waste.cost_text}" if waste.cost_usd else ""
    size = f"{say.long_duration(waste.seconds)}{money} in the last 24 h ({say.percent(share)} of its wait)"
    return Suggestion(
        client=client,
        cause=waste.cause,
        seconds_per_day=waste.seconds,
        share=share,
        usd_per_day=waste.cost_usd,
        advice=waste.advice,
        text=f"{client or 'Your agent'} lost {size} to {waste.text}.",
    )


def _mended(
    rows: list[WaitHour], failed: list[WaitHour], cause: str, servers: Mapping[str, str]
) -> Suggestion | None:
    """The waste stopped where its sum, less a small share of all waiting, stopped growing."""
    excess = defaultdict[float, float](float)
    for row in rows:
        excess[row.ts] += row.seconds if row.cause else -_STOPPED * row.seconds
    times = sorted(excess)
    sums = list(accumulate(excess[ts] for ts in times))
    last_ts = times[sums.index(max(sums))]
    before, after = (
        [row for row in rows if last_ts - DAY < row.ts <= last_ts],
        [row for row in rows if row.ts > last_ts],
    )
    if not after or not (found := _waste(before, cause, servers)):
        return None
    (waste, share), old, new = found, account_of(before, servers), account_of(after, servers)
    if (
        min(old.turns, new.turns) < _FEWEST_TURNS_SINCE
        or new.calls * waste.calls / old.calls < _MISSED_OCCASIONS
    ):
        return None
    # A server that hangs for an hour would otherwise outweigh what the mending saved.
    failed_before_s = sum(row.seconds for row in failed if last_ts - DAY < row.ts <= last_ts)
    failed_after_s = sum(row.seconds for row in failed if row.ts > last_ts)
    mending = Mending(
        ts=after[0].ts,
        before_s=(_seconds(before, None) - failed_before_s) / old.turns,
        after_s=(_seconds(after, None) - failed_after_s) / new.turns,
        turns=new.turns,
    )
    client = rows[0].client
    return Suggestion(
        client=client,
        cause=cause,
        seconds_per_day=waste.seconds,
        share=share,
        usd_per_day=waste.cost_usd,
        advice=None,
        text=f"{client or 'Your agent'} no longer loses time to {waste.text.partition('. ')[0]}. "
        f"A turn took {say.long_duration(mending.before_s)} before, and {say.long_duration(mending.after_s)} "
        f"in the {say.count(mending.turns, 'turn')} since {say.moment(mending.ts)}.",
        mended=mending,
    )
