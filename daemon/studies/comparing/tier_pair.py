"""Two tiers under comparison: how work reaches them, and what is known of their servers."""

import secrets
from dataclasses import replace

from soakd.daemon.config.plan import Plan
from soakd.daemon.execution.tasks.study_trial import Trial
from soakd.daemon.studies.comparing.servers import ServerOfTier
from soakd.daemon.studies.trials import GIVE_UP_AFTER, WARM_UP, TrialLog, last_reason
from soakd.storage.records import GRADED, Json
from soakd.storage.studies import Observation, gave_way

STUDY, CANARY = "compare", "canary"


class TierPair:
    """Use it while a daemon listens."""

    def __init__(self, plan: Plan, old: str, new: str, for_s: float) -> None:
        self.run, self.tiers, self.remarks = secrets.token_hex(4), (old, new), list[str]()
        self.servers = {tier: ServerOfTier(plan.config, tier) for tier in self.tiers}
        self.log = TrialLog(plan.config.database, STUDY, self.run, for_s, is_strict=True)
        self._folder, self._held = plan.path.parent, dict[int, int]()

    @property
    def are_apart(self) -> bool:
        """Whether each has a server of its own, whose memory can be read."""
        old, new = (server.identity for server in self.servers.values())
        return bool(old and new and old != new)

    @property
    def is_new_dead(self) -> bool:
        last = self.log.rows[-1] if self.log.rows else None
        return last is not None and (last.tier, last.arm, last.outcome) == (self.tiers[1], WARM_UP, "error")

    def warm_up(self, tier: str) -> bool:
        for _ in range(GIVE_UP_AFTER):
            while gave_way(
                rows := self.send(self.trial(tier, WARM_UP, {"workload": CANARY, "repeat": False}))
            ):
                pass
            if any(row.outcome in GRADED for row in rows):
                return True
        self.remarks.append(f"{tier} finished no generation at the start{last_reason(rows)}.")
        return False

    def trial(self, tier: str, arm: str, table: Json, number: int = 0, place: int = 0) -> Trial:
        return Trial(
            study=STUDY,
            run=self.run,
            arm=arm,
            number=number,
            tier=tier,
            table=table,
            folder=str(self._folder),
            first_round=place,
        )

    def send(self, trial: Trial, *, weigh: bool = False) -> list[Observation]:
        self.log.send(replace(trial, server={}) if weigh else trial)
        rows = self.log.read_new()
        if weigh and rows and (held := self.servers[trial.tier].held_bytes()):
            self._held[rows[0].task_id] = held
        return rows

    def rows_of(self, tier: str) -> list[Observation]:
        return [self._weighed(row) for row in self.log.rows if row.tier == tier and row.arm != WARM_UP]

    def _weighed(self, row: Observation) -> Observation:
        held = self._held.get(row.task_id)
        if not self.servers[row.tier].process:
            return row
        figures = {name: value for name, value in row.figures.items() if name != "memory_bytes"}
        return replace(row, figures=figures | ({"memory_bytes": held} if held else {}))
