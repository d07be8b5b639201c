"""Retrieval from the agent's own notes."""

from soakd.exporters.metrics.fold import NOTE_AGE_LABELS
from soakd.grafana.generator.panels import Panel, Query, bars, chart
from soakd.grafana.generator.promql import held, in_run, mean, metric, share_of

NO_NOTES = "No schedule reads your notes"
# For `and` and `unless`: notes share some metrics with invented facts.
OF_NOTES = f"on (instance, schedule) last_over_time({metric('notes_files')}[$__range] @ end())"
_CAVEAT = "The questions are made from the notes' own words, so it shows change, not true recall."


def _gauge(name: str, legend: str = "{{schedule}}", *, is_reference: bool = False) -> Query:
    return Query(held(metric(f"notes_{name}")), legend, is_reference=is_reference)


def found_line() -> Query:
    return _gauge("found_ratio", "{{schedule}}, all ages")


def panels() -> list[Panel]:
    ages = (
        Query(
            share_of(in_run, "schedule", "retrievals", "found", f'age="{age}"') + f" and {OF_NOTES}",
            f"{{{{schedule}}}} {age}",
        )
        for age in NOTE_AGE_LABELS.values()
    )
    every: list[Panel] = [
        chart(
            "Your notes found",
            f"{_CAVEAT} On `fts5`, soakd's own index stands in for your agent's search. "
            "Bad: it sinks as the folder grows.",
            "percentunit",
            _gauge("found_ratio", "{{schedule}} on {{store}}"),
            width=8,
        ).max(1),
        chart(
            "Notes in the folder",
            "It grows by design. Bad: fewer are found as it rises, or files are skipped.",
            "short",
            _gauge("files"),
            _gauge("skipped_files", "{{schedule}}, skipped"),
            width=8,
        ),
        bars(
            "Your notes found by age, whole run",
            f"{_CAVEAT} Bad: old notes are found far less often than new ones.",
            "percentunit",
            *ages,
            width=8,
        ).max(1),
        chart(
            "Passages once found, and now lost",
            "Crowded out: other notes now rank higher. Dropped: the index no longer has it. "
            "Your own edits do not count. Bad: either climbs.",
            "short",
            _gauge("lost_questions", "{{schedule}}, {{reason}}"),
            width=8,
        ),
        chart(
            "Search time against its limit",
            "The median of each round. Bad: a climb toward the schedule's `timeout`.",
            "s",
            _gauge("search_seconds"),
            _gauge("search_limit_seconds", "{{schedule}}, limit", is_reference=True),
            width=8,
        ),
    ]
    return [
        *(panel.no_value(NO_NOTES) for panel in every),
        chart(
            "Time until a new note is found",
            "At most: soakd looks once a round. Bad: a wait that keeps growing, from a stuck indexer.",
            "s",
            Query(mean("schedule", "notes_fresh_seconds"), "{{schedule}}, mean"),
            _gauge("waiting_seconds", "{{schedule}}, still waiting"),
            width=8,
        ).no_value("Measured only on your agent's own search"),
    ]
