"""The agent's figures and suggestions as gauges. A turn has no certain end, so no counter could hold them."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import attrgetter

from soakd.common.units import DAY
from soakd.exporters.metrics import catalog
from soakd.exporters.metrics.registry import MetricRegistry
from soakd.exporters.metrics.traffic import MOST_NAMES, OTHER, as_label, names_in_use
from soakd.health.agent_figures import AgentFigures, Agents, agents_between
from soakd.health.waits.suggestions import LOOKS_BACK_S, Suggestion, suggestions_from
from soakd.storage import waits
from soakd.storage.connection import Connection

LATEST, USUAL = "day", "usual"
STANDING, MENDED = "standing", "mended"
_LOOKS_BETWEEN_FULL_ONES = 24


def show_agents(registry: MetricRegistry, agents: Agents, *, keep_usual: bool = False) -> None:
    """In place of those that were shown. One whose name has no place in the labels counts in the total."""
    registry.kept = {
        (family, labels): values
        for (family, labels), values in registry.kept.items()
        if family not in catalog.AGENT_GAUGES or (keep_usual and labels[-1] == USUAL)
    }
    if not agents.total:
        return
    clients, models = names_in_use(registry, "client"), names_in_use(registry, "model")
    named = [
        ((as_label(each.client), as_label(each.model)), each)
        for each in agents.each
        if as_label(each.client) in clients and as_label(each.model) in models
    ]
    for names, agent in [(("", ""), agents.total), *named[:MOST_NAMES]]:
        _show(registry, agent.latest, agent.latest.cost_usd, *names, LATEST)
        if agent.usual:
            _show(registry, agent.usual, agent.usual.cost_usd_per_day, *names, USUAL)


def _show(registry: MetricRegistry, figures: AgentFigures, daily_cost: float | None, *labels: str) -> None:
    for field, family in catalog.AGENT.items():
        registry.set(family, getattr(figures, field), *labels)
    if daily_cost is not None:
        registry.set(catalog.AGENT_COST, daily_cost, *labels)
        registry.set(catalog.AGENT_PRICED, figures.priced_calls / figures.calls, *labels)


def show_suggestions(registry: MetricRegistry, suggestions: Sequence[Suggestion]) -> None:
    """Their advice is from a fixed list. Their text has figures, and would make a new series each time."""
    registry.drop(catalog.SUGGESTION.values())
    registry.set(catalog.SUGGESTIONS, sum(not each.mended for each in suggestions))
    clients = names_in_use(registry, "client")
    for each in reversed(suggestions[:MOST_NAMES]):  # so that the larger wins, where two are both `other`
        client = as_label(each.client) if as_label(each.client) in clients else OTHER
        labels = (client, each.cause, MENDED if each.mended else STANDING, each.advice or "")
        for field, family in catalog.SUGGESTION.items():
            registry.set(family, getattr(each, field), *labels)


class PastAgents:
    """For the backfill. What takes days of rows to work out is renewed only now and then."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._looks = connection, 0
        self._course, self._servers = waits.course_since(connection, 0), waits.products(connection)

    def show(self, registry: MetricRegistry, ts: float, *, is_last: bool) -> None:
        is_full = is_last or self._looks % _LOOKS_BETWEEN_FULL_ONES == 0
        self._looks += 1
        agents = agents_between(self._connection, ts - DAY, ts, None if is_full else 0)
        show_agents(registry, agents, keep_usual=not is_full)
        if is_full:
            first = bisect_left(self._course, ts - LOOKS_BACK_S, key=attrgetter("ts"))
            rows = self._course[first : bisect_right(self._course, ts, key=attrgetter("ts"))]
            show_suggestions(registry, suggestions_from(rows, self._servers, ts))
