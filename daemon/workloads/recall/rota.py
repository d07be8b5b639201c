"""What each round of a `recall` schedule asks, and the row that a question starts with."""

import time
from dataclasses import dataclass

from soakd.daemon.workloads.recall.journal import Extent, Told
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.questions import OWN, Question, forms
from soakd.storage.records import Recall


@dataclass(frozen=True)
class Rota:
    options: RecallOptions
    schedule: str

    def form(self, number: int) -> str:
        choices = forms(self.options.levels)
        return choices[number % len(choices)]

    def has_control(self, number: int) -> bool:
        """Shifted with each lap of the forms, or some of them would never get one."""
        every = self.options.control_every
        return bool(every) and sum(divmod(number, len(forms(self.options.levels)))) % every == 0

    def row(self, arm: str, asked: Question, told: Told | None, extent: Extent | None) -> Recall:
        return Recall(
            ts=time.time(),
            schedule=self.schedule,
            arm=arm,
            store=self.options.store,
            store_owner="user" if self.options.users_own else "soakd",
            kind=asked.kind,
            item=asked.name if asked.kind == OWN else None,
            fact_age_s=max(0, time.time() - told.ts) if told and asked.has_a_fact else None,
            store_items=extent.items if extent else None,
        )
