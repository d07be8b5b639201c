"""What has moved since an earlier run of the same study."""

from collections.abc import Hashable
from dataclasses import dataclass

from soakd.analysis.studies.estimates import Contrast, Estimate
from soakd.analysis.studies.figures import title
from soakd.analysis.studies.results import Results, numbered_by_item
from soakd.analysis.studies.standings import MOVED, SharedRisk, Standing
from soakd.analysis.studies.text import format_contrast, format_estimate, list_titles
from soakd.common.formatting import listing
from soakd.storage.studies import Observation

_MOST_NAMED = 3


@dataclass(frozen=True)
class MovedFigure:
    arm: str
    tier: str
    contrast: Contrast
    standing: Standing
    before: Estimate | None
    now: Estimate | None


@dataclass(frozen=True)
class BaselineChanges:
    no_longer_graded: list[tuple[str, str]]  # arm and tier
    moved: list[MovedFigure]
    doubts: list[MovedFigure]  # they look worse, but are not shown to be
    unsettled: list[MovedFigure]  # the others that are not shown to be tied


def changes_since(now: Results, earlier: list[Observation]) -> BaselineChanges | None:
    """None if the runs have nothing to compare."""
    design, ran = now.design, {(row.arm, row.tier) for row in now.rows}
    is_by_item = design.rounds == 1

    def unit(row: Observation) -> Hashable:
        # The question is about these very items, so each run of one is a pair.
        return (row.item, row.repetition) if is_by_item else row.repetition

    now, before = (Results(design, numbered_by_item(r) if is_by_item else r) for r in (now.rows, earlier))
    compared, ungraded = [], []
    for tier in design.tiers:
        for arm in design.arms:
            new, old = now.on(tier).of(arm.name), before.on(tier).of(arm.name)
            if old.value("reliability") and not new.value("reliability") and (arm.name, tier) in ran:
                ungraded.append((arm.name, tier))
            for name in dict.fromkeys([*design.figures, "reliability"]):
                if contrast := new.sample(name, unit).against(old.sample(name, unit), lingers=True):
                    compared.append((arm.name, tier, contrast, old.estimate(name), new.estimate(name)))
    if not compared and not ungraded:
        return None
    family = SharedRisk.of(contrast for _, _, contrast, _, _ in compared)
    figures = [MovedFigure(arm, tier, c, family.standing(c), old, new) for arm, tier, c, old, new in compared]
    still_open = [each for each in figures if each.standing == "open"]
    return BaselineChanges(
        ungraded,
        moved=[each for each in figures if each.standing in MOVED],
        doubts=[each for each in still_open if each.contrast.looks_worse],
        unsettled=[each for each in still_open if not each.contrast.looks_worse],
    )


def describe_changes(changes: BaselineChanges | None) -> list[str] | None:
    """None if the runs had nothing to compare."""
    if changes is None:
        return None
    ungraded = [
        f"{arm} on {tier}: no task was graded, where the baseline's were."
        for arm, tier in changes.no_longer_graded
    ]
    return ungraded + [
        f"{each.arm} on {each.tier}: {title(each.contrast.figure.name)} "
        f"went from {format_estimate(each.before)} to {format_estimate(each.now)}."
        for each in changes.moved
    ]


def baseline_decision(changes: BaselineChanges | None) -> str:
    if changes is None:
        return "Cannot tell: the baseline has no tier, arm and items in common with this run."
    if worse := [each for each in changes.moved if each.standing == "worse"]:
        return f"Worse than the baseline: {_named(worse)}."
    if changes.no_longer_graded:
        return f"Worse than the baseline: no task of {changes.no_longer_graded[0][0]} was graded."
    if changes.doubts:
        return f"It may be worse than the baseline, but that is not yet proved: {_named(changes.doubts)}."
    if changes.moved:
        return f"Changed since the baseline, with no figure shown to be worse: {_named(changes.moved)}."
    if changes.unsettled:
        figures = list_titles((each.contrast for each in changes.unsettled), "or")
        return f"No figure is shown to have moved since the baseline. A change in {figures} is not ruled out."
    return "No figure has moved since the baseline."


def _named(figures: list[MovedFigure]) -> str:
    named = [
        f"{title(each.contrast.figure.name)} {format_contrast(each.contrast)} in {each.arm} on {each.tier}"
        for each in figures[:_MOST_NAMED]
    ]
    return listing([*named, *([f"{len(figures) - len(named)} more"] if len(figures) > len(named) else [])])
