"""What the parts share: the default config, a server for it, a bare client, and a stored history."""

import json
import shutil
import socket
import threading
import time
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from soakd.daemon.demo import simulate
from soakd.daemon.demo.story import Story
from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.install.first_config import render
from soakd.daemon.runtime.plans.run_facts import RUN_KEY
from soakd.storage.queries import SIMULATED_KEY
from soakd.storage.records import State
from soakd.storage.writer import Writer
from tests.benchmarks.storage_cost import DEFAULT_PACE
from tests.support.scripted import Answer, spawned

TIERS = ["small", "medium"]


@dataclass
class Figure:
    what: str
    value: str
    holds: bool | None = None  # None for what a target is held against

    def __str__(self):
        return f"  {self.what}: {self.value}{ {True: ' [holds]', False: ' [MISSED]', None: ''}[self.holds] }"


def reply(asked):
    """Passes the canary, gives the sandbox code to run, and keeps a tool loop going for a call."""
    if asked.tools and asked.messages[-1]["role"] != "tool":
        return Answer(tool_calls=[(asked.tools[0], {"text": "code"})])
    if "python" in asked.text.lower():
        return "```python\ndef unfinished():\n    pass\n```"
    return asked.prompt[-200:]


def server(**settings):
    return spawned(kind="ollama", models=TIERS, **{"reply": f"{__name__}:reply"} | settings)


def default_tables(process):
    """The config that `soakd init` writes for two models on that server."""
    tiers = {name: {"api": "ollama", "url": process.url, "model": name} for name in TIERS}
    watches = {"ollama": {"match": r"tests\.support\.scripted .*footprint"}}
    tables = tomllib.loads(render(Path("soakd.db"), tiers, watches, dict.fromkeys(TIERS, Speed(1000, 100))))
    return tables | {"listen": "127.0.0.1:0"}


@contextmanager
def repeating(work, every_s):
    def repeat():
        while not done.wait(every_s):
            work()

    done = threading.Event()
    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def bare_chat(url, body, first_token=b'"content": "', headers=""):
    """Seconds from the written request to the first token, and all that came back."""
    address, content = urlsplit(url), json.dumps(body | {"stream": True}).encode()
    head = (
        f"POST /v1/chat/completions HTTP/1.1\r\nHost: {address.netloc}\r\nConnection: close\r\n{headers}"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(head.encode() + content)
        sent, waited_s, received = time.monotonic(), None, b""
        while chunk := connection.recv(65536):
            arrived, received = time.monotonic(), received + chunk
            if waited_s is None and first_token in received:
                waited_s = arrived - sent
    return waited_s, received


def put_history(daemon, days, keep):
    """Simulated at the default pace, and unmarked so that the daemon takes it."""
    if not (kept := keep / f"{days}-days.db").exists():
        story, draft = Story(time.time(), days), kept.with_suffix(".draft")
        simulate(draft, story, DEFAULT_PACE)
        draft.rename(kept)
    shutil.copy(kept, daemon.database)
    with Writer(daemon.database) as writer:
        first_ts = time.time() - days * 86400
        writer.write([State(key=SIMULATED_KEY, value={}), State(key=RUN_KEY, value={"first_ts": first_ts})])
