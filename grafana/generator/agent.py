"""The agent as its owner feels it: turn by turn."""

from soakd.common.wait_causes import CAUSES
from soakd.exporters.metrics.agent import LATEST, USUAL
from soakd.exporters.metrics.traffic import NO_FLAW
from soakd.grafana.generator.panels import STATES, Panel, Query, bars, chart, listing, stack, tiles
from soakd.grafana.generator.promql import (
    as_last_heard,
    by,
    held,
    in_run,
    in_window,
    in_window_if_ever,
    metric,
    verdicts,
)

NO_TURNS = "Too few turns have passed a gateway"
_AGENT = "{{client}} on {{model}}"
_SECONDS = "suffix: s"  # with its own unit, Grafana marks an axis at 1.67 minutes
_SIGNALS = 'signal=~"agent_.+|traffic_.+"'
_TOTAL = ('client=""', 'model=""')
# Cool for the work itself, and warm for what can be avoided.
_COLOURS = {
    "reading": "#3274D9",
    "writing": "#8AB8FF",
    "tools": "#56A64B",
    "unexplained": "#808080",
    "queue": "#FADE2A",
    "load": "#A352CC",
    "abandoned": "#8F1D21",
    "system_changed": "#F2495C",
    "tools_changed": "#FFA6B0",
    "history_changed": "#E85DBF",
    "compacted": "#DEB6F2",
    "displaced": "#FF9830",
    "not_reused": "#B5763C",
}


def _present(name: str, *matchers: str) -> str:
    return as_last_heard(name, *matchers, beside="suggestions_open")


def _of_all(name: str, period: str) -> str:
    return by("", _present(f"agent_{name}", *_TOTAL, f'period="{period}"'), "max")


def _of_each(name: str) -> str:
    return by("client model", held(metric(f"agent_{name}", 'client!=""', f'period="{LATEST}"')), "max")


def _beside_usual(title: str, description: str, unit: str, name: str, *more: Query, width: int) -> Panel:
    return tiles(
        title,
        f"Of all your agents in the last 24 hours, and in up to 7 days before. {description}",
        unit,
        Query(_of_all(name, LATEST), "last 24 h"),
        Query(_of_all(name, USUAL), "usual", is_reference=True),
        *more,
        width=width,
    ).no_value("No turns")


def headline() -> list[Panel]:
    """The figures of `soakd status`."""
    wait = "From a message to the final answer. Bad: far above the usual."
    is_partial = [
        Query(f"{_of_all('priced_ratio', period)} < 1", legend, is_reference=True, unit="percentunit")
        for period, legend in ((LATEST, "calls priced"), (USUAL, "usually priced"))
    ]
    return [
        _beside_usual("Agent's wait, median", wait, _SECONDS, "wait_p50_seconds", width=5),
        _beside_usual("Agent's wait, p95", wait, _SECONDS, "wait_p95_seconds", width=5),
        _beside_usual(
            "Turns that finish",
            "Bad: a fall, from errors or timeouts.",
            "percentunit",
            "finished_ratio",
            width=4,
        ),
        _beside_usual(
            "Flawed replies",
            "Bad: a rise, as from broken tool calls.",
            "percentunit",
            "flawed_ratio",
            width=4,
        ),
        _beside_usual(
            "Agent's cost a day",
            "If some calls have no price, it gives the share that it covers. Bad: far above the usual.",
            "currencyUSD",
            "daily_cost_usd",
            *is_partial,
            width=6,
        ).no_value("No price"),
    ]


def suggestions() -> Panel:
    return (
        listing(
            "Suggestions",
            "Standing waste, which is no incident. One that was mended stays for three days, with what it "
            "used to lose. Bad: a large part of the agent's day.",
            "s",
            f"sort_desc({_present('suggestion_daily_seconds')})",
            {
                "client": ("Agent", 130),
                "cause": ("Cause", 140),
                "state": ("State", 90),
                "advice": ("What to do (soakd why has the details)", None),
                "Value": ("Lost a day", 100),
                "instance": ("Machine", 130),
            },
        )
        .span(24)
        .height(4)
        .no_value("None")
    )


