"""Is anything wrong, how is the agent doing, and what would help most."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from soakd.grafana.generator import agent, latency, memory, notes, retrieval, tiers
from soakd.grafana.generator.frame import frame
from soakd.grafana.generator.panels import STATES, UNKNOWN_WORD, Panel, Query, listing, tiles, timeline
from soakd.grafana.generator.promql import (
    NOT_KNOWN,
    SHOWN_UNKNOWN,
    STALE_S,
    TIER,
    by,
    in_run,
    latest,
    metric,
    open_incidents,
    or_not_known,
    ratio,
    sampled,
    subjects,
    verdicts_then,
    while_measuring,
)


def page() -> Dashboard:
    return frame(
        "overview",
        "Overview",
        "The incidents, how your agent is doing, what would help, the verdicts, coverage and spend.",
        listing(
            "Open incidents",
            "What is wrong, by how much and since when. Bad: anything here. "
            "soakd's own page, or `soakd status`, says what to do.",
            "time:D MMM, HH:mm",
            f"1000 * {open_incidents()}",
            {
                "id": ("No.", 50),
                "title": ("Incident", None),
                "cause": ("Cause", 80),
                "Value": ("Since", 110),
                "instance": ("Machine", 120),
            },
        )
        .span(24)
        .height(7)
        .no_value("None reported"),
        _incident_count(),
        _last_measured(),
        memory.wall(),
        _coverage(),
        *agent.headline(),
        agent.suggestions(),
        agent.wait_by_cause().span(24),
        tiles(
            "Verdicts",
            "The worst verdict on each tier, watched tree, store and the host. Bad: red. "
            "Orange is provisional: it rests on less than three days, and yellow was not measured lately. "
            "`soakd report` explains each one.",
            "none",
            Query(f"sort_desc({subjects()})", "{{subject}}"),
            width=24,
            words=STATES,
        ).no_value("No analysis yet"),
        latency.drift(),
        memory.trees(),
        retrieval.found(notes.found_line()),
        tiers.errors(),
        timeline(
            "Verdicts over time",
            "The worst verdict on each subject, as it stood then. Bad: red that lasts.",
            Query(verdicts_then(), "{{subject}}"),
            words=STATES,
        ),
        timeline(
            "Generating",
            "Whether each tier's tasks got a finished generation; a health route does not count. "
            "Bad: a red stretch. A blank is a time when soakd was not running.",
            Query(sampled(metric("tier_up", TIER), "min"), "{{tier}}"),
            words={0: ("Errors", "red"), 1: ("Up", "green")},
        ),
        tiles(
            "Spend on soakd's tasks",
            "What they have cost in the whole run; for a local tier, an estimate of its electricity. "
            "A tier with no price is missing, not free. Bad: more than you planned for.",
            "currencyUSD",
            Query(in_run("tier", metric("cost_usd_total", TIER)), "{{tier}}"),
            width=24,
        ).no_value("No tier has a price"),
    )


def _incident_count() -> Panel:
    count = latest(metric("incidents_open"))
    worst = by("", subjects(), "max")
    is_clear = f"and on (instance) ({worst} < {SHOWN_UNKNOWN})"
    return tiles(
        "Incidents",
        "How many are open. Bad: any. Yellow is no all-clear: something was not measured lately, "
        "or may be degrading.",
        "none",
        Query(or_not_known(f"{count} > 0 or ({while_measuring(count)} {is_clear})"), ""),
        colours=((None, "red"),),
        words={0: ("None open", "green"), NOT_KNOWN: UNKNOWN_WORD},
    )


def _last_measured() -> Panel:
    return tiles(
        "Time since soakd measured",
        "Whether soakd is alive. Bad: over 10 minutes. It has stopped or hangs, or its disk is full.",
        "dtdurations",
        Query(f"clamp_min(time() - {latest(metric('last_sample_timestamp_seconds'))}, 0)", ""),
        colours=((None, "green"), (STALE_S, "red")),
    ).no_value("Never")


def _coverage() -> Panel:
    first, last = (in_run("", metric(f"{end}_sample_timestamp_seconds")) for end in ("first", "last"))
    share = ratio(in_run("", metric("observed_seconds_total")), f"{last} - {first}")
    return tiles(
        "Coverage",
        "The share of the run in which soakd was measuring. "
        "Bad: under 95%, from stops, suspends or a full disk.",
        "percentunit",
        Query(or_not_known(while_measuring(share)), ""),
        colours=((None, "red"), (0.8, "orange"), (0.95, "green")),
        words={NOT_KNOWN: UNKNOWN_WORD},
    )
