"""Brings the answers of investigations into the verdicts, hours before the long series could tell."""

import math
from dataclasses import replace

import numpy as np

from soakd.analysis.judging import drifting
from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.signals import server
from soakd.analysis.signals.investigations import causes, stand_ins
from soakd.analysis.signals.investigations.control_arm import (
    MEASURES,
    STEADY_WITHIN,
    ControlArm,
    are_good,
    is_over,
    proved_worse,
    series_start,
)
from soakd.analysis.stats.arrays import median
from soakd.analysis.stats.drift.verdict import Drift
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.storage.columns import Floats
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import History
from soakd.storage.investigations import OUTLIERS, SHARES, BeforeAfter
from soakd.storage.records import Investigation

_ROWS_BEFORE = 100
_WORSE_ALREADY = 0.1
_HABIT_DAYS = 7
_RESTARTS, _FIRST_SAMPLES = (EventKind.RESTARTED, EventKind.REBOOTED), 3
_SPELL_S, _SPELL_ROUNDS = 18 * HOUR, 144
_BEYOND_A_SPELL = 1.9
_FAR_SLOWER, _FAR_SLOWER_SPELL_S = 10, 25 * MINUTE


def with_investigations(history: History, tiers: list[TierHistory], found: list[Finding]) -> list[Finding]:
    """The findings of the long series, with those replaced that an investigation knows better."""
    by_key = {(finding.subject, finding.signal, finding.series): finding for finding in found}
    for tier in tiers:
        own = [each for each in history.investigations if each.tier == tier.name and _stands(history, each)]
        proved: set[tuple[str, str, str | None]] = set()
        for investigation in own:
            for contrast in proved_worse(investigation):
                if not (finding := _if_still_worse(history, tier, investigation, contrast)):
                    continue
                key = (finding.subject, finding.signal, finding.series)
                if key in proved and not by_key[key].may_be_spell:  # one fault on top of another
                    by_key[key].note(finding.notes[0])
                elif key in proved:
                    by_key[key] = by_key[key] if finding.may_be_spell else finding
                elif not _is_habitual_neighbour(finding, by_key.get((tier.name, "neighbour", None))):
                    by_key[key] = _joined(finding, by_key.get(key), contrast)
                    proved.add(key)
        stand_ins.judge_young_series(by_key.values(), history, tier, own)
    for finding in by_key.values():
        if finding.state == "degrading" and not finding.advice:
            finding.advice = causes.with_nothing_to_undo(finding)
    return list(by_key.values())


def _stands(history: History, investigation: Investigation) -> bool:
    return investigation.since >= series_start(history, investigation.tier, investigation.schedule)


def _if_still_worse(
    history: History, tier: TierHistory, investigation: Investigation, contrast: BeforeAfter
) -> Finding | None:
    arm = ControlArm.of(history, tier, investigation.schedule, contrast.arm)
    since, ended = investigation.since, investigation.ended_ts or math.inf
    times, values = arm.samples(contrast.signal)
    if is_over(history, investigation, contrast, values[times > ended]):
        return None
    if investigation.reason == OUTLIERS and (
        _is_daily_habit(times, values, contrast, since, ended) or _is_usual(times, values, contrast, since)
    ):
        return None
    if contrast.signal == "truncation":
        finding = Finding(
            subject=tier.name,
            kind=server.TRUNCATION,
            drift=without_baseline(True, len(times), since),
            summary=server.prompts_cut(int(values[times >= since].sum()), since),
        )
    else:
        drift = Drift(
            state="degrading",
            samples=contrast.samples_before + contrast.samples_after,
            provisional=False,
            baseline=contrast.before,
            current=contrast.after,
            change=contrast.change,
            change_low=contrast.change_low,
            change_high=contrast.change_high,
            shape="step",
            since=since,
        )
        series = like.series_name(investigation.schedule, contrast.arm)
        finding = drifting.finding(MEASURES[contrast.signal], tier.name, series, drift, times)
    finding.is_confirmed = True
    rounds, answer = say.count(investigation.rounds or 0, "round"), investigation.explanation or ""
    finding.notes = [f"An investigation of {rounds} ended on {say.moment(ended)}. {answer.rstrip('.')}"]
    finding.detail = {"investigation": investigation.id}
    rows = (arm.most_between(-math.inf, since)[-_ROWS_BEFORE:], arm.most_between(since, ended))
    causes.explain(finding, history, tier, investigation, contrast, rows)
    is_unexplained = investigation.reason == OUTLIERS or (
        investigation.reason in _RESTARTS and not _began_at(since, times, values, contrast)
    )
    if is_unexplained and _could_pass(finding, contrast):
        lasting_at = since + _longest_spell_s(arm, contrast)
        if times[-1] < lasting_at:
            finding.is_confirmed, finding.may_be_spell = False, True
            finding.note(
                "No recorded change explains it, so it may pass. "
                f"It becomes an incident if it lasts until {say.moment(lasting_at)}"
            )
    return finding


