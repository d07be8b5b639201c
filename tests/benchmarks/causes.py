"""Each cause of a wait, provoked on a real server, against the seconds that it really added.

A scripted agent holds the same short conversation through a real gateway: once undisturbed, and once for each
cause. The difference between the two waits, by the agent's own clock, is what the cause really cost.
"""

import argparse
import json
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx

from soakd.common.wait_causes import CAUSES
from soakd.daemon.engine.fetch import fetch
from soakd.daemon.engine.models import DEFAULT_MODELS, HubModel
from tests.benchmarks.drills.servers import MODEL, RealLlamaServer, RealOllama
from tests.support import owner
from tests.support.daemon import DaemonProcess

TURNS = 3  # that are measured, after one that fills the cache
RULES = "".join(f"Rule {n}: file each note under its own heading.\n" for n in range(36))
TOOLS = [
    {
        "type": "function",
        "function": {"name": x, "description": f"Use it to {x} a note. " * 6, "parameters": {}},
    }
    for x in ("read", "write", "find", "move")
]
# The model's own template prints no tools.
JINJA = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% if loop.first and tools %}{{ tools | tojson }}{% endif %}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
GO_TEMPLATE = (
    "<|im_start|>system\n{{ .System }}{{ range .Tools }}{{ json . }}{{ end }}<|im_end|>\n"
    "{{ range .Messages }}"
    '{{ if ne .Role "system" }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}{{ end }}'
    "<|im_start|>assistant\n"
)


