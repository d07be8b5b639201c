"""An Ollama with one slot, a queue, a prompt cache and a keep-alive; and a hosted API that keeps a bill."""

import asyncio
import itertools
import json
import math
import re
import time
import zlib
from collections import Counter
from datetime import UTC, datetime
from functools import partial

from soakd.common.units import DAY, HOUR, MIB
from tests.month.conditions import MODEL_BYTES
from tests.month.host import CORES, Program
from tests.month.wires import Response

MODEL, HOSTED_MODEL, HOSTED_AT = "tiny:latest", "vast", "api.example.com"
CHARACTERS_A_TOKEN = 4
PRICES = {"input": 3.0, "output": 15.0}
_HALF_SPEED_AT_TOKENS = 40_000
_LOAD_S, _PINNED_S = 9, 300 * 365 * DAY
_UNIT = "ollama.service"


def _pieces(body):
    """Of the prompt, in the order in which a template puts them."""
    texts = [f"<{m['role']}>{m.get('content') or ''}{m.get('tool_calls') or ''}" for m in body["messages"]]
    return [*texts[:1], *(tool["function"]["description"] for tool in body.get("tools") or ()), *texts[1:]]


def _tokens(pieces):
    return sum(map(len, pieces)) // CHARACTERS_A_TOKEN + 4 * len(pieces)


