"""Which tier should do each kind of the owner's calls: their use of each kind, and the latest answers."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Literal

import sqlalchemy as sa

from soakd.common.units import DAY
from soakd.storage import queries
from soakd.storage.records import State, plain_model

# By `traffic.kind`, as a sentence calls them.
KINDS = {
    "turn": "calls that answer a message",
    "tool": "calls that follow a tool's result",
    "side": "titles, summaries and other side calls",
}
_PREFIX, _ON_TASKS_KEY = "tier_advice/", "advice_on_tasks"
_REACH_S, _MOST_ROWS = 7 * DAY, 100_000
_CHATS = "route NOT IN ('embeddings', 'rerank', 'completions', 'infill') AND kind IS NOT NULL"
_SIDE_CALLERS = "('title', 'summary', 'review', 'background', 'side')"

Step = Literal["move", "keep", "either", "cannot_tell"]


@dataclass(frozen=True, kw_only=True)
class KindAdvice:
    """What the latest replay of captured calls on two tiers found for one kind. It quotes no call."""

    ts: float
    old: str
    new: str
    old_model: str
    new_model: str
    kind: str
    step: Step  # `either` is for a new tier that does as well, and gains nothing
    text: str
    calls: int
    conversations: int
    saved_s_a_month: float | None  # by a move, whatever the step; a loss is negative
    saved_usd_a_month: float | None


def advice_record(advice: list[KindAdvice]) -> State:
    key = f"{_PREFIX}{advice[0].old}/{advice[0].new}"
    return State(key=key, value={each.kind: asdict(each) for each in advice})


def tier_advice(connection: sa.Connection) -> list[KindAdvice]:
    """For each pair of tiers that was compared, the newest first."""
    stored = (each for pair in queries.states(connection, _PREFIX).values() for each in pair.values())
    return sorted((KindAdvice(**each) for each in stored), key=lambda advice: -advice.ts)


@dataclass(frozen=True, kw_only=True)
class WorkAdvice:
    work: str  # a schedule, or a kind of the owner's calls
    tier: str | None  # None if no one tier is advised
    brief: str  # a few words, to follow the tier's name
    text: str
    is_on_own_calls: bool = False


def tasks_advice_record(advice: list[WorkAdvice]) -> State:
    """Each analysis leaves it, so that the page need not read the run."""
    return State(key=_ON_TASKS_KEY, value={"advice": [asdict(each) for each in advice]})


def advice_on_tasks(connection: sa.Connection) -> list[WorkAdvice]:
    return [WorkAdvice(**each) for each in queries.state(connection, _ON_TASKS_KEY).get("advice", ())]


@dataclass(frozen=True, kw_only=True)
class KindUse:
    calls: int
    # Of those that went to the old tier.
    old_calls: int
    old_s: float  # less what side calls caused
    old_usd: float | None


@dataclass(frozen=True, kw_only=True)
class RecentUse:
    days: float  # at least one, so that a busy hour is not taken for the usual pace
    kinds: dict[str, KindUse]
    waited_s: float
    # Of that wait, what side calls caused.
    displaced_s: float
    queued_s: float


def recent_use(
    connection: sa.Connection, gateways: Collection[str], tier: str, model: str
) -> RecentUse | None:
    """Over the last week in which those gateways were used."""
    ours = f"gateway IN ({', '.join('?' * len(gateways))}) AND {_CHATS}"
    last_ts = f"(SELECT ts FROM traffic WHERE {ours} ORDER BY ts DESC LIMIT 1)"
    rows = f"""WITH recent AS (SELECT *, tier IS ? OR model IS ? AS is_old FROM traffic
        WHERE {ours} AND ts > {last_ts} - {_REACH_S} ORDER BY ts DESC LIMIT {_MOST_ROWS})"""
    values = (tier, plain_model(model), *gateways, *gateways)

    def caused(cause: str) -> str:
        detail, seconds = (f"json_extract(waits, '$.{cause}[{place}]')" for place in (1, 0))
        return f"iif({detail} IN {_SIDE_CALLERS}, {seconds}, 0)"

    query = f"""{rows} SELECT kind, count(*) AS calls, sum(is_old) AS old_calls,
        total(is_old * max(0, total_s - {caused("displaced")} - {caused("queue")})) AS old_s,
        sum(iif(is_old, cost_usd, NULL)) AS old_usd,
        min(ts) AS first_ts, max(ts) AS last_ts,
        total(waited_s) AS waited_s, total({caused("displaced")}) AS displaced_s,
        total({caused("queue")}) AS queued_s
        FROM recent GROUP BY kind"""
    if not (found := connection.exec_driver_sql(query, values).all()):
        return None
    span_s = max(row.last_ts for row in found) - min(row.first_ts for row in found)
    return RecentUse(
        days=max(1, span_s / DAY),
        kinds={
            row.kind: KindUse(calls=row.calls, old_calls=row.old_calls, old_s=row.old_s, old_usd=row.old_usd)
            for row in found
        },
        waited_s=sum(row.waited_s for row in found),
        displaced_s=sum(row.displaced_s for row in found),
        queued_s=sum(row.queued_s for row in found),
    )
