"""Runs the same rounds on two tiers in turn, until the answer is clear."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from soakd.analysis.studies.upgrade import Sides, Stopping, UpgradeResult
from soakd.common.formatting import count
from soakd.daemon.config.plan import Plan
from soakd.daemon.studies.arms import own_schedules
from soakd.daemon.studies.comparing.tier_pair import CANARY, STUDY, TierPair
from soakd.daemon.studies.trials import GIVE_UP_AFTER, WARM_UP, last_reason
from soakd.daemon.workloads.base import seeded
from soakd.daemon.workloads.task_files.loading import TaskFile
from soakd.storage.records import Json
from soakd.storage.studies import Observation, gave_way

_OWN_TASKS_A_ROUND = 3
_MOST_OWN_TASKS = 300  # of one schedule, spread over its file
_SWAPS_TO_NOTICE, _ROUNDS_BETWEEN_SWAPS = 3, 5


@dataclass(frozen=True)
class _OwnTasks:
    name: str
    table: Json
    places: list[int]  # in its file, in the order in which they are asked


def _spread_over(name: str, table: Json, size: int) -> _OwnTasks:
    places = seeded(STUDY, size).sample(range(size), min(size, _MOST_OWN_TASKS))
    table = {key: value for key, value in table.items() if key not in ("use", "batch")}
    return _OwnTasks(f"{name} (own)" if name == CANARY else name, table, places)


def _own_tasks(plan: Plan, file: TaskFile | None) -> list[_OwnTasks]:
    if file:
        table = {"workload": "prompts", "file": str(file.path.absolute())}
        return [_spread_over(file.path.name, table, len(file.tasks))]
    return [
        _spread_over(name, table, plan.workloads[name].pool_size)
        for name, table in own_schedules(plan.config).items()
    ]


class TwoTiers(TierPair):
    def __init__(self, plan: Plan, old: str, new: str, for_s: float, file: TaskFile | None = None) -> None:
        """A `file` takes the place of the schedules' tasks."""
        super().__init__(plan, old, new, for_s)
        self.own = _own_tasks(plan, file)
        lap = max((math.ceil(len(own.places) / _OWN_TASKS_A_ROUND) for own in self.own), default=0)
        self._stopping = Stopping(lap)

    def complete(self, show: Callable[[int], None]) -> UpgradeResult:
        self.log.note(f"A comparison of {self.tiers[0]} with {self.tiers[1]} began.")
        try:
            self._run_rounds(show)
        except TimeoutError:
            self.remarks.append("Its time ran out. A longer `--for` narrows the intervals.")
        except KeyboardInterrupt:
            self.remarks.append("It was interrupted.")
        self.log.read_new()
        self.log.clear_scratch()
        found = self._stopping.conclude(self.sides())
        return replace(found, answer="dont") if self.is_new_dead else found

    def _run_rounds(self, show: Callable[[int], None]) -> None:
        if not all(map(self.warm_up, self.tiers)):
            return
        rounds, futile = 0, 0
        while not self._stopping.is_over(rounds, self.sides):
            show(rounds)
            block = range(rounds, rounds + self._rounds_in_a_row())
            counted = True
            # Old, new, new, old: a steady drift of the machine then favours neither.
            for tier in self.tiers[:: -1 if rounds // len(block) % 2 else 1]:
                rows = [row for number in block for row in self._round(tier, number)]
                if all(row.outcome == "skipped" for row in rows) and not gave_way(rows):
                    counted, why = False, f"{tier}'s tasks were skipped{last_reason(rows)}."
            if (futile := 0 if counted else futile + 1) == GIVE_UP_AFTER:
                self.remarks.append(why)
                return
            rounds = block.stop
        self.remarks.append(f"It stopped after {count(rounds, 'round')}, since more would tell nothing new.")

    def _rounds_in_a_row(self) -> int:
        """Two models that do not fit side by side would otherwise be loaded for every call."""
        loads = sum(row.labels.get("disturbance") == "cold" for row in self.log.rows if row.arm != WARM_UP)
        return _ROUNDS_BETWEEN_SWAPS if loads >= _SWAPS_TO_NOTICE else 1

    def _round(self, tier: str, number: int) -> list[Observation]:
        rows = self.send(self.trial(tier, CANARY, {"workload": CANARY}, number, number), weigh=True)
        for own in self.own:
            at_once = min(_OWN_TASKS_A_ROUND, len(own.places))
            for turn in range(number * at_once, (number + 1) * at_once):
                rows += self.send(
                    self.trial(tier, own.name, own.table, turn, own.places[turn % len(own.places)])
                )
        return rows

    def sides(self) -> Sides:
        return Sides(
            old=self.rows_of(self.tiers[0]),
            new=self.rows_of(self.tiers[1]),
            controls=frozenset([CANARY]),
            memory="memory_bytes" if self.are_apart else "model_bytes",
        )
