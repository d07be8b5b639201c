"""What each tier gets right, how fast, and at what price."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from soakd.grafana.generator.frame import frame
from soakd.grafana.generator.panels import Panel, Query, bars, by_schedule_and_tier, chart
from soakd.grafana.generator.promql import (
    GRADED,
    TIER,
    as_subjects,
    by,
    held,
    in_run,
    in_window,
    in_window_of,
    metric,
    ratio,
)
from soakd.grafana.generator.retrieval import SHARE

PASS = 'outcome="pass"'
SCHEDULED = 'schedule!~"study:.*"'  # studies and comparisons go past a tier's limits on purpose
PASSED = metric("tasks_total", TIER, SCHEDULED, PASS)
JUDGED = metric("tasks_total", TIER, SCHEDULED, GRADED)
ATTEMPTED = metric("tasks_total", TIER, SCHEDULED, 'outcome!="skipped"')
COST = metric("cost_usd_total", TIER)
PAIR = "schedule tier"
NO_PRICE = "No tier has a price"


def errors() -> Panel:
    return chart(
        "Errors",
        "The share of tasks that the server failed: unreachable, timed out, cut short. "
        "They stay out of the pass rate. Bad: anything that lasts; an outage is a block one window wide.",
        "percentunit",
        Query(
            ratio(
                in_window("tier", metric("tasks_total", TIER, SCHEDULED, 'outcome="error"')),
                in_window("tier", ATTEMPTED),
            ),
            "{{tier}}",
        ),
    ).axis_soft_max(0.05)


def _pass_rate(legend: str, *, controls: bool) -> Query:
    counts = (in_window_of("tier", each, controls=controls) for each in (PASSED, JUDGED))
    return Query(ratio(*counts), legend)


def page() -> Dashboard:
    passes = in_run(PAIR, PASSED)
    return frame(
        "tiers",
        "Tiers and cost",
        "Quality, speed and cost of each tier on each schedule.",
        by_schedule_and_tier(
            "Pass rate, whole run",
            "Passes among graded tasks. With escalation, a later tier gets only the hard items. "
            "Bad: a tier far below another on the same schedule.",
            "percentunit",
            ratio(passes, in_run(PAIR, JUDGED)),
            colours=SHARE,
        ).decimals(0),
        by_schedule_and_tier(
            "Cost of 1,000 passes, whole run",
            "Failed and errored tasks are paid for too. "
            "Bad: a costly tier that passes no more than a cheap one.",
            "currencyUSD",
            f"1000 * {ratio(in_run(PAIR, COST), passes)}",
        ).no_value(NO_PRICE),
        by_schedule_and_tier(
            "Passes an hour of work, whole run",
            "What the tier would deliver if it did nothing else. Bad: fewer than your batch needs.",
            "locale",
            f"3600 * {ratio(passes, in_run(PAIR, metric('task_duration_seconds_sum', TIER)))}",
        ).decimals(0),
        chart(
            "Pass rate",
            "The canary, and all other work, over the window. Bad: a step down, as after a new model digest.",
            "percentunit",
            _pass_rate("{{tier}}", controls=False),
            _pass_rate("{{tier}} canary", controls=True),
        ).max(1),
        errors(),
        chart(
            "Spend in the last 24 hours",
            "Bad: a line at its dashed daily budget, past which the tier's tasks are skipped.",
            "currencyUSD",
            Query(by("tier", f"increase({COST}[1d])"), "{{tier}}"),
            Query(held(metric("tier_daily_budget_usd", TIER)), "{{tier}} budget", is_reference=True),
        ).no_value(NO_PRICE),
        chart(
            "Tasks escalated",
            "How many were handed up to each tier in the window, as decided by the answer key. "
            "Bad: a rise, which means that the cheaper tier is slipping.",
            "short",
            Query(f"round({in_window(PAIR, metric('escalations_total', TIER))})", "{{schedule}} to {{tier}}"),
        ).no_value("No escalation"),
        bars(
            "Why tasks did not pass, whole run",
            "Bad: `empty`, `truncated` or `degenerate`, which an agent would not notice.",
            "locale",
            Query(
                f"sort_desc({in_run('tier reason', metric('task_reasons_total', TIER))})",
                "{{tier}}: {{reason}}",
            ),
        ).no_value("All passed"),
        chart(
            "Tokens",
            "How many were read and written in the window. Bad: a jump in output, from runaway or reasoning.",
            "short",
            Query(
                in_window("tier kind", metric("tokens_total", TIER, 'kind!="cached"')), "{{tier}} {{kind}}"
            ),
        ),
        subjects=as_subjects("tier", metric("calls_total", TIER)),
    )
