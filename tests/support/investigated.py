"""A canary and its investigator on a made-up clock, with a made-up server and no process."""

import itertools
import math
import random

from soakd.daemon.runtime.investigations.investigator import Control, Investigator
from soakd.daemon.runtime.investigations.readings import reading_of
from soakd.daemon.workloads.canary import Canary
from soakd.storage.records import Call, Event, Investigation, Task
from tests.support.runs import START

HEALTHY = {"ttft_s": 0.55, "hit_ttft_s": 0.04, "decode_tps": 40, "passes": 0.88, "fits": True, "call": {}}
BURST_EVERY_S = 30


class InvestigatedTier:
    """`records` can be given to a `Run`. Timings linger: each keeps most of the last one's error."""

    def __init__(self, seed=1, *, noise=0.03, interval_s=120, has_bursts=True):
        self.now, self.records, self.server = START, [], dict(HEALTHY)
        self._random, self._noise, self._error = random.Random(seed), noise, 0
        self._task_ids, self._due = itertools.count(1), START
        control = Control("small", "canary", interval_s, has_bursts)
        self.investigator = Investigator(control, itertools.count(1).__next__, self.records.append)

    @property
    def investigations(self):
        return list({r.id: r for r in self.records if isinstance(r, Investigation)}.values())

    @property
    def answers(self):
        return [each.answer for each in self.investigations]

    @property
    def burst_rounds(self):
        return sum(isinstance(r, Task) and r.arm == "miss" and bool(r.investigation) for r in self.records)

    def change(self, kind=None, message="Changed", detail=None, **server):
        self.server = HEALTHY | server
        if kind:
            event = Event(ts=self.now, kind=kind, subject="small", message=message, detail=detail)
            self.records.append(event)
            self.investigator.changed(event)
        return self

    def skip_to(self, ts):
        """Nothing is measured in between."""
        if ts > self.now:
            self.now = self._due = ts

    def run_for(self, seconds):
        end, investigator = self.now + seconds, self.investigator
        while self.now < end:
            if self.now >= self._due:
                self._due += investigator.control.interval_s
                self._round(None)
            elif investigator.wants_round(self.now):
                self._round(investigator.running.id)
            self.now += BURST_EVERY_S
        return self

    def _round(self, investigation):
        server, gauss = self.server, self._random.gauss
        self._error = 0.7 * self._error + gauss(0, self._noise * 0.7)
        for arm, ttft_s in (("miss", server["ttft_s"]), ("hit", server["hit_ttft_s"])):
            slower = math.exp(self._error + gauss(0, self._noise / 2))
            outcome = "pass" if self._random.random() < server["passes"] else "fail"
            shared = {"ts": self.now + 1, "tier": "small"}
            task = Task(
                id=next(self._task_ids),
                schedule="canary",
                workload="canary",
                arm=arm,
                outcome=outcome if server["fits"] else "error",
                reason=(server.get("failure") if outcome == "fail" else None)
                if server["fits"]
                else "truncated",
                investigation=investigation,
                **shared,
            )
            timings = {"ttft_s": ttft_s * slower, "decode_tps": server["decode_tps"] / slower}
            timings["total_s"] = timings["ttft_s"] + 30 / timings["decode_tps"]
            call = Call(
                task_id=task.id,
                error=None if server["fits"] else task.reason,
                output_tokens=30,
                **timings | shared | server["call"],
            )
            self.records += [task, call]
            self.investigator.read(reading_of(task, call, Canary.traits))
        self.investigator.review(self.now + 2)
