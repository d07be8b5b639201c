"""Has a tier generate, outside any run: the canary, and then what its schedules will send."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import anyio
import psutil

from soakd.daemon.config.tier import THIS_MACHINE, TierConfig
from soakd.daemon.engine.supervisor import Engines
from soakd.daemon.execution.tiers.loaded_models import LoadedModels
from soakd.daemon.execution.tiers.server_view import ServerView
from soakd.daemon.execution.tiers.speed import Speed, remember_speed
from soakd.daemon.install.check_budget import CheckBudget, OverBudget
from soakd.daemon.providers import figures
from soakd.daemon.providers.call import StreamedCall
from soakd.daemon.providers.chat import CallError, Message, Reply, Request
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.inspection import Facts
from soakd.daemon.providers.workarounds import EXPLANATIONS, Workarounds
from soakd.daemon.support.concurrency import task_group
from soakd.daemon.workloads import canary
from soakd.daemon.workloads.base import Workload
from soakd.storage.records import Json

_LOCAL_SAMPLE_TOKENS = 64  # enough for a tool call, and quick on a CPU


@dataclass(frozen=True)
class SampleCheck:
    schedule: str
    with_tools: bool  # else with a schema
    error: CallError | None = None
    is_over_budget: bool = False
    made_a_call: bool = False  # so its result was sent back too
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True)
class TierCheck:
    reply: Reply
    facts: Facts
    speed: Speed
    right: bool = False
    spared: str | None = None  # the model in use that a load could have evicted; then no call was made
    is_over_budget: bool = False
    samples: list[SampleCheck] = field(default_factory=list)


@dataclass
class TierTrial:
    name: str
    config: TierConfig
    workloads: Mapping[str, Workload[Any]] = field(default_factory=dict)  # by schedule
    budget: CheckBudget | None = None

    def __post_init__(self) -> None:
        self._workarounds = Workarounds(self.config.api, self.config.endpoint)
        self._reasons = False

    async def run(self, on_download: Callable[[str, Json], None]) -> TierCheck:
        if not (settings := self.config.engine(self.name)):
            return await self._generate(self.config.target())
        async with task_group() as group:
            engine = Engines(group, on_download, lambda *_: None).start(settings)
            await engine.settled.wait()
            if engine.running:
                target = replace(self.config.target(), url=f"{engine.running.url}/v1", key=engine.key)
                result = await self._generate(target)
            else:
                result = TierCheck(Reply(error=CallError("unreachable", engine.problem)), Facts(), Speed())
            group.cancel_scope.cancel()
        return result

    async def _generate(self, target: Target) -> TierCheck:
        config, view, residents = self.config, ServerView(self.config.api, None), LoadedModels()
        residents.see(facts := await view.look(target), used_by_owner=set())
        is_here = config.machine_name(self.name) == THIS_MACHINE
        if spared := residents.at_risk(facts, psutil.virtual_memory().available if is_here else None, None):
            return TierCheck(Reply(), facts, Speed(), spared=spared)
        request, target = canary.copy_request(seed=1, number=0), residents.as_found(target, facts)
        try:
            reply = await self._call(target, request)
            if reply.error and reply.error.reason == "reasoning_only" and not config.billed:
                reply = await self._call(target, request)
        except OverBudget:
            return TierCheck(Reply(), facts, Speed(), is_over_budget=True)
        speed = Speed(
            figures.prefill_tps(request, reply, cold=facts.loaded is False), figures.decode_tps(reply)
        )
        if speed.decode_tps and not facts.busy:
            remember_speed(config, speed)
        is_right = canary.grade(reply.text, canary.packing_list(1, 0)).outcome == "pass"
        result = TierCheck(reply, facts, speed, is_right)
        if self.workloads and not _refusal(reply):
            has_tools = (await view.look(target)).native_tools is not False
            for schedule, workload in self.workloads.items():
                for sample in workload.sample_requests(has_native_tools=has_tools):
                    result.samples.append(await self._try_sample(schedule, target, sample))
        return result

    async def _try_sample(self, schedule: str, target: Target, request: Request) -> SampleCheck:
        known, result = set(self._workarounds.known), SampleCheck(schedule, bool(request.tools))
        if self.config.private:
            request = replace(request, max_tokens=min(request.max_tokens, _LOCAL_SAMPLE_TOKENS))
        try:
            reply = await self._call(target, request)
            if calls := [call for call in reply.tool_calls if call.parsed_arguments() is not None]:
                results = (Message("tool", "Done.", answers=call) for call in calls)
                history = [*request.messages, replace(reply.as_message(), tool_calls=calls), *results]
                reply = await self._call(target, replace(request, messages=history))
        except OverBudget:
            return replace(result, is_over_budget=True)
        remarks = tuple(EXPLANATIONS[each] for each in self._workarounds.known - known)
        return replace(result, error=_refusal(reply), made_a_call=bool(calls), remarks=remarks)

    async def _call(self, target: Target, asked: Request) -> Reply:
        """Worded as the daemon would word it, once it knew as much."""
        config, cap = self.config, self.config.max_output_tokens
        asked = replace(asked, max_tokens=cap if self._reasons else min(asked.max_tokens, cap))
        while True:
            request = self._workarounds.fit(asked)
            if self.budget:
                await anyio.to_thread.run_sync(self.budget.reserve, request)
            deadlines = Speed().deadlines(config, request, loaded=False)
            reply = await StreamedCall(*self._workarounds.route(target, request), request, deadlines).run()
            if self.budget:
                await anyio.to_thread.run_sync(self.budget.settle, request, reply)
            if not self._workarounds.learn(request, reply.error):
                break
        self._reasons |= bool(reply.reasoning or reply.reasoning_tokens)
        reply.error = reply.error or figures.hidden_fault(request, reply, None)
        return reply


def _refusal(reply: Reply) -> CallError | None:
    return None if reply.error and reply.error.reason == "reasoning_only" else reply.error


async def quick_speed(name: str, config: TierConfig, limit_s: float) -> Speed:
    """Unknown if the tier does not answer in time."""
    with anyio.move_on_after(limit_s):
        return (await TierTrial(name, config).run(lambda *_: None)).speed
    return Speed()
