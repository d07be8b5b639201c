"""The user's own agent, when it crashes."""

import math
from dataclasses import replace

from soakd.analysis import Drift, judge_rate
from soakd.analysis.judging import drifting
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import FailureStreak, Finding, PastEpisode, some_of, without_baseline
from soakd.analysis.judging.like_for_like import Series, TierHistory
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals.failures import OUTCOMES_CHART, long_runs
from soakd.analysis.signals.quality import PASS_RATE
from soakd.common import formatting as say
from soakd.storage import series as sources

AGENT_CHART = Chart(
    title="runs without a crash", unit="ratio", source=sources.SERIES_OF_TASKS, lines={"finished": "answered"}
)
AGENT = Signal(
    name="agent",
    subject="tier",
    degrading_when="a `command` agent has crashed three times in a row, or crashes more often than it did",
    noun="the share of runs without a crash",
    unit=say.percent,
    worse="down",
    advice="Fix the agent that {schedule} runs, starting from its error output in `soakd trace`",
    rank=150,
    charts=(AGENT_CHART, OUTCOMES_CHART),
)

SIGNALS: tuple[Signal, ...] = (AGENT,)

_IN_A_ROW = 3
_LATEST_RUNS = 30


def findings(look: Look, tier: TierHistory) -> list[Finding]:
    outages = [streak for streak in look.streaks if (streak.subject, streak.kind) == (tier.name, "outage")]
    found = [_crashes(tier, series, outages) for series in look.series[tier.name] if series.is_external]
    crashing = {finding.series for finding in found if finding.state == "degrading"}
    for other in look.of_tier(tier):
        if other.kind is PASS_RATE and other.series in crashing:
            _withhold(other)
    return found


def _withhold(pass_rate: Finding) -> None:
    """The runs that finish are no measure of an agent that crashes."""
    if pass_rate.state != "degrading":
        pass_rate.drift = Drift(state="too_early", samples=pass_rate.drift.samples, provisional=False)
        pass_rate.retell(f"the pass rate on {pass_rate.series} cannot be judged while its agent is crashing")
    pass_rate.note("A run that crashed leaves nothing to check")


def _crashes(tier: TierHistory, series: Series, outages: list[FailureStreak]) -> Finding:
    rows, agent = series.rows, f"the agent of {series.name}"
    # An agent may well exit when its server is down, and that is told as the outage.
    excused = 0
    for outage in outages:
        during = (
            (rows.ts >= outage.start) & (rows.ts < (outage.end or math.inf)) & rows.has("outcome", "error")
        )
        rows, excused = rows[~during], int(during.sum()) if outage.end is None else 0
    times, crashed = rows.ts, rows.has("outcome", "error")
    finished = (~crashed).astype(float)
    found = drifting.finding(AGENT, tier.name, series.name, judge_rate(times, finished), times)
    first = None
    for start, end in long_runs(crashed, _IN_A_ROW):
        if end == len(rows):
            first = start
        else:
            began, ended = float(times[start]), float(times[end])
            past = (
                f"{agent} crashed in all {end - start:,} runs from {say.moment(began)} to {say.moment(ended)}"
            )
            found.episodes.append(PastEpisode(began, ended, past))
    latest = crashed[-_LATEST_RUNS:]
    if first is None and found.state != "degrading" and latest.sum() >= 10 and latest[-10:].mean() >= 0.3:
        # It never had a better rate to fall from, unless these are the end of a run that is over.
        is_past = found.episodes and found.episodes[-1].end >= times[-len(latest)]
        first = int(crashed.argmax()) if latest.mean() >= 0.5 and not is_past else None
    if first is not None:
        since, share = float(times[first]), float(finished[first:].mean())
        found.drift = replace(without_baseline(True, len(rows), since), current=share)
        runs = some_of(int(crashed[first:].sum()), len(rows) - first)
        found.retell(f"{agent} is crashing: it failed to finish {runs} runs{say.since(since)}")
        found.is_confirmed = True
    elif found.episodes:
        found.note(found.episodes[-1].note)
    if excused:
        found.note(f"This leaves out {say.count(excused, 'run')} that failed during the server's outage")
    if found.state == "degrading":
        found.cause, found.advice = "agent", found.usual_advice()
    return found
