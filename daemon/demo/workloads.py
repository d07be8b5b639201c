"""The simulated schedules: which problems are put to which tiers, and how they fare."""

from collections.abc import Callable
from dataclasses import replace

from soakd.common.units import DAY, HOUR
from soakd.daemon.demo.attempts import Schedule, SimulatedTasks
from soakd.daemon.demo.problems import problem
from soakd.daemon.demo.story import LEAKING, DemoPace, SimulatedTier, ticks
from soakd.storage.records import ConversationTurn, Recall

FACT_AGES_S = (30, HOUR / 2, 3 * HOUR, 12 * HOUR, 2 * DAY, 5 * DAY, 10 * DAY, 20 * DAY)
TURNS_BETWEEN_COMPACTIONS = 40
BACKED_OFF_SHARE = 0.25  # of the tasks due on a tier that is down


class Workloads:
    def __init__(self, attempts: SimulatedTasks, pace: DemoPace) -> None:
        self.attempts = attempts
        self.story = attempts.story
        self.chance = attempts.story.random.random
        tiers = pace.tiers
        self.runs: list[tuple[Schedule, Callable[[Schedule, float, int], None]]] = [
            (Schedule(name="canary", workload="canary", every_s=pace.canary_s, tiers=tiers), self._canary),
            (Schedule(name="tickets", workload="triage", every_s=HOUR / 2, tiers=tiers), self._pool),
            (Schedule(name="tools", workload="tools", every_s=2 * HOUR, calls=3, tiers=tiers), self._pool),
            (
                Schedule(name="coding", workload="coding", every_s=HOUR, route="escalate", tiers=tiers),
                self._pool,
            ),
            (Schedule(name="recall", workload="recall", every_s=HOUR / 2, tiers=tiers), self._recall),
            (Schedule(name="chat", workload="conversation", every_s=HOUR / 3, tiers=(LEAKING,)), self._chat),
        ]

    def run(self, start: float, end: float) -> None:
        due = [
            (ts, order, round((ts - self.story.start) / schedule.every_s))
            for order, (schedule, _) in enumerate(self.runs)
            for ts in ticks(self.story.start + 1 + 20 * order, schedule.every_s, start, end)
        ]
        for ts, order, number in sorted(due):
            schedule, run = self.runs[order]
            run(schedule, ts, number)

    def _awake(self, schedule: Schedule, ts: float) -> list[SimulatedTier]:
        return [
            t for t in schedule.tiers if not self.story.is_down(t, ts) or self.chance() < BACKED_OFF_SHARE
        ]

    def _canary(self, schedule: Schedule, ts: float, number: int) -> None:
        item = problem(f"canary-{number % 8}", 1, 220, 32)
        item = replace(item, prompt=f"Request {number}.\n{item.prompt}")  # a new start defeats the cache
        for tier in self._awake(schedule, ts):
            for arm, cached in (("miss", 0), ("hit", item.prompt_tokens - 1)):
                passes = self.chance() < 0.995
                task = self.attempts.run(
                    schedule, tier, ts, item, passes=passes, arm=arm, cached_tokens=cached
                )
                ts += task.duration_s or 0

    def _pool(self, schedule: Schedule, ts: float, number: int) -> None:
        index = number % 40
        level = 1 + index % (3 if schedule.workload == "triage" else 5)
        size = 1 if schedule.workload == "triage" else 3
        item = problem(f"{schedule.workload}-{index}", level, size * (90 + 9 * index), size * (20 + index))
        below = None
        for tier in self._awake(schedule, ts):
            passes = level - item.luck + self.story.random.gauss(0, 0.15) < tier.skill
            task = self.attempts.run(schedule, tier, ts, item, passes=passes)
            ts += task.duration_s or 0
            if schedule.route == "escalate":
                task.escalated_from, below = below, task.id
                if task.outcome == "pass":
                    break

    def _recall(self, schedule: Schedule, ts: float, number: int) -> None:
        """Old facts are crowded out by near-duplicates, and the more so as the store grows."""
        progress, story = self.story.progress(ts), self.story
        items = int(200 + 9000 * progress)

        def ask(arm: str, age_s: float) -> Recall:
            found = (0.98 - 0.3 * progress**2) * 0.5 ** (age_s / (0.45 * story.span_s))
            retrieved = None if arm == "control" else self.chance() < found
            return Recall(
                ts=ts,
                schedule=schedule.name,
                arm=arm,
                store="fts5",
                store_owner="soakd",
                kind=story.random.choice(("plain", "plain", "paraphrase", "updated")),
                fact_age_s=age_s,
                store_items=items,
                position=None if retrieved is False else story.random.randrange(8) / 7,
                retrieved=retrieved,
                assemble_s=None if arm == "control" else (0.002 + 1e-7 * items) * story.jitter(0.2),
            )

        ages = [age * story.random.uniform(0.8, 1.2) for age in FACT_AGES_S]
        ages = [age for age in ages if age < ts - story.start]
        self.attempts.records += [ask("probe", age) for age in ages]
        item = problem(f"recall-{number}", 1, 300, 12)
        for tier in self._awake(schedule, ts) if ages else ():
            recall = ask("control" if number % 3 == 0 else "reader", story.random.choice(ages))
            passes = recall.retrieved is not False and self.chance() < _reading(tier, recall.position)
            recall.task_id = self.attempts.run(schedule, tier, ts, item, passes=passes, arm=recall.arm).id
            self.attempts.records.append(recall)

    def _chat(self, schedule: Schedule, ts: float, number: int) -> None:
        compactions, since = divmod(number, TURNS_BETWEEN_COMPACTIONS)
        kind = ("tell", "fact", "rule")[number % 3]
        context = 400 + 90 * since
        item = replace(problem(f"turn-{number}", 1, 90, 24), prompt_tokens=context)
        passes = kind == "tell" or self.chance() < 0.93 - 0.003 * since
        task = self.attempts.run(
            schedule, schedule.tiers[0], ts, item, passes=passes, cached_tokens=int(context * 0.6)
        )
        turn = ConversationTurn(
            task_id=task.id,
            conversation=1,
            turn=number + 1,
            kind=kind,
            context_tokens=context,
            compactions=compactions,
            turns_since_compaction=since if compactions else None,
            fact_age_turns=1 + int(self.chance() * since) if kind == "fact" else None,
        )
        self.attempts.records.append(turn)


def _reading(tier: SimulatedTier, position: float | None) -> float:
    """The chance of a right answer with the fact in the prompt. Weak readers lose the middle."""
    middle = 1 - abs(2 * (position or 0) - 1)
    return 0.99 - (0.1 + 0.2 * middle) * (6 - tier.skill) / 3.6
