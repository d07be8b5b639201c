"""A finding as a headline, as sentences and as a verdict row."""

import math
import pkgutil
from importlib import import_module

from soakd.analysis import observations
from soakd.analysis.signals import Judgement
from soakd.analysis.signals.finding import Finding
from soakd.analysis.signals.streaks import FailureStreak
from soakd.common.formatting import sentences
from soakd.exporters.wording.registry import word
from soakd.storage.records import Verdict

for topic in pkgutil.iter_modules(observations.__path__):
    import_module(f"{__package__}.{topic.name}")  # which registers its wording

_DRIFT_DETAILS = ("slope_low", "slope_high", "since_earliest", "since_latest", "expected_by")


def headline(found: Finding | FailureStreak) -> str:
    """Follows the subject, as in "triage: first token 38% slower since 14 Jan 03:00"."""
    return word(found.summary)


def notes(found: Finding | FailureStreak) -> list[str]:
    return [word(note) for note in found.notes]


def verdicts(judgement: Judgement, ts: float) -> list[Verdict]:
    return [_verdict(finding, ts) for finding in judgement.findings]


def _verdict(finding: Finding, ts: float) -> Verdict:
    judged, wall = finding.drift, finding.wall
    detail = finding.detail | {name: getattr(judged, name) for name in _DRIFT_DETAILS}
    provisional = "Provisional until three days are in" if judged.provisional and finding.moved else None
    return Verdict(
        ts=ts,
        subject=finding.subject,
        signal=finding.signal,
        series=finding.series,
        state=judged.state,
        provisional=bool(judged.provisional),
        shape=judged.shape,
        since=None if judged.since is None else float(judged.since),
        change=_rounded(judged.change),
        change_low=_rounded(judged.change_low),
        change_high=_rounded(judged.change_high),
        slope_per_day=_rounded(judged.slope_per_day),
        detectable_change=_rounded(judged.detectable_change),
        baseline=_rounded(judged.baseline),
        current=_rounded(judged.current),
        samples=int(judged.samples),
        wall_earliest_ts=_rounded(wall.earliest) if wall else None,
        wall_latest_ts=_rounded(wall.latest) if wall else None,
        cause=finding.cause,
        explanation=sentences(f"{finding.subject}: {headline(finding)}", *notes(finding), provisional),
        detail={name: _rounded(x) for name, x in detail.items() if _rounded(x) is not None} or None,
    )


def _rounded(value: float | None) -> float | None:
    """Without the digits that were never measured. JSON has no infinity."""
    if value is None or not math.isfinite(value):
        return None
    return float(round(value)) if abs(value) >= 1e5 else float(f"{value:.5g}")
