"""The simulated owner's agent, whose prompts triple when it is given more tools."""

import random
from collections.abc import Iterator

from soakd.daemon.demo.attempts import CONTEXT_TOKENS, JOULES_PER_KWH
from soakd.daemon.demo.story import LEAKING, DemoPace, Story, ticks
from soakd.storage.records import Record, State, Traffic
from soakd.storage.scope import GATEWAY_PREFIX

GATEWAY = "home"
_TURN_EVERY_S = 240
_MORE_TOOLS_AT = 0.3
_SYSTEM_TOKENS = (600, 2800)  # before that, and after
_TURNS = 8


class SimulatedTraffic:
    def __init__(self, story: Story, pace: DemoPace) -> None:
        self._story, self._is_used = story, LEAKING in pace.tiers
        self._random = random.Random(1)  # its own, so that the other stories stay as they are
        self._turn = self._context = 0

    def state(self) -> list[Record]:
        url = LEAKING.url.removesuffix("/v1")
        return [State(key=f"{GATEWAY_PREFIX}{GATEWAY}", value={"url": url})] * self._is_used

    def calls(self, start: float, end: float) -> Iterator[Traffic]:
        for ts in ticks(self._story.start + 7, _TURN_EVERY_S, start, end) if self._is_used else ():
            yield self._call(ts)

    def _call(self, ts: float) -> Traffic:
        chance, tier = self._random, LEAKING
        if not self._turn % _TURNS:
            self._context = _SYSTEM_TOKENS[ts >= self._story.at(_MORE_TOOLS_AT)]
        cached, fresh, output = self._context, chance.randint(20, 160), chance.randint(20, 120)
        self._turn, self._context = self._turn + 1, cached + fresh + output
        row = Traffic(
            ts=ts,
            gateway=GATEWAY,
            client="OpenAI",
            model=tier.model,
            tier=tier.name,
            route="chat_completions",
            streamed=True,
            context_tokens=CONTEXT_TOKENS,
            id=self._turn,
            conversation=(self._turn - 1) // _TURNS + 1,
            turn=self._turn,
            step=1,
            kind="turn",
        )
        if chance.random() < 0.002:
            row.status, row.error = 500, "server_error"
            return row
        slowdown = self._story.slowdown(tier, ts) * (1 + cached / 30_000)
        row.status, row.finish_reason, row.tool_calls = 200, "stop", 0
        row.contended = row.truncated = False
        row.prompt_tokens, row.output_tokens = cached + fresh, output
        row.cached_tokens = row.repeated_tokens = cached
        row.ttft_s = (tier.overhead_s + fresh / tier.prefill_tps) * slowdown * chance.lognormvariate(0, 0.08)
        row.decode_tps = tier.decode_tps / slowdown * chance.lognormvariate(0, 0.03)
        row.total_s = row.ttft_s + output / row.decode_tps
        row.waits = {"reading": [round(row.ttft_s, 4)], "writing": [round(row.total_s - row.ttft_s, 4)]}
        row.waited_s, row.estimated = row.total_s, False
        row.cost_usd = row.total_s * tier.price["watts"] / JOULES_PER_KWH * tier.price["per_kwh"]
        return row
