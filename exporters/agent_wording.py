"""An agent's figures in words, each beside what it was before: for status, the digest and the report."""

from soakd.common import formatting as say
from soakd.health.agent_figures import Agent

_FEWEST_FOR_P95 = 20
_MANY_OPEN = 0.1


def how_it_did(agent: Agent, before: str = "usually", *, is_of_a_day: bool = True) -> str:
    """As in "38 turns; wait 41 s (usually 35 s), p95 2 min; 100% finish; cost $0.12"."""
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
        _cost(agent, before, is_of_a_day=is_of_a_day),
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def _cost(agent: Agent, before: str, *, is_of_a_day: bool) -> str | None:
    if not (text := agent.latest.cost_text):
        return None
    usual = agent.usual
    was = usual and (usual.cost_usd_per_day if is_of_a_day else usual.cost_usd)
    if usual is None or was is None:
        return f"cost {text}"
    share = f" for {say.percent(usual.priced_calls / usual.calls)} of calls" * (
        usual.priced_calls < usual.calls
    )
    return f"cost {text} ({before} {say.dollars(was)}{share})"
