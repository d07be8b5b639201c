"""One task on one tier: the workload's side of it, and the records that it leaves."""

import math
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

import structlog

from soakd.common import clock
from soakd.daemon.execution.admission import Admission, gave_way
from soakd.daemon.execution.agent_calls import AgentCalls, sdk_environment
from soakd.daemon.execution.cost import Cost, Reservation, energy_cost, token_cost, worst_case_usd
from soakd.daemon.execution.machine.leases import Shift
from soakd.daemon.execution.machine.meter import Meter
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tasks.captured import as_the_agent_asked, refuse_if_unfit
from soakd.daemon.execution.tasks.full_disk import DISK_FULL, is_full_disk
from soakd.daemon.execution.tasks.transcript import Transcript
from soakd.daemon.execution.tiers.prompt_cache import goes_on_from
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.providers import figures
from soakd.daemon.providers.call import StreamedCall
from soakd.daemon.providers.chat import CallError, Reply, Request
from soakd.daemon.providers.inspection import Facts
from soakd.daemon.providers.table import APIS
from soakd.daemon.support.concurrency import task_group
from soakd.daemon.workloads.base import Grade, Item, Notes, TaskGateway, Ungraded
from soakd.storage.records import Call, Task

_INTERRUPTED = Grade("skipped", "interrupted", "soakd was stopped or reloaded during the task.")
_SUSPENDED = Grade("skipped", "suspended", "The machine slept during the task, so its timings are void.")
_SDK_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_FROM_REPLY = [
    "served_model",
    "finish_reason",
    "connect_s",
    "load_s",
    "ttft_s",
    "first_answer_s",
    "total_s",
    "prompt_tokens",
    "cached_tokens",
    "cache_written_tokens",
    "output_tokens",
    "reasoning_tokens",
    "server_prefill_s",
    "server_decode_s",
]
log = structlog.get_logger()


@dataclass
class _Exchange:
    request: Request
    reservation: Reservation | None = None
    call: Call | None = None  # None until it is sent
    reply: Reply = field(default_factory=Reply)