def _shared_tokens(old, new):
    same = next(
        (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )
    pairs = zip("".join(old[same : same + 1]), "".join(new[same : same + 1]), strict=False)
    characters = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    return _tokens(new[:same]) + characters // CHARACTERS_A_TOKEN


def _answer(body, *, skill):
    """To one of soakd's tasks. The same question is always as hard."""
    asked = body["messages"][-1]["content"]
    if zlib.crc32(asked.encode()) % 100 >= 100 * skill:
        return "I am not sure what you would like me to do with that text, so please tell me a little more."
    if numbers := re.search(r"(\d+) \+ (\d+)", asked):
        return str(int(numbers[1]) + int(numbers[2]))
    return asked.removeprefix("Copy this text: ")


def _event(delta, model, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": more.pop("finish_reason", None)}
    return b"data: %s\n\n" % json.dumps({"model": model, "choices": [choice], **more}).encode()


def _last_events(model, reason, prompt_tokens, output_tokens):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": output_tokens}
    return _event({}, model, finish_reason=reason, usage=usage) + b"data: [DONE]\n\n"


class Ollama:
    def __init__(self, host, chance, weather):
        self._host, self._now, self._clock, self._chance, self._weather = (
            host,
            host.now,
            host.clock,
            chance,
            weather,
        )
        self._prefill_tps = math.exp(
            chance.uniform(math.log(400), math.log(2000))
            if host.has_gpu
            else chance.uniform(math.log(80), math.log(300))
        )
        self._decode_tps = 12 + self._prefill_tps / 30
        self._slot, self._calls = asyncio.Lock(), {}
        self._serving = self._runner = self._unloading = None
        self._spare_runners, self._cache, self._expires_ts = [], [], 0.0

    @property
    def is_up(self):
        return self._serving is not None

    @property
    def uptime_s(self):
        return self._clock.now - self._serving.started if self._serving else 0

    def start(self):
        if not self._serving and not self._now.is_down:
            self._serving = Program(self._host, "/usr/bin/ollama serve", unit=_UNIT)
            self._serving.descriptors = lambda: 20 + self._now.leaked_descriptors * self._now.days
            self._serving.threads = lambda: 12 + self._now.leaked_threads * self._now.days

    def stop(self):
        for call in list(self._calls):
            call.cancel()
        self._unload()
        for program in filter(None, [self._serving, *self._spare_runners]):
            program.end()
        self._serving, self._spare_runners = None, []

    @property
    def _digest(self):
        return ("b" if self._now.has_coarse_weights else "a") * 64

    def _new_runner(self):
        def held(age_s):
            now, warm = self._now, 300 * MIB * (1 - math.exp(-age_s / HOUR))
            in_ram = MODEL_BYTES * (1.1 - now.gpu_share if self._host.has_gpu else 1)
            return in_ram + warm + now.leak_bytes * min(now.days, age_s / DAY)

        command = f"/usr/bin/ollama runner --model /models/sha256-{self._digest} --port 40000"
        return Program(self._host, command, parent=self._serving.pid, held=held, unit=_UNIT)

    def _unload(self):
        if self._runner:
            self._runner = self._runner.end()
        self._cache, self._host.vram_bytes = [], 0

    def look_up(self, path):
        listed = {"name": MODEL, "digest": self._digest, "size": MODEL_BYTES}
        if path == "/api/ps":
            expires = datetime.fromtimestamp(self._expires_ts + self._clock.stepped_s, UTC).isoformat()
            loaded = {
                "size_vram": self._host.vram_bytes,
                "context_length": self._now.window,
                "expires_at": expires,
            }
            return {"models": [listed | loaded] * (1 + self._now.is_loaded_twice) if self._runner else []}
        return {
            "/api/version": {"version": self._now.version},
            "/api/tags": {"models": [listed]},
            "/api/show": {
                "capabilities": ["completion", "tools"],
                "modelfile": f"FROM sha256-{self._digest}",
            },
        }.get(path)

    def call(self, path, body, reply=None):
        """The owner's agent knows its `reply` beforehand: the message, and its tokens."""
        return Response(partial(self._serve, path == "/api/chat", body, reply))

    async def _serve(self, is_native, body, reply, response):
        self._calls[asyncio.current_task()], arrived = None, self._clock.now
        if self._unloading:
            self._unloading.cancel()
        try:
            async with self._slot:
                if self._now.is_frozen:
                    await asyncio.Event().wait()
                await self._generate(is_native, body, reply, response, arrived)
        finally:
            del self._calls[asyncio.current_task()]
            keep_s = min(self._now.keep_alive_s, _PINNED_S)
            if not self._calls:
                self._expires_ts = time.time() - self._clock.stepped_s + keep_s
                self._unloading = asyncio.get_running_loop().call_later(keep_s, self._unload)

    async def _load(self):
        if self._runner:
            return 0.1
        await asyncio.sleep(0.3)  # it reads the model's header before it lists it
        self._runner = self._new_runner()
        spare = self._now.is_loaded_twice - len(self._spare_runners)
        self._spare_runners += [self._new_runner() for _ in range(spare)]
        self._host.vram_bytes = int(MODEL_BYTES * self._now.gpu_share * self._host.has_gpu)
        return _LOAD_S * self._chance.lognormvariate(0, 0.2)

    def _slowness(self, tokens):
        now = self._now
        factors = (
            self._weather[min(int(self._clock.elapsed_s / HOUR), len(self._weather) - 1)],
            1 + tokens / _HALF_SPEED_AT_TOKENS,
            self._host.slowdown * now.slowdown,
            1 + now.creep * now.days + now.decay_with_uptime * self.uptime_s / DAY,
            now.evening_slowdown if 19 <= time.localtime(time.time()).tm_hour < 23 else 1,
            1 + 6 * (1 - now.gpu_share),
        )
        return math.prod(factors)

    async def _work(self, seconds):
        """A neighbour takes more than half of its cores."""
        runner, share = self._runner, 0.4 if self._now.has_neighbour else 1
        runner.running.grow_at(CORES * share)
        runner.waiting.grow_at(CORES * (1 - share))
        began = self._clock.now
        try:
            await asyncio.sleep(seconds / share)
        finally:
            runner.running.grow_at(0)
            runner.waiting.grow_at(0)
        return self._clock.now - began

    def _reply_to_a_task(self, body):
        now, cap = self._now, body["options"]["num_predict"]
        skill = (0.3 if now.has_coarse_weights else 0.9) * (self._chance.random() > 0.02)
        text = "@@ " * 40 if now.answers_garbage else _answer(body, skill=skill)
        text = text[: cap * CHARACTERS_A_TOKEN]
        return {"content": text}, min(cap, 1 + len(text) // CHARACTERS_A_TOKEN)

    def _logprobs(self, body):
        shift = 1.2 * self._now.has_coarse_weights + 3 * self._now.answers_garbage
        likely = [
            {"token": f"t{n}", "logprob": -0.5 - n - shift + self._chance.gauss(0, 0.03)} for n in range(20)
        ]
        return {"logprobs": [likely[0] | {"top_logprobs": likely}]} if body.get("logprobs") else {}

    async def _generate(self, is_native, body, reply, response, arrived):
        now, noise, pieces = self._now, partial(self._chance.lognormvariate, 0), _pieces(body)
        load_s = await self._work(await self._load())
        tokens = _tokens(pieces)
        if self._chance.random() < now.error_share or (tokens > now.window and body.get("truncate") is False):
            is_too_long = tokens > now.window
            response.send(400 if is_too_long else 500)
            said = (
                "the input length exceeds the context length"
                if is_too_long
                else "the runner stopped unexpectedly"
            )
            response.send(json.dumps({"error": said}).encode())
            return
        cached = min(_shared_tokens(self._cache, pieces), tokens - 1) * (
            now.has_cache and tokens <= now.window
        )
        tokens, self._cache = min(tokens, now.window), []
        slowness, stall = self._slowness(tokens), 25 if self._chance.random() < now.stall_share else 1
        reading_s = (0.03 + (tokens - cached) / self._prefill_tps) * slowness * now.reading_slowdown
        reading_s = await self._work(reading_s * stall * noise(0.08))
        self._cache = pieces
        message, output = reply or self._reply_to_a_task(body)
        model, text = now.answers_as or body["model"], message.get("content") or ""

        def frame(delta, **more):
            line = {"model": model, "message": {"role": "assistant", **delta}, **more}
            return json.dumps(line).encode() + b"\n" if is_native else _event(delta, model)

        response.send(200)
        if text:  # a tool call is held back until it is whole
            response.send(frame({"content": text[:3]}, **self._logprobs(body)))
        writing_s = await self._work((output - 1) / self._decode_tps * slowness * noise(0.04))
        response.send(frame(message | {"content": text[3:]}))
        self._cache = [*pieces, *_pieces({"messages": [{"role": "assistant", **message}]})]
        if not is_native:
            response.send(
                _last_events(model, "tool_calls" if "tool_calls" in message else "stop", tokens, output)
            )
            return
        seconds = {
            "total": self._clock.now - arrived,
            "load": load_s,
            "prompt_eval": reading_s,
            "eval": writing_s * output / max(1, output - 1),
        }
        durations = {f"{name}_duration": int(each * 1e9) for name, each in seconds.items()}
        response.send(
            frame({}, done=True, done_reason="stop", prompt_eval_count=tokens, eval_count=output, **durations)
        )


class HostedApi:
    is_up = True

    def __init__(self, chance):
        self._chance = chance
        self.billed_usd = Counter()  # by UTC day

    def call(self, path, body):
        return Response(partial(self._serve, body))

    async def _serve(self, body, response):
        """A call is billed in full, even if its client goes away."""
        text = _answer(body, skill=1)
        tokens, output = _tokens(_pieces(body)), 1 + len(text) // CHARACTERS_A_TOKEN
        self.billed_usd[time.time() // DAY] += (tokens * PRICES["input"] + output * PRICES["output"]) / 1e6
        await asyncio.sleep(self._chance.lognormvariate(-0.7, 0.3))
        response.send(200)
        response.send(_event({"content": text}, HOSTED_MODEL))
        await asyncio.sleep(output / 80)
        response.send(_last_events(HOSTED_MODEL, "stop", tokens, output))