def _could_pass(finding: Finding, contrast: BeforeAfter) -> bool:
    """A busy GPU or a hosted model's rush hour looks like this, and ends by itself."""
    if contrast.signal in SHARES or finding.cause == "cache":
        return False
    if "timed_on_server" not in finding.signs:
        return True
    # The server's own CPU time grows too, while other work shares its cores' caches or its memory.
    is_slight = abs(math.log(contrast.after / contrast.before)) < math.log(_BEYOND_A_SPELL)
    return is_slight and finding.cause in ("server", "host", None)


def _began_at(ts: float, times: Floats, values: Floats, contrast: BeforeAfter) -> bool:
    """A slowdown that began before a restart, or some time after it, may be a busy spell like any other."""
    if contrast.signal in SHARES:
        return True
    before, after = values[times < ts][-1:], values[times >= ts][:_FIRST_SAMPLES]
    return bool(are_good(before, contrast).all() and are_good(after, contrast).mean() <= 0.5)


def _longest_spell_s(arm: ControlArm, contrast: BeforeAfter) -> float:
    """Two spells can run into each other. A canary of seconds belongs to a short test, and goes by rounds."""
    interval_s = median(np.diff(arm.scheduled.ts)) or _SPELL_S
    if abs(math.log(contrast.after / contrast.before)) >= math.log(_FAR_SLOWER):
        return _FAR_SLOWER_SPELL_S if interval_s >= MINUTE else 0
    return _SPELL_S if interval_s >= MINUTE else _SPELL_ROUNDS * interval_s


def _is_daily_habit(times: Floats, values: Floats, contrast: BeforeAfter, since: float, ended: float) -> bool:
    """Slow hours that recur are the long series' to judge, unless this time they do not end."""
    if contrast.signal in SHARES or times[-1] - since > DAY:
        return False
    is_slow = ~are_good(values, contrast)
    days = [
        is_slow[(times >= since - ago * DAY) & (times <= ended + HOUR / 4 - ago * DAY)]
        for ago in range(1, _HABIT_DAYS + 1)
    ]
    slow_days = [bool(day.mean() >= 0.5) for day in days if len(day)]
    return bool(slow_days) and sum(slow_days) > len(slow_days) / 2


def _is_usual(times: Floats, values: Floats, contrast: BeforeAfter, since: float) -> bool:
    """An investigation compares with the latest hours, which may have been a lull."""
    if contrast.signal in SHARES or since - times[0] < HOUR:
        return False
    costs = values if contrast.signal == "ttft" else 1 / values
    last_before = times[times < since][-1]  # which is earlier where days were not measured, or not read
    before = costs[(times < since) & (times >= last_before - 3 * DAY)]
    now = costs[times >= since][-_SPELL_ROUNDS:]
    if not len(now):
        return False
    return bool(np.median(now) < (1 + STEADY_WITHIN) * np.quantile(before, 0.75))


def _is_habitual_neighbour(finding: Finding, neighbour: Finding | None) -> bool:
    return finding.cause == "neighbour" and neighbour is not None and "habitual" in neighbour.signs


def _joined(proved: Finding, long: Finding | None, contrast: BeforeAfter) -> Finding:
    if long is None:
        return proved
    baseline = long.drift.baseline
    is_older = long.state == "degrading" and (long.drift.since or math.inf) < (proved.drift.since or 0) - HOUR
    if is_older and baseline and abs(contrast.before / baseline - 1) >= _WORSE_ALREADY:
        long.is_confirmed = True  # it was degrading before, and this came on top
        long.note(*proved.notes)
        long.advice = proved.advice or long.advice
        return long
    if proved.may_be_spell and long.state == "degrading":
        long.note(proved.notes[0])
        return long
    if contrast.signal == "truncation" and long.state == "degrading":
        proved.note(*long.notes)
    return replace(proved, episodes=long.episodes)
