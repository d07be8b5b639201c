"""Everything that a report says, judged afresh from the database."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

from soakd.analysis import cards, economics
from soakd.analysis.judging.like_for_like import control_series
from soakd.analysis.signals import Judgement, judge_history
from soakd.analysis.work_advice import on_tasks
from soakd.exporters.report.actions import actions, read_deeds
from soakd.exporters.report.conclusions import Summary, summarise
from soakd.exporters.report.story import StoryPart, story
from soakd.health.agent_figures import Agents, agents_between
from soakd.health.problems import problems
from soakd.health.snapshot import Snapshot, take_snapshot
from soakd.health.waits.account import WaitAccount, account_of
from soakd.health.work_advice import advice_on_own_calls, with_health
from soakd.storage import history, queries, traces, waits
from soakd.storage.agent_totals import first_call_ts
from soakd.storage.connection import reading
from soakd.storage.owner_cost import OwnerCost, owner_cost
from soakd.storage.records import Decision, Event, Json, Passage, Task
from soakd.storage.sampled_days import SampledDays
from soakd.storage.scope import read_scope
from soakd.storage.task_totals import task_totals
from soakd.storage.tier_advice import WorkAdvice

MOST_TRACES = 45
MOST_EVENTS = 100
_EXAMPLES_OF_A_REASON = 3
_PASSAGE_CHARACTERS = 1500
_PASSAGES_AT_EACH_END = 6


@dataclass(frozen=True, slots=True)
class Trace:
    task: Task
    passages: list[Passage]  # empty once the text has been pruned
    left_out: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    database: Path
    now: Snapshot  # with the health that this report has judged
    span: tuple[float, float] | None
    since: float | None  # where the baselines were asked to start
    tasks: int
    days: SampledDays  # that were read for all but the totals
    story: list[StoryPart]
    summary: Summary
    whole_run: Agents
    wait: WaitAccount  # of the whole run
    judgement: Judgement
    cards: list[cards.Card]
    comparisons: list[economics.Comparison]
    advice: list[WorkAdvice]
    control_series: set[str]
    decisions: list[Decision]  # the latest on each subject
    events: list[Event]
    traces: dict[int, Trace]
    owner_costs: dict[str, OwnerCost]  # of the tiers whose server is shared

    def is_overdue(self, decision: Decision) -> bool:
        return decision.retest_ts is not None and decision.retest_ts < self.now.ts


def build(
    database: Path,
    since: float = -math.inf,
    *,
    running: bool | None = None,
    unsaved: Json | None = None,
    with_traces: bool = False,
) -> Report:
    """Never writes, and lets go of the database while it thinks."""
    with reading(database, with_text=with_traces) as connection:
        stored, scope = take_snapshot(connection, running, unsaved), read_scope(connection)
        run = history.read(connection, since)
        totals = task_totals(connection, since)
        shared = [name for name, facts in run.tiers.items() if facts.get("shared")]
        owner_costs = {name: owner_cost(connection, name, since) for name in shared}
        on_own_calls = advice_on_own_calls(connection)
        start = max(since, first_call_ts(connection) or stored.ts)
        whole_run = agents_between(connection, start, max(stored.ts, run.end + 1), 0)
        wait = account_of(waits.totals_since(connection, start), run.servers)
        deeds = read_deeds(connection, run, since)
    judgement = judge_history(run)
    fresh = [finding.verdict(stored.ts) for finding in judgement.findings]
    found = problems(run, judgement, scope, stored.health.told)
    # With other baselines, stored incidents stand.
    is_news = since == -math.inf or not stored.health.incidents
    health = stored.health.judged_afresh(stored.ts, scope, fresh, found if is_news else None)
    tier_cards = cards.cards(run, totals)
    comparisons, controls = economics.comparisons(run), control_series(run)
    now, summary = stored.with_health(health), summarise(run, judgement.findings, health)
    advice = with_health([*on_own_calls, *on_tasks(comparisons, controls)], health)
    done = actions(run, [*health.open, *health.past], now.suggestions, deeds)
    return Report(
        database=database,
        now=now,
        span=run.span,
        tasks=sum(each.tasks for each in totals),
        days=run.days,
        story=story(now, whole_run, summary, done, advice) if run.span else [],
        summary=summary,
        whole_run=whole_run,
        wait=wait,
        judgement=judgement,
        cards=tier_cards,
        comparisons=comparisons,
        advice=advice,
        control_series=controls,
        decisions=list(cards.last_decisions(run).values()),
        events=run.events,
        owner_costs=owner_costs,
        traces=_read_traces(database, _worth_showing(tier_cards, judgement)) if with_traces else {},
        since=since if since > -math.inf else None,
    )


def _worth_showing(tier_cards: list[cards.Card], judgement: Judgement) -> list[int]:
    """One example of every kind of failure comes before a second of any."""
    examples = [failure.examples[:_EXAMPLES_OF_A_REASON] for card in tier_cards for failure in card.failures]
    first, *further = list(itertools.zip_longest(*examples)) or [()]
    streaks = [streak.task_id for streak in judgement.incidents[-5:]]
    wanted = dict.fromkeys(itertools.chain(streaks, first, *further))
    return [task_id for task_id in wanted if task_id is not None][:MOST_TRACES]


def _read_traces(database: Path, task_ids: list[int]) -> dict[int, Trace]:
    with reading(database, with_text=True) as connection:
        tasks = [task for each in sorted(task_ids) for task in queries.read(connection, Task, id=each)]
        return {task.id: _shortened(task, traces.read(connection, task.id)) for task in reversed(tasks)}


def _shortened(task: Task, passages: list[Passage]) -> Trace:
    left_out = max(0, len(passages) - 2 * _PASSAGES_AT_EACH_END)
    del passages[_PASSAGES_AT_EACH_END : _PASSAGES_AT_EACH_END + left_out]
    for passage in passages:
        passage.text = traces.clip(passage.text, _PASSAGE_CHARACTERS)
    return Trace(task, passages, left_out)
