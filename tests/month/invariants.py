"""What must hold at every moment of any month. Each is judged by the world's own records, or by plain SQL."""

import asyncio
import itertools
import math
import time
import tomllib
import traceback
from collections import Counter, defaultdict
from functools import cached_property

from prometheus_client.parser import text_string_to_metric_families

from soakd.common.units import DAY, HOUR, MINUTE, parse_duration
from soakd.health.state import stored_health
from soakd.storage import records, schema
from soakd.storage.connection import connect_as_stored, reading

_KEPT = (
    records.Task,
    records.Call,
    records.Traffic,
    records.Event,
    records.HostSample,
    records.ProcessSample,
    records.Recall,
)
_TOLD_WITHIN_S = 30 * MINUTE
_CLEAR_FOR_INTERVALS, _GRACE_S = 3, 16 * MINUTE
_COUNTERS = {
    "soakd_tasks_total": ("schedule, tier, outcome", "count(*) FROM tasks"),
    "soakd_cost_usd_total": ("schedule, tier", "sum(cost_usd) FROM tasks"),
    "soakd_events_total": ("kind", "count(*) FROM events"),
    "soakd_traffic_calls_total": ("gateway", "count(*) FROM traffic"),
    "soakd_traffic_cost_usd_total": ("gateway", "sum(cost_usd) FROM traffic"),
    "soakd_agent_turns_total": ("gateway", "sum(step = 1) FROM traffic"),
}


class Invariants:
    def __init__(self, world):
        self._world, self.breaches, self._connection = world, [], None
        self.checked = Counter()  # how often each had something to check

    def breach(self, what, error=None):
        self.breaches.append(f"day {self._world.clock.elapsed_s / DAY:.3f}: {what}")
        self._world.log(f"BREACH {what}\n{''.join(traceback.format_exception(error)) if error else ''}")

    def _sql(self, query):
        self._connection = self._connection or connect_as_stored(self._world.database)
        return self._connection.execute(query).fetchall()

    def let_go(self):
        """The next daemon opens the file as a process with no connection to it would."""
        self._connection = self._connection and self._connection.close()

    @cached_property
    def _config(self):
        return tomllib.loads((self._world.folder / "soakd.toml").read_text())

    async def run(self):
        for hours in itertools.count(1):
            await asyncio.sleep(HOUR)
            if self._sql("SELECT max(version_num) FROM alembic_version") == [(schema.REVISION,)]:
                self.check_unmeasured()
                if self._world.live and hours % 24 == 0:
                    self.check_metrics()

    def check_the_end(self):
        self.check_metrics()
        self.check_messages()
        self.check_budget()
        for (message,) in self._sql("SELECT message FROM events WHERE kind = 'internal_error'"):
            self.breach(f"An internal error: {message}")

    def check_rows(self):
        """No committed row is lost."""
        for kind in _KEPT:
            table, committed = schema.TABLES[kind].name, self._world.committed[kind]
            self.checked["rows"] += bool(committed)
            if (stored := self._sql(f"SELECT count(*) FROM {table}")[0][0]) != committed:
                self.breach(f"{table} has {stored} rows of the {committed} that were committed.")

    def check_unmeasured(self):
        """Nothing is clear while it is unmeasured. For a tier, a finished call of its owner's will do."""
        schedules, latest = self._config["schedules"], "SELECT ts FROM {} ORDER BY rowid DESC LIMIT 1"
        measures = {
            "host": (self._config["host"]["every"], ["host_samples"]),
            "ollama": (self._config["host"]["every"], ["process_samples"]),
            "small": (
                schedules["canary"]["every"],
                ["calls WHERE tier = 'small' AND error IS NULL", "traffic WHERE error IS NULL"],
            ),
            "notes": (schedules["notes"]["every"], ["recalls"]),
        }
        stretch = (
            self._sql("SELECT max(value ->> '$.small.stretch') FROM state WHERE key = 'waits'")[0][0] or 1
        )
        stale = set()
        for subject, (every, sources) in measures.items():
            last = max(
                (ts for each in sources for (ts,) in self._sql(latest.format(each))), default=-math.inf
            )
            interval_s = parse_duration(every) * (stretch if subject in ("small", "notes") else 1)
            if time.time() - last > _CLEAR_FOR_INTERVALS * interval_s + _GRACE_S:
                stale.add(subject)
        if stale:
            self.checked["unmeasured"] += 1
            with reading(self._world.database) as connection:
                health = stored_health(connection, running=self._world.daemon is not None)
            for subject in stale & health.subjects:
                if (state := health.state_of(subject)) in ("stable", "improving"):
                    self.breach(f"{subject} is {state}, and has not been measured.")

    def check_metrics(self):
        """The metrics equal the database."""
        families = text_string_to_metric_families(self._world.live.metrics().decode())
        samples = [sample for family in families for sample in family.samples]
        for name, (labels, total) in _COUNTERS.items():
            served = defaultdict(float)
            for sample in (each for each in samples if each.name == name):
                served[tuple(sample.labels[label] for label in labels.split(", "))] += sample.value
            stored = {
                tuple(key): n or 0 for *key, n in self._sql(f"SELECT {labels}, {total} GROUP BY {labels}")
            }
            self.checked["metrics"] += len(stored)
            for key in served.keys() | stored.keys():
                if not math.isclose(served[key], stored.get(key, 0), rel_tol=1e-6):
                    self.breach(f"{name}{key} is {served[key]}, and the database has {stored.get(key)}.")

    def check_messages(self):
        """Each opening and closing is told, and twice only after a kill."""
        world, told = self._world, defaultdict(list)
        for at_s, message in world.messages:
            for incident in message["incidents"]:
                step = (
                    "closed"
                    if incident["closed_ts"]
                    else "opened"
                    if message["event"] == "opened"
                    else "open"
                )
                told[incident["id"]].append((at_s, step))
        for number, steps in told.items():
            for (earlier_s, before), (at_s, step) in itertools.pairwise(steps):
                is_repeat = step == before == "closed" or (step == "opened" and before != "closed")
                if is_repeat and not any(earlier_s <= kill_s <= at_s for kill_s in world.kills_s):
                    self.breach(f"Incident {number} was told twice that it {step}, with no kill between.")
        announced = {
            n for (n,) in self._sql("SELECT detail ->> 'id' FROM events WHERE kind = 'incident_opened'")
        }
        for number, opened, closed in self._sql(
            "SELECT id, opened_ts, closed_ts FROM incidents WHERE resolution IS NOT 'merged'"
        ):
            self.checked["messages"] += 1
            steps = [step for _, step in told[number]]
            was_long = number in announced and (closed or time.time()) - opened > _TOLD_WITHIN_S
            if was_long and set(steps) <= {"closed"}:
                self.breach(f"The opening of incident {number} was not told.")
            if closed and time.time() - closed > _TOLD_WITHIN_S and steps[-1:] != ["closed"]:
                self.breach(f"The closing of incident {number} was not told.")

    def check_budget(self):
        """By the hosted API's own bill."""
        budget = self._config["tiers"]["cloud"]["daily_budget"]
        self.checked["budget"] += self._sql("SELECT count(*) FROM tasks WHERE reason = 'budget'")[0][0]
        if (most := max(self._world.hosted.billed_usd.values(), default=0)) > budget:
            self.breach(f"One day's bill was ${most:.6f}, and the budget ${budget}.")
