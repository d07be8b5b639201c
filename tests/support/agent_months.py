"""Months of an owner's agent on a simulated local server, healthy or with one fault, and when soakd tells."""

import csv
import gzip
import itertools
import math
import random
from dataclasses import dataclass, replace

from soakd.analysis.judging.look import Look
from soakd.analysis.signals import Judgement, traffic, turns
from soakd.daemon.demo.owner import Conditions, SimulatedAgent, SimulatedServer, UsualCall, made_up_steps
from soakd.health.problems import problems
from soakd.storage.records import State
from soakd.storage.scope import Scope
from tests.support.runs import DAY, HOUR, MINUTE, START, Run

CLOUD_WINDOW = 200_000
NO_SCOPE = Scope({}, {}, {}, {})


@dataclass(frozen=True)
class Conversation:
    steps: list
    system_tokens: int = 1500
    tool_tokens: int = 3000

    def scaled(self, share):
        """Replies and pauses stay as they were."""
        steps = [replace(step, new_tokens=max(20, round(step.new_tokens * share))) for step in self.steps]
        return Conversation(steps, round(self.system_tokens * share), round(self.tool_tokens * share))


def read_conversations(path):
    with gzip.open(path, "rt") as file:
        traces = itertools.groupby(csv.DictReader(file), lambda row: row["trace"])
        return [_conversation(list(rows)) for _, rows in traces]


def _conversation(rows):
    system, tools = int(rows[0]["system_tokens"]), int(rows[0]["tool_tokens"])
    steps, before, ended = [], system + tools, 0.0
    for row in rows:
        size, repeated = int(row["prompt_tokens"]), int(row["repeated_tokens"])
        history = max(1, min(before, size) - system - tools)
        kept_share = max(0, repeated - system - tools) / history
        step = UsualCall(
            gap_s=max(0.1, float(row["t"]) - ended),
            after_tool=row["after_tool"] == "1",
            new_tokens=max(20, size - before),
            output_tokens=int(row["output_tokens"]),
            asks_tool=row["stop"] == "tool_use",
            kept_share=kept_share if (1 - kept_share) * history > 200 else 1,  # repeats are counted in blocks
        )
        steps.append(step)
        before, ended = size, float(row["t"]) + float(row["api_s"] or 0)
    return Conversation(steps, system, tools)


HEARTBEAT = (UsualCall(gap_s=0, after_tool=False, new_tokens=60, output_tokens=8, asks_tool=False),)


def beats(agent, times, steps=HEARTBEAT):
    for ts in times:
        yield from agent.converse(ts, steps, 300, 200)


class Month:
    """The seed picks the machine and its owner. `fault` has the conditions that change on day `onset`."""

    def __init__(self, seed, conversations=None, *, days=30, onset=math.inf, fault=None, healthy=None):
        chance = self.chance = random.Random(seed)
        self.days, self.onset_ts, self.fault = days, START + onset * DAY, fault or {}
        window = chance.choice([32_768, 65_536, 131_072])
        self.prefill_tps = math.exp(chance.uniform(math.log(80), math.log(2000)))
        self.gives_timings = chance.random() < 0.5
        usual = {
            "window": window,
            "keep_alive_s": math.inf if self.gives_timings else chance.choice([5 * MINUTE, 30 * MINUTE, DAY]),
            "makes_titles": chance.random() < 0.2,
            "flaw_share": chance.uniform(0, 0.04),
            "failure_share": chance.uniform(0, 0.005),
            "cancel_share": chance.uniform(0, 0.015),
        }
        self.healthy = Conditions(**usual | (healthy or {}))
        self._weather, self._conditions = weather(chance, days), {}
        self.agent = self.new_agent("butler")
        # One conversation in seven runs beside the others.
        lanes = [[], []]
        for ts in _starts(chance, days):
            each = chance.choice(conversations).scaled(window / CLOUD_WINDOW) if conversations else None
            lanes[chance.random() < 1 / 7].append((ts, each or Conversation(made_up_steps(chance, 6))))
        self.others = [_one_after_another(self.agent, lane) for lane in lanes]

    def new_agent(self, client):
        return SimulatedAgent(client=client, conditions=self.conditions, chance=self.chance)

    def conditions(self, ts):
        key = min(int((ts - START) / HOUR), len(self._weather) - 1), ts >= self.onset_ts
        if key not in self._conditions:
            now = replace(self.healthy, **self.fault) if key[1] else self.healthy
            self._conditions[key] = replace(now, slowdown=now.slowdown * self._weather[key[0]])
        return self._conditions[key]

    def rows(self):
        server = SimulatedServer(
            gateway="home",
            model="tiny",
            prefill_tps=self.prefill_tps,
            decode_tps=12 + self.prefill_tps / 30,
            gives_timings=self.gives_timings,
            conditions=self.conditions,
            chance=self.chance,
        )
        return list(
            itertools.takewhile(lambda row: row.ts < START + self.days * DAY, server.play(self.others))
        )


def _one_after_another(agent, conversations):
    free_ts = START
    for ts, each in conversations:
        if ts > free_ts - 4 * HOUR:  # else the owner has no time for it
            for call in agent.converse(max(ts, free_ts), each.steps, each.system_tokens, each.tool_tokens):
                yield call
                free_ts = call.ts + call.total_s + MINUTE


def weather(chance, days):
    """By hour: a daily cycle of up to 20%, noise that lingers, and busy spells of up to 8 h and 1.4 times."""
    depth, level, hours, busy = chance.uniform(0, 0.2), 0.0, [], (0, 1)
    for hour in range(math.ceil(days * 24)):
        level = 0.8 * level + chance.gauss(0, 0.03)
        if chance.random() < 0.005:
            busy = hour + chance.randint(1, 8), chance.uniform(1.1, 1.4)
        hours.append(
            math.exp(level + depth * math.sin(hour / 24 * math.tau)) * (busy[1] if hour < busy[0] else 1)
        )
    return hours


def _starts(chance, days):
    """In waking hours, on days that are busy or not."""
    a_day = chance.uniform(1.5, 6)
    for day in range(math.ceil(days)):
        count = 0 if chance.random() < 0.15 else round(a_day * chance.lognormvariate(-0.2, 0.6))
        yield from sorted(START + day * DAY + chance.uniform(0, 14 * HOUR) for _ in range(count))


def history_of(folder, rows, *records):
    run = Run(folder)
    run.add(State(key="gateway/home", value={"url": "http://127.0.0.1:1"}), *rows, *records)
    return run.history()


def judged(history, families=(turns, traffic)):
    look = Look(history)
    for family in families:
        look.findings += look.of(family.findings)
    for finding in look.findings:
        finding.advice = finding.advice or finding.usual_advice()
    return Judgement(look.findings, [], [])


def incidents(history, families=(turns, traffic)):
    """Those that would open now."""
    return [each for each in problems(history, judged(history, families), NO_SCOPE, ()) if each.is_confirmed]
