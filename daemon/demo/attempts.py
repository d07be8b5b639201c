"""One simulated task: its row, its calls and its trace."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from soakd.common.units import HOUR
from soakd.daemon.demo.machine import runner_bytes
from soakd.daemon.demo.problems import SYSTEM, DemoItem, reply
from soakd.daemon.demo.story import (
    HEALTHY,
    NEW_OLLAMA,
    OLD_OLLAMA,
    UPGRADE_SLOWDOWN,
    UPGRADED,
    SimulatedTier,
    Story,
)
from soakd.storage.records import Call, Json, Outcome, Passage, Record, Task

CONTEXT_TOKENS = 8192
JOULES_PER_KWH = 3.6e6


@dataclass(frozen=True, kw_only=True)
class Schedule:
    name: str
    workload: str
    every_s: float
    route: str = "each"
    calls: int = 1
    tiers: tuple[SimulatedTier, ...]

    def state(self) -> Json:
        return {
            "workload": self.workload,
            "version": 1,
            "tiers": [tier.name for tier in self.tiers],
            "route": self.route,
            "every_s": self.every_s,
            "input_hash": hashlib.sha256(self.name.encode()).hexdigest()[:12],
            "options": {},
        }


class SimulatedTasks:
    """Gathers the records of tasks until they are taken."""

    def __init__(self, story: Story, next_id: Callable[[], int]) -> None:
        self.story = story
        self.records: list[Record] = []
        self._next_id = next_id
        self._loaded_at: dict[str, float] = {}
        self._idle_since: dict[bool, float] = {}  # of the remote machine, and of this one

    def take(self) -> list[Record]:
        records, self.records = self.records, []
        return records

    def run(
        self,
        schedule: Schedule,
        tier: SimulatedTier,
        ts: float,
        problem: DemoItem,
        *,
        passes: bool,
        arm: str | None = None,
        cached_tokens: int = 0,
    ) -> Task:
        task = Task(
            id=self._next_id(),
            ts=ts,
            schedule=schedule.name,
            workload=schedule.workload,
            workload_version=1,
            arm=arm,
            item=problem.name,
            level=problem.level,
            tier=tier.name,
            outcome="pass",
            queue_s=0.002 * self.story.jitter(1),
            route=schedule.route,
        )
        task.duration_s = task.cost_usd = 0.0
        error = self._error(tier, ts)
        for number in range(1, 2 if error else schedule.calls + 1):
            call = Call(task_id=task.id, number=number, ts=ts + task.duration_s, tier=tier.name, error=error)
            self._stamp(call, tier)
            if not error:
                self._generate(
                    call, tier, problem, cached_tokens if number == 1 else problem.prompt_tokens // 2
                )
            task.duration_s += call.total_s or 0.001
            call.idle_s = max(0.0, call.ts - self._idle_since.get(tier is HEALTHY, call.ts))
            self._idle_since[tier is HEALTHY] = ts + task.duration_s
            task.cost_usd += call.cost_usd or 0
            self.records.append(call)
        task.cost_basis = "tokens" if tier is HEALTHY else "estimated_watts"
        if tier is not HEALTHY and not error:
            task.energy_joules = 0.8 * tier.price["watts"] * task.duration_s
            task.peak_memory_bytes = runner_bytes(self.story, tier, ts)
        task.outcome, task.reason = ("error", error) if error else self._grade(passes)
        self.records += [task, *self._trace(task, problem)]
        return task

    def _error(self, tier: SimulatedTier, ts: float) -> str | None:
        if self.story.is_down(tier, ts):
            return "unreachable"
        if self.story.random.random() < 0.001:
            return "rate_limited" if tier is HEALTHY else "cut_stream"
        return None

    def _grade(self, passes: bool) -> tuple[Outcome, str | None]:
        if passes:
            return "pass", None
        draw = self.story.random.random()
        return ("fail", "wrong") if draw < 0.85 else ("abstain", "declined" if draw < 0.96 else "empty")

    def _stamp(self, call: Call, tier: SimulatedTier) -> None:
        call.model = call.served_model = tier.model
        if tier is UPGRADED:
            call.server_version = NEW_OLLAMA if call.ts >= self.story.upgrade else OLD_OLLAMA
            call.digest = "51e0a7ed0c42"
        if tier is not HEALTHY:
            call.context_tokens = CONTEXT_TOKENS
            call.gpu_ratio = 0.0
            # At whatever hour it starts, the run gets to take its baseline.
            call.contended = self.story.owner_is_busy(call.ts) and call.ts > self.story.start + 3 * HOUR

    def _generate(self, call: Call, tier: SimulatedTier, problem: DemoItem, cached_tokens: int) -> None:
        story = self.story
        slowdown = story.slowdown(tier, call.ts) * (1.8 * story.jitter(0.3) if call.contended else 1)
        fresh_tokens = max(1, problem.prompt_tokens - cached_tokens)
        wait_s = (tier.overhead_s + fresh_tokens / tier.prefill_tps) * slowdown * story.jitter(0.07)
        if tier is UPGRADED and call.ts >= story.upgrade:
            wait_s *= UPGRADE_SLOWDOWN
        if story.random.random() < 0.01:
            wait_s *= 1 + story.random.expovariate(0.6)
        if tier is not HEALTHY:
            born = story.loaded_at(tier, call.ts)
            call.cold = self._loaded_at.get(tier.name) != born
            self._loaded_at[tier.name] = born
            call.load_s = 120 / tier.decode_tps * story.jitter(0.1) if call.cold else None
            call.cpu_mhz = round(3900 * story.jitter(0.01))
            call.temperature_celsius = round(68 * story.jitter(0.03))
            call.server_prefill_s = wait_s * 0.97
        call.connect_s = 0.0004 * story.jitter(0.3)
        call.ttft_s = call.first_answer_s = wait_s + (call.load_s or 0)
        call.prompt_tokens, call.output_tokens = problem.prompt_tokens, problem.output_tokens
        call.sent_tokens = int(problem.prompt_tokens * 0.8)
        call.cached_tokens = None if tier is UPGRADED else cached_tokens
        call.prefill_tps = None if tier is UPGRADED and cached_tokens else fresh_tokens / wait_s
        call.decode_tps = tier.decode_tps / slowdown * story.jitter(0.03)
        call.total_s = call.ttft_s + (problem.output_tokens - 1) / call.decode_tps
        call.server_decode_s = None if tier is HEALTHY else call.total_s - call.ttft_s
        call.finish_reason = "stop"
        price = tier.price
        if tier is HEALTHY:
            call.cost_usd = (call.prompt_tokens * price["input"] + call.output_tokens * price["output"]) / 1e6
        else:
            call.cost_usd = call.total_s * price["watts"] / JOULES_PER_KWH * price["per_kwh"]

    def _trace(self, task: Task, problem: DemoItem) -> list[Passage]:
        given = problem.answer if task.outcome == "pass" else problem.answer[::-1] + "0"
        replies = {"declined": "I cannot tell from these notes.", "empty": ""}
        answer = replies.get(task.reason or "", reply(given, problem.output_tokens))
        received = ("error", f"Simulated: {task.reason}") if task.outcome == "error" else ("reply", answer)
        sent = [("system", SYSTEM), ("user", problem.prompt), received]
        return [
            *(Passage(task_id=task.id, call=1, role=role, text=text) for role, text in sent),
            Passage(task_id=task.id, call=None, role="expected", text=problem.answer),
        ]
