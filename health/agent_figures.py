"""How the owner's agent did in a range: its wait, the turns that finish, its flaws and its cost."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from soakd.common import formatting as say
from soakd.common.units import DAY
from soakd.health.waits.account import known_sum
from soakd.storage import agent_totals
from soakd.storage.agent_totals import CallTotals, TurnRow
from soakd.storage.connection import Connection

WEEK = 7 * DAY
_FEWEST_USUAL_TURNS, _MOST_USUAL_CALLS = 12, 40_000

_Name = tuple[str | None, str | None]


@dataclass(frozen=True, kw_only=True)
class AgentFigures:
    """Of the turns that began in a range, and of the calls made in it, side calls included."""

    turns: int
    p50_wait_s: float | None
    p95_wait_s: float | None
    finished_ratio: float | None  # of the turns that ended
    open_turns: int  # whose last call asked for a tool, so that they may not be over
    flawed_ratio: float | None  # of the replies in turns
    calls: int
    priced_calls: int  # those that the cost covers
    cost_usd: float | None
    cost_usd_per_day: float | None  # None if the calls span less than a day
    is_sampled: bool  # old rows were thinned, so the waits and shares are of a sample

    @property
    def cost_text(self) -> str | None:
        return None if self.cost_usd is None else say.covering(self.cost_usd, self.priced_calls, self.calls)


@dataclass(frozen=True, kw_only=True)
class AgentNow:
    """One client on one model. In a total, a name is None unless all share it."""

    client: str | None
    model: str | None
    latest: AgentFigures
    usual: AgentFigures | None  # of the time before; None with too few turns to compare with

    @property
    def name(self) -> str:
        return (self.client or "Your agent") + (f" on {self.model}" if self.model else "")


@dataclass(frozen=True, kw_only=True)
class Agents:
    since: float
    until: float
    usual_since: float  # up to `since`
    each: list[AgentNow]  # the most turns first
    total: AgentNow | None  # None with no call


def agents_between(
    connection: Connection, since: float, until: float, usual_s: float | None = None
) -> Agents:
    """Beside the `usual_s` before `since`: by default a week, or fewer whole days if those are very busy."""
    if usual_s is None:
        start = agent_totals.start_of_latest(connection, _MOST_USUAL_CALLS, since)
        usual_s = WEEK if start is None else min(WEEK, max(1, (since - start) // DAY) * DAY)
    latest, usual = _Range(connection, since, until), _Range(connection, since - usual_s, since)

    def agent(names: Sequence[_Name]) -> AgentNow:
        clients, models = ({name[place] for name in names} for place in (0, 1))
        before = usual.figures(names)
        return AgentNow(
            client=clients.pop() if len(clients) == 1 else None,
            model=models.pop() if len(models) == 1 else None,
            latest=latest.figures(names),
            usual=before if before.turns >= _FEWEST_USUAL_TURNS else None,
        )

    names = list(dict.fromkeys([*latest.calls, *usual.calls]))
    each = sorted((agent([name]) for name in names), key=lambda one: (-one.latest.turns, -one.latest.calls))
    total = agent(names) if names else None
    return Agents(since=since, until=until, usual_since=since - usual_s, each=each, total=total)


class _Range:
    def __init__(self, connection: Connection, since: float, until: float) -> None:
        self._since, self._until = max(since, agent_totals.first_call_ts(connection) or since), until
        self.calls = {(c.client, c.model): c for c in agent_totals.calls_made(connection, since, until)}
        self._turns = defaultdict[_Name, list[TurnRow]](list)
        for turn in agent_totals.turns_begun(connection, since, until) if self.calls else ():
            self._turns[turn.client, turn.model].append(turn)
        self._is_thinned = any(each.thinned_calls for each in self.calls.values())
        self._counts = (
            agent_totals.turns_counted(connection, since, until)
            if self._is_thinned
            else {name: len(turns) for name, turns in self._turns.items()}
        )

    def figures(self, names: Sequence[_Name]) -> AgentFigures:
        turns = [turn for name in names for turn in self._turns[name]]
        calls = [self.calls[name] for name in names if name in self.calls]
        p50, p95 = _quantiles(turns)
        ended = [turn for turn in turns if turn.finished is not None]
        cost_usd = known_sum(each.cost_usd for each in calls)
        return AgentFigures(
            turns=sum(self._counts.get(name, 0) for name in names),
            p50_wait_s=p50,
            p95_wait_s=p95,
            finished_ratio=_ratio(sum(t.weight for t in ended if t.finished), sum(t.weight for t in ended)),
            open_turns=sum(turn.weight for turn in turns if turn.finished is None),
            flawed_ratio=_ratio(sum(each.flawed for each in calls), sum(each.replies for each in calls)),
            calls=sum(each.calls for each in calls),
            priced_calls=sum(each.priced_calls for each in calls),
            cost_usd=cost_usd,
            cost_usd_per_day=None if cost_usd is None else self._per_day(cost_usd, calls),
            is_sampled=any(each.thinned_calls for each in calls),
        )

    def _per_day(self, amount: float, calls: list[CallTotals]) -> float | None:
        """The days before a client's first one do not count."""
        days = (self._until - max(self._since, min(each.first_ts for each in calls) - DAY)) / DAY
        return amount / days if days > 0.999 else None


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _quantiles(turns: Sequence[TurnRow]) -> tuple[float | None, float | None]:
    """As in the views: the middle of the two middle waits, and the least that 95% do not exceed."""
    known = sorted((turn.waited_s, turn.weight) for turn in turns if turn.waited_s is not None)
    if not known:
        return None, None
    places = list(accumulate(weight for _, weight in known))

    def at(place: float) -> float:
        return known[bisect_left(places, place)][0]

    count = places[-1]
    return (at((count + 1) // 2) + at(count // 2 + 1)) / 2, at(0.95 * count)
