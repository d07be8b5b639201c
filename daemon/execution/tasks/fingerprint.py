"""A model's fingerprint: the likeliest first tokens of a few fixed prompts, taken now and then, and compared.

The idea is from Chauvin et al., "Log Probability Tracking of LLM APIs", arXiv 2512.03816.
"""

import hashlib
import statistics
import time
from dataclasses import asdict, dataclass, field, replace

from soakd.common.units import HOUR
from soakd.daemon.execution.admission import Admission
from soakd.daemon.execution.cost import energy_cost, token_cost, worst_case_usd
from soakd.daemon.execution.machine.leases import Shift
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tasks import fingerprint
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.providers.call import StreamedCall
from soakd.daemon.providers.chat import Message, Reply, Request
from soakd.daemon.workloads.base import Ungraded
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Json, State

Take = list[dict[str, float]]  # for each prompt, the log-probability of each likely token

VERSION = 1  # raise it whenever a prompt changes
_PROMPTS = (
    "Name a fruit.",
    "Pick a number from 1 to 9.",
    "Translate to French: good night",
    "Finish the line: The old ship",
    "Is a whale a fish?",
    "Write a Python loop.",
    "Give one word for happy.",
    "Suggest a name for a cat.",
)
_ASKED_TOKENS, _COMPARED_TOKENS = 20, 5
REQUESTS = [
    Request([Message("system", "Be brief."), Message("user", prompt)], 1, top_logprobs=_ASKED_TOKENS)
    for prompt in _PROMPTS
]

_UNANSWERED = 1.0  # the distance of a prompt that only one of two takes has figures for
# Caching, batching and other kernels move it by about 0.1, and other weights or templates by 0.7 or more.
_SMALLEST_CHANGE = 0.3
_KEPT_NOISE = 100
FINGERPRINT_PREFIX = "fingerprint/"
_EVERY_ROUNDS = 10  # of the tier's control; a take costs about one
_SHORTEST_GAP_S = {True: 5, False: HOUR}  # by whether the server is private
_LEARNING_TAKES = {True: 1, False: 5}  # a hosted fleet has more ways to differ from itself
_CONFIRMING_TAKES = 2  # the first may straddle the change
_REFUSALS = ("bad_request", "server_error", "context_overflow")
_MOST_TAKES_A_PERIOD = 3  # a server that keeps restarting is not asked each time


def distance(reference: Take, take: Take) -> float:
    """The mean difference over the reference's likeliest tokens. One that fell out counts as the last."""
    gaps = []
    for old, new in zip(reference, take, strict=True):
        if old and new:
            likeliest = sorted(old, key=old.__getitem__, reverse=True)[:_COMPARED_TOKENS]
            gaps.append(statistics.fmean(abs(old[t] - new.get(t, min(new.values()))) for t in likeliest))
        elif old or new:
            gaps.append(_UNANSWERED)
    return statistics.fmean(gaps) if gaps else 0


@dataclass
class KnownModel:
    """What answers for a tier, and how much its takes differ by chance."""

    reference: Take
    noise: list[float] = field(default_factory=list)  # the distances of takes that were no change
    previous: Take | None = None  # the reference before this one

    @property
    def limit(self) -> float:
        usual, most = statistics.median(self.noise or [0]), max(self.noise, default=0)
        return max(_SMALLEST_CHANGE, 3 * usual, 1.5 * most)

    def is_far(self, take: Take) -> bool:
        return distance(self.reference, take) > self.limit

    def confirm(self, first: Take, second: Take) -> bool:
        """Both are far from the reference, and much nearer to each other."""
        nearest = min(distance(self.reference, take) for take in (first, second))
        return nearest > self.limit and distance(first, second) < nearest / 2

    def learn(self, take: Take) -> None:
        self.noise = [*self.noise, round(distance(self.reference, take), 4)][-_KEPT_NOISE:]

    def adopt(self, take: Take) -> None:
        self.previous, self.reference = self.reference, take


class _NoTake(Exception):
    def __init__(self, *, refused: bool) -> None:
        self.refused = refused


