"""Messages that read well on a lock screen: what and since when in the title, then what to do, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from soakd.common.formatting import count, format_duration, moment, seconds, sentences, speed
from soakd.common.units import DAY
from soakd.exporters import agent_wording
from soakd.exporters.messages.news import News
from soakd.health.agent_figures import Agents
from soakd.health.snapshot import Snapshot, TierNow
from soakd.health.state import ending, next_step
from soakd.storage.records import Incident

Tone = Literal["info", "success", "warning", "failure"]

_MOST_LISTED, _MOST_AGENTS = 8, 2
_EXPLAINED_CHARACTERS = 320
_CAUSES = {
    "server": "the server",
    "host": "this machine",
    "neighbour": "another program",
    "swap": "swapping",
    "store": "the memory store",
    "agent": "your agent",
}
_PREFIXES = {"opened": "", "worse": "Worse: ", "closed": "Over: "}


@dataclass(frozen=True)
class Notification:
    event: str  # opened, worse, closed, several, digest, conclusions, restart or test
    title: str
    text: str
    tone: Tone = "info"
    incidents: list[Incident] = field(default_factory=list)

    def link(self, page_url: str) -> str:
        only = self.incidents[0].id if len(self.incidents) == 1 else None
        return f"{page_url.rstrip('/')}/" + (f"?incident={only}" if only else "")


def _title(news: News) -> str:
    return _PREFIXES[news.step] + news.incident.title


def _why(incident: Incident) -> str:
    """Whole sentences, as many as fit."""
    kept: list[str] = []
    for sentence in incident.explanation.split(". "):
        if kept and len(". ".join([*kept, sentence])) > _EXPLAINED_CHARACTERS:
            break
        kept.append(sentence)
    cause = _CAUSES.get(incident.cause or "")
    return sentences(cause and f"The cause is in {cause}", ". ".join(kept))


def about(news: News, now: float) -> Notification:
    incident = news.incident
    began = incident.since or incident.opened_ts
    if incident.closed_ts is not None:
        lasted = f"It lasted {format_duration(max(1, incident.closed_ts - began))}"
        text = sentences(ending(incident), lasted, None if news.was_told else _why(incident))
        return Notification(news.step, _title(news), text, "success", [incident])
    wall = incident.wall_ts and f"It may reach its limit in {format_duration(max(1, incident.wall_ts - now))}"
    undated = None if moment(began) in incident.title else f"It began on {moment(began)}"
    text = f"{sentences(wall or None, incident.advice)}\n{sentences(undated, _why(incident))}"
    return Notification(news.step, _title(news), text, "failure", [incident])


def about_several(storm: Sequence[News]) -> Notification:
    bad = [news for news in storm if news.step != "closed"]
    over = [news for news in storm if news.step == "closed"]
    counts = [f"{count(len(bad), 'incident')} open"] * bool(bad) + [f"{len(over)} over"] * bool(over)
    title = ", ".join(counts) if bad else f"{count(len(over), 'incident')} over"
    lines = [*(sentences(_title(n), n.incident.advice) for n in bad), *(sentences(_title(n)) for n in over)]
    incidents = [news.incident for news in (*bad, *over)]
    return Notification("several", title, _listed(lines), "failure" if bad else "success", incidents)


def _listed(lines: Sequence[str]) -> str:
    more = len(lines) - _MOST_LISTED
    return "\n".join([*lines[:_MOST_LISTED], *[f"And {more} more."] * (more > 0)])


def summary(event: Literal["digest", "conclusions"], now: Snapshot, since: float) -> Notification:
    health = now.health
    findings = [
        *(sentences(each.title, next_step(each)) for each in health.open),
        *(f"Unknown: {text}" for text in health.unknowns),
        *(sentences(f"Over: {each.title}") for each in health.past if (each.closed_ts or 0) > since),
    ]
    figures = [_figures(tier) for tier in now.tiers if tier.last_ts]
    lead = "Digest" if event == "digest" else "The run has ended"
    best = [sentences(f"Suggestion: {x.text}", x.advice) for x in now.suggestions if not x.mended][:1]
    mended = [f"Mended: {x.text}" for x in now.suggestions if x.mended and x.mended.ts > since - DAY][:1]
    parts = [*_agents(now.agents), _listed(findings), *best, *mended, _listed(figures)]
    text = "\n".join(filter(None, parts)) or "No task has run."
    return Notification(
        event, f"{lead}: {health.headline}", text, "warning" if health.exit_status else "info"
    )


def _agents(agents: Agents) -> list[str]:
    """The busiest, and any that has fallen silent."""
    when = agent_wording.period(agents.since, agents.until)
    beside = f", beside {agent_wording.time_before(agents)}"
    used = [agent for agent in agents.each if agent.latest.calls or agent.usual]
    lines = [
        f"{agent.name} in {when}{beside * bool(agent.usual and agent.latest.calls)}: "
        f"{agent_wording.how_it_did(agent, 'was')}."
        for agent in used[:_MOST_AGENTS]
    ]
    if len(used) > 1 and agents.total:
        total = agents.total.latest
        facts = [
            count(total.turns, "turn"),
            count(total.calls, "call"),
            total.cost_text and f"cost {total.cost_text}",
        ]
        lines.append(f"All clients and models together: {', '.join(filter(None, facts))}.")
    return lines


def _figures(tier: TierNow) -> str:
    facts = [
        tier.ttft_s.present and f"first token {seconds(tier.ttft_s.present)}",
        tier.decode_tps.present and speed(tier.decode_tps.present),
        f"{tier.outcomes['pass']:,} of {tier.graded:,} passed in the last day",
        tier.outcomes["error"] and count(tier.outcomes["error"], "error"),
    ]
    return f"{tier.tier}: {', '.join(fact for fact in facts if isinstance(fact, str))}."


def trial() -> Notification:
    return Notification("test", "A test from soakd", "Messages about incidents will reach you here.")
