"""What has moved since an earlier run of the same study."""

from soakd.analysis.studies.results import Results
from soakd.storage.studies import Observation


def moved(now: Results, earlier: list[Observation]) -> list[str] | None:
    """Figures that differ by over 10% and beyond their noise. None if the runs have nothing to compare."""
    design, before = now.design, Results(now.design, earlier)
    contrasts, lost = [], []
    for tier in design.tiers:
        for arm in design.arms:
            new, old = now.on(tier).of(arm.name), before.on(tier).of(arm.name)
            if new.rows and old.value("reliability") and not new.value("reliability"):
                lost.append(f"{arm.name} on {tier}: no task was graded, where the baseline's were.")
            for name in dict.fromkeys([*design.figures, "reliability"]):
                if contrast := new.against(old, name):
                    change = f"{contrast.figure.title} went from {old.said(name)} to {new.said(name)}"
                    contrasts.append((contrast, f"{arm.name} on {tier}: {change}."))
    if not contrasts and not lost:
        return None
    return lost + [text for contrast, text in contrasts if contrast.found(len(contrasts))]
