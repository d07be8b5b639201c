"""A verdict is clear only on fresh evidence. Otherwise it is `unknown`, with the reason."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from soakd.health import gap_wording as wording
from soakd.storage.gaps import ANALYSIS_REASONS, Gap
from soakd.storage.records import Verdict
from soakd.storage.scope import Scope, schedule_of

COVERAGE = "coverage"  # the signal of a gap's own verdict
UNKNOWN = "unknown"
_NO_PRESENT: dict[str, Any] = dict.fromkeys(
    ("current", "change", "change_low", "change_high", "detectable_change", "slope_per_day", "cause")
)


def gap_over(subject: str, series: str | None, gaps: Sequence[Gap], scope: Scope) -> Gap | None:
    own = [gap for gap in gaps if gap.subject == subject]
    of_store = [gap for gap in gaps if gap.schedule == subject]
    if len(of_store) < len(scope.schedules.get(subject, {}).get("tiers", ())):
        of_store = []  # another tier's rounds still search it
    found = (
        *(gap for gap in own if gap.schedule == schedule_of(series)),
        *(gap for gap in own if gap.is_whole),
        *of_store,
        *(gap for gap in gaps if gap.reason in ANALYSIS_REASONS),
    )
    return next(iter(found), None)


def with_unknowns(verdicts: Iterable[Verdict], gaps: Sequence[Gap], scope: Scope, ts: float) -> list[Verdict]:
    """Without those on what the config no longer has. Going stale never clears `degrading`."""
    kept = [v for v in verdicts if v.signal != COVERAGE and scope.has(v.subject, v.series)]
    # One from before a rebaseline compares with the old baseline.
    kept = [
        v
        for v in kept
        if v.state != "degrading" or v.ts >= scope.baseline_start(v.subject, v.series, v.signal)
    ]
    judged = [_unless_stale(replace(v, ts=ts), gap_over(v.subject, v.series, gaps, scope)) for v in kept]
    by_series = defaultdict[tuple[str, str | None], list[Gap]](list)
    for gap in gaps:
        by_series[gap.subject, gap.schedule].append(gap)
    own = [
        Verdict(
            ts=ts,
            subject=subject,
            signal=COVERAGE,
            series=series,
            state=UNKNOWN,
            explanation=wording.explanation(each[:1]),
        )
        for (subject, series), each in by_series.items()
    ]
    return sorted(
        [*own, *judged], key=lambda verdict: (verdict.state != "degrading", verdict.state != UNKNOWN)
    )


def _unless_stale(verdict: Verdict, gap: Gap | None) -> Verdict:
    if not gap or verdict.state == "degrading" or (verdict.state == "too_early" and wording.is_pending(gap)):
        return verdict
    what = verdict.signal.replace("_", " ") + (f" on {verdict.series}" if verdict.series else "")
    explanation = f"{verdict.subject}: {what} is unknown: {wording.summary([gap])}. {wording.advice(gap)}"
    return replace(verdict, state=UNKNOWN, explanation=explanation.strip(), **_NO_PRESENT)
