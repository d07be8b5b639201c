"""Does the agent still find what it was told, and can the model read it."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from soakd.exporters.metrics.fold import FACT_AGES, POSITIONS
from soakd.grafana.generator import notes
from soakd.grafana.generator.frame import frame
from soakd.grafana.generator.panels import Colours, Panel, Query, bars, chart
from soakd.grafana.generator.promql import (
    TIER,
    Count,
    as_subjects,
    held,
    in_run,
    in_window,
    mean,
    metric,
    sampled,
    share_of,
)

SHARE: Colours = ((None, "red"), (0.5, "orange"), (0.8, "green"))
NO_RECALL = "No recall of invented facts, or too few questions yet"


def _facts_found(count: Count, ages: str) -> str:
    return f"{share_of(count, 'schedule', 'retrievals', 'found', ages)} unless {notes.OF_NOTES}"


def _each_age() -> list[Query]:
    """A query for each, since Grafana would sort the ages as words."""
    return [Query(_facts_found(in_run, f'age="{age}"'), f"{{{{schedule}}}} {age}") for age in FACT_AGES]


def found(*more: Query) -> Panel:
    ages = {"under a day": "0-10m|10-60m|1-6h|6-24h", "1 to 7 days": "1-3d|3-7d", "older": "7-14d|14d."}
    return (
        chart(
            "Facts found",
            "How often the store returns a fact, by its age. Bad: a line that sinks as the store grows.",
            "percentunit",
            *(
                Query(_facts_found(in_window, f'age=~"{bins}"'), f"{{{{schedule}}}}, {age}")
                for age, bins in ages.items()
            ),
            *more,
        )
        .max(1)
        .no_value(NO_RECALL)
    )


def page() -> Dashboard:
    return frame(
        "retrieval",
        "Retrieval decay",
        "Your agent's own notes; then invented facts, with the store and the model judged apart.",
        *notes.panels(),
        found().height(9),
        bars(
            "Facts found by age, whole run",
            "The forgetting curve. Bad: old facts are found far less often than new ones.",
            "percentunit",
            *_each_age(),
            colours=SHARE,
        )
        .height(9)
        .max(1)
        .no_value(NO_RECALL),
        chart(
            "Right answers: from the store, and with the fact handed over",
            "The chosen tiers together. The reader depends on the store; the control does not. "
            "Bad: the reader sinks alone (the store), or both do (the model).",
            "percentunit",
            Query(share_of(in_window, "arm", "recall_answers", "right", TIER), "{{arm}}"),
        )
        .height(10)
        .max(1)
        .no_value(NO_RECALL),
        bars(
            "Right answers by the fact's place in the prompt, whole run",
            "Bad: a dip in the middle, which means that the model loses what is not at either end.",
            "percentunit",
            *(
                Query(
                    share_of(in_run, "tier", "recall_readings", "right", TIER, f'position="{place}"'),
                    f"{{{{tier}}}} {place}",
                )
                for place in POSITIONS
            ),
            colours=SHARE,
        )
        .height(10)
        .max(1)
        .no_value(NO_RECALL),
        chart(
            "Store size",
            "It grows by design. Bad: recall that falls as this line rises.",
            "short",
            Query(f"{held(metric('store_items'))} unless {notes.OF_NOTES}", "{{schedule}}"),
        ).no_value(NO_RECALL),
        chart(
            "Time to assemble a context, mean",
            "Bad: it grows faster than the store, or has a knee.",
            "s",
            Query(f"{mean('schedule', 'store_assemble_seconds')} unless {notes.OF_NOTES}", "{{schedule}}"),
        ).no_value(NO_RECALL),
        chart(
            "Context of the long conversation",
            "It grows, is compacted and grows again. Bad: a flat top, where the server silently drops turns.",
            "suffix: tokens",
            Query(sampled(metric("conversation_context_tokens", TIER), "max"), "{{tier}}"),
            width=8,
        ).no_value("No conversation schedule"),
        chart(
            "Files in watched folders",
            "Your own agent's memory. Bad: growth without a bound.",
            "short",
            Query(held(metric("folder_files")), "{{name}}"),
            width=8,
        ).no_value("No folder is watched"),
        chart(
            "Time to scan watched folders",
            "Bad: it grows faster than the number of files.",
            "s",
            Query(held(metric("folder_scan_seconds")), "{{name}}"),
            width=8,
        ).no_value("No folder is watched"),
        subjects=as_subjects("schedule", metric("store_assemble_seconds_count")),
    )
