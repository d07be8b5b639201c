"""The tables that every study has."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from soakd.analysis.studies.figures import title
from soakd.analysis.studies.results import ArmSpec, Results
from soakd.analysis.studies.text import NO_FIGURE, StudyTable, format_estimate
from soakd.common.formatting import count, listing
from soakd.storage.records import GRADED, Json
from soakd.storage.studies import DISTURBANCE_KEY

_ESTIMATES = {
    "estimated_watts": "Cost is an estimate, from busy time and the watts in the config.",
    "estimated_tokens": "Cost is an estimate where the server sent no token counts.",
}


def measured(results: Results) -> Iterator[tuple[str, str, ArmSpec, Results]]:
    """Each tier and arm that has figures, with its label."""
    tiers = results.design.tiers
    for arm in results.design.arms:
        for tier in tiers:
            rows = results.on(tier).of(arm.name)
            if any(row.figures for row in rows.rows):
                yield f"{arm.name} on {tier}" if len(tiers) > 1 else arm.name, tier, arm, rows


def by_arm(results: Results) -> StudyTable:
    figures = [name for name in results.design.figures if results.estimate(name)]
    rows = [
        [label, str(len(own.rows)), *(format_estimate(own.estimate(name)) for name in figures)]
        for label, _, _, own in measured(results)
    ]
    return StudyTable("Each arm, with 95% intervals", ["arm", "tasks", *map(title, figures)], rows)


def estimates(results: Results) -> list[Json]:
    return [
        {"arm": arm.name, "tier": tier, "tasks": len(own.rows)}
        | {
            name: {"value": e.value, "low": e.low, "high": e.high, "n": e.n}
            if (e := own.estimate(name))
            else None
            for name in results.design.figures
        }
        for _, tier, arm, own in measured(results)
    ]


def by_item(results: Results) -> StudyTable:
    """The numbers are task ids."""
    arms = {label: own for label, _, _, own in measured(results)}
    cells = defaultdict[str, dict[str, list[str]]](dict)
    for label, own in arms.items():
        for row in own.rows:
            cells[row.item].setdefault(label, []).append(f"{row.reason or row.outcome} ({row.task_id})")
    rows = [
        [item, *(", ".join(each.get(label, [NO_FIGURE])) for label in arms)] for item, each in cells.items()
    ]
    return StudyTable("Each item, with the task ids for soakd trace", ["item", *arms], rows)


def gaps(results: Results) -> list[str]:
    ran = {row.arm for row in results.rows}
    notes = []
    if missing := [arm.name for arm in results.design.arms if arm.name not in ran]:
        notes.append(f"Not run: {listing(missing)}.")
    if results.tasks and (
        unknown := [title(name) for name in results.design.figures if not results.estimate(name)]
    ):
        notes.append(f"Not measured here: {listing(unknown)}.")
    if "cost_usd" in results.design.figures:
        bases = {row.labels.get("cost_basis", "") for row in results.rows}
        notes += [note for basis, note in _ESTIMATES.items() if basis in bases]
    if contended := [row for row in results.rows if row.labels.get(DISTURBANCE_KEY) == "contended"]:
        share = f"{len(contended):,} of {count(len(results.rows), 'task')}"
        notes.append(f"Timings are left out for {share}, which ran beside other work on the server.")
    ungraded = [row for row in results.rows if row.outcome not in GRADED]
    for reason, tasks in Counter(row.reason for row in ungraded).items():
        arms = list(dict.fromkeys(row.arm for row in ungraded if row.reason == reason))
        where = listing(arms) if len(arms) <= 3 else f"{len(arms)} arms"
        is_error = any(row.outcome == "error" for row in ungraded if row.reason == reason)
        fate = "Errors, counted as failures" if is_error else "Skipped"
        notes.append(f"{fate}, for {reason}: {count(tasks, 'task')}, in {where}.")
    return notes
