"""The demo's agent. Its titles always cost it the cache, a clock in its prompt slows it for days, and at last
its tool calls break."""

import random
from collections.abc import Iterator

from soakd.common.units import DAY, HOUR
from soakd.common.wait_causes import LLAMA_SERVER
from soakd.daemon.demo.attempts import CONTEXT_TOKENS, JOULES_PER_KWH
from soakd.daemon.demo.owner import Conditions, SimulatedAgent, SimulatedServer, made_up_steps
from soakd.daemon.demo.story import LEAKING, DemoPace, Story, ticks
from soakd.storage.records import Record, State, Traffic
from soakd.storage.scope import GATEWAY_PREFIX
from soakd.storage.waits import SERVER_PREFIX

GATEWAY, CLIENT = "home", "assistant"
_CONVERSATION_EVERY_S, _AWAKE_S = 1.5 * HOUR, 16 * HOUR
_SYSTEM_TOKENS, _TOOL_TOKENS = 1200, 1800


class SimulatedTraffic:
    def __init__(self, story: Story, pace: DemoPace) -> None:
        self._story, self._is_used = story, LEAKING in pace.tiers
        chance = random.Random(1)  # its own, so that the other stories stay as they are
        agent = SimulatedAgent(client=CLIENT, conditions=self._conditions, chance=chance)
        server = SimulatedServer(
            gateway=GATEWAY,
            model=LEAKING.model,
            prefill_tps=LEAKING.prefill_tps,
            decode_tps=LEAKING.decode_tps,
            conditions=self._conditions,
            chance=chance,
        )
        every_s = min(_CONVERSATION_EVERY_S, story.span_s / 60)
        self._rows = server.play(
            agent.converse(
                ts + chance.uniform(0, every_s / 2),
                made_up_steps(chance, chance.randint(2, 8)),
                _SYSTEM_TOKENS,
                _TOOL_TOKENS,
            )
            for ts in ticks(story.start, every_s, story.start, story.end)
            if self._is_used and (story.end - ts) % DAY < _AWAKE_S
        )
        self._next = next(self._rows, None)

    def state(self) -> list[Record]:
        return [
            State(key=f"{GATEWAY_PREFIX}{GATEWAY}", value={"url": LEAKING.url.removesuffix("/v1")}),
            State(key=f"{SERVER_PREFIX}{GATEWAY}", value={"product": LLAMA_SERVER}),
        ] * self._is_used

    def calls(self, start: float, end: float) -> Iterator[Traffic]:
        while (row := self._next) and start <= row.ts < end:
            row.tier = LEAKING.name
            row.cost_usd = (
                (row.total_s or 0) * LEAKING.price["watts"] / JOULES_PER_KWH * LEAKING.price["per_kwh"]
            )
            yield row
            self._next = next(self._rows, None)

    def _conditions(self, ts: float) -> Conditions:
        story = self._story
        return Conditions(
            slowdown=story.slowdown(LEAKING, min(ts, story.end)),
            window=2 * CONTEXT_TOKENS,
            makes_titles=True,
            has_clock=story.clock_added <= ts < story.clock_moved,
            flaw_share=0.3 if ts >= story.template_changed else 0.01,
        )
