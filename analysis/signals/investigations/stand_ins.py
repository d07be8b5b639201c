"""Provisional verdicts from investigations, for series that are too young to be judged by themselves."""

import math
from collections.abc import Iterable

import numpy as np

from soakd.analysis.judging import drifting
from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.signals.investigations.control_arm import (
    MEASURES,
    STEADY_WITHIN,
    ControlArm,
    is_over,
    lead_of_good_samples,
    proved_worse,
)
from soakd.analysis.stats.drift.verdict import Drift
from soakd.common import formatting as say
from soakd.storage.history import History
from soakd.storage.investigations import SHARES, BeforeAfter
from soakd.storage.records import Investigation

_FEWEST_SAMPLES, _LATEST_SAMPLES = 10, 3
_FEWEST_OF_A_RECOVERY, _MOST_OF_A_RECOVERY = 6, 20
# How far a few samples must be from the baseline to start an investigation.
_DETECTABLE, _DETECTABLE_ON_HITS = 0.3, 1.0


def judge_young_series(
    found: Iterable[Finding], history: History, tier: TierHistory, own: list[Investigation]
) -> None:
    proofs = [(each, contrast) for each in reversed(own) for contrast in proved_worse(each)]
    for finding in found:
        if finding.subject != tier.name or finding.signal not in MEASURES:
            continue
        if finding.state == "too_early" and finding.signal not in SHARES:
            _stand_in_baseline(finding, history, tier, own)
        for investigation, contrast in proofs:
            series = like.series_name(investigation.schedule, contrast.arm)
            if (finding.state, finding.signal, finding.series) == ("too_early", contrast.signal, series):
                _note_recovery(finding, history, tier, investigation, contrast)


def _note_recovery(
    finding: Finding, history: History, tier: TierHistory, investigation: Investigation, contrast: BeforeAfter
) -> None:
    """A young series would keep an incident open, with its advice, for hours after its cause was undone."""
    arm = ControlArm.of(history, tier, investigation.schedule, contrast.arm)
    times, values = arm.samples(contrast.signal)
    later = values[times > (investigation.ended_ts or math.inf)]
    if not is_over(history, investigation, contrast, later):
        return
    latest = later[np.argmin(lead_of_good_samples(later, contrast)) :][-_MOST_OF_A_RECOVERY:]
    if len(latest) < _FEWEST_OF_A_RECOVERY or lead_of_good_samples(latest, contrast)[-1] <= 0:
        return
    current = float(latest.mean() if contrast.signal in SHARES else np.median(latest))
    finding.drift = Drift(state="stable", samples=len(values), baseline=contrast.before, current=current)
    finding.retell(
        drifting.state(finding.kind, finding.series, finding.drift),
        f"It got worse on {say.moment(investigation.since)}, and has recovered, "
        f"going by its latest {say.count(len(latest), 'sample')}",
    )


def _stand_in_baseline(
    finding: Finding, history: History, tier: TierHistory, own: list[Investigation]
) -> None:
    """Steady, for as long as the samples since agree with the baseline and nothing is in doubt."""
    baseline = next((each for each in own if each.answer == "baseline"), None)
    if not baseline or own[-1].answer in (None, "cannot_tell"):
        return
    schedule, _, arm = (finding.series or "").partition("/")
    if schedule != baseline.schedule:
        return
    rows = ControlArm.of(history, tier, schedule, arm)
    times, values = rows.samples(finding.signal)
    first = values[times <= (baseline.ended_ts or 0)]
    if len(first) < _FEWEST_SAMPLES:
        return
    low, level, high = map(float, np.quantile(first, [0.25, 0.5, 0.75]))
    current = float(np.median(values[-_FEWEST_SAMPLES:]))
    reach = max(1 + STEADY_WITHIN, high / low)
    if any(
        abs(math.log(now / level)) > math.log(reach)
        for now in (current, np.median(values[-_LATEST_SAMPLES:]))
    ):
        return
    detectable = max(
        _DETECTABLE_ON_HITS if rows.scheduled.cache_hit.any() else _DETECTABLE, (high / low) ** 2 - 1
    )
    if finding.signal == "decode":
        detectable = 1 - 1 / (1 + detectable)
    finding.drift = Drift(
        state="stable",
        samples=len(values),
        baseline=level,
        current=current,
        detectable_change=-detectable if finding.signal == "decode" else detectable,
    )
    finding.retell(
        drifting.state(finding.kind, finding.series, finding.drift),
        f"This rests on a first baseline of {say.count(len(first), 'sample')}, and is provisional",
        drifting.detectable(detectable),
    )
