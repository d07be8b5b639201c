"""An agent's figures in words, each beside what it was before: for status, the digest and the report."""

from soakd.common import formatting as say
from soakd.common.units import DAY
from soakd.health.agent_figures import WEEK, AgentFigures, AgentNow, Agents

_FEWEST_FOR_P95 = 20
_MANY_OPEN = 0.1
_ABOUT_A_DAY = 1.1


def how_it_did(agent: AgentNow, before: str = "usually") -> str:
    """As in "38 turns, median wait 41 s (usually 35 s), p95 2 min, 100% finish, cost $0.12"."""
    now, usual = agent.latest, agent.usual
    if not now.calls:
        return "no calls"

    def beside(figure: str, unit: say.Unit, words: str) -> str | None:
        value, was = getattr(now, figure), getattr(usual, figure, None)
        if value is None:
            return None
        return words.format(unit(value)) + ("" if was is None else f" ({before} {unit(was)})")

    wait = beside("p50_wait_s", say.long_duration, "median wait {}")
    slowest = now.turns >= _FEWEST_FOR_P95 and now.p95_wait_s and f"p95 {say.long_duration(now.p95_wait_s)}"
    is_often_open = now.open_turns > max(1, _MANY_OPEN * now.turns)
    parts = [
        say.count(now.turns, "turn") if now.turns else f"{say.count(now.calls, 'call')} and no turn",
        wait,
        slowest,
        beside("finished_ratio", say.percent, "{} finish"),
        is_often_open and f"{now.open_turns:,} stopped at a tool call",
        beside("flawed_ratio", say.percent, "{} of replies flawed"),
        _cost(agent, before),
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def _cost(agent: AgentNow, before: str) -> str | None:
    now, usual = agent.latest, agent.usual
    if now.cost_usd is None:
        return None
    if usual is None or not (was := daily_cost(usual)):
        return f"cost {now.cost_text}"
    is_longer = now.cost_usd_per_day and now.cost_usd > _ABOUT_A_DAY * now.cost_usd_per_day
    pace = f", or {say.dollars(now.cost_usd_per_day or 0)} a day" if is_longer else ""
    return f"cost {now.cost_text}{pace} ({before} {was})"


def daily_cost(figures: AgentFigures) -> str | None:
    if figures.cost_usd_per_day is None:
        return None
    priced = figures.priced_calls / figures.calls
    return f"{say.dollars(figures.cost_usd_per_day)} a day" + f" for {say.percent(priced)} of calls" * (
        priced < 1
    )


def period(since: float, until: float) -> str:
    return (
        "the last 24 h"
        if round(until - since) == DAY
        else f"the {say.format_duration(until - since)} since {say.moment(since)}"
    )


def time_before(agents: Agents) -> str:
    length_s = round(agents.since - agents.usual_since)
    return {WEEK: "the week before", DAY: "the day before"}.get(
        length_s, f"the {say.format_duration(length_s)} before"
    )