def wait_by_cause() -> Panel:
    # Over the turns of all machines, so that the layers add up to the mean wait.
    turns = f"on () group_left () (sum({in_window('', metric('agent_turns_total'))}) > 0)"

    def layers(*, avoidable: bool) -> Query:
        causes = "|".join(name for name, cause in CAUSES.items() if bool(cause.advises) is avoidable)
        seconds = in_window_if_ever("cause", metric("agent_wait_seconds_total", f'cause=~"{causes}"'))
        return Query(f"{seconds} / {turns}", "{{cause}}")

    return stack(
        chart(
            "Where a turn's wait went, mean",
            "The causes add up to the wait. Reading, writing and tools are the work itself; "
            "the warm colours can be avoided. Bad: a warm layer that is thick, or new.",
            _SECONDS,
            layers(avoidable=False),
            layers(avoidable=True),
        ),
        {cause: _COLOURS[cause] for cause in CAUSES},
    ).no_value(NO_TURNS)


def turns() -> list[Panel]:
    replies = in_window("client", metric("agent_replies_total"))
    flawed = in_window_if_ever("client flaw", metric("agent_replies_total", f'flaw!="{NO_FLAW}"'))
    day = "Each point covers the 24 hours before it."
    return [
        tiles(
            "Verdicts on your agent",
            "The worst on each signal, over all clients. Bad: red. `soakd status` says what to do.",
            "none",
            Query(f"sort_desc({verdicts('signal', _SIGNALS)})", "{{signal}}"),
            width=24,
            words=STATES,
        )
        .height(3)
        .no_value("No verdict yet"),
        suggestions(),
        wait_by_cause().span(16).height(9),
        bars(
            "Wait by cause, whole run",
            "For each client. Bad: a cause near the top that is not reading, writing or tools.",
            "s",
            Query(
                f"sort_desc({in_run('client cause', metric('agent_wait_seconds_total'))} > 0)",
                "{{client}}: {{cause}}",
            ),
            width=8,
        )
        .height(9)
        .no_value("No turns"),
        chart(
            "Wait of a turn",
            f"{day} Bad: a lasting rise. The causes above say why.",
            _SECONDS,
            Query(_of_each("wait_p50_seconds"), f"{_AGENT}, median"),
            Query(_of_each("wait_p95_seconds"), f"{_AGENT}, p95", is_reference=True),
        ).no_value(NO_TURNS),
        chart(
            "Turns that finish, and flawed replies",
            f"{day} Bad: the first falls, or the second rises.",
            "percentunit",
            Query(_of_each("finished_ratio"), f"{_AGENT}, finish"),
            Query(_of_each("flawed_ratio"), f"{_AGENT}, flawed"),
        )
        .max(1)
        .no_value(NO_TURNS),
        chart(
            "Turns a day",
            f"{day} An open one stopped at a tool call. Bad: many open ones, or a jump or a fall.",
            "short",
            Query(_of_each("period_turns"), _AGENT),
            Query(_of_each("open_turns"), f"{_AGENT}, open"),
            width=8,
        ).no_value(NO_TURNS),
        chart(
            "Flaws by kind",
            "The share of replies in the window. Bad: a step, as after a new model or chat template.",
            "percentunit",
            Query(f"{flawed} / on (instance, client) group_left () ({replies} > 0)", "{{client}}: {{flaw}}"),
            width=8,
        ).no_value("None seen"),
        chart(
            "Spend a day",
            f"{day} Calls with no price are left out, and the line then says so. Bad: a jump.",
            "currencyUSD",
            Query(f"{_of_each('daily_cost_usd')} and {_of_each('priced_ratio')} == 1", _AGENT),
            Query(
                f"{_of_each('daily_cost_usd')} and {_of_each('priced_ratio')} < 1", f"{_AGENT}, some calls"
            ),
            width=8,
        )
        .decimals(3)
        .axis_soft_max(0.01)
        .no_value("No price"),
    ]
