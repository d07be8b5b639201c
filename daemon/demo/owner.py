"""A simulated owner: agents with turns, before a server that has one slot, a cache and a keep-alive.

Their waits are split by the daemon's own code. The demo and the benchmarks share them.
"""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields

from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.runtime.gateways.splitting import Surroundings, WaitSplitter
from soakd.storage.records import CANCELLED, Traffic

_CHARACTERS_A_TOKEN = 4
_FULL, _SUMMARY = 0.85, 0.08  # shares of the window: at which the agent compacts, and that it then keeps
_HALF_SPEED_AT_TOKENS = 40_000
_COLUMNS = [field.name for field in fields(Traffic)]

Calls = Generator[SeenCall, None, None]  # each is filled in by the server before the next is asked for


@dataclass(frozen=True, kw_only=True)
class UsualCall:
    """One call of a conversation, as it goes when nothing is wrong."""

    gap_s: float
    after_tool: bool
    new_tokens: int
    output_tokens: int
    asks_tool: bool
    kept_share: float = 1  # of the history, where the agent has rewritten the rest


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What holds at one time. A fault is a change in it."""

    slowdown: float = 1
    window: int = 32_768
    keep_alive_s: float = math.inf
    has_cache: bool = True
    has_clock: bool = False  # at the start of the system prompt
    setup_growth: float = 1
    makes_titles: bool = False
    flaw_share: float = 0.01  # of the replies that should call a tool
    failure_share: float = 0.002
    cancel_share: float = 0.005
    loop_share: float = 0


@dataclass(kw_only=True)
class SimulatedServer:
    gateway: str
    model: str
    prefill_tps: float
    decode_tps: float
    load_s: float = 12
    gives_timings: bool = True  # and cached tokens, as llama-server does. Else it is like Ollama's /v1
    conditions: Callable[[float], Conditions]
    chance: random.Random

    def __post_init__(self) -> None:
        self._splitter = WaitSplitter()
        self._last: SeenCall | None = None
        self._free_ts, self._ids = -math.inf, itertools.count(1)

    def play(self, agents: Iterable[Calls]) -> Iterator[Traffic]:
        """The rows of all of their calls, in the order of arrival."""
        due = [
            (call.ts, place, call, each) for place, each in enumerate(agents) if (call := next(each, None))
        ]
        heapq.heapify(due)
        around = Surroundings(False, Speed(), (), lambda *_: None)
        while due:
            _, place, call, agent = heapq.heappop(due)
            self._serve(call)
            self._splitter.hear(call, around)
            yield Traffic(**{name: getattr(call, name) for name in _COLUMNS})
            if following := next(agent, None):
                heapq.heappush(due, (following.ts, place, following, agent))

    def _serve(self, call: SeenCall) -> None:
        now, last = self.conditions(call.ts), self._last
        call.id, call.gateway, call.model, call.context_tokens = (
            next(self._ids),
            self.gateway,
            self.model,
            now.window,
        )
        call.route, call.streamed = "chat_completions", True
        if call.error:
            call.status, call.total_s = None if call.error == CANCELLED else 500, self.chance.uniform(1, 5)
            call.counted_s, call.output_tokens, call.tool_calls = call.total_s, None, None
            return
        queue_s, cold = max(0, self._free_ts - call.ts), call.ts - self._free_ts > now.keep_alive_s
        call.truncated, call.sent_tokens = call.likely_tokens > now.window, call.likely_tokens
        tokens = call.prompt_tokens = call.likely_tokens = min(call.likely_tokens, now.window)
        call.kept_tokens, call.seen_tokens = (
            min(call.kept_tokens, tokens - 1),
            min(call.seen_tokens, tokens - 1),
        )
        call.repeated_tokens = shared = 0 if call.truncated else self._shared_tokens(call)
        cached = shared if now.has_cache and not cold else 0
        slowness = now.slowdown * (1 + tokens / _HALF_SPEED_AT_TOKENS)
        reading_s = (0.03 + (tokens - cached) / self.prefill_tps) * slowness * self._noise(0.08)
        writing_s = (call.output_tokens or 1) / self.decode_tps * slowness * self._noise(0.04)
        call.status, call.finish_reason = 200, "tool_calls" if call.tool_calls else "stop"
        call.ttft_s = queue_s + cold * self.load_s + reading_s
        call.total_s = call.counted_s = call.ttft_s + writing_s
        call.decode_tps, call.contended = (call.output_tokens or 0) / writing_s, queue_s > 0
        call.repeated_share = shared / tokens
        if last:
            call.ahead, call.ahead_s = _caller(last) if queue_s else None, queue_s
            call.between = _caller(last) if call.earlier_ts and last.ts > call.earlier_ts else None
        self._last, self._free_ts = call, call.ts + call.total_s
        if self.gives_timings:
            call.cached_tokens, call.server_prefill_s, call.server_decode_s = cached, reading_s, writing_s
        else:
            call.cold, call.loaded_until = cold, self._free_ts + now.keep_alive_s

    def _shared_tokens(self, call: SeenCall) -> int:
        last = self._last
        if not last or (last.client, last.kind == "side") != (call.client, call.kind == "side"):
            return 0
        if last.conversation == call.conversation:
            return call.kept_tokens
        return min(
            call.kept_tokens, ((call.system_chars or 0) + (call.tools_chars or 0)) // _CHARACTERS_A_TOKEN
        )

    def _noise(self, spread: float) -> float:
        return self.chance.lognormvariate(0, spread)


def _caller(call: SeenCall) -> str:
    return "title" if call.kind == "side" else f"client:{call.client}"


@dataclass(kw_only=True)
class SimulatedAgent:
    client: str
    conditions: Callable[[float], Conditions]
    chance: random.Random
    last_ts: float | None = None  # of its latest call, in any conversation
    last_setup: int = 0

    def converse(self, ts: float, steps: Sequence[UsualCall], system_tokens: int, tool_tokens: int) -> Calls:
        """A turn whose call fails or is flawed ends there."""
        conversation, history, earlier_ts = round(ts * 1e6), 0, None
        for turn_steps in turns_of(steps):
            ts += turn_steps[0].gap_s
            if history and self.conditions(ts).makes_titles:
                yield (title := self._title(ts, conversation))
                ts += title.total_s or 0
            turn = round(ts * 1e6)
            for number, (step, repeats) in enumerate(self._with_loop(ts, turn_steps), 1):
                gap_s = step.gap_s * (number > 1)
                now = self.conditions(ts := ts + gap_s)
                system, tools = (round(tokens * now.setup_growth) for tokens in (system_tokens, tool_tokens))
                call = self._ask(ts, step, now, system + tools, history)
                call.conversation, call.turn, call.step, call.gap_s = conversation, turn, number, gap_s
                call.kind, call.repeats = "tool" if number > 1 else "turn", repeats if number > 1 else None
                history = call.likely_tokens - system - tools
                call.system_chars, call.tools_chars, call.history_chars = (
                    tokens * _CHARACTERS_A_TOKEN for tokens in (system + 8 * now.has_clock, tools, history)
                )
                call.earlier_ts, self.last_setup = earlier_ts or self.last_ts, system + tools
                self.last_ts = earlier_ts = ts
                yield call
                ts += call.total_s or 0
                if call.error or call.flaw:
                    break

    def _with_loop(self, ts: float, steps: list[UsualCall]) -> Iterator[tuple[UsualCall, int]]:
        yield steps[0], 1
        if steps[0].asks_tool and self.chance.random() < self.conditions(ts).loop_share:
            again = UsualCall(gap_s=0.5, after_tool=True, new_tokens=80, output_tokens=40, asks_tool=True)
            yield from ((again, repeats) for repeats in range(1, self.chance.randint(10, 40)))
        yield from ((step, 1) for step in steps[1:])

    def _ask(self, ts: float, step: UsualCall, now: Conditions, setup: int, history: int) -> SeenCall:
        room = max(now.window - setup, now.window // 4)
        new = min(step.new_tokens, room // 3)
        call = SeenCall(ts=ts, gateway="", client=self.client, output_tokens=step.output_tokens, resent=0)
        seen = kept = setup + history
        if history + new > _FULL * room:
            seen, kept, call.changed = setup + round(_SUMMARY * room), setup, "compacted"
        elif history and step.kept_share < 1:
            kept = setup + round(history * step.kept_share)
            call.changed, call.looks_like, call.changed_at = (
                "history_changed",
                "edit",
                kept * _CHARACTERS_A_TOKEN,
            )
        call.likely_tokens = seen + new
        if not history:
            seen = kept = min(setup, self.last_setup)
        if now.has_clock and seen:
            kept, call.changed, call.looks_like, call.changed_at = 10, "system_changed", "clock", 40
        call.seen_tokens, call.kept_tokens, call.tool_calls = seen, kept, int(step.asks_tool)
        if (luck := self.chance.random()) < now.failure_share + now.cancel_share:
            call.error = "server_error" if luck < now.failure_share else CANCELLED
        elif step.asks_tool and self.chance.random() < now.flaw_share:
            call.flaw, call.tool_calls = "tool_as_text", 0
        return call

    def _title(self, ts: float, conversation: int) -> SeenCall:
        call = SeenCall(ts=ts, gateway="", client=self.client, kind="side", conversation=conversation)
        call.likely_tokens, call.output_tokens, call.tool_calls = self.chance.randint(300, 700), 12, 0
        return call


def turns_of(steps: Sequence[UsualCall]) -> list[list[UsualCall]]:
    turns: list[list[UsualCall]] = []
    for step in steps:
        if step.after_tool and turns:
            turns[-1].append(step)
        else:
            turns.append([step])
    return turns


def made_up_steps(chance: random.Random, turns: int) -> list[UsualCall]:
    """A conversation whose turns vary as widely as real ones do."""
    lengths = (1 + int(chance.lognormvariate(0.5, 1)) for _ in range(turns))
    return [
        UsualCall(
            gap_s=chance.lognormvariate(0.3, 1) if number else chance.lognormvariate(4, 1.2),
            after_tool=number > 0,
            new_tokens=40 + round(chance.lognormvariate(5.3, 1)),
            output_tokens=20 + round(chance.lognormvariate(4, 0.8)),
            asks_tool=number < calls - 1,
        )
        for calls in lengths
        for number in range(calls)
    ]
