"""The owner's agents. Their requests are whole, and the real gateway reads them as they pass."""

import asyncio
import itertools
import json
import math
import random
import time

import h11

from soakd.common.units import DAY, HOUR, MINUTE
from soakd.daemon.demo.owner import UsualCall, made_up_steps, turns_of
from soakd.daemon.workloads import words
from tests.month.servers import CHARACTERS_A_TOKEN, MODEL
from tests.support.agent_months import CLOUD_WINDOW, Conversation

PERSON, TIMER, HOG = "butler", "cron", "indexer"
_WORDS = [word for word in (*words.THINGS, *words.COLOURS, *words.NAMES) if len(word) > 3]
_PROSE = " ".join(random.Random(0).choices(_WORDS, k=40_000))
_FULL, _SUMMARY = 0.8, 0.08  # shares of its room: at which the agent compacts, and that it then keeps
_PATIENCE_S = 20 * MINUTE  # of silence
_AGAIN = UsualCall(gap_s=0.5, after_tool=True, new_tokens=80, output_tokens=40, asks_tool=True)
_BEAT = UsualCall(gap_s=0, after_tool=False, new_tokens=60, output_tokens=8, asks_tool=False)
_LONG_JOB = UsualCall(gap_s=1, after_tool=False, new_tokens=3000, output_tokens=2500, asks_tool=False)


