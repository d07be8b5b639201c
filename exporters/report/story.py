"""What one would tell a colleague after the soak, in one screen. The rest of the report is its evidence."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from soakd.analysis.judging.accumulation import runs_out
from soakd.analysis.judging.finding import Finding
from soakd.analysis.stats.memory.wall import Wall
from soakd.common import formatting as say
from soakd.common.units import DAY
from soakd.exporters import agent_wording
from soakd.exporters.report.actions import Action, began
from soakd.exporters.report.conclusions import Conclusion, Summary
from soakd.health.agent_figures import Agents
from soakd.health.snapshot import Snapshot
from soakd.health.state import HealthNow, incident_state
from soakd.health.unknown import UNKNOWN
from soakd.storage.records import Incident
from soakd.storage.tier_advice import WorkAdvice

_MOST_CHANGES, _MOST_ACTIONS, _MOST_LIMITS, _MOST_ADVICE, _MOST_UNKNOWNS = 7, 6, 3, 4, 2
_ONSET = re.compile(r" (?:since|from) \d+ \w+ \d\d:\d\d")  # in a title; its line begins with the time
_SOON_S = 30 * DAY
_WITH_A_LIMIT = ("pressure", "disk", "gpu_growth")  # besides those of a process that grows


@dataclass(frozen=True, slots=True)
class StoryLine:
    text: str
    ts: float | None = None
    state: str | None = None


@dataclass(frozen=True, slots=True)
class StoryPart:
    name: str
    title: str
    lines: list[StoryLine]
    evidence: str | None  # the section of the report that has it


def story(
    now: Snapshot,
    whole_run: Agents,
    summary: Summary,
    done: Sequence[Action],
    advice: Sequence[WorkAdvice],
) -> list[StoryPart]:
    parts = [
        StoryPart(
            "agent", "How your agent did", _agent(now, whole_run), "traffic" if whole_run.total else None
        ),
        StoryPart("changes", "What changed, and when", _changes(summary, now.health), "conclusions"),
        StoryPart(
            "actions", "What was done, and what followed", _actions(done), "receipts" if done else None
        ),
        StoryPart("limits", "What will hit a limit next", _limits(summary.current, now), None),
        StoryPart(
            "tiers", "Which tier should do which work", _tiers(advice), "workloads" if advice else None
        ),
    ]
    return [part for part in parts if part.lines]


def _agent(now: Snapshot, whole_run: Agents) -> list[StoryLine]:
    if not (whole := whole_run.total):
        return []
    lines = [StoryLine(f"{whole.name}, in all: {agent_wording.how_it_did(whole)}.")]
    if (day := now.agents.total) and whole_run.since < now.agents.since:
        lines.append(StoryLine(f"In the last 24 h: {agent_wording.how_it_did(day)}."))
    best = [each for each in now.suggestions if not each.mended][:1]
    return lines + [StoryLine(say.sentences(each.text, each.advice), state="suggestion") for each in best]


def _changes(summary: Summary, health: HealthNow) -> list[StoryLine]:
    """What is open has the first claim to the room, and then what is latest."""
    every = [*map(_of_conclusion, summary.conclusions), *map(_of_incident, summary.past)]
    lines = sorted(every[:_MOST_CHANGES], key=lambda line: line.ts or float("inf"))
    lines += _more(every[_MOST_CHANGES:], "change")
    lines += [StoryLine(text, state=UNKNOWN) for text in health.unknowns[:_MOST_UNKNOWNS]]
    lines += _more(health.unknowns[_MOST_UNKNOWNS:], "unknown")
    if lines:
        return lines
    is_judged = (
        any(quiet.state == "stable" for quiet in summary.quiet) and "Too early" not in summary.headline
    )
    return [StoryLine("No change was found." if is_judged else "There is not enough data to tell yet.")]


def _more(left_out: Sequence[object], noun: str) -> list[StoryLine]:
    return [StoryLine(f"And {say.count(len(left_out), f'other {noun}')}.")] * bool(left_out)


def _of_conclusion(conclusion: Conclusion) -> StoryLine:
    if conclusion.incident:
        return _of_incident(conclusion.incident)
    since = conclusion.lead.drift.since if conclusion.lead else None
    title = _ONSET.sub("", conclusion.title) if since else conclusion.title
    return StoryLine(say.sentences(title), since, conclusion.label)


def _of_incident(incident: Incident) -> StoryLine:
    end = f", closed {say.moment(incident.closed_ts)}" if incident.closed_ts else ""
    text = f"{_ONSET.sub('', incident.title)} (incident {incident.id}{end})."
    return StoryLine(text, began(incident), incident_state(incident))


def _actions(done: Sequence[Action]) -> list[StoryLine]:
    """Those with an effect first, and the latest among them."""
    ranked = sorted(done, key=lambda each: (each.result == "unclear", each.result == "no change", -each.ts))
    shown = sorted(ranked[:_MOST_ACTIONS], key=lambda action: action.ts)
    lines = [StoryLine(action.text, action.ts, action.result) for action in shown]
    return lines + _more(ranked[_MOST_ACTIONS:], "recorded change")


def _limits(findings: Sequence[Finding], now: Snapshot) -> list[StoryLine]:
    walls: dict[tuple[str, str], tuple[Finding, Wall]] = {}
    # The host's memory runs out once, and a process that fills it says more than the host does.
    for finding in sorted(findings, key=lambda f: (f.subject == "host", f.wall.earliest if f.wall else 0)):
        if (wall := finding.wall) and not wall.cache_fills_first:
            walls.setdefault((wall.limit, "" if wall.limit == "host" else finding.subject), (finding, wall))
    nearest = sorted(walls.values(), key=lambda pair: pair[1].earliest)
    lines = [
        StoryLine(
            say.sentences(
                f"{finding.subject}: at this rate {runs_out(wall, now.ts)}",
                finding.advice if finding.state == "degrading" else None,
            ),
            state="degrading" if finding.state == "degrading" and wall.earliest < now.ts + _SOON_S else None,
        )
        for finding, wall in nearest[:_MOST_LIMITS]
    ]
    return lines + _more(nearest[_MOST_LIMITS:], "limit") or [StoryLine(_no_limit(findings, now.health))]


def _no_limit(findings: Sequence[Finding], health: HealthNow) -> str:
    """With no forecast, only what was judged steady is an all-clear."""
    own = [f for f in findings if f.kind.group == "growth" or f.signal in _WITH_A_LIMIT]
    if growing := [f.subject for f in own if f.state == "degrading"]:
        return f"No date can be given, but see what changed on {say.listing(list(dict.fromkeys(growing)))}."
    steady = [
        f.subject for f in own if f.state in ("stable", "improving") and health.state_of(f.subject) != UNKNOWN
    ]
    if not (judged := sorted(set(steady) - {f.subject for f in own if f.state == "too_early"})):
        return "There is not enough data to tell yet."
    return f"None is in sight for {say.listing(judged)}."


def _tiers(advice: Sequence[WorkAdvice]) -> list[StoryLine]:
    alike = defaultdict[tuple[bool, str | None, str], list[str]](list)
    for each in advice:
        alike[each.is_on_own_calls, each.tier, each.brief].append(each.work)
    lines = [
        StoryLine(f"{f'Use {tier} for' if tier else 'For'} {'your ' * is_own}{say.listing(work)}: {brief}.")
        for (is_own, tier, brief), work in alike.items()
    ]
    lines = lines[:_MOST_ADVICE] + _more(lines[_MOST_ADVICE:], "answer")
    if lines and not any(each.is_on_own_calls for each in advice):
        lines.append(StoryLine("To compare on your agent's own calls, use `soakd capture`."))
    return lines
