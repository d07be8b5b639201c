"""The user's own agent, when it crashes."""

import math
from dataclasses import replace

from soakd.analysis import judge_rate
from soakd.analysis.observations.agent import AgentCrashes, ServerDownToo
from soakd.analysis.observations.remedies import TierRemedy
from soakd.analysis.observations.shapes import NowOver
from soakd.analysis.signals.finding import Finding, PastEpisode, without_baseline
from soakd.analysis.signals.like_for_like import Series, TierHistory
from soakd.analysis.signals.measures import AGENT_FINISHES
from soakd.analysis.signals.streaks import FailureStreak, long_runs

_IN_A_ROW = 3
_LATEST_RUNS = 30


def finding(tier: TierHistory, series: Series, failures: list[FailureStreak]) -> Finding:
    rows = series.rows
    outages = [streak for streak in failures if streak.kind == "outage"]
    # An agent may well exit when its server is down, and that is told as the outage.
    excused = 0
    for outage in outages:
        during = (
            (rows.ts >= outage.start) & (rows.ts < (outage.end or math.inf)) & rows.has("outcome", "error")
        )
        rows, excused = rows[~during], int(during.sum()) if outage.end is None else 0
    times, crashed = rows.ts, rows.has("outcome", "error")
    finished = (~crashed).astype(float)
    found = AGENT_FINISHES.finding(tier.name, series.name, judge_rate(times, finished), times, finished)
    first = None
    for start, end in long_runs(crashed, _IN_A_ROW):
        if end == len(rows):
            first = start
        else:
            past = AgentCrashes(series.name, end - start, end - start, float(times[start]), float(times[end]))
            found.episodes.append(PastEpisode(float(times[start]), float(times[end]), past))
    latest = crashed[-_LATEST_RUNS:]
    if first is None and found.state != "degrading" and latest.sum() >= 10 and latest[-10:].mean() >= 0.3:
        # It never had a better rate to fall from, unless these are the end of a run that is over.
        is_past = found.episodes and found.episodes[-1].end >= times[-len(latest)]
        first = int(crashed.argmax()) if latest.mean() >= 0.5 and not is_past else None
    if first is not None:
        since, share = float(times[first]), float(finished[first:].mean())
        found.drift = replace(without_baseline(True, len(rows), since), current=share)
        found.summary = AgentCrashes(series.name, int(crashed[first:].sum()), len(rows) - first, since, None)
        found.notes, found.is_confirmed = [], True
    elif found.episodes:
        found.note(NowOver(found.episodes[-1].summary))
    if excused:
        found.note(ServerDownToo(excused))
    if found.state == "degrading":
        found.cause, found.advice = "agent", TierRemedy("fix_agent", series.schedule)
    return found
