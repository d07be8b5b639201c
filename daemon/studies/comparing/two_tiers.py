"""Runs the same rounds on two tiers in turn, until the answer is clear."""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace

from soakd.analysis.studies.upgrade import Sides, Stopping, UpgradeResult
from soakd.common.formatting import count
from soakd.daemon.config.plan import Plan
from soakd.daemon.execution.tasks.study_trial import Trial
from soakd.daemon.studies.arms import own_schedules
from soakd.daemon.studies.comparing.servers import ServerOfTier
from soakd.daemon.studies.trials import GIVE_UP_AFTER, WARM_UP, TrialLog, last_reason
from soakd.daemon.workloads.base import seeded
from soakd.storage.records import GRADED, Json
from soakd.storage.studies import Observation, gave_way

STUDY, CANARY = "compare", "canary"
_OWN_TASKS_A_ROUND = 3
_MOST_OWN_TASKS = 300  # of one schedule, spread over its file
_SWAPS_TO_NOTICE, _ROUNDS_BETWEEN_SWAPS = 3, 5


@dataclass(frozen=True)
class _OwnTasks:
    name: str
    table: Json
    places: list[int]  # in its file, in the order in which they are asked


def _own_tasks(plan: Plan) -> list[_OwnTasks]:
    found = []
    for name, table in own_schedules(plan.config).items():
        size = plan.workloads[name].pool_size
        places = seeded(STUDY, size).sample(range(size), min(size, _MOST_OWN_TASKS))
        table = {key: value for key, value in table.items() if key not in ("use", "batch")}
        found.append(_OwnTasks(f"{name} (own)" if name == CANARY else name, table, places))
    return found


class TwoTiers:
    """Use it while a daemon listens."""

    def __init__(self, plan: Plan, old: str, new: str, for_s: float) -> None:
        self.run, self.tiers, self.remarks = secrets.token_hex(4), (old, new), list[str]()
        self.own = _own_tasks(plan)
        self.servers = {tier: ServerOfTier(plan.config, tier) for tier in self.tiers}
        self.log = TrialLog(plan.config.database, STUDY, self.run, for_s, is_strict=True)
        self._folder, self._held = plan.path.parent, dict[int, int]()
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
        last = self.log.rows[-1] if self.log.rows else None
        is_dead = last and (last.tier, last.arm, last.outcome) == (self.tiers[1], WARM_UP, "error")
        return replace(found, answer="dont") if is_dead else found

    def _run_rounds(self, show: Callable[[int], None]) -> None:
        if not all(map(self._warm_up, self.tiers)):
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

    def _warm_up(self, tier: str) -> bool:
        for _ in range(GIVE_UP_AFTER):
            while gave_way(rows := self._send(tier, WARM_UP, {"workload": CANARY, "repeat": False}, 0, 0)):
                pass
            if any(row.outcome in GRADED for row in rows):
                return True
        self.remarks.append(f"{tier} finished no generation at the start{last_reason(rows)}.")
        return False

    def _round(self, tier: str, number: int) -> list[Observation]:
        rows = self._send(tier, CANARY, {"workload": CANARY}, number, number, weigh=True)
        if rows and (held := self.servers[tier].held_bytes()):
            self._held[rows[0].task_id] = held
        for own in self.own:
            at_once = min(_OWN_TASKS_A_ROUND, len(own.places))
            for turn in range(number * at_once, (number + 1) * at_once):
                rows += self._send(tier, own.name, own.table, turn, own.places[turn % len(own.places)])
        return rows

    def _send(
        self, tier: str, arm: str, table: Json, number: int, place: int, *, weigh: bool = False
    ) -> list[Observation]:
        trial = Trial(
            study=STUDY,
            run=self.run,
            arm=arm,
            number=number,
            tier=tier,
            table=table,
            folder=str(self._folder),
        )
        self.log.send(replace(trial, first_round=place, server={} if weigh else None))
        return self.log.read_new()

    def sides(self) -> Sides:
        servers = list(self.servers.values())
        are_apart = all(server.identity for server in servers) and servers[0].identity != servers[1].identity
        old, new = (
            [self._weighed(row) for row in self.log.rows if row.tier == tier and row.arm != WARM_UP]
            for tier in self.tiers
        )
        return Sides(
            old=old,
            new=new,
            controls=frozenset([CANARY]),
            memory="memory_bytes" if are_apart else "model_bytes",
        )

    def _weighed(self, row: Observation) -> Observation:
        held = self._held.get(row.task_id)
        if not self.servers[row.tier].process:
            return row
        figures = {name: value for name, value in row.figures.items() if name != "memory_bytes"}
        return replace(row, figures=figures | ({"memory_bytes": held} if held else {}))
