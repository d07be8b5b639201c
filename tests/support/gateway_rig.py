"""A gateway's readers and the daemon's splitter on a made-up clock, before a server with one slot."""

import json
import os
from types import SimpleNamespace

import h11

from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.gateway import model_call
from soakd.daemon.gateway.routes import route_of
from soakd.daemon.runtime.gateways.clients import ClientNames
from soakd.daemon.runtime.gateways.splitting import Surroundings, WaitSplitter

SYSTEM = "".join(f"House rule {n}: file each note under its own heading.\n" for n in range(150))
PREFILL_TPS, DECODE_TPS, OUTPUT_TOKENS, LOAD_S = 100, 10, 20, 8


def tools(*names):
    return [{"type": "function", "function": {"name": x, "description": f"Use {x}. " * 40}} for x in names]


def user(text):
    return {"role": "user", "content": text}


def assistant(text="", calls=None):
    called = {"tool_calls": [{"id": "c", "function": {"name": "read", "arguments": calls}}]} if calls else {}
    return {"role": "assistant", "content": text} | called


def result(text):
    return {"role": "tool", "content": text}


class Rig:
    """`gives` is what the server says of a call: its "timings" and cache counts, or its "usage" alone."""

    def __init__(self, monkeypatch, gives="timings", is_hosted=False):
        self.now, self.rows, self.gives, self.visits = 1000.0, [], gives, []
        self.cache, self.loaded, self.is_hosted = "", None, is_hosted
        self._flight, self._splitter, self._names = (
            model_call.CallsInFlight("home"),
            WaitSplitter(),
            ClientNames({}),
        )
        clock = SimpleNamespace(monotonic=lambda: self.now, time=lambda: 1.8e9 + self.now)
        monkeypatch.setattr(model_call, "time", clock)

    def send(self, body, path="/v1/chat/completions", headers=None):
        headers = {"host": "a", "user-agent": "butler/1.0"} | (headers or {})
        call = model_call.ModelCall(
            route_of(b"POST", path.encode()),
            self._flight,
            on_began=lambda _: None,
            on_read=lambda *_: None,
            on_ended=self._store,
        )
        call.request_began(h11.Request(method="POST", target=path, headers=list(headers.items())))
        data = (
            body if isinstance(body, bytes) else json.dumps({"model": "tiny", "stream": True} | body).encode()
        )
        for start in range(0, len(data), 50_000):
            call.request_data(data[start : start + 50_000])
        call.request_ended()
        call.request_sent(self.now)
        call.read_request()
        return call

    def begin(self, messages, *, system=SYSTEM, headers=None, **more):
        start = [{"role": "system", "content": system}] if system else []
        call = self.send({"messages": [*start, *messages]} | more, headers=headers)
        call.text = json.dumps([system, more.get("tools"), *messages], separators=(",", ":"))
        call.text = call.text.replace('"role":', "").replace('"content":', "")
        return call

    def answer(self, call, *, tool=None, counted=None, status=200):
        if status != 200:
            self.now += 1
            call.response_began(h11.Response(status_code=status, headers=[]))
            call.ended("finished", self.now)
            return call.row
        is_cold, self.loaded = self.loaded != call.asked.model, call.asked.model
        kept = os.path.commonprefix([self.cache * (not is_cold), call.text])  # noqa: RUF071 - of text
        tokens, cached = len(call.text) // 4, len(kept) // 4
        self.cache, reading_s, writing_s = (
            call.text,
            (tokens - cached) / PREFILL_TPS,
            OUTPUT_TOKENS / DECODE_TPS,
        )
        self.now += LOAD_S * is_cold + reading_s
        call.response_began(h11.Response(status_code=200, headers=[]))
        delta = {"tool_calls": [{"index": 0, "function": {"name": tool}}]} if tool else {"content": "Words"}
        self._frame(call, {"choices": [{"delta": delta}]})
        self.now += writing_s
        end = {"choices": [{"delta": {"content": "that fill twenty tokens."}, "finish_reason": "stop"}]}
        end["usage"] = {"prompt_tokens": counted or tokens, "completion_tokens": OUTPUT_TOKENS}
        if self.gives == "timings":
            end["timings"] = {
                "cache_n": cached,
                "prompt_ms": 1000 * reading_s,
                "predicted_ms": 1000 * writing_s,
            }
        self._frame(call, end)
        call.was_cold = is_cold
        call.ended("finished", self.now)
        return call.row

    def call(self, messages, *, tool=None, counted=None, status=200, **request):
        return self.answer(self.begin(messages, **request), tool=tool, counted=counted, status=status)

    def _frame(self, call, frame):
        call.response_data(b"data: %s\n\n" % json.dumps(frame).encode(), self.now)

    def _store(self, call):
        if self.gives == "usage":  # as from Ollama's list of loaded models
            call.row.cold = getattr(call, "was_cold", None)
        self._names.name(call.row)
        around = Surroundings(self.is_hosted, Speed(), self.visits, lambda _, tokens: tokens / 1000)
        self._splitter.hear(call.row, around)
        self.rows.append(call.row)
