"""Made-up runs, written through the real storage code and judged by the real analysis."""

import functools
import itertools
import math
import random
import tempfile
from pathlib import Path

from soakd.analysis.signals import judge_history
from soakd.storage import history
from soakd.storage.connection import reading
from soakd.storage.migrate import migrate
from soakd.storage.records import Call, Event, HostSample, ProbeSample, State, Task
from soakd.storage.writer import Writer

START = 1_800_000_000.0
MINUTE, HOUR, DAY = 60, 3600, 86400
MIB, GIB = 2**20, 2**30


@functools.cache
def _empty_database():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "empty.db"
        migrate(path)
        return path.read_bytes()


def times(days, every_s=15 * MINUTE, *, from_day=0):
    return [START + n * every_s for n in range(round(from_day * DAY / every_s), round(days * DAY / every_s))]


def day(number):
    return START + number * DAY


class Run:
    """Gathers records. Every task is a healthy canary on the tier `small`, unless told otherwise."""

    def __init__(self, folder):
        self.path = folder / "run.db"
        self.path.write_bytes(_empty_database())
        self.records = []
        self.random = random.Random(1)
        self._ids = itertools.count(1)

    def noisy(self, value, spread=0.05):
        return value * math.exp(self.random.gauss(0, spread))

    def add(self, *records):
        self.records += records

    def tier(self, name="small", **state):
        value = {"api": "ollama", "model": "model-a", "local": True, "watch": "server"} | state
        self.add(State(key=f"tier/{name}", value=value))

    def task(self, ts, *, call=None, **fields):
        """`call` overrides fields of the task's one call. Speeds get 5% noise."""
        defaults = {"schedule": "canary", "workload": "canary", "tier": "small", "outcome": "pass"}
        if "schedule" not in fields:
            defaults["arm"] = "miss"
        task = Task(id=next(self._ids), ts=ts, **defaults | fields)
        measured = {"ttft_s": 0.5, "decode_tps": 37.0, "prompt_tokens": 200, "output_tokens": 40}
        if task.outcome == "error":
            measured = {"error": task.reason}
        measured |= call or {}
        for name in ("ttft_s", "decode_tps"):
            if measured.get(name):
                measured[name] = self.noisy(measured[name])
        self.add(task, Call(task_id=task.id, ts=ts, tier=task.tier, **measured))
        return task

    def probes(self, days, slowdown=lambda ts: 1):
        for ts in times(days):
            self.add(ProbeSample(ts=ts, cpu_s=self.noisy(0.02 * slowdown(ts)), memory_s=self.noisy(0.01)))

    def host(self, ts, **fields):
        self.add(HostSample(ts=ts, **{"mem_total_bytes": 16 * GIB, "mem_available_bytes": 8 * GIB} | fields))

    def event(self, ts, kind, subject, message):
        self.add(Event(ts=ts, kind=kind, subject=subject, message=message))

    def write(self):
        with Writer(self.path) as writer:
            writer.write(self.records)
        self.records = []
        return self.path

    def history(self):
        with reading(self.write()) as connection:
            return history.read(connection)

    def judge(self):
        return Verdicts(finding.verdict(0) for finding in judge_history(self.history()).findings)


class Verdicts(list):
    def one(self, signal, series=..., subject=...):
        (verdict,) = [
            v
            for v in self
            if v.signal == signal and series in (..., v.series) and subject in (..., v.subject)
        ]
        return verdict

    @property
    def alarms(self):
        return {(v.signal, v.series) for v in self if v.state in ("degrading", "improving")}