class Agent:
    def __init__(self, url, server, path, name):
        self.url, self.server, self.path, self.name = url, server, path, name
        self.system, self.tools, self.history = f"You are {name}.\n{RULES}", None, []
        self.more, self.before_its_call = {}, lambda: None

    def ask(self, messages, *, tokens=8, timeout=300, url=None, **more):
        limit = {"options": {"num_predict": tokens, "temperature": 0}, "max_tokens": tokens, "temperature": 0}
        body = {
            "model": MODEL,
            "messages": messages,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        reply = httpx.post(
            (url or self.url) + self.path,
            json=body | limit | more,
            headers={"user-agent": self.name},
            timeout=timeout,
            trust_env=False,
            verify=False,
        )
        frames = [
            json.loads(x.removeprefix("data: ")) for x in reply.raise_for_status().iter_lines() if "{" in x
        ]
        said = (
            frame.get("message") or (frame.get("choices") or [{}])[0].get("delta", {}) for frame in frames
        )
        return "".join(each.get("content") or "" for each in said)

    @property
    def messages(self):
        return [{"role": "system", "content": self.system}, *self.history]

    def turn(self, number):
        self.history.append(
            {"role": "user", "content": f"Note {number}: " + "buy milk and feed the cat. " * 10}
        )
        began = time.monotonic()
        self.before_its_call()
        text = self.ask(self.messages, **({"tools": self.tools} if self.tools else {}), **self.more)
        self.history.append({"role": "assistant", "content": text})
        return time.monotonic() - began

    def side_call(self, system, **options):
        return self.ask(
            [{"role": "system", "content": system}, {"role": "user", "content": "Count on: 1, 2,"}], **options
        )


def clock(agent, number):
    agent.system = f"It is 10:0{number}. You are {agent.name}.\n{RULES}"


def reorder_tools(agent, number):
    agent.tools = TOOLS[number:] + TOOLS[:number]


def edit_history(agent, number):
    agent.history[0] = {"role": "user", "content": f"At 10:0{number}. {agent.history[0]['content'][-2000:]}"}


def compact(agent, number):
    agent.history[:] = [
        {
            "role": "user",
            "content": f"{number}. A summary of the conversation so far: " + f"we had note {number}. " * 70,
        },
        agent.history[-1],
    ]


def displace(agent, _):
    agent.side_call("You are a title generator.")


def lose_cache(agent, _):
    """Ollama cannot be told not to reuse its cache, so there a client goes around the gateway."""
    if agent.server.api == "ollama":
        agent.side_call("Be brief.", url=agent.server.url)
    else:
        agent.more = {"cache_prompt": False}


def queue(agent, _):
    """Behind another client, whose prompt starts alike so that the cache stays."""
    other = Agent(agent.url, agent.server, agent.path, "other")
    messages = [*agent.messages, {"role": "user", "content": "Go on with these rules. " * 60}]
    threading.Thread(target=other.ask, args=(messages,)).start()
    time.sleep(0.3)


def unload(agent, _):
    if agent.server.api == "ollama":
        httpx.post(
            f"{agent.server.url}/api/generate", json={"model": MODEL, "keep_alive": 0}, trust_env=False
        )
    time.sleep(8)  # llama-server sleeps by itself


def give_up(agent, _):
    schema = {"type": "array", "items": {"type": "integer"}, "minItems": 900}
    endless = {
        "format": schema,
        "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
    }

    def in_vain():
        with suppress(httpx.TimeoutException):
            agent.ask(agent.messages, tokens=2000, stream=False, stream_options=None, timeout=5, **endless)

    agent.before_its_call = in_vain


def long_start(agent):
    for words in ("Here are my notes. " * 90, "Here are more notes. " * 10):
        agent.history += [{"role": "user", "content": words}, {"role": "assistant", "content": "I see."}]


def with_tools(agent):
    agent.tools = TOOLS


PROVOKED = {
    "system_changed": clock,
    "tools_changed": reorder_tools,
    "history_changed": edit_history,
    "compacted": compact,
    "displaced": displace,
    "not_reused": lose_cache,
    "queue": queue,
    "load": unload,
    "abandoned": give_up,
}
SET_UP = {"tools_changed": with_tools, "history_changed": long_start, "compacted": long_start}


def converse(daemon, url, server, path, name, set_up, provoke):
    """The agent's own measure of its wait, and soakd's account of the same turns."""
    agent = Agent(url, server, path, name)
    set_up(agent)
    agent.turn(0)
    time.sleep(1.2)
    since, waited_s = time.time(), 0
    for number in range(1, TURNS + 1):
        provoke(agent, number)
        waited_s += agent.turn(number)
        time.sleep(1.2)
    time.sleep(2)
    query = (
        "SELECT cause, sum(seconds) AS s FROM waits WHERE client = ? AND ts >= ? GROUP BY 1 ORDER BY 2 DESC"
    )
    return waited_s, {row.cause: row.s for row in daemon.sql(query, name, since)}


def measure(title, server, path, folder, causes):
    with DaemonProcess(folder) as daemon:
        table, url = owner.gateway_table(server)
        daemon.configure(gateways={"home": table}).start().wait_until(lambda: owner.answers(url))
        healthy = {}
        for cause in causes:
            if (set_up := SET_UP.get(cause, id)) not in healthy:
                name = f"healthy-{len(healthy)}"
                healthy[set_up] = converse(daemon, url, server, path, name, set_up, lambda *_: None)[0]
            waited_s, told = converse(daemon, url, server, path, cause, set_up, PROVOKED[cause])
            first, added_s = next((x for x in told if CAUSES[x].advises), "none"), waited_s - healthy[set_up]
            unexplained = told.get("unexplained", 0) / sum(told.values())
            figures = f"{added_s:.1f} s | {told.get(cause, 0) / added_s:.2f}× | {unexplained:.1%}"
            print(f"| {title} | `{cause}` | {'yes' if first == cause else first} | {figures} |", flush=True)
        clients = [
            each["client"] for each in json.loads(daemon.command("status", "--json").stdout)["suggestions"]
        ]
        print(
            f"| {title} | none | suggestions: {sum(x.startswith('healthy') for x in clients)} | | | |",
            flush=True,
        )
        (folder / "why.txt").write_text(daemon.command("why").stdout + daemon.command("status").stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--causes", nargs="+", choices=PROVOKED, default=list(PROVOKED))
    parser.add_argument("--servers", nargs="+", default=["llama-server", "Ollama", "Ollama-v1"])
    parser.add_argument("--keep", type=Path, help="A folder for the databases and logs.")
    options, prefixes = parser.parse_args(), Path(".servers").absolute()
    fetch(model := HubModel(DEFAULT_MODELS["small"], None))
    programs = {
        "ollama": prefixes / "ollama/bin/ollama",
        "llama_server": prefixes / "llama.cpp/bin/llama-server",
    }
    supplies = SimpleNamespace(model=model.path, **programs)
    print("| Server | Cause | First among the avoidable | Really added | Told | Unexplained |")
    print("|---|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for title in options.servers:
            (folder := (options.keep or Path(scratch)) / title).mkdir(parents=True)
            kind = RealLlamaServer if title == "llama-server" else RealOllama
            with kind(folder, supplies, shares_core=False) as server:
                if kind is RealOllama:
                    server.start()
                    server.create(f'{model.path}\nTEMPLATE """{GO_TEMPLATE}"""')
                else:
                    server.start("--jinja", "--chat-template", JINJA, "--sleep-idle-seconds", "6")
                path = "/api/chat" if title == "Ollama" else "/v1/chat/completions"
                measure(title, server, path, folder, options.causes)


if __name__ == "__main__":
    main()