class Session:
    def __init__(
        self,
        task: Task,
        tier: Tier,
        shift: Shift,
        admission: Admission,
        recorder: Recorder,
        *,
        interval_s: float,
        waits: bool,
    ) -> None:
        """A session that `waits` sits out its tier's outage; one on a ladder is skipped."""
        self.task_id, self.tier_name, self.notes = task.id, tier.name, Notes()
        self.calls: list[Call] = []
        self._task, self._tier, self._shift = task, tier, shift
        self._admission, self._recorder, self._server = admission, recorder, admission.server(tier)
        self._interval_s, self._waits = interval_s, waits
        self._meters: list[Meter] = []
        self._token_costs: list[Cost] = []
        self._transcript, self._is_traced = Transcript(task.id), True
        self._asleep_s = 0.0

    @property
    def tier_environment(self) -> dict[str, str]:
        config, target = self._tier.config, self._tier.target
        environment = {"SOAKD_TIER": self.tier_name, "SOAKD_MODEL": config.model}
        environment["SOAKD_API"] = APIS[config.api].spoken_as or config.api
        if target:
            environment["SOAKD_URL"] = target.url
        if self._tier.engine:
            environment["SOAKD_API_KEY"] = self._tier.engine.key
        return environment

    @property
    def has_budget(self) -> bool:
        return self._tier.budget is not None and self._tier.config.billed

    @asynccontextmanager
    async def gateway(self) -> AsyncIterator[TaskGateway]:
        tier, environment = self._tier, self.tier_environment
        if not (target := tier.target):
            raise Ungraded("skipped", "starting", "The tier's engine is not running.")
        calls = AgentCalls(self.task_id, tier, self.calls, self._token_costs)
        async with self._admission.open_gateway(target.url.removesuffix("/v1"), calls) as root:
            environment |= sdk_environment(root, target.url, environment["SOAKD_API"])
            if tier.engine or (tier.config.private and not target.key):
                # The SDKs insist on a key, even for a server that has none.
                environment |= dict.fromkeys(_SDK_KEYS, environment.get("SOAKD_API_KEY", "none"))
            yield (gateway := TaskGateway(environment))
        gateway.calls = calls.admitted
        gateway.last_error = self.calls[-1].error if self.calls else None
        if calls.refusal:
            raise calls.refusal

    async def context_tokens(self) -> int:
        await self._look_once()
        self._server.target(self._tier)
        return self._tier.context_tokens

    async def has_native_tools(self) -> bool:
        await self._look_once()
        return self._tier.server.facts.native_tools is not False

    async def _look_once(self) -> None:
        if not self._tier.server.facts.product:
            await self._tier.look()

    def trace(self, role: str, text: str) -> None:
        self._transcript.add(role, text)

    async def run(self, item: Item) -> None:
        grade: Grade | None = None
        try:
            grade = await item.attempt(self)
        except Ungraded as ungraded:
            grade = DISK_FULL if is_full_disk(ungraded) else ungraded.grade
        except Exception as error:  # one broken workload must not cost the month
            if is_full_disk(error):
                grade = DISK_FULL
            else:
                log.exception("workload_failed", schedule=self._task.schedule)
                grade = Grade("skipped", "internal_error", f"{type(error).__name__}: {error}")
        finally:
            if grade or self._meters:  # a task that was stopped while it queued never began
                await self._record(_SUSPENDED if self._slept() else grade or _INTERRUPTED)

    @asynccontextmanager
    async def turn(self, limit_s: float) -> AsyncIterator[None]:
        meter = Meter(self._tier.host_root)
        async with (
            self._admission.local_lease(self._tier, self._shift, limit_s),
            self._new_meter(meter).running(),
        ):
            yield

    async def ask(self, request: Request) -> Reply:
        return (await self.ask_together([request], 1))[0]

    async def ask_together(self, requests: Sequence[Request], at_once: int) -> list[Reply]:
        """In one lease, with at most `at_once` of them in flight."""
        self._is_traced &= not any(request.captured for request in requests)
        while True:
            known = set(self._tier.workarounds.known)
            exchanges = await self._exchange(requests, at_once)
            if self._tier.workarounds.known == known or not any(each.reply.error for each in exchanges):
                break
        if any(
            asked.schema and not sent.request.schema for asked, sent in zip(requests, exchanges, strict=True)
        ):
            self.notes.detail["schema_refused"] = True
        for exchange in exchanges:
            if error := exchange.reply.error:
                raise Ungraded("error", error.reason, error.message)
        return [exchange.reply for exchange in exchanges]

    async def _exchange(self, requests: Sequence[Request], at_once: int) -> list[_Exchange]:
        tier = self._tier
        if not self._waits and tier.health.out_of_service:
            raise Ungraded("skipped", tier.health.hold_reason, "The tier is not taking calls for now.")
        if not self._waits and tier.engine and not tier.engine.settled.is_set():
            raise Ungraded("skipped", "starting", "The tier's engine has not started yet.")
        async with self._admission.tier_lease(tier, self._shift):
            self._admission.refuse_if_harmful(tier)
            self._server.target(tier)  # which settles its window
            for request in requests:
                refuse_if_unfit(tier, request)
            exchanges = [_Exchange(tier.fit(request)) for request in requests]
            if (left := self._server.left_prompt) and not goes_on_from(left, exchanges[0].request):
                await self._server.clear_prompt(self._shift)
            before, at_once = tier.server.facts, min(at_once, len(exchanges))
            with self._server.calling(tier, self._shift, len(exchanges)) as scope:
                await self._send_all(exchanges, at_once)
            if scope.cancelled_caught:
                yielded = gave_way()
                for call in filter(None, (exchange.call for exchange in exchanges)):
                    call.error, call.contended = yielded.grade.reason, True
                raise yielded
            await self._learn(exchanges, before, alone=at_once == 1)
        return exchanges

    async def _send_all(self, exchanges: list[_Exchange], at_once: int) -> None:
        tier, machine = self._tier, self._tier.machine
        meter = Meter(tier.host_root, tier.tree, may_load=tier.server.facts.loaded is False)
        try:
            if tier.budget and (price := tier.config.price):
                for exchange in exchanges:
                    exchange.reservation = await tier.budget.reserve(worst_case_usd(price, exchange.request))
            waiting = iter(exchanges)
            async with self._new_meter(meter).running(), task_group() as group:
                for _ in range(at_once):
                    group.start_soon(self._send_each, waiting, at_once)
        finally:
            self._shift.spend(machine, min(meter.seconds, self._most_work_s(exchanges)))
            if meter.seconds:
                machine.last_call_ended = time.monotonic()
            for exchange in exchanges:
                self._settle(exchange, meter, 1 / len(exchanges))

    def _most_work_s(self, exchanges: list[_Exchange]) -> float:
        """The wait for a server that never answered would use up the other tiers' share of the hour."""
        if any(not each.reply.error or each.reply.ttft_s is not None for each in exchanges):
            return math.inf
        return self._tier.speed.seconds(sum(each.request.estimated_tokens() for each in exchanges), 0)

    async def _send_each(self, waiting: Iterator[_Exchange], crowd: int) -> None:
        tier = self._tier
        for exchange in waiting:
            exchange.call = self._begin_call(request := exchange.request)
            if not (target := self._server.target(tier)):
                exchange.reply.error = CallError("unreachable", tier.engine.problem if tier.engine else "")
                continue
            target = replace(target, extra_body=target.extra_body | (tier.cache_bypass(request) or {}))
            target = as_the_agent_asked(tier, target, request)
            loaded = bool(tier.server.facts.loaded)
            deadlines = tier.speed.deadlines(tier.config, request, loaded=loaded, crowd=crowd)
            wire = StreamedCall(*tier.workarounds.route(target, request), request, deadlines)
            exchange.reply = wire.reply
            with self._admission.within(deadlines.total_s):
                await wire.run()

    async def _learn(self, exchanges: list[_Exchange], before: Facts, *, alone: bool) -> None:
        tier = self._tier
        after = await self._server.look_after(tier, before, exchanges[-1].reply, alone=alone)
        cold = any(tier.was_loaded_for(exchange.reply, before, after) for exchange in exchanges)
        self._server.take_blame(tier, before, after, exchanges[0].reply, cold=cold)
        if alone and not self._shift.is_asked_for:
            self._server.leave_prompt(tier, exchanges[-1].request, before, after)
        generated = sum(exchange.reply.output_tokens or 0 for exchange in exchanges)
        for exchange in exchanges:
            request, call, reply = exchange.request, exchange.call, exchange.reply
            assert call
            tier.describe(call, reply, before, after, generated)
            call.contended = call.contended or not alone or not tier.check_bypass(request, reply)
            if not after.counts_cached_tokens and not request.uncached:
                call.prompt_tokens = reply.prompt_tokens = None
            tier.work_around(request, reply)
            reply.error = reply.error or figures.hidden_fault(request, reply, call.context_tokens)
            call.error = reply.error.reason if reply.error else None
            call.decode_tps, call.buffered = figures.decode_tps(reply), figures.was_buffered(reply)
            call.prefill_tps = figures.prefill_tps(request, reply, cold=bool(call.cold))
            # A refusal of one of the owner's calls, as for its tools, is no outage.
            if not self._slept() and not (request.captured and call.error == "bad_request"):
                tier.learn(call, reply, before.product, self._interval_s, alone=alone)

    def _new_meter(self, meter: Meter) -> Meter:
        if not self._meters:
            self._task.ts, self._asleep_s = time.time(), clock.time_asleep_s()
        self._meters.append(meter)
        return meter

    def _slept(self) -> bool:
        return bool(self._meters) and clock.time_asleep_s() - self._asleep_s > clock.JUMP_S

    def _begin_call(self, request: Request) -> Call:
        number = len(self.calls) + 1
        call = Call(
            task_id=self.task_id,
            number=number,
            ts=time.time(),
            tier=self.tier_name,
            model=self._tier.config.model,
            idle_s=self._tier.idle_s(),
            sent_tokens=request.estimated_tokens(),
            error=_INTERRUPTED.reason,  # until it is known to have ended
        )
        self.calls.append(call)
        self._transcript.add_request(request, number)
        return call

    def _settle(self, exchange: _Exchange, meter: Meter, share: float) -> None:
        """Also for a call that was cut short, or never sent."""
        call, reply, price = exchange.call, exchange.reply, self._tier.config.price
        cost = None
        if price and price.per_kwh is not None:
            joules = None if meter.joules is None else meter.joules * share
            cost = energy_cost(price, meter.seconds * share, joules)
        elif price:
            self._token_costs.append(cost := token_cost(price, exchange.request, reply))
            if exchange.reservation and self._tier.budget:
                self._tier.budget.settle(exchange.reservation, cost)
        if call:
            for name in _FROM_REPLY:
                setattr(call, name, getattr(reply, name))
            call.cpu_mhz, call.temperature_celsius = meter.cpu_mhz, meter.temperature_celsius
            call.neighbour = meter.neighbour
            if (spent := meter.spent) and share == 1:  # calls made together have no time of their own
                call.server_cpu_s, call.server_cpu_wait_s = spent.cpu_s, spent.wait_s
                call.server_major_faults, call.server_throttled_s = spent.major_faults, spent.throttled_s
            call.cost_usd = cost.usd if cost else None
            self._transcript.add_reply(reply, call.number)

    def _cost(self) -> Cost | None:
        if not (price := self._tier.config.price):
            return None
        if price.per_kwh is not None:
            return energy_cost(price, self._task.duration_s or 0, self._task.energy_joules)
        if self._meters and not self.calls and price.billed:
            return None  # a command's calls were out of sight
        estimated = any(cost.basis != "tokens" for cost in self._token_costs)
        return Cost(
            sum(cost.usd for cost in self._token_costs), "estimated_tokens" if estimated else "tokens"
        )

    async def _record(self, grade: Grade) -> None:
        task, meters, notes = self._task, self._meters, self.notes
        task.outcome, task.reason, task.queue_s = grade.outcome, grade.reason, self._shift.take_waited_s()
        task.tries, task.detail = notes.tries, notes.detail or None
        task.duration_s = sum(meter.seconds for meter in meters) if meters else None
        if meters and all(meter.joules is not None for meter in meters):
            task.energy_joules = sum(meter.joules or 0 for meter in meters)
        peaks = filter(None, (meter.peak_bytes for meter in meters))
        task.peak_memory_bytes = notes.peak_memory_bytes or max(peaks, default=None)
        if cost := self._cost():
            task.cost_usd, task.cost_basis = cost.usd, cost.basis
        if grade is _SUSPENDED:
            task.duration_s = None
            for call in self.calls:
                call.error = grade.reason
                call.ttft_s = call.first_answer_s = call.total_s = call.prefill_tps = call.decode_tps = None
        if grade.expected is not None:
            self.trace("expected", grade.expected)
        self.trace("grade", grade.explanation)
        passages = self._transcript.passages if self._is_traced else []
        await self._recorder.commit(task, *self.calls, *notes.records, *passages)
