"""Fits a study into its time: which arms, in what order, and for how many trials."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.studies.arms import StudyArm
from soakd.daemon.studies.file import SEEDS
from soakd.daemon.workloads.base import seeded

_OVERHEAD_S = 0.1  # of a task
_MARGIN = 0.9


@dataclass(frozen=True)
class Step:
    arm: StudyArm
    tier: str
    trial: int

    @property
    def key(self) -> tuple[str, str, int]:
        return self.arm.name, self.tier, self.trial


@dataclass
class Timing:
    """What a trial takes: worked out from its tokens, until it has been seen."""

    speeds: dict[str, Speed]
    windows: dict[str, float | None]
    rounds: int
    seen: defaultdict[tuple[str, str, bool], list[float]] = field(default_factory=lambda: defaultdict(list))

    def observe(self, step: Step, wall_s: float, tasks_s: float) -> None:
        """A seed's first trial may fill a store, which says nothing about the trials after it."""
        self.seen[step.arm.name, step.tier, step.trial < SEEDS].append(wall_s)
        if step.trial == 0:
            self.seen[step.arm.name, step.tier, False].append(tasks_s + _OVERHEAD_S)

    def seconds(self, arm: StudyArm, tier: str, trial: int = 0) -> float:
        if seen := self.seen.get((arm.name, tier, trial < SEEDS)):
            return median(seen)
        load, window = arm.workload.load(), self.windows.get(tier)
        if window and arm.place.swept.get("context", 0) > window:
            return _OVERHEAD_S  # it is skipped without a call
        work_s = self.speeds[tier].seconds(load.prompt_tokens, load.output_tokens)
        return self.rounds * (work_s + load.other_s + _OVERHEAD_S * load.tasks)


@dataclass
class Agenda:
    arms: Sequence[StudyArm]
    tiers: Sequence[str]
    timing: Timing
    trials: int
    every_arm: bool = False
    done: set[tuple[str, str, int]] = field(default_factory=set)

    def _steps(self, arms: Sequence[StudyArm], trial: int) -> list[Step]:
        """Shuffled within each tier, since a change of tier may be a change of loaded model."""
        chance, arms, tiers = seeded("order", trial), list(arms), list(self.tiers)
        chance.shuffle(arms)
        chance.shuffle(tiers)
        return [
            step for tier in tiers for arm in arms if (step := Step(arm, tier, trial)).key not in self.done
        ]

    def cost_s(self, steps: Sequence[Step]) -> float:
        return sum(self.timing.seconds(step.arm, step.tier, step.trial) for step in steps)

    def _that_fit(self, arms: Sequence[StudyArm], left_s: float) -> list[StudyArm]:
        costs = {arm.name: sum(self.cost_s(self._steps([arm], n)) for n in range(SEEDS)) for arm in arms}
        room, fitting = _MARGIN * left_s, set()
        for name in sorted(costs, key=costs.__getitem__):
            if costs[name] <= room:
                room -= costs[name]
                fitting.add(name)
        return [arm for arm in arms if arm.name in fitting]

    def stages(self, left_s: Callable[[], float]) -> Iterator[list[Step]]:
        """Every seed of the coarse sweep, then of the fine one, then a trial of all at a time.

        Each stage is sized when it is asked for, by what the earlier ones took.
        """
        chosen: list[StudyArm] = []
        for candidates in ([arm for arm in self.arms if arm.coarse], self.arms):
            arms = self._that_fit([arm for arm in candidates if arm not in chosen], left_s())
            chosen += arms
            yield [step for trial in range(SEEDS) for step in self._steps(arms, trial)]
        if self.every_arm:  # the rest whole and the quickest first, since the time may run out among them
            rest = [
                [s for n in range(SEEDS) for s in self._steps([a], n)] for a in self.arms if a not in chosen
            ]
            yield [step for steps in sorted(rest, key=self.cost_s) for step in steps]
        for trial in range(SEEDS, self.trials):
            if self.cost_s(steps := self._steps(chosen, trial)) > left_s():
                return
            yield steps

    def forecast(self, left_s: float) -> list[Step]:
        steps: list[Step] = []
        spent_s: list[float] = []
        for stage in self.stages(lambda: left_s - sum(spent_s)):
            steps += stage
            spent_s.append(self.cost_s(stage))
        return steps