def prose(chance, tokens):
    start = _PROSE.index(" ", chance.randrange(len(_PROSE) // 2)) + 1
    return _PROSE[start : start + max(1, tokens) * CHARACTERS_A_TOKEN]


class Agent:
    """It takes the window to be `window`, whatever the server has."""

    def __init__(self, world, name, *, window, path, makes_titles=False):
        self._world, self._now, self._name, self._window = world, world.now, name, window
        self._chance, self._path, self._makes_titles = world.chance(name), path, makes_titles
        self._is_person, self._ids = name == PERSON, itertools.count()

    async def converse(self, conversation):
        setup = random.Random(self._name)
        system = prose(setup, conversation.system_tokens)
        schema = {"type": "object", "properties": {"path": {"type": "string"}}}
        tools = [
            {"type": "function", "function": {"name": name, "description": text, "parameters": schema}}
            for name in ("read", "write", "run") * bool(conversation.tool_tokens)
            for text in [prose(setup, conversation.tool_tokens // 3)]
        ]
        room = max(self._window - conversation.system_tokens - conversation.tool_tokens, self._window // 4)
        history = []
        for steps in turns_of(conversation.steps):
            await asyncio.sleep(steps[0].gap_s)
            if history and self._makes_titles:
                asked = {
                    "role": "user",
                    "content": f"Generate a title for this conversation: {prose(self._chance, 400)}",
                }
                await self._call({"messages": [asked]}, {"content": prose(self._chance, 8)}, 12)
            await self._turn(steps, system, tools, history, room)

    async def _turn(self, steps, system, tools, history, room):
        """It ends at a call that fails or is flawed."""
        chance, now = self._chance, self._now
        self._world.persons_turns += self._is_person
        if self._is_person and steps[0].asks_tool and chance.random() < now.loop_share:
            steps = [_AGAIN] * chance.randint(10, 40) + steps[1:]
        for number, step in enumerate(steps):
            await asyncio.sleep(step.gap_s * bool(number))
            said = "No such file." if step is _AGAIN else prose(chance, min(step.new_tokens, room // 4))
            asked = history[-1].get("tool_calls") if number else None
            role = {"role": "tool", "tool_call_id": asked[0]["id"]} if asked else {"role": "user"}
            self._trim(history, step, room, len(said))
            history.append(role | {"content": said})
            clock = time.strftime("The time is %H:%M:%S. ", time.localtime(time.time())) * (
                now.has_clock and self._is_person
            )
            body = {
                "messages": [
                    {"role": "system", "content": f"You are {self._name}. {clock}{system}"},
                    *history,
                ]
            }
            reply, is_flawed = self._reply(step, room)
            gives_up = self._is_person and chance.random() < now.give_up_share
            if not await self._call(
                body | {"tools": tools}, reply, max(2, step.output_tokens), gives_up=gives_up
            ):
                return
            history.append({"role": "assistant", **reply})
            if is_flawed:
                return

    def _trim(self, history, step, room, more_characters):
        characters = more_characters + sum(len(each.get("content") or "") + 120 for each in history)
        if characters / CHARACTERS_A_TOKEN > _FULL * room:
            summary = f"Summary of the conversation so far: {prose(self._chance, round(_SUMMARY * room))}"
            history[:-1] = [{"role": "user", "content": summary}]
        elif history and step.kept_share < 1:
            place = int(len(history) * step.kept_share)
            history[place] = history[place] | {"content": prose(self._chance, 30)}

    def _reply(self, step, room):
        if not step.asks_tool:
            return {"content": prose(self._chance, min(step.output_tokens, room // 20))}, False
        number = next(self._ids)
        arguments = {"path": "lost.txt" if step is _AGAIN else f"{number}.txt"}
        if self._chance.random() < self._now.flaw_share:
            return {"content": json.dumps({"name": "read", "arguments": arguments})}, True
        function = {
            "name": "read",
            "arguments": arguments if self._path == "/api/chat" else json.dumps(arguments),
        }
        return {
            "tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]
        }, False

    async def _call(self, body, reply, tokens, *, gives_up=False):
        """Whether it finished. The gateway is told what its relay would tell it."""
        world, body = self._world, {"model": MODEL, "stream": True, **body}
        if not (gateway := world.gateway):
            return False
        headers = [("host", "localhost"), ("user-agent", f"{self._name}/1.0")]
        request = h11.Request(method="POST", target=self._path, headers=headers)
        call, response, how = gateway.watch(request), None, "unreachable"
        call("request_began", request)
        call("request_data", json.dumps(body).encode())
        call("request_ended")
        if world.server.is_up:
            call("request_sent", time.monotonic())
            response = world.server.call(self._path, body, (reply, tokens))
            how, status = await _relay(
                response, call, self._chance.uniform(0.2, 2) if gives_up else _PATIENCE_S
            )
        call("ended", how, time.monotonic())
        return how == "finished" and status == 200


async def _relay(response, call, patience_s):
    status = None
    try:
        while (part := await asyncio.wait_for(response.receive(), patience_s)) is not None:
            if status is None:
                call("response_began", h11.Response(status_code=(status := part), headers=[]))
            else:
                call("response_data", part, time.monotonic())
    except TimeoutError:
        call("hung_up", time.monotonic())
        response.hang_up()
        return "cancelled", status
    return "finished" if status else "cut_stream", status


class Owner:
    def __init__(self, world, conversations):
        self._world, self._conversations, self._chance = world, conversations, world.chance("owner")
        self._window = world.now.window
        self._path = self._chance.choice(["/api/chat", "/v1/chat/completions"])

    def _agent(self, name, **options):
        return Agent(self._world, name, window=self._window, path=self._path, **options)

    async def run(self):
        person = self._agent(PERSON, makes_titles=self._chance.random() < 0.2)
        lanes = [], []  # one conversation in seven runs beside the others
        for start_s in self._starts():
            lanes[self._chance.random() < 1 / 7].append((start_s, self._conversation()))
        await asyncio.gather(
            *(self._one_after_another(person, lane) for lane in lanes), self._timer(), self._hog()
        )

    def _conversation(self):
        if not self._conversations:
            return Conversation(made_up_steps(self._chance, 6))
        return self._chance.choice(self._conversations).scaled(self._window / CLOUD_WINDOW)

    def _starts(self):
        """In waking hours, on days that are busy or not."""
        chance, plan = self._chance, self._world.plan
        a_day = chance.uniform(1.5, 4)
        for day in range(math.ceil(plan.days)):
            count = 0 if chance.random() < 0.15 else round(a_day * chance.lognormvariate(-0.2, 0.6))
            starts = sorted(day * DAY + chance.uniform(0, 14 * HOUR) for _ in range(count))
            yield from (start for start in starts if not plan.is_holiday(start))

    async def _one_after_another(self, agent, conversations):
        for start_s, conversation in conversations:
            if (wait_s := start_s - self._world.clock.elapsed_s) > -4 * HOUR:  # else there is no time for it
                await asyncio.sleep(max(wait_s, MINUTE))
                await agent.converse(conversation)

    async def _timer(self):
        agent, now, clock = self._agent(TIMER), self._world.now, self._world.clock
        while True:
            began = clock.now
            if now.beat_s < math.inf:
                await agent.converse(Conversation([_BEAT], 300, 0))
            await asyncio.sleep(max(1, min(now.beat_s, HOUR) - (clock.now - began)))

    async def _hog(self):
        agent = self._agent(HOG)
        while True:
            await (
                agent.converse(Conversation([_LONG_JOB], 300, 0))
                if self._world.now.has_hog
                else asyncio.sleep(HOUR)
            )
