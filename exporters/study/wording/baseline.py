"""What has moved since an earlier run, in words."""

from soakd.analysis.studies.baseline import BaselineChanges, MovedFigure
from soakd.common.formatting import listing
from soakd.exporters.study.figures import format_contrast, format_estimate, list_titles, title

_MOST_NAMED = 3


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