class Fingerprinter:
    """Its calls are no tasks, so no series has them. They count toward `max_busy` and the budget."""

    def __init__(self, tier: Tier, interval_s: float, admission: Admission, recorder: Recorder) -> None:
        self._tier, self._admission, self._recorder = tier, admission, recorder
        self._key = f"{FINGERPRINT_PREFIX}{tier.name}"
        self._private = tier.config.private
        self._period_s = max(_EVERY_ROUNDS * interval_s, _SHORTEST_GAP_S[self._private])
        saved = recorder.state(self._key)
        self._spent: Json = {"calls": 0, "busy_s": 0, "cost_usd": None} | saved.get("spent", {})
        saved = saved if saved.get("asked_as") == self._asked_as() else {}
        self._known = KnownModel(**saved["known"]) if saved.get("known") else None
        self._refused_by: str | None = saved.get("refused_by")
        self._circumstances: object = None
        self._tries: list[float] = []
        self._shift = Shift(self._key, rank="burst")

    async def after_next_call(self) -> None:
        """A take follows other work, so that it loads no model and costs the owner no further cache miss."""
        await self._tier.next_generation()
        if not self._is_due():
            return
        self._circumstances = self._tier.circumstances()
        self._tries = [*self._tries, time.monotonic()][-_MOST_TAKES_A_PERIOD:]
        self._shift = Shift(self._key, rank="burst")
        try:
            await self._check()
        except _NoTake as failure:
            if failure.refused and not self._known:
                self._refused_by = self._server_build()
        finally:
            self._save()
        await self._admission.wind_up([self._tier], self._shift)

    def _is_due(self) -> bool:
        if self._refused_by == self._server_build():
            return False
        recent = sum(time.monotonic() - tried < self._period_s for tried in self._tries)
        has_changed = self._circumstances != self._tier.circumstances()
        return not recent or (has_changed and recent < _MOST_TAKES_A_PERIOD)

    async def _check(self) -> None:
        if not (known := self._known):
            known = self._known = KnownModel(await self._take())
        take = await self._take()
        if len(known.noise) < _LEARNING_TAKES[self._private] or not known.is_far(take):
            known.learn(take)
            return
        for _ in range(_CONFIRMING_TAKES):
            first, take = take, await self._take()
            if known.confirm(first, take):
                self._changed(known, take)
                return
            if not known.is_far(take):
                break
        known.learn(take)

    def _changed(self, known: KnownModel, take: Take) -> None:
        if not self._private and known.previous and fingerprint.distance(known.previous, take) <= known.limit:
            known.learn(take)  # a fleet that goes back and forth between two builds
            return
        moved, limit = fingerprint.distance(known.reference, take), known.limit
        message = (
            f"Other weights or another template now answer as {self._tier.config.model}: "
            f"its fingerprint moved by {moved:.2f}, where up to {limit:.2f} is noise."
        )
        self._recorder.event(
            EventKind.FINGERPRINT_CHANGED, self._tier.name, message, distance=moved, limit=limit
        )
        known.adopt(take)

    async def _take(self) -> Take:
        shift, take = self._shift, Take()
        try:
            for request in fingerprint.REQUESTS:
                reply = await self._ask(request, shift)
                if reply.error:
                    raise _NoTake(refused=reply.error.reason in _REFUSALS and not take)
                take.append(reply.top_logprobs)
                if not self._known and not take[0]:
                    raise _NoTake(refused=True)
        except Ungraded:  # no memory, no budget, or another model is in the way
            raise _NoTake(refused=False) from None
        finally:
            shift.leave()
        if not any(take):
            raise _NoTake(refused=True)
        return take

    async def _ask(self, request: Request, shift: Shift) -> Reply:
        tier, price = self._tier, self._tier.config.price
        async with self._admission.tier_lease(tier, shift):
            self._admission.refuse_if_harmful(tier)
            await (server := self._admission.server(tier)).clear_prompt(shift)
            before, kind = tier.server.facts, tier.server.kind
            if not (target := server.target(tier)) or before.loaded is False:
                self._tries.clear()  # it is tried again after the next call
                raise _NoTake(refused=False)
            target = replace(target, extra_body=target.extra_body | dict(kind.bypass_cache if kind else {}))
            deadlines = tier.speed.deadlines(tier.config, request, loaded=True)
            wire = StreamedCall(*tier.workarounds.route(target, request), request, deadlines)
            reserved = (
                await tier.budget.reserve(worst_case_usd(price, request)) if tier.budget and price else None
            )
            started = time.monotonic()
            try:
                with self._admission.within(deadlines.total_s), server.calling(tier, shift) as scope:
                    await wire.run()
            finally:
                tier.machine.last_call_ended = time.monotonic()
                shift.spend(tier.machine, busy_s := time.monotonic() - started)
                cost = price and (energy_cost(price, busy_s, None) or token_cost(price, request, wire.reply))
                if reserved and cost and tier.budget:
                    tier.budget.settle(reserved, cost)
                self._count(busy_s, cost.usd if cost else None)
            if scope.cancelled_caught:
                self._tries.clear()
                raise _NoTake(refused=False)
            after = await server.look_after(tier, before, wire.reply)
            server.take_blame(
                tier, before, after, wire.reply, cold=tier.was_loaded_for(wire.reply, before, after)
            )
        return wire.reply

    def _count(self, busy_s: float, usd: float | None) -> None:
        spent = self._spent
        cost_usd = spent["cost_usd"] if usd is None else (spent["cost_usd"] or 0) + usd
        self._spent = {"calls": spent["calls"] + 1, "busy_s": spent["busy_s"] + busy_s, "cost_usd": cost_usd}

    def _server_build(self) -> str:
        """Another release may give log-probabilities."""
        return self._tier.server_version if self._private else ""

    def _asked_as(self) -> str:
        """Takes are comparable only while the owner asks for the same thing."""
        config, target = self._tier.config, self._tier.config.target()
        asked = (
            fingerprint.VERSION,
            config.api,
            config.model,
            target.think,
            target.temperature,
            target.extra_body,
        )
        return hashlib.sha256(repr(asked).encode()).hexdigest()[:12]

    def _save(self) -> None:
        value = {
            "ts": time.time(),
            "asked_as": self._asked_as(),
            "known": self._known and asdict(self._known),
            "refused_by": self._refused_by,
            "spent": self._spent,
        }
        self._recorder.add(State(key=self._key, value=value))
